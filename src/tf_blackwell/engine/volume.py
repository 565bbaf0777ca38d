"""The volume in which containers keep compiled kernels and downloads."""

import os
import re
from typing import TYPE_CHECKING

from tf_blackwell.core.errors import HostError, InputError

if TYPE_CHECKING:
    from tf_blackwell.engine.client import Engine

TARGET = "/home/tf/.cache"
VARIABLE = "TF_BLACKWELL_VOLUME"

# Each user of the volume has one of these.
_KERNELS = f"{TARGET}/tf-blackwell-kernels-*"


def name() -> str:
    chosen = os.environ.get(VARIABLE, "").strip() or "tf-blackwell-cache"
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]+", chosen):
        raise InputError(f"{VARIABLE} must name a volume, with letters, digits, '_', '.' and '-'")
    return chosen


def make_writable(engine: "Engine", image: str) -> None:
    """Let every user write to the volume. Our own images see to that with their folder's mode."""
    engine.run_on_volume(image, ["chmod", "1777", TARGET], name(), TARGET)


def size_of_kernels(engine: "Engine") -> int:
    """Return the bytes of compiled kernels in the volume."""
    return sum(map(int, _on_kernels(engine, "-type f -printf '%s\\n'").split()))


def clear_kernels(engine: "Engine") -> int:
    """Remove the compiled kernels, and return their bytes. Downloads stay."""
    return sum(map(int, _on_kernels(engine, "-type f -printf '%s\\n' -delete").split()))


def _on_kernels(engine: "Engine", action: str) -> str:
    """Run `find` in one of our images, as only a container can see into a volume."""
    if not engine.has_volume(name()):
        return ""
    if not (image := engine.newest("tf-blackwell.stage=image")):
        raise HostError(f"no image of ours is left to look into the volume {name()}")
    script = f'for each in {_KERNELS}; do [ ! -d "$each" ] || find "$each" {action}; done'
    return engine.run_on_volume(image, ["sh", "-c", script], name(), TARGET).stdout
