"""Gathers facts about the host: its GPUs, driver and Docker."""

import os
import re
import shutil
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path

from tf_blackwell.core import programs
from tf_blackwell.core.errors import HostError
from tf_blackwell.core.gpus import DriverError, Gpu, is_wsl, survey
from tf_blackwell.engine.client import connect

_NVIDIA = 0x10DE
_DISPLAY_CLASS = 0x03
_FIRST_BLACKWELL_DEVICE = 0x2900


@dataclass(frozen=True)
class Docker:
    """What is known of the container engine, which may be Podman, or why it was not reached."""

    version: str | None = None
    error: str | None = None
    # Docker Desktop brings its own toolkit.
    desktop: str | None = None
    toolkit: str | None = None
    # The engine lists NVIDIA's runtime or CDI devices.
    knows_gpus: bool = False
    podman: bool = False
    rootless: bool = False
    containerd_store: bool = False
    selinux: bool = False


@dataclass(frozen=True)
class Machine:
    gpus: list[Gpu] = field(default_factory=list)
    driver_error: str | None = None
    # "open" or "proprietary". WSL2 has none.
    kernel_module: str | None = None
    # Read from the PCI bus, which needs no driver.
    nvidia_cards: int = 0
    blackwell_cards: int = 0
    wsl: bool = False
    cuda_visible_devices: str | None = None
    docker: Docker = field(default_factory=Docker)
    # The rule that explains `driver_error`, where that is plain.
    driver_cause: str | None = None
    # nvidia-smi's line for each card that it cannot read.
    unreadable_gpus: list[str] = field(default_factory=list)

    @property
    def driver(self) -> str | None:
        return self.gpus[0].driver if self.gpus else None


def examine(root: Path = Path("/")) -> Machine:
    """Return the facts about this machine. `root` is where /proc and /sys are."""
    try:
        (gpus, unreadable), driver_error, driver_cause = survey(), None, None
    except DriverError as error:
        gpus, unreadable, driver_error, driver_cause = [], [], error.output, error.cause
    cards = list(_nvidia_cards(root))
    return Machine(
        gpus=gpus,
        driver_error=driver_error,
        kernel_module=_kernel_module(root),
        nvidia_cards=len(cards),
        blackwell_cards=sum(device >= _FIRST_BLACKWELL_DEVICE for device in cards),
        wsl=is_wsl(),
        cuda_visible_devices=os.environ.get("CUDA_VISIBLE_DEVICES"),
        docker=_docker(),
        driver_cause=driver_cause,
        unreadable_gpus=unreadable,
    )


def _nvidia_cards(root: Path) -> Iterator[int]:
    for folder in root.glob("sys/bus/pci/devices/*"):
        vendor, kind, device = (
            int((folder / name).read_text(), 16) for name in ("vendor", "class", "device")
        )
        if vendor == _NVIDIA and kind >> 16 == _DISPLAY_CLASS:
            yield device


def _kernel_module(root: Path) -> str | None:
    path = root / "proc/driver/nvidia/version"
    if not path.exists():
        return None
    return "open" if "Open Kernel Module" in path.read_text() else "proprietary"


def _docker() -> Docker:
    try:
        with connect() as engine:
            return Docker(toolkit=_toolkit(), **asdict(engine.facts))
    except HostError as error:
        return Docker(error=str(error).splitlines()[0], toolkit=_toolkit())


def _toolkit() -> str | None:
    for name in ("nvidia-ctk", "nvidia-container-cli"):
        if tool := shutil.which(name):
            banner = programs.run([tool, "--version"]).stdout
            if match := re.search(r"[0-9]+\.[0-9]+\.[0-9]+", banner):
                return match[0]
    return None
