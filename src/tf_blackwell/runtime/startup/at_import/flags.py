"""Adds flags to XLA's variables for native code alone: `os.environ` never has them."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from .settings import EXECUTABLES, KERNELS, TUNING

XLA, TF_XLA, KERNELS_FOLDER = "XLA_FLAGS", "TF_XLA_FLAGS", "TF_JIT_CACHE_DIR"

CUDA_DATA = "xla_gpu_cuda_data_dir"
TRITON_GEMM = "xla_gpu_enable_triton_gemm"
EXECUTABLES_FOLDER = "tf_xla_persistent_cache_directory"
EXECUTABLE_DEVICES = "tf_xla_persistent_cache_device_types"
MATCH_BY_KEY = "tf_xla_disable_strict_signature_checks"
ALL = (CUDA_DATA, TRITON_GEMM, EXECUTABLES_FOLDER, EXECUTABLE_DEVICES, MATCH_BY_KEY)

# A cached result would skip a dump, and hide a change to a file that XLA is told to read.
_NEEDS_A_COMPILE = r"--\w*(dump|_load_|_file\b|_path\b|_filename\b|_from\b|flags_reset)"
# Our flags lie between two of these, which XLA takes for white space.
_FENCE = "\t\r\t"


def forget_inherited() -> None:
    """Remove what a parent process had set for itself when it started this one."""
    if os.environ.get(KERNELS_FOLDER, "").startswith("ram://ram://"):
        del os.environ[KERNELS_FOLDER]
    if _FENCE in os.environ.get(XLA, ""):
        os.environ[XLA] = re.sub(f"(?s){_FENCE}.*{_FENCE}", "", os.environ[XLA])


def of_user(variable: str) -> str:
    """Return the flags in a variable, or in the file that it names."""
    text = os.environ.get(variable, "")
    if not _is_flags(text):
        with suppress(OSError):
            text = os.fsdecode(Path(text).read_bytes())
    return text.strip()


def caches_ruled_out() -> list[str]:
    """Return the kinds of cache that the user's flags replace, or cannot go with."""
    own = f"{of_user(XLA)} {of_user(TF_XLA)}"
    conflicts = {
        TUNING: re.search(f"{_NEEDS_A_COMPILE}|autotuner?_cache", own),
        EXECUTABLES: re.search(f"{_NEEDS_A_COMPILE}|persistent_cache|{MATCH_BY_KEY}", own),
        KERNELS: KERNELS_FOLDER in os.environ,
    }
    return [kind for kind, conflict in conflicts.items() if conflict]


def add(variable: str, flags: Mapping[str, str]) -> None:
    """Put flags before the user's own. XLA obeys the last of two, so theirs win."""
    # Anything else names a file that cannot be read, which XLA will report.
    if flags and _is_flags(own := of_user(variable)):
        ours = " ".join(f"--{name}={_quoted(value)}" for name, value in flags.items())
        os.putenv(variable, f"{_FENCE}{ours}{_FENCE}{own}")


def restore(variable: str) -> None:
    """Give native code the value that `os.environ` has."""
    if variable in os.environ:
        os.putenv(variable, os.environ[variable])
    else:
        os.unsetenv(variable)


@contextmanager
def restoring(*variables: str) -> Iterator[None]:
    try:
        yield
    finally:
        for variable in variables:
            restore(variable)


def _is_flags(text: str) -> bool:
    return text.strip()[:1] in ("", "-")


def _quoted(value: str) -> str:
    return '"' + value.replace("\\", "\\\\").replace('"', '\\"') + '"'
