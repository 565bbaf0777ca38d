"""What the image says about itself. A container cannot read its image's labels."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from tf_blackwell.core.capability import Capability, parse_capabilities
from tf_blackwell.runtime.startup.at_import.settings import Toolkit

# In an image. The self-test's code lies in HOME/selftest, and HOME/FILE_NAME is the manifest.
HOME, FILE_NAME = Path("/opt/tf-blackwell"), "image.json"
COMMAND = Path("/usr/local/bin/tf-selftest")
LABEL_PREFIX = "tf-blackwell."


@dataclass(frozen=True)
class Manifest:
    """The image's labels, without LABEL_PREFIX, and the versions of NVIDIA's packages in it."""

    labels: dict[str, str]
    nvidia_packages: dict[str, str]
    # The names of CUDA's packages, libraries and tools, from the release's profile.
    toolkit: Toolkit
    # In an environment that `fix` mended, the folder that has TensorFlow and NVIDIA's packages.
    site: str | None = None

    @property
    def flavors(self) -> list[str]:
        return self.labels["flavor"].split("-")

    @classmethod
    def read(cls) -> "Manifest":
        return cls(**json.loads((Path(__file__).parents[4] / FILE_NAME).read_bytes()))


def claims(labels: Mapping[str, str]) -> dict[Capability, str | None]:
    """Return each claimed capability with the status of its kernels, or None before an audit."""
    statuses = dict(pair.partition("=")[::2] for pair in labels["kernels"].split(","))
    gpus = parse_capabilities([labels["compute-capabilities"]])
    return {gpu: statuses.get(str(gpu)) for gpu in gpus}
