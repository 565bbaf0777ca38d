"""Folders that are made once, by one process, and checked whenever they are used."""

import hashlib
import json
import re
import shutil
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

from tf_blackwell.core.console import say
from tf_blackwell.core.errors import HostError
from tf_blackwell.host.storage import cache_dir, cache_root, file_sha256, staged, sweep
from tf_blackwell.runtime.startup.at_import import store

# The sections that take room.
SECTIONS = {
    "official": "Official wheels",
    "image-parts": "TensorFlow for images",
    "retargeted": "Retargeted wheels",
    "dependencies": "Packages that fix installs",
    "compiled": "Compiled wheels",
    "cubins": "Machine code",
    "tools": "NVIDIA's tools",
    "attachments": "SBOMs and audits",
    "conda": "Programs for the tests",
}
_OURS = re.compile(r"[0-9a-f]{24}(\.json)?|[0-9a-f]{64}\.zst")


def cached_folder(section: str, key: str, fill: Callable[[Path], object]) -> Path:
    """The cache's folder for `key`. One process calls `fill` to make it while others wait."""
    name = _name(key)
    folder = cache_dir(section) / name
    checksums = folder.with_suffix(".json")
    lock = FileLock(cache_dir("locks") / f"{section}-{name}")
    try:
        lock.acquire(timeout=0)
    except TimeoutError:
        say(f"Waiting for another tf-blackwell, which is at work on {folder}")
        lock.acquire()
    try:
        sweep(folder.parent)
        if folder.exists() and not _is_intact(folder, checksums):
            say(f"The cache's {folder} is damaged, and will be made again.")
            shutil.rmtree(folder)
        if not folder.exists():
            with staged(folder) as partial:
                partial.mkdir()
                fill(partial)
                _record(partial, checksums)
    finally:
        lock.release()
    return folder


def is_cached(section: str, key: str) -> bool:
    """Return whether the cache has a folder for `key`, without checking what is in it."""
    return (cache_root() / section / _name(key)).exists()


def _name(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()[:24]


def _checksums(folder: Path) -> dict[str, str]:
    files = (path for path in folder.rglob("*") if path.is_file() and path.suffix != ".pyc")
    return {str(path.relative_to(folder)): file_sha256(path).hex() for path in files}


def _record(folder: Path, checksums: Path) -> None:
    with staged(checksums) as partial:
        partial.write_text(json.dumps(_checksums(folder)), encoding="utf-8")


def _is_intact(folder: Path, checksums: Path) -> bool:
    """Whether it holds exactly what was recorded. With no record, nothing vouches for it."""
    try:
        recorded = json.loads(checksums.read_bytes())
    except (FileNotFoundError, ValueError):
        return False
    return bool(recorded) and recorded == _checksums(folder)


def size_of(section: str) -> int:
    """Return the bytes in a section's entries."""
    paths = (path for entry in _entries(section) for path in (entry, *entry.rglob("*")))
    return sum(path.lstat().st_size for path in paths if not path.is_dir())


def check_idle() -> None:
    """Fail if another command is at work. This also removes what a killed one left."""
    if sum(sweep(cache_root() / name) for name in ("scratch", "running", *SECTIONS)):
        raise HostError("another tf-blackwell is using the cache. Run this again when it ends")


def clear(section: str) -> int:
    """Remove a section's entries, and return their bytes."""
    size = size_of(section)
    for entry in _entries(section):
        shutil.rmtree(entry) if entry.is_dir() and not entry.is_symlink() else entry.unlink()
    return size


def size_of_kernels() -> int:
    """Return the bytes that this user's TensorFlow programs have cached."""
    folder = store.location()
    return sum(status.st_size for status, _ in store.files(folder, "**/*")) if folder else 0


def clear_kernels() -> int:
    """Remove those, and return their bytes. A running program compiles them anew."""
    before, folder = size_of_kernels(), store.location()
    for fingerprint in folder.glob("*") if folder else ():
        shutil.rmtree(fingerprint, ignore_errors=True)
    return before - size_of_kernels()


def _entries(section: str) -> list[Path]:
    """Return what we put there. TF_BLACKWELL_CACHE may name a folder that others use too."""
    pattern = "??/*.zst" if section == "cubins" else "*"
    return [path for path in (cache_root() / section).glob(pattern) if _OURS.fullmatch(path.name)]
