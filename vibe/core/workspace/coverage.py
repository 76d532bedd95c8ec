"""What undo need not copy, because git holds it, and what it cannot, because it is too big."""

import io
import os
import re
import stat
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import zip_longest
from pathlib import Path

from vibe.core.workspace import names
from vibe.core.workspace.git import Git, find_checkout
from vibe.core.workspace.tree import MAX_LEFT_OUT, Entry, Tree, shed


def too_big(tree: Tree, git: Git, roots: set[str], limit: int) -> set[str]:
    """A few files and folders to leave out, so that the rest fits in `limit` bytes."""
    left_out = {path for path in tree.oversized | tree.crowded if names.is_under(path, roots)}
    if len(left_out) > MAX_LEFT_OUT:
        left_out &= tree.crowded
    elif tree.bytes - sum(entry.size for entry in map(tree.get, tree.oversized) if entry) <= limit:
        return left_out
    entries = {path: entry for path, entry in tree.entries(roots) if path not in left_out}
    lent = {path for path, _ in lendable(git, entries, roots)} - tree.oversized
    # An oversized file cannot fit, however much room there is.
    sizes = {path: limit + 1 if path in tree.oversized else entries[path].size for path in entries.keys() - lent}
    return names.outermost([*left_out, *shed(sizes.items(), roots, limit, already=0)])


def lendable(git: Git, entries: Mapping[str, Entry], roots: set[str]) -> Iterator[tuple[str, bytes]]:
    """The files that are, byte for byte, a blob of their repository, each with its loan: the blob and where it is."""
    nested = {path.removesuffix("/.git") for path in entries if path.endswith("/.git")}
    for folder in filter(lambda folder: find_checkout(Path(folder)), sorted(roots | nested)):
        listed = git.run(folder, "ls-files", "-zvs", "--", ":(attr:!filter)") or b""
        changed = git.run(folder, "diff-files", "-z", "--name-only", "--relative")
        if changed is None:
            continue
        feed = bytearray()
        for blob, _ in _compared_files(listed):
            feed += blob + b"\n"
        unlike, place = set(changed.split(b"\0")), b" " + os.fsencode(folder)
        for (blob, name), size in zip(_compared_files(listed), _sizes(git, folder, feed), strict=False):
            entry = entries.get(path := f"{folder}/{os.fsdecode(name)}")
            # Converted line endings and large-file pointers show in the size.
            if entry and size == b"%d\n" % entry.size and stat.S_ISREG(entry.mode) and name not in unlike:
                yield path, blob + place


def lapsed(git: Git, loans: Iterable[bytes]) -> set[bytes]:
    """The loans whose blob git no longer has."""
    gone = set()
    for place, feed in _feeds(loans).items():
        for blob, size in zip_longest(io.BytesIO(feed), _sizes(git, place, feed), fillvalue=b""):
            if not size.strip().isdigit():
                gone.add(b"%s %s" % (blob.strip(), place))
    return gone


def read_loans(git: Git, loans: Iterable[bytes]) -> dict[bytes, bytes]:
    found = {}
    for place, feed in _feeds(loans).items():
        output = io.BytesIO(git.run(place, "cat-file", "--batch", feed=bytes(feed)) or b"")
        while header := output.readline().split():
            if header[1] == b"blob":
                found[b"%s %s" % (header[0], place)] = output.read(int(header[2]))
                output.read(1)
    return found


def _compared_files(listed: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Each blob and name, one at a time to spare memory. Only H marks a file that git does compare with the disk."""
    return ((row[1], row[2]) for row in re.finditer(rb"(?<![^\0])H 100\d+ (\w+) 0\t([^\0]+)", listed))


def _sizes(git: Git, place: str | bytes, feed: bytearray) -> Iterable[bytes]:
    return io.BytesIO(git.run(place, "cat-file", "--batch-check=%(objectsize)", "--buffer", feed=bytes(feed)) or b"")


def _feeds(loans: Iterable[bytes]) -> dict[bytes, bytearray]:
    """For each repository, its blobs as the lines that `git cat-file` reads."""
    feeds: dict[bytes, bytearray] = defaultdict(bytearray)
    for loan in loans:
        blob, _, place = loan.partition(b" ")
        feeds[place] += blob + b"\n"
    return feeds
