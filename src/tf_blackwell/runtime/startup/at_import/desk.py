"""The temporary folder that TensorFlow takes for its caches, in one process.

TensorFlow fails a step if it cannot write an entry, and crashes on a torn one. So it never sees the
store: it reads through links to sound entries, and writes here, where ptxas must be able to write
anyway.
"""

import fcntl
import os
import re
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

TUNING, EXECUTABLES, KERNELS = "tuning", "executables", "kernels"
LEAST_FREE_BYTES = 500_000_000
# Such an executable is mostly the model's constants. Near 2 GB, TensorFlow could not read it back.
LARGEST_ENTRY = 200_000_000

_PREFIX = "tf-blackwell-desk-"
# What a finished file is called, with "+" for a slash. Only run-time kernels are named unfinished.
_FINISHED = {
    TUNING: r"[\w-]+\.textproto|[0-9a-f]+\+[0-9a-f]+\.pb",
    EXECUTABLES: r"\w+\.pb",
    KERNELS: r"[0-9]+",
}
# The opcode of XLA's stateful random numbers, as a field of a serialized instruction.
_RNG = b"\x12\x03rng"


class Desk:
    """A folder for each kind of entry. It stays locked while this process lives."""

    def __init__(self) -> None:
        parent = Path(tempfile.gettempdir())
        _sweep(parent)
        if shutil.disk_usage(parent).free < LEAST_FREE_BYTES:
            raise OSError(f"{parent} has less than {LEAST_FREE_BYTES // 10**6} MB free")
        self.path = Path(tempfile.mkdtemp(prefix=_PREFIX))
        self.descriptor = os.open(self.path, os.O_RDONLY)
        with suppress(OSError):  # Where nothing can be locked, nothing is swept either.
            fcntl.flock(self.descriptor, fcntl.LOCK_SH)
        self._seen: set[tuple[str, str]] = set()
        # When each folder was last listed.
        self._listed_at = dict.fromkeys((self.path / kind for kind in _FINISHED), 0.0)
        for folder in self._listed_at:
            folder.mkdir()

    def link(self, kind: str, name: str, entry: Path) -> None:
        """Have TensorFlow find an entry of the store, in place of any file of that name."""
        self._seen.add((kind, name))
        new, path = self.path / "link", self.path / kind / name.replace("+", "/")
        if "+" in name:
            path.parent.mkdir(exist_ok=True)
        new.symlink_to(entry)
        try:
            new.replace(path)
        finally:
            new.unlink(missing_ok=True)

    def empty(self) -> None:
        self._seen.clear()
        for path in [*self.path.glob("*/*"), *self.path.glob("*/*/*")]:
            with suppress(OSError):
                path.unlink()

    def new_entries(self) -> Iterator[tuple[str, str, bytes]]:
        """Yield the kind, name and content of what TensorFlow has finished and may be kept."""
        for path in self._recent_files():
            kind, *parts = path.relative_to(self.path).parts
            name = "+".join(parts)
            if (kind, name) in self._seen or not re.fullmatch(_FINISHED[kind], name):
                continue
            content = path.read_bytes() if path.stat().st_size <= LARGEST_ENTRY else b""
            if kind == KERNELS and not _is_whole(content):
                continue
            self._seen.add((kind, name))
            # XLA bakes in a key that it draws from one sequence in each process. A kept function
            # and a new one would get the same key, and so the same random numbers.
            if content and not (kind == EXECUTABLES and _RNG in content):
                yield kind, name, content

    def _recent_files(self) -> Iterator[Path]:
        """Yield the files, and not the links, of each folder that has changed of late."""
        folders = [*self._listed_at]
        for folder in folders:
            # A folder's time is coarse, and a run-time kernel is written after it is named.
            if folder.stat().st_mtime > self._listed_at.get(folder, 0) - 5:
                self._listed_at[folder] = time.time()
                for entry in [*os.scandir(folder)]:
                    if entry.is_file(follow_symlinks=False):
                        yield Path(entry)
                    elif entry.is_dir(follow_symlinks=False) and Path(entry) not in folders:
                        folders.append(Path(entry))

    def remove(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)


def _is_whole(message: bytes) -> bool:
    """Return whether a run-time kernel is a protobuf with all of its source and its result."""
    at = 0
    for tag in (b"\x0a", b"\x12"):
        head = re.match(rb"[\x80-\xff]*[\x00-\x7f]", message[at + 1 : at + 6])
        if not head or message[at : at + 1] != tag:
            return False
        length = sum((byte & 0x7F) << (7 * place) for place, byte in enumerate(head[0]))
        at += 1 + len(head[0]) + length
    return at == len(message)


def _sweep(parent: Path) -> None:
    """Remove the desks of this user's processes that were killed."""
    for folder in parent.glob(f"{_PREFIX}*"):
        with suppress(OSError):
            status = folder.lstat()
            # A new one may not be locked yet.
            if status.st_uid == os.geteuid() and time.time() - status.st_mtime > 60:
                descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
                try:
                    fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    shutil.rmtree(folder)
                finally:
                    os.close(descriptor)
