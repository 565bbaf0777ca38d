"""Describes what compiled code depends on besides the program, which TensorFlow's keys lack."""

import ctypes
import hashlib
import os
import re
import shutil
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from . import flags, libraries

_LIBRARY = re.compile(
    r"/.*/lib(cuda|cudart|cublas|cublasLt|cudnn|nvJitLink|nvrtc|tensorflow_cc|tensorflow_framework)"
    r"\.so[0-9.]*$",
    re.MULTILINE,
)
_VARIABLE = re.compile(r"TF_|XLA_|CUDNN_|CUBLAS_|NVIDIA_TF32_|CUDA_(FORCE|DISABLE)_")
_LEFT_OUT = re.compile(r"TF_(CPP_|BLACKWELL_|JIT_CACHE_DIR|USE_LEGACY_KERAS)|(TF_)?XLA_FLAGS$")
_MULTIPROCESSORS, _CAPABILITY_MAJOR, _CAPABILITY_MINOR = 16, 75, 76


class Card(NamedTuple):
    """A model of GPU. Cards that agree in all of this can share compiled code."""

    name: bytes
    memory: int
    attributes: tuple[int, ...]


def cards() -> list[Card]:
    """Start CUDA, and return the GPUs that CUDA_VISIBLE_DEVICES leaves."""
    driver, number = ctypes.CDLL("libcuda.so.1"), ctypes.c_int()
    if driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(number)):
        return []
    found = []
    for ordinal in range(number.value):
        device, memory, name = ctypes.c_int(), ctypes.c_size_t(), ctypes.create_string_buffer(256)
        failed = driver.cuDeviceGet(ctypes.byref(device), ordinal)
        failed |= driver.cuDeviceGetName(name, len(name), device)
        failed |= driver.cuDeviceTotalMem_v2(ctypes.byref(memory), device)
        attributes = []
        for attribute in (_CAPABILITY_MAJOR, _CAPABILITY_MINOR, _MULTIPROCESSORS):
            failed |= driver.cuDeviceGetAttribute(ctypes.byref(number), attribute, device)
            attributes.append(number.value)
        if failed:
            return []
        found.append(Card(name.value, memory.value, tuple(attributes)))
    return found


def software() -> list[str]:
    """Return digests of the loaded TensorFlow, driver and CUDA, and of ptxas and libdevice."""
    mapped = os.fsdecode(Path("/proc/self/maps").read_bytes())
    files = {Path(match[0]) for match in _LIBRARY.finditer(mapped)}
    chosen = re.findall(rf"--{flags.CUDA_DATA}=(\"[^\"]*|'[^']*|\S*)", flags.of_user(flags.XLA))
    if chosen or not (tools := libraries.own_tools()):
        # XLA may then take any of these.
        roots = [*(root.lstrip("\"'") for root in chosen), os.environ.get("CUDA_HOME")]
        folders = [
            Path(root) for root in [*roots, "/usr/local/cuda", libraries.own_tools()] if root
        ]
        files.update(map(Path, filter(None, [shutil.which("ptxas")])))
    else:
        folders = [tools]
    files.update(folder / name for folder in folders for name in libraries.TOOLS)
    return sorted(filter(None, map(_digest, files)))


def variables() -> list[tuple[str, str]]:
    """Return the variables that may change what is compiled, besides XLA's flags."""
    names = (name for name in os.environ if _VARIABLE.match(name) and not _LEFT_OUT.match(name))
    return sorted((name, os.environ[name]) for name in names)


def _digest(path: Path) -> str | None:
    """Tell builds apart by their size and both ends, where the ELF tables and build ID lie."""
    with suppress(OSError), path.open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        head = file.read(1 << 16)
        file.seek(max(0, size - (1 << 16)))
        return f"{size} {hashlib.sha256(head + file.read()).hexdigest()}"
    return None
