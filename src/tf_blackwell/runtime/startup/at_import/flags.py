"""Gives XLA flags beside the user's own, and only while it reads them.

Left in the environment, they would reach JAX and child processes, which abort on a flag that they
do not know.
"""

import ctypes
import os
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

XLA, TF_XLA = "XLA_FLAGS", "TF_XLA_FLAGS"

CUDA_DATA = "xla_gpu_cuda_data_dir"
TRITON_GEMM = "xla_gpu_enable_triton_gemm"
TUNING = "xla_gpu_per_fusion_autotune_cache_dir"
# The only one that 2.21 obeys.
EXPERIMENTAL_TUNING = "xla_gpu_experimental_autotuner_cache_dir"
EXECUTABLES = "tf_xla_persistent_cache_directory"
EXECUTABLE_DEVICES = "tf_xla_persistent_cache_device_types"
ALL = (CUDA_DATA, TRITON_GEMM, TUNING, EXPERIMENTAL_TUNING, EXECUTABLES, EXECUTABLE_DEVICES)

# What `offer` adds lies between two of these, which XLA takes for white space.
_FENCE = "\t\r\t"


def of_user(variable: str) -> str:
    """Return the flags in a variable, or in the file that it names, without a parent's offer."""
    text = re.sub(f"(?s){_FENCE}.*{_FENCE}", "", os.environ.get(variable, ""))
    if _is_flags(text) or not os.access(text, os.R_OK) or Path(text).is_dir():
        return text.strip()
    return os.fsdecode(Path(text).read_bytes()).strip()


def offer(variable: str, flags: Mapping[str, str], known: Collection[str]) -> None:
    """Add each flag that this TensorFlow knows and the user has not set, for native code alone."""
    own = of_user(variable)
    wanted = [name for name in flags if name in known and f"--{name}=" not in own]
    # Anything else is a file that cannot be read, which XLA will report.
    if _is_flags(own) and (wanted or _FENCE in os.environ.get(variable, "")):
        ours = " ".join(f"--{name}={_quoted(flags[name])}" for name in wanted)
        os.putenv(variable, f"{_FENCE}{ours}{_FENCE}{own}" if ours else own)


def withdraw(variable: str) -> None:
    """Put back what `os.environ` has."""
    if variable in os.environ:
        os.putenv(variable, os.environ[variable])
    else:
        os.unsetenv(variable)


@contextmanager
def withdrawing(*variables: str) -> Iterator[None]:
    try:
        yield
    finally:
        for variable in variables:
            withdraw(variable)


def have_xla_read() -> bool:
    """Have XLA read XLA_FLAGS now, unless it has. Return whether it could be asked."""
    for name in ("libtensorflow_framework.so.2", "libtensorflow_cc.so.2"):
        with suppress(OSError, AttributeError):
            # xla::GetDebugOptionsFromFlags(), which returns a few kilobytes through this argument.
            read = ctypes.CDLL(name, os.RTLD_NOLOAD)["_ZN3xla24GetDebugOptionsFromFlagsEv"]
            read(ctypes.create_string_buffer(1 << 16))
            return True
    return False


def _is_flags(text: str) -> bool:
    return text.strip()[:1] in ("", "-")


def _quoted(value: str) -> str:
    return '"' + value.replace("\\", "\\\\").replace('"', '\\"') + '"'
