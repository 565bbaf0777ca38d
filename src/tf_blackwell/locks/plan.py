"""A row with everything pinned. It is resolved once, and every later step reads it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from tf_blackwell.matrix.spec import ImageSpec

if TYPE_CHECKING:
    from tf_blackwell.locks.prebuilt import Prebuilt

# Lines of a requirements file.
Pins = tuple[str, ...]


@dataclass(frozen=True)
class Base:
    """The image that a Dockerfile starts from, and `debian-mirror` if it was made here."""

    image: str
    origin: str = "image"


@dataclass(frozen=True)
class Plan:
    """What a build of one row may download."""

    spec: ImageSpec
    # The digests of the base and of any builder image. None where the lock has no digest.
    digests: Mapping[str, str | None]
    cuda: Pins
    selftest: Pins
    # What TensorFlow depends on. None until the row's own wheel has said.
    dependencies: Pins | None
    # The row's `pip` packages, and what only they depend on.
    added: Pins
    # These three are empty unless the strategy assembles.
    official_wheel: str = ""
    assembler: Pins = ()
    tool: Pins = ()
    # A wheel to take in place of the official one.
    prebuilt: "Prebuilt | None" = None

    @property
    def packages(self) -> Pins:
        """What a builder installs, besides TensorFlow."""
        return (*self.cuda, *self.selftest, *(self.dependencies or ()), *self.added)


def pinned(image: str, digest: str | None) -> str:
    """Return the reference to an image, with its digest if it has one."""
    return f"{image}@{digest}" if digest else image
