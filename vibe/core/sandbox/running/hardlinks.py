"""uv and pnpm link their caches into projects, so a write in place would change the user's own cache."""

import os
import shutil
import stat
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

_INSTALLED = ("*/lib/python*/site-packages", "node_modules/.pnpm")


def separate(roots: Iterable[Path], memo: Path) -> int:
    """Gives each shared file a copy of its own, and returns how many there were. `memo` records what was done."""
    count = 0
    for folder in (folder for root in roots for pattern in _INSTALLED for folder in root.glob(pattern)):
        with suppress(OSError):
            status = folder.stat()
            record = memo / f"separated-{status.st_ino}"
            if folder.resolve() == folder and not (record.exists() and record.stat().st_mtime >= status.st_mtime):
                files = (os.path.join(above, name) for above, _, names in os.walk(folder) for name in names)
                count += sum(map(_separate, files))
                record.touch()
    return count


def _separate(file: str) -> bool:
    with suppress(OSError):
        status = os.lstat(file)
        if status.st_nlink > 1 and stat.S_ISREG(status.st_mode):
            os.replace(shutil.copy2(file, f"{file}.{os.urandom(4).hex()}"), file)
            return True
    return False
