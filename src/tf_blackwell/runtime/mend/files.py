"""Copies and removes an installed package's files, by its RECORD."""

import csv
import os
import re
import shutil
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path


def canonical(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def versions_in(site: Path) -> dict[str, str]:
    return dict(map(_name_and_version, site.glob("*.dist-info")))


def versions_of(site: Path, name: str) -> set[str]:
    found = map(_name_and_version, site.glob("*.dist-info"))
    return {version for package, version in found if package == name}


def of_package(site: Path, name: str) -> set[Path]:
    """Return the files of a package, also of one that is only half there."""
    infos = [info for info in site.glob("*.dist-info") if _name_and_version(info)[0] == name]
    own = {path for info in infos for path in info.rglob("*") if path.is_file()}
    return own.union(*map(_recorded, infos))


def of_others(site: Path, names: Collection[str]) -> set[Path]:
    """Return the files of the other packages. NVIDIA's share some."""
    infos = (info for info in site.glob("*.dist-info") if _name_and_version(info)[0] not in names)
    return set().union(*map(_recorded, infos))


def link(paths: Iterable[Path], source: Path, destination: Path) -> None:
    """Give `destination` these files from under `source`. Hard links take no room."""
    for path in paths:
        if os.path.lexists(path) and path.is_relative_to(source):
            copy = destination / path.relative_to(source)
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.unlink(missing_ok=True)
            try:
                os.link(path, copy, follow_symlinks=False)
            except OSError:  # A Windows drive, or a file of another user's.
                shutil.copy2(path, copy, follow_symlinks=False)


def under(folder: Path) -> list[Path]:
    return [path for path in folder.rglob("*") if path.is_symlink() or path.is_file()]


def remove(paths: Iterable[Path], prefix: Path) -> None:
    """Remove files, their bytecode and the folders that this empties, inside an environment."""
    folders = set()
    # The RECORD goes last, so that a second attempt still knows the rest.
    for path in sorted(paths, key=lambda path: path.name == "RECORD"):
        if path.is_relative_to(prefix) and (path.is_symlink() or not path.is_dir()):
            if path.suffix == ".py":
                folders.add(cache := path.with_name("__pycache__"))
                for compiled in cache.glob(f"{path.stem}.*.pyc"):
                    compiled.unlink()
            path.unlink(missing_ok=True)
            folders.update(path.parents)
    for folder in sorted(folders, reverse=True):
        if prefix in folder.parents and folder.name not in ("site-packages", "dist-packages"):
            with suppress(OSError):
                folder.rmdir()


def write(path: Path, content: bytes) -> None:
    """Write a file whole or not at all, keeping its mode and any link to it."""
    path = path.resolve()
    partial = partial_of(path)
    try:
        partial.touch()
        if path.exists():
            shutil.copymode(path, partial)
        partial.write_bytes(content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def partial_of(path: Path) -> Path:
    """Return the file that `write` leaves if it is killed."""
    return path.resolve().with_name(f".{path.resolve().name}.partial")


def _name_and_version(info: Path) -> tuple[str, str]:
    name, _, version = info.name.removesuffix(".dist-info").rpartition("-")
    return canonical(name), version


def _recorded(info: Path) -> set[Path]:
    with suppress(FileNotFoundError):
        lines = os.fsdecode((info / "RECORD").read_bytes()).splitlines()
        return {Path(os.path.normpath(info.parent / row[0])) for row in csv.reader(lines) if row}
    return set()
