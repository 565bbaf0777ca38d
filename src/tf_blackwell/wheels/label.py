"""The local version label of a retargeted wheel, as in 2.21.0+sm120.cu129.tfb.0.7.0.h1a2b3c4."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass

from tf_blackwell import __version__
from tf_blackwell.core.capability import Capability
from tf_blackwell.host import resources
from tf_blackwell.host.storage import file_sha256
from tf_blackwell.matrix import compatibility

_CODE = ".tfb."
_VERSION = re.compile(
    r"([0-9]+\.[0-9]+\.[0-9]+)\+((?:sm[0-9]+\.)*)cu([0-9]{2})([0-9]+)(\.tfb\..+)?"
)


@dataclass(frozen=True)
class Label:
    """What a version says: the release, the GPUs that were added, and the series of CUDA."""

    release: str
    targets: tuple[Capability, ...]
    cuda: str

    @classmethod
    def of(cls, version: str) -> "Label | None":
        """Return None unless the version is that of an official release, retargeted."""
        if not (found := _VERSION.fullmatch(version)):
            return None
        targets = (Capability.from_arch(int(arch)) for arch in re.findall("[0-9]+", found[2]))
        return cls(found[1], tuple(targets), f"{found[3]}.{found[4]}")

    def serves(self, gpus: Sequence[Capability]) -> bool:
        needed = compatibility.targets_to_assemble(gpus)
        return all(any(target.runs_on(gpu) for target in self.targets) for gpu in needed)


def retargeted_version(version: str, targets: Sequence[Capability], cuda: str) -> str:
    """Return the version that retargeting gives an official one."""
    added = [f"sm{target.arch}" for target in compatibility.targets_to_assemble(targets)]
    return up_to_date(version + ("." if "+" in version else "+") + ".".join([*added, _cuda(cuda)]))


def up_to_date(version: str) -> str:
    """Return a retargeted version as it is with this code. pip sees any change as another one."""
    return f"{_of_kernels(version)}{_CODE}{__version__}.h{recipe_digest()[:7]}"


def is_for_cuda(version: str, cuda: str) -> bool:
    return _of_kernels(version).endswith(_cuda(cuda))


def recipe_digest() -> str:
    """Return a digest of the code that makes wheels, so that the cache never hides a fix."""
    patterns = "__init__.py kernels/*.py runtime/startup/**/*.py wheels/*.py"
    patterns += " matrix/catalog.py matrix/compatibility.*"
    files = sorted(path for each in patterns.split() for path in resources.PACKAGE.glob(each))
    return hashlib.sha256(b"".join(map(file_sha256, files))).hexdigest()


def _of_kernels(version: str) -> str:
    return version.partition(_CODE)[0]


def _cuda(cuda: str) -> str:
    return "cu" + "".join(cuda.split(".")[:2])
