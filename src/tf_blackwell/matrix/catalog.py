"""Loads compatibility.yaml, the catalog of what is known about each release and GPU."""

from functools import cache
from pathlib import Path

import yaml
from pydantic import BaseModel, ConfigDict


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Defaults(_Table):
    cuda: str
    cudnn: str
    compute_capabilities: list[str]
    python: str


class GpuNeeds(_Table):
    """What one capability needs: whether its kernels are assembled, and which CUDA and cuDNN."""

    assembled: bool = False
    cuda: str = "0"
    cudnn: str = "0"
    cudnn_dropped: str | None = None


class TensorFlowRelease(_Table):
    python: list[str]
    cudnn: str
    packages: dict[str, str]
    broken: dict[str, str] = {}
    ptx_locked_to: str | None = None
    nccl_fails_on: list[int] = []
    triton_fails_on: list[int] = []
    reads_xla_flags_early: bool = False
    takes_ptxas_from_path: bool = False


class CudnnFault(_Table):
    """A range of cuDNN series that is bad. An empty list of releases or GPUs means all of them."""

    first: str
    last: str
    reason: str
    crash: bool = False
    tensorflow: list[str] = []
    gpus: list[str] = []


class OfficialImage(_Table):
    repository: str
    python: str


class SourceRecipe(_Table):
    """How one TensorFlow release is compiled."""

    commit: str
    cuda: list[str]
    cudnn: list[str]
    system_clang: bool = False
    patches: list[str] = []
    flags: list[str]


class Catalog(_Table):
    defaults: Defaults
    capabilities: dict[str, GpuNeeds]
    refused_capabilities: dict[str, str]
    tensorflow: dict[str, TensorFlowRelease]
    missing_requirements: list[str]
    avoided_releases: list[str]
    too_old_tensorflow: str
    cudnn_faults: list[CudnnFault]
    official_image: OfficialImage
    source_repository: str
    source: dict[str, SourceRecipe]
    bases: dict[str, str]
    drivers: dict[str, int]
    cuda: dict[str, dict[str, str]]
    cudnn: list[str]


@cache
def catalog() -> Catalog:
    text = Path(__file__).with_name("compatibility.yaml").read_bytes()
    return Catalog.model_validate(yaml.load(text, Loader=yaml.BaseLoader))
