"""The folder that keeps compiled code between runs. What is read from it is whole, and the user's.

An entry is the file FINGERPRINT/GROUP/NAME. It begins with a checksum of that path and its content.
"""

import hashlib
import os
import stat
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote, unquote

from .settings import NO, YES, answer, say

VARIABLE = "TF_BLACKWELL_KERNEL_CACHE"
MOST_BYTES, MOST_ENTRIES = 2_000_000_000, 10_000
# A group is read into memory at once, so only this much of it is.
GROUP_BYTES, GROUP_ENTRIES = 100_000_000, 1_000
# The driver keeps its own cache in this folder, to a bound of its own.
DRIVER, DRIVER_BYTES = "driver", 1_000_000_000

_PARTIAL = ".partial-"


def location() -> Path | None:
    """Return this user's store, or None if it is turned off. A volume may serve several users."""
    if answer(VARIABLE) in NO:
        return None
    chosen = os.environ.get(VARIABLE, "").strip()
    if not chosen or answer(VARIABLE) in YES:
        usual = os.environ.get("XDG_CACHE_HOME", "")
        chosen = usual if usual.startswith("/") else "~/.cache"
    try:
        parent = Path(chosen).expanduser().absolute()
    except RuntimeError as error:
        raise FileNotFoundError("there is no home folder") from error
    return parent / f"tf-blackwell-kernels-{os.geteuid()}"


def make_private(folder: Path) -> Path:
    """Make a folder if need be, and return it. Raise if another user could write to it."""
    folder.mkdir(0o700, parents=True, exist_ok=True)
    if not _is_private(folder.stat()):
        raise PermissionError(f"other users can write to {folder}")
    return folder


def explain(error: Exception) -> None:
    """Tell the user why nothing is cached."""
    reason = getattr(error, "strerror", None) or error
    say(f"compiled kernels are not kept: {reason}. {VARIABLE} names another folder, or off.")


def read(group: Path) -> Iterator[tuple[str, bytes]]:
    """Yield the name and content of a group's newest entries, and remove any that is damaged."""
    newest_first = sorted(files(group, "[!.]*"), key=lambda each: -each[0].st_mtime)
    total = 0
    for status, path in newest_first[:GROUP_ENTRIES]:
        if (total := total + status.st_size) > GROUP_BYTES:
            return
        with suppress(OSError), path.open("rb") as file:
            checksum, content = file.read(hashlib.sha256().digest_size), file.read()
            if _is_private(os.fstat(file.fileno())) and checksum == _checksum(path, content):
                yield unquote(path.name), content
            else:
                path.unlink()


def write(group: Path, name: str, content: bytes) -> None:
    """Write an entry. A reader sees all of it or none."""
    group.mkdir(parents=True, exist_ok=True)
    path = group / quote(name, safe="")
    descriptor, partial = tempfile.mkstemp(prefix=_PARTIAL, dir=group)
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.writelines([_checksum(path, content), content])
        Path(partial).replace(path)
    finally:
        Path(partial).unlink(missing_ok=True)


def prune(store: Path) -> None:
    """Remove the files that were read longest ago, until the bounds hold."""
    found = [f for top in store.iterdir() if top.name != DRIVER for f in files(top, "**/*")]
    total = 0
    for count, (status, path) in enumerate(sorted(found, key=lambda each: -each[0].st_atime), 1):
        if (total := total + status.st_size) > MOST_BYTES or count > MOST_ENTRIES:
            with suppress(OSError):
                path.unlink()
                path.parent.rmdir()
                path.parents[1].rmdir()


def files(folder: Path, pattern: str) -> Iterator[tuple[os.stat_result, Path]]:
    """Yield the status and path of each file that matches."""
    for path in folder.glob(pattern):
        with suppress(OSError):  # Another process may have removed it.
            if stat.S_ISREG((status := path.lstat()).st_mode):
                yield status, path


def _checksum(path: Path, content: bytes) -> bytes:
    return hashlib.sha256(os.fsencode("/".join(path.parts[-3:])) + content).digest()


def _is_private(status: os.stat_result) -> bool:
    return status.st_uid == os.geteuid() and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
