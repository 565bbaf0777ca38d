"""What the image says about itself. A container cannot read its image's labels."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from tf_blackwell.core.capability import Capability, parse_capabilities

PATH = Path("/opt/tf-blackwell/image.json")
LABEL_PREFIX = "tf-blackwell."


@dataclass(frozen=True)
class Manifest:
    """The image's labels, without LABEL_PREFIX, and the versions of NVIDIA's packages in it."""

    labels: dict[str, str]
    nvidia_packages: dict[str, str]

    @property
    def flavors(self) -> list[str]:
        return self.labels["flavor"].split("-")

    @classmethod
    def read(cls) -> "Manifest":
        return cls(**json.loads(PATH.read_bytes()))


def claims(labels: Mapping[str, str]) -> dict[Capability, str | None]:
    """Return each claimed capability with the status of its kernels, or None before an audit."""
    statuses = dict(pair.partition("=")[::2] for pair in labels["kernels"].split(","))
    gpus = parse_capabilities([labels["compute-capabilities"]])
    return {gpu: statuses.get(str(gpu)) for gpu in gpus}
