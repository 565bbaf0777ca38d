"""What the build tells the start-up code, and how that code hears from and speaks to the user."""

import os
from contextlib import suppress
from typing import TypedDict

Version = tuple[int, ...]

STARTUP, TUNE = "TF_BLACKWELL_STARTUP", "TF_BLACKWELL_TUNE"
# The kinds of cache.
TUNING, EXECUTABLES, KERNELS = "tuning", "executables", "kernels"
XLA_CACHES = {TUNING, EXECUTABLES}
YES = ("1", "y", "yes", "t", "true", "on")
NO = ("0", "n", "no", "f", "false", "off")


class Library(TypedDict):
    package: str
    file: str
    use: str


class Toolkit(TypedDict):
    """The names of one major release of CUDA. compatibility.yaml describes these fields."""

    major: int
    libraries: dict[str, Library]
    tools_package: str
    tools_folder: str
    tools: dict[str, str]


class CudnnFault(TypedDict):
    """A range of cuDNN series that is bad on these GPUs or, if it lists none, on all."""

    first: str
    last: str
    gpus: list[str]
    reason: str
    crash: bool


class Settings(TypedDict):
    """The release's profile, which compatibility.yaml describes, and the facts of this build."""

    toolkit: Toolkit
    # For each method of `Startup`, the functions of TensorFlow's that it wraps.
    hooks: dict[str, list[str]]
    tuning_flag: str
    tuning_files: str
    executables_as_text: bool
    reads_xla_flags_early: bool
    takes_ptxas_from_path: bool
    nccl_fails_on: list[int]
    triton_fails_on: list[int]
    # The series that it was built to run with, such as 12.9 and 9.26.
    cuda: str
    cudnn: str
    cudnn_faults: list[CudnnFault]
    # The major capabilities that lack native kernels, although TensorFlow itself says nothing.
    not_native: list[int]


def answer(variable: str) -> str:
    """Return a variable's value in the form that YES and NO have."""
    return os.environ.get(variable, "").strip().lower()


def say(notice: str) -> None:
    """Write a line where TensorFlow writes its own, unless that has been closed."""
    with suppress(OSError):
        os.write(2, os.fsencode(f"tf-blackwell: {notice}\n"))


def numbers(version: str) -> Version:
    return tuple(map(int, version.split(".")))


def dotted(version: Version) -> str:
    return ".".join(map(str, version))
