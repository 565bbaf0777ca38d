"""Describes what compiled code depends on besides the program, which TensorFlow's keys lack."""

import ctypes
import hashlib
import os
import re
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from . import flags, libraries
from .settings import Toolkit

_LIBRARY = re.compile(
    r"/.*/lib(cuda|cudart|cublas|cublasLt|cudnn|nvJitLink|nvrtc|tensorflow_cc|tensorflow_framework)"
    r"\.so[0-9.]*$",
    re.MULTILINE,
)
_VARIABLE = re.compile(r"TF_|XLA_|CUDNN_|CUBLAS_|NVIDIA_TF32_|CUDA_(FORCE|DISABLE)_")
# `switches` has the effect of TF_DETERMINISTIC_OPS. The others change no compiled code.
_LEFT_OUT = re.compile(
    r"TF_(DETERMINISTIC_OPS|CPP_|BLACKWELL_(?!TUNE)|JIT_CACHE_DIR|USE_LEGACY_KERAS|CONFIG$)"
)
_MULTIPROCESSORS, _CAPABILITY_MAJOR, _CAPABILITY_MINOR = 16, 75, 76


class Card(NamedTuple):
    """A model of GPU. Cards that agree in all of this can share compiled code."""

    name: bytes
    memory: int
    attributes: tuple[int, ...]


def cards() -> list[Card]:
    """Start CUDA, and return the GPUs that CUDA_VISIBLE_DEVICES leaves."""
    driver, number = ctypes.CDLL(libraries.DRIVER), ctypes.c_int()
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


def software(toolkit: Toolkit) -> list[str]:
    """Return digests of the loaded TensorFlow, driver and CUDA, of XLA's tools and of this code."""
    mapped = os.fsdecode(Path("/proc/self/maps").read_bytes())
    files = {Path(match[0]) for match in _LIBRARY.finditer(mapped)}
    files.update(Path(__file__).parent.glob("*.py"))
    for name in toolkit["tools"]:
        files.update(libraries.find_tool(name, toolkit, libraries.SITE))
    return sorted(filter(None, map(_digest, files)))


def variables() -> list[tuple[str, str]]:
    """Return the variables that may change what is compiled, with any file of flags read."""
    names = (name for name in os.environ if _VARIABLE.match(name) and not _LEFT_OUT.match(name))
    values = {name: os.environ[name] for name in names}
    return sorted((values | {v: flags.of_user(v) for v in (flags.XLA, flags.TF_XLA)}).items())


def switches() -> tuple[bool, bool]:
    """Return whether op determinism and TF32 are on.

    TensorFlow reads TF_DETERMINISTIC_OPS only the first time that it is asked. So call this only
    where TensorFlow is about to ask anyway, as it does when XLA compiles.
    """
    config = import_module("tensorflow.python.framework.config")
    return config.is_op_determinism_enabled(), config.tensor_float_32_execution_enabled()


def _digest(path: Path) -> str | None:
    """Tell builds apart by their size and both ends, where the ELF tables and build ID lie."""
    with suppress(OSError), path.open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        head = file.read(1 << 16)
        file.seek(max(0, size - (1 << 16)))
        return f"{size} {hashlib.sha256(head + file.read()).hexdigest()}"
    return None
