"""Two things that Landlock cannot prevent inside a writable folder, and that a copy of small files would not undo."""

import os
import shutil
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from vibe.core.workspace.names import is_secret_name

_MAX_COPIED_BYTES = 200 << 20


class History:
    """A mirror of a git folder, for when a command removes it. Objects are hard links where that is possible."""

    def __init__(self, git_dir: Path, mirror: Path) -> None:
        self._git_dir = git_dir
        self._mirror = mirror
        self._mirrored_at = 0
        self._room = _MAX_COPIED_BYTES
        self._objects = os.open(git_dir / "objects", os.O_PATH)

    def update(self) -> None:
        with suppress(OSError):
            if self._room > 0 and self._mirrored_at != (changed := self._git_dir.stat().st_ctime_ns):
                self._mirrored_at = changed
                shutil.copytree(
                    self._git_dir, self._mirror, copy_function=self._keep, ignore=_skipped, dirs_exist_ok=True
                )

    def restore(self, set_aside: Callable[[Path], None]) -> list[Path]:
        with suppress(OSError):
            if os.path.samestat(os.fstat(self._objects), os.lstat(self._git_dir / "objects")):
                return []
        if self._room <= 0 or not self._mirror.exists() or self._git_dir.parent.resolve() != self._git_dir.parent:
            return []
        if os.path.lexists(self._git_dir):
            set_aside(self._git_dir)
        shutil.move(self._mirror, self._git_dir)
        self.close()
        self._objects, self._mirrored_at = os.open(self._git_dir / "objects", os.O_PATH), 0
        return [self._git_dir]

    def close(self) -> None:
        os.close(self._objects)

    def _keep(self, source: str, target: str) -> None:
        if source.startswith(f"{self._git_dir}/objects/"):
            with suppress(OSError):
                os.link(source, target)
            if os.path.exists(target):
                return
            self._room -= os.path.getsize(source)
        if self._room > 0:
            shutil.copy2(source, target)


class SecretNames:
    """A secret is masked by its name, so a command must not give it another."""

    def __init__(self, masked: Iterable[Path]) -> None:
        # An open descriptor keeps a file's number from passing to a new file.
        self.pinned: dict[Path, tuple[int, os.stat_result]] = {}
        for path in masked:
            with suppress(OSError):
                self.pinned[path] = (descriptor := os.open(path, os.O_PATH)), os.fstat(descriptor)

    def restore(self, set_aside: Callable[[Path], None]) -> list[Path]:
        # Landlock lets such a file move only among the folders above a masked one.
        folders, restored = {folder for path in self.pinned for folder in path.parents}, []
        for path, (descriptor, before) in self.pinned.items():
            if (now := os.fstat(descriptor)).st_ctime_ns == before.st_ctime_ns and now.st_nlink == before.st_nlink:
                continue
            for alias in _names_of(now, folders):
                if not os.path.lexists(path) and path.parent.resolve() == path.parent:
                    alias.rename(path)
                else:
                    set_aside(alias)
                restored.append(path)
        return restored

    def close(self) -> None:
        while self.pinned:
            os.close(self.pinned.popitem()[1][0])


def _names_of(file: os.stat_result, folders: Iterable[Path]) -> list[Path]:
    found = []
    for folder in folders:
        with suppress(OSError), os.scandir(folder) as entries:
            found += [
                Path(entry) for entry in entries if entry.inode() == file.st_ino and not is_secret_name(entry.name)
            ]
    return [path for path in found if os.path.samestat(path.lstat(), file)]


def _skipped(folder: str, names: list[str]) -> list[str]:
    return [name for name in names if name.endswith((".lock", ".spare")) or os.path.islink(os.path.join(folder, name))]
