"""The folder that keeps compiled code between runs. Its entries are whole, and the user's own.

It has a shelf for each fingerprint. An entry there is named KIND.SIZE.CHECKSUM.NAME.
"""

import os
import shutil
import stat
import tempfile
import time
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from .settings import NO, YES

VARIABLE = "TF_BLACKWELL_KERNEL_CACHE"
MOST_BYTES = 2_000_000_000
# Each one costs a link at every start.
MOST_ENTRIES = 10_000
# The driver keeps its own cache in this folder, to a bound of its own.
DRIVER, DRIVER_BYTES = "driver", 1_000_000_000

# An entry gets this time once its checksum is known to hold, and any write takes it away again.
# So a start need not read gigabytes.
_SEALED = 1_000_000_000
_PARTIAL = "partial-"
_ABANDONED_SECONDS = 3600


def location() -> Path | None:
    """Return this user's store, or None if it is turned off. A volume may serve several users."""
    chosen = os.environ.get(VARIABLE, "").strip()
    if chosen.lower() in NO:
        return None
    if not chosen or chosen.lower() in YES:
        usual = os.environ.get("XDG_CACHE_HOME", "")
        chosen = usual if usual.startswith("/") else "~/.cache"
    try:
        parent = Path(chosen).expanduser().absolute()
    except RuntimeError as error:
        raise FileNotFoundError("there is no home folder") from error
    return parent / f"tf-blackwell-kernels-{os.geteuid()}"


def open_private(folder: Path) -> Path:
    """Make a folder if need be, and return a path to it that nobody can lead elsewhere.

    Raise if another user could write to it. The path serves only this process.
    """
    folder.mkdir(0o700, parents=True, exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    if not _is_private(os.fstat(descriptor)):
        os.close(descriptor)
        raise PermissionError(f"other users can write to {folder}")
    return Path(f"/proc/self/fd/{descriptor}")


def entries(shelf: Path) -> Iterator[tuple[str, str, Path]]:
    """Yield the kind, name and file of each sound entry, and remove the others."""
    for path in shelf.iterdir():
        if not path.name.startswith(_PARTIAL):
            with suppress(OSError):
                if _is_sound(path):
                    kind, _, _, name = path.name.split(".", 3)
                    yield kind, name, path
                else:
                    path.unlink()


def add(shelf: Path, kind: str, name: str, content: bytes) -> Path:
    """Write an entry, and return its file. A reader sees all of it or none."""
    path = shelf / f"{kind}.{_checksum(content)}.{name}"
    descriptor, partial = tempfile.mkstemp(prefix=_PARTIAL, dir=shelf)
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(descriptor)
        _seal(Path(partial))
        return Path(partial).replace(path)
    finally:
        Path(partial).unlink(missing_ok=True)


def prune(store: Path) -> None:
    """Remove what was read longest ago until the bounds hold, and what killed writers left."""
    found = []
    for shelf in (path for path in store.iterdir() if path.name != DRIVER):
        with suppress(OSError):
            files = [(path.lstat(), path) for path in shelf.iterdir()]
            found += files
            if not files and _is_abandoned(shelf.stat()):
                shelf.rmdir()
    total = 0
    for count, (status, path) in enumerate(sorted(found, key=lambda each: -each[0].st_atime), 1):
        total += status.st_size
        left_over = path.name.startswith(_PARTIAL) and _is_abandoned(status)
        if left_over or total > MOST_BYTES or count > MOST_ENTRIES:
            with suppress(OSError):
                path.unlink()


def size() -> int:
    """Return the bytes in this user's store."""
    folder = location()
    return sum(p.lstat().st_size for p in folder.rglob("*") if p.is_file()) if folder else 0


def clear() -> int:
    """Remove this user's entries, and return their bytes. A running program compiles them anew."""
    before, folder = size(), location()
    for shelf in folder.glob("*") if folder else ():
        shutil.rmtree(shelf, ignore_errors=True)
    return before - size()


def _is_sound(path: Path) -> bool:
    status, parts = path.lstat(), path.name.split(".", 3)
    if len(parts) < 4 or not stat.S_ISREG(status.st_mode) or not _is_private(status):
        return False
    if parts[1] != str(status.st_size):
        return False
    if status.st_mtime != _SEALED:
        if _checksum(path.read_bytes()) != ".".join(parts[1:3]):
            return False
        with suppress(OSError):  # A read-only store is still of use.
            _seal(path)
    return True


def _checksum(content: bytes) -> str:
    return f"{len(content)}.{zlib.crc32(content):08x}"


def _seal(path: Path) -> None:
    os.utime(path, (time.time(), _SEALED))


def _is_private(status: os.stat_result) -> bool:
    return status.st_uid == os.geteuid() and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


def _is_abandoned(status: os.stat_result) -> bool:
    return time.time() - status.st_ctime > _ABANDONED_SECONDS
