"""Finds NVIDIA's libraries that pip has installed, and that TensorFlow still will not load."""

import os
from collections.abc import Iterator
from pathlib import Path

from elftools.elf.elffile import ELFFile

from tf_blackwell.core import programs
from tf_blackwell.matrix.catalog import Toolkit
from tf_blackwell.runtime.startup.at_import.libraries import files_of


def unsearched_libraries(tensorflow: Path, toolkit: Toolkit) -> Iterator[Path]:
    # This is the library that opens them, so its search path is the one that counts.
    opener = tensorflow / "libtensorflow_framework.so.2"
    if not opener.is_file():
        return
    folders = [*os.environ.get("LD_LIBRARY_PATH", "").split(":"), *_search_path(opener)]
    cache = programs.run(["/sbin/ldconfig", "-p"]).stdout.split()
    for name in (each.file for each in toolkit.libraries.values() if each.use == "required"):
        for library in files_of(name, [tensorflow.with_name("nvidia")]):
            searched = any(Path(folder, library.name).exists() for folder in folders)
            if not searched and library.name not in cache:
                yield library


def _search_path(library: Path) -> Iterator[str]:
    with library.open("rb") as file:
        for segment in ELFFile(file).iter_segments("PT_DYNAMIC"):
            for tag in segment.iter_tags():  # type: ignore[attr-defined]
                if path := getattr(tag, "runpath", None) or getattr(tag, "rpath", None):
                    yield from path.replace("$ORIGIN", str(library.parent)).split(":")
