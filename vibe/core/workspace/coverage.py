"""What undo need not copy, because git holds it, and what it cannot, because it is too big."""

import io
import os
import stat
from collections.abc import Mapping, Sequence
from pathlib import Path

from vibe.core.workspace import names
from vibe.core.workspace.git import Git, find_checkout, split
from vibe.core.workspace.tree import MAX_LEFT_OUT, Entry, Tree, heaviest


def too_big(tree: Tree, git: Git, roots: set[str], limit: int) -> set[str]:
    """A few files and folders to leave out, so that the rest fits in `limit` bytes."""
    left_out = tree.oversized | tree.crowded
    if len(left_out) > MAX_LEFT_OUT:
        left_out = set(tree.crowded)
    elif tree.bytes - sum(entry.size for entry in map(tree.get, tree.oversized) if entry) <= limit:
        return left_out
    entries = {path: entry for path, entry in tree.entries(roots) if path not in left_out}
    lent = lendable(git, entries, roots).keys() - tree.oversized
    # An oversized file cannot fit, however much room there is.
    sizes = {path: limit + 1 if path in tree.oversized else entries[path].size for path in entries.keys() - lent}
    while sum(sizes.values()) > limit:
        path = heaviest(sizes.items(), roots, whole_root=len(left_out) >= 2 * MAX_LEFT_OUT)
        left_out.add(path)
        sizes = {kept: size for kept, size in sizes.items() if not f"{kept}/".startswith(f"{path}/")}
    return names.outermost(left_out)


def lendable(git: Git, entries: Mapping[str, Entry], roots: set[str]) -> dict[str, bytes]:
    """The files that are, byte for byte, a blob of their repository; for each, the blob and where to ask for it."""
    nested = {path.removesuffix("/.git") for path in entries if path.endswith("/.git")}
    loans = {}
    for folder in filter(lambda folder: find_checkout(Path(folder)), sorted(roots | nested)):
        listed = split(git.run(folder, "ls-files", "-zvs", "--", ":(attr:!filter)"))
        changed = git.run(folder, "diff-files", "-z", "--name-only", "--relative")
        if changed is None:
            continue
        # Only H marks a file that git does compare with the disk.
        rows = (row.partition("\t") for row in listed if row.startswith("H 100"))
        blobs = {name: facts[9:-2] for facts, _, name in rows if facts.endswith(" 0")}
        feed = "\n".join(blobs.values()).encode()
        sizes = (git.run(folder, "cat-file", "--batch-check=%(objectsize)", "--buffer", feed=feed) or b"").splitlines()
        unlike, place = set(split(changed)), os.fsencode(folder)
        for (name, blob), size in zip(blobs.items(), sizes, strict=False):
            entry = entries.get(path := f"{folder}/{name}")
            # Converted line endings and large-file pointers show in the size.
            if entry and stat.S_ISREG(entry.mode) and size == b"%d" % entry.size and name not in unlike:
                loans[path] = b"%s %s" % (blob.encode(), place)
    return loans


def read_loans(git: Git, loans: Sequence[bytes]) -> list[bytes | None]:
    parts = [loan.split(b" ", 1) for loan in loans]
    found: dict[bytes, bytes] = {}
    for folder in {folder for _, folder in parts}:
        feed = b"\n".join(blob for blob, place in parts if place == folder)
        output = io.BytesIO(git.run(os.fsdecode(folder), "cat-file", "--batch", feed=feed) or b"")
        while header := output.readline().split():
            if header[1] == b"blob":
                found[header[0]] = output.read(int(header[2]))
                output.read(1)
    return [found.get(blob) for blob, _ in parts]
