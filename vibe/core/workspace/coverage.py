"""What is too big for undo."""

import os

from vibe.core.workspace import names
from vibe.core.workspace.git import Git, split
from vibe.core.workspace.tree import MAX_FILE_BYTES, MAX_LEFT_OUT, Tree, heaviest

# Tracked files do not count: git already holds them.
MAX_UNTRACKED_BYTES = 1 << 30


def too_big(tree: Tree, git: Git, roots: set[str]) -> set[str]:
    """The fewest files and folders to leave out so that the rest fits."""
    left_out = tree.oversized | tree.crowded
    if not roots or (tree.bytes <= MAX_UNTRACKED_BYTES and len(left_out) <= MAX_LEFT_OUT):
        return left_out
    tracked = {os.path.join(root, name) for root in roots for name in split(git.run(root, "ls-files", "-z"))}
    sizes = {path: entry.size for path, entry in tree.entries() if entry.size and path not in tracked}
    if len(left_out) <= MAX_LEFT_OUT:
        sizes = {path: size for path, size in sizes.items() if size <= MAX_FILE_BYTES}
    sizes = {path: size for path, size in sizes.items() if names.is_under(path, roots)}
    given_up: set[str] = set()
    while sum(sizes.values()) > MAX_UNTRACKED_BYTES:
        path = heaviest(sizes.items(), roots, whole_root=len(given_up) >= MAX_LEFT_OUT)
        given_up.add(path)
        sizes = {kept: size for kept, size in sizes.items() if not f"{kept}/".startswith(f"{path}/")}
    return names.outermost(left_out | given_up)
