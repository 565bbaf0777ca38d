"""Folders that clean up after themselves, and writes that either finish or leave nothing."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import platformdirs
from filelock import FileLock

from tf_blackwell.core.errors import HostError

_TEMPORARY = ".partial-"
# Made once its owner holds the lock beside it. From then on, a free lock means a dead owner.
_OWNED = "tf-blackwell.owned"


def cache_root() -> Path:
    root = os.environ.get("TF_BLACKWELL_CACHE") or platformdirs.user_cache_dir("tf-blackwell")
    return Path(root).expanduser().absolute()


def cache_dir(section: str) -> Path:
    folder = cache_root() / section
    folder.mkdir(parents=True, exist_ok=True)
    return folder


@contextmanager
def scratch_dir(section: str = "scratch") -> Iterator[Path]:
    """Room for gigabytes, which /tmp lacks where it is kept in memory."""
    with _temporary(cache_dir(section)) as folder:
        yield folder


@contextmanager
def staged(destination: Path) -> Iterator[Path]:
    """A path to fill, as a file or a folder. It becomes `destination` if the block succeeds."""
    destination.parent.mkdir(parents=True, exist_ok=True)
    with _temporary(destination.parent) as folder:
        partial = folder / destination.name
        yield partial
        partial.replace(destination)


def check_writable(folder: Path) -> None:
    """Fail now if `folder` could not be made or written to later. Nothing is left behind."""
    existing = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    try:
        Path(tempfile.mkdtemp(dir=existing, prefix=_TEMPORARY)).rmdir()
    except OSError as error:
        raise HostError(f"cannot write to {folder}: {existing}: {error.strerror}") from error


def sweep(parent: Path) -> int:
    """Removes the temporary folders of processes that were killed. Counts those still in use."""
    in_use = 0
    for folder in parent.glob(f"{_TEMPORARY}*"):
        # It may be another user's, or its owner may be removing it.
        with suppress(OSError):
            try:
                if (folder / _OWNED).exists():
                    with FileLock(folder / "lock", timeout=0):
                        _remove(folder)
            except TimeoutError:
                in_use += 1
    return in_use


def file_sha256(path: Path) -> bytes:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.digest()


def folder_digest(folder: Path) -> str:
    """Return a digest of the names, contents, links and executable bits under a folder."""
    digest = hashlib.sha256()
    for path in sorted(folder.rglob("*")):
        digest.update(bytes(path.relative_to(folder)) + b"\0")
        if path.is_symlink():
            digest.update(bytes(path.readlink()))
        elif path.is_file():
            digest.update(file_sha256(path) + bytes([os.access(path, os.X_OK)]))
    return digest.hexdigest()


def write_lines(path: Path, lines: Iterable[str]) -> None:
    """Write a text file, and any folders above it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")


def link_tree(source: Path, destination: Path) -> None:
    """Give `destination` the files under `source` that it lacks, readable by all."""
    for path in (source, *sorted(source.rglob("*"))):
        if not (link := destination / path.relative_to(source)).exists():
            try:
                link.mkdir() if path.is_dir() else os.link(path, link)
            except OSError:  # A Windows drive, or a cache that spans two disks.
                shutil.copy2(path, link)
            link.chmod(0o755 if os.access(path, os.X_OK) else 0o644)


@contextmanager
def _temporary(parent: Path) -> Iterator[Path]:
    sweep(parent)
    folder = Path(tempfile.mkdtemp(dir=parent, prefix=_TEMPORARY))
    try:
        with FileLock(folder / "lock"):
            (folder / _OWNED).touch()
            # Unlike rmtree, this also removes read-only folders, such as a checkout's.
            with tempfile.TemporaryDirectory(dir=folder, prefix="work-") as work:
                yield Path(work)
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _remove(folder: Path) -> None:
    """The mark goes last: a dead owner's child may still be writing, and then this is retried."""
    for work in folder.glob("work-*"):
        shutil.rmtree(work)
    shutil.rmtree(folder)
