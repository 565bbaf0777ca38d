"""Unpacks a wheel, checking it against its RECORD, and packs it again."""

import base64
import csv
import hashlib
import io
import posixpath
import re
import shutil
import stat
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path, PurePosixPath
from typing import IO
from urllib.parse import unquote

from packaging.tags import Tag
from packaging.utils import InvalidWheelFilename, parse_wheel_filename
from packaging.version import Version
from stream_zip import ZIP_32, MemberFile, stream_zip

from tf_blackwell.core.capability import Capability
from tf_blackwell.core.errors import InputError
from tf_blackwell.host.storage import scratch_dir, staged
from tf_blackwell.kernels.audit import Audit, audit_folder
from tf_blackwell.kernels.library import is_library
from tf_blackwell.wheels.deflate import deflaters

MAX_UNPACKED_BYTES = 16 << 30
_BLOCK = 1 << 20
_LARGE = 16 << 20
# Fixed, so that the same input gives the same wheel.
_TIMESTAMP = datetime(1980, 1, 1)


class BadWheelError(InputError):
    def __init__(self, wheel: Path, reason: object) -> None:
        super().__init__(f"{wheel.name} is not a usable wheel: {reason}")


def published_name(wheel: Path) -> str:
    """Return its file name without what a browser or a file manager adds to a second copy."""
    return re.sub(
        r"( ?\(\d+\)|( -)? \(?copy( \d+)?\)?)+(?=\.whl$)", "", unquote(wheel.name), flags=re.I
    )


def parse_name(wheel: Path) -> tuple[str, Version, frozenset[Tag]]:
    try:
        name, version, _, tags = parse_wheel_filename(published_name(wheel))
    except InvalidWheelFilename as error:
        reason = "pip reads a wheel's file name, so restore the one that it was published with"
        raise BadWheelError(wheel, reason) from error
    return name, version, tags


def copy(wheel: Path, folder: Path) -> Path:
    """Copy a wheel into a folder, whole or not at all, under the name that pip expects."""
    destination = folder / published_name(wheel)
    with staged(destination) as partial:
        shutil.copyfile(wheel, partial)
    return destination


def linux_platforms(wheel: Path) -> list[str]:
    """Return the wheel's platform tags that an image can use, and raise if there is none."""
    named = sorted({tag.platform for tag in parse_name(wheel)[2]})
    if not (usable := [p for p in named if re.fullmatch(r"(many)?linux.*_x86_64", p)]):
        raise BadWheelError(wheel, f"it is not for x86_64 Linux, but for {named[0]}")
    return usable


def unpack(wheel: Path, root: Path, only: Callable[[str], bool] | None = None) -> Path:
    """Unpack the files that `only` accepts, check them all, and return the .dist-info folder."""
    try:
        with zipfile.ZipFile(wheel) as archive:
            members = [member for member in archive.infolist() if not member.is_dir()]
            record = _check_layout(wheel, members)
            rows = csv.reader(io.StringIO(archive.read(record).decode()))
            hashes = {row[0]: row[1] for row in rows if len(row) == 3}

            def check(member: zipfile.ZipInfo) -> str:
                written = not only or only(member.filename) or _in_dist_info(member.filename)
                return _check(archive, member, root if written else None)

            # A thread for each of the few large libraries, while this one reads the small files.
            with ThreadPoolExecutor() as pool:
                large = {m: pool.submit(check, m) for m in members if m.file_size > _LARGE}
                for member in sorted(members, key=large.__contains__):
                    found = large[member].result() if member in large else check(member)
                    if member.filename != record and hashes.pop(member.filename, "") != found:
                        raise BadWheelError(wheel, f"{member.filename} does not match its RECORD")
    except (
        zipfile.BadZipFile,
        zlib.error,
        csv.Error,
        EOFError,
        ValueError,
        RuntimeError,  # zipfile's answer to a flipped "encrypted" bit or compression method
    ) as error:
        reason = f"it is truncated or corrupt ({error}). Download it again."
        raise BadWheelError(wheel, reason) from error
    if missing := hashes.keys() - {record}:
        raise BadWheelError(wheel, f"{min(missing)} is in its RECORD but is missing")
    return (root / record).parent


def audit_wheel(wheel: Path, gpus: Sequence[Capability], *, name_native: bool = True) -> Audit:
    """Check a wheel against its RECORD, and audit its libraries."""
    with scratch_dir() as root:
        unpack(wheel, root, is_library)
        return audit_folder(root, gpus, name_native=name_native)


def repack(
    source: Path,
    dist_info: Path,
    wheel: Path,
    omitted: Collection[str] = (),
    dropped: str | None = None,
) -> None:
    """Write `source` again with a new RECORD, which lists even the `omitted` files.

    What was unpacked beside `dist_info` replaces its own files, and `dist_info` its own folder.
    Its files whose paths begin with `dropped` are left out.
    """
    root, record = dist_info.parent, f"{dist_info.name}/RECORD"
    listing = io.StringIO()
    rows = csv.writer(listing, lineterminator="\n")

    def member(name: str, file: IO[bytes], mode: int) -> MemberFile:
        return name, _TIMESTAMP, stat.S_IFREG | _plain_mode(mode), ZIP_32, recorded(name, file)

    def recorded(name: str, file: IO[bytes]) -> Iterator[bytes]:
        digest, size = hashlib.sha256(), 0
        with file:
            while block := file.read(_BLOCK):
                digest.update(block)
                size += len(block)
                yield block
        rows.writerow((name, _record_hash(digest.digest()), size))

    def members(archive: zipfile.ZipFile) -> Iterator[MemberFile]:
        kept = {m.filename: m for m in archive.infolist() if not _in_dist_info(m.filename)}
        new = {p.relative_to(root).as_posix(): p for p in root.rglob("*") if p.is_file()}
        gone = {name for name in kept if dropped and name.startswith(dropped)}
        names = ({*kept} - gone | {*new}) - {record, *omitted}
        for name in sorted(names, key=lambda name: (_in_dist_info(name), name)):
            if path := new.get(name):
                yield member(name, path.open("rb"), path.stat().st_mode)
            elif not kept[name].is_dir():
                yield member(name, archive.open(name), kept[name].external_attr >> 16)
        rows.writerows((name, "", "") for name in [*sorted(omitted), record])
        yield record, _TIMESTAMP, stat.S_IFREG | 0o644, ZIP_32, [listing.getvalue().encode()]

    with zipfile.ZipFile(source) as archive, wheel.open("wb") as output, deflaters() as deflater:
        output.writelines(stream_zip(members(archive), _BLOCK, deflater, extended_timestamps=False))


def _check(archive: zipfile.ZipFile, member: zipfile.ZipInfo, root: Path | None) -> str:
    """Return a member's hash, as a RECORD has it. With a `root`, also write the member there."""
    digest = hashlib.sha256()
    with archive.open(member) as source, ExitStack() as files:
        if root:
            path = root / member.filename
            path.parent.mkdir(parents=True, exist_ok=True)
            file = files.enter_context(path.open("wb"))
            path.chmod(_plain_mode(member.external_attr >> 16))
        while block := source.read(_BLOCK):
            digest.update(block)
            if root:
                file.write(block)
    return _record_hash(digest.digest())


def _plain_mode(mode: int) -> int:
    return 0o755 if mode & 0o111 else 0o644


def _in_dist_info(name: str) -> bool:
    return name.partition("/")[0].endswith(".dist-info")


def _check_layout(wheel: Path, members: list[zipfile.ZipInfo]) -> str:
    """Refuse a wheel whose size or paths are unsound, and return the name of its RECORD."""
    if sum(member.file_size for member in members) > MAX_UNPACKED_BYTES:
        raise BadWheelError(wheel, "it unpacks to more than the limit of 16 GiB")
    if any(member.header_offset < 0 for member in members):
        raise zipfile.BadZipFile("bytes are missing before its directory")
    for name in (member.filename for member in members):
        if name.startswith("/") or ".." in name.split("/"):
            raise BadWheelError(wheel, f"the path {name!r} leaves the package's folder")
    names = Counter(posixpath.normpath(member.filename) for member in members)
    parents = map(PurePosixPath, set(map(posixpath.dirname, names)))
    folders = {str(folder) for parent in parents for folder in (parent, *parent.parents)}
    if clashes := [name for name, count in names.items() if count > 1 or name in folders]:
        raise BadWheelError(wheel, f"it holds two things named {clashes[0]!r}")
    records = [name for name in names if re.fullmatch(r"[^/]+\.dist-info/RECORD", name)]
    if len(records) != 1 or records[0].removesuffix("RECORD") + "METADATA" not in names:
        raise BadWheelError(wheel, "it needs one .dist-info folder, with METADATA and RECORD")
    return records[0]


def _record_hash(digest: bytes) -> str:
    return "sha256=" + base64.urlsafe_b64encode(digest).rstrip(b"=").decode()
