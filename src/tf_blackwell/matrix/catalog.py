"""Loads compatibility.yaml, the catalog of what is known about each release and GPU."""

from functools import cache
from pathlib import Path
from typing import Literal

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


class Library(_Table):
    package: str
    file: str
    use: Literal["required", "dependency", "optional"]
    layer: str | None = None
    same_files: bool = False


class Toolkit(_Table):
    """The names of the packages, libraries and tools of one major release of CUDA."""

    major: int
    libraries: dict[str, Library]
    tools_package: str
    tools_folder: str
    tools: dict[str, str]
    nvfatbin: Library

    @property
    def cudnn_package(self) -> str:
        return self.libraries["cudnn"].package


class Profile(_Table):
    """How one TensorFlow release finds CUDA, and what its start-up code does."""

    toolkit: Toolkit
    hooks: list[str] = []
    tuning_flag: str = ""
    tuning_files: str = ""
    executables_as_text: bool = False
    reads_xla_flags_early: bool = False
    takes_ptxas_from_path: bool = False
    nccl_fails_on: list[int] = []
    triton_fails_on: list[int] = []


class TensorFlowRelease(_Table):
    python: list[str]
    cudnn: str
    packages: dict[str, str]
    broken: dict[str, str] = {}
    ptx_locked_to: str | None = None
    profile: Profile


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
    toolkits: dict[int, Toolkit]
    hooks: dict[str, list[str]]
    tensorflow: dict[str, TensorFlowRelease]
    missing_requirements: list[str]
    avoided_releases: list[str]
    nightly_twins: dict[str, str]
    download_megabytes: dict[str, int]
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
