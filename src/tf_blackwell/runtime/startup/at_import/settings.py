"""What the build tells the start-up code, and how that code speaks to the user."""

import sys
from typing import TypedDict

Version = tuple[int, ...]

YES = ("1", "y", "yes", "t", "true", "on")
NO = ("0", "n", "no", "f", "false", "off")


class CudnnFault(TypedDict):
    """A range of cuDNN series that is known to be bad, on these GPUs or, with none, on all."""

    first: str
    last: str
    gpus: list[str]
    reason: str


class Settings(TypedDict):
    """What the build knew about this TensorFlow."""

    # The series that it was built to run with, such as 12.9 and 9.26.
    cuda: str
    cudnn: str
    cudnn_faults: list[CudnnFault]
    # The major capabilities on which its NCCL cannot run, and its XLA's Triton aborts.
    nccl_fails_on: list[int]
    triton_fails_on: list[int]
    # The major capabilities that lack native kernels, although TensorFlow itself says nothing.
    not_native: list[int]
    # It reads XLA_FLAGS as it makes its devices. Other releases wait until they first compile.
    reads_xla_flags_early: bool
    # For some kernels it takes the ptxas on PATH, whatever its flags say.
    takes_ptxas_from_path: bool


def say(notice: str) -> None:
    print(f"tf-blackwell: {notice}", file=sys.stderr)


def numbers(version: str) -> Version:
    return tuple(map(int, version.split(".")))


def dotted(version: Version) -> str:
    return ".".join(map(str, version))
