"""What a wheel asks for, and whether a row gives it."""

import zipfile
from collections.abc import Iterable, Mapping
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.tags import compatible_tags, cpython_tags
from packaging.utils import canonicalize_name
from packaging.version import Version

from tf_blackwell.core.console import say, step
from tf_blackwell.core.errors import CheckError, InputError
from tf_blackwell.kernels.audit import Status
from tf_blackwell.kernels.report import describe
from tf_blackwell.matrix.compatibility import is_known
from tf_blackwell.matrix.requirements import applies, is_met
from tf_blackwell.matrix.spec import ImageSpec
from tf_blackwell.matrix.versions import numbers
from tf_blackwell.wheels.archive import BadWheelError, audit_wheel, linux_platforms, parse_name


def check_made_for(wheel: Path, spec: ImageSpec) -> None:
    """Raise unless the wheel's name has the row's TensorFlow, Python and platform."""
    name, version, _ = parse_name(wheel)
    if (name, version.base_version) != ("tensorflow", spec.tensorflow):
        reason = f"it holds {name} {version.base_version}, and the row says {spec.tensorflow}"
        raise BadWheelError(wheel, f"{reason}. Set the row's 'tensorflow' to the wheel's version")
    if not is_for_python(wheel, spec.python):
        raise BadWheelError(wheel, f"it is not for Python {spec.python}. Set the row's 'python'")


def is_for_python(wheel: Path, python: str) -> bool:
    """Return whether the wheel's name has that Python. Raise if it is not for x86_64 Linux."""
    platforms, series = linux_platforms(wheel), numbers(python)
    usable = {*cpython_tags(series, None, platforms), *compatible_tags(series, None, platforms)}
    return bool(parse_name(wheel)[2] & usable)


def declared(wheel: Path, python: str, extra: str = "") -> list[Requirement]:
    """Return a wheel's requirements for an image with that Python. The wheel must unpack."""
    with zipfile.ZipFile(wheel) as archive:
        info = next(p for p in zipfile.Path(archive).iterdir() if p.name.endswith(".dist-info"))
        lines = metadata.PathDistribution(info).requires or []
    try:
        requirements = [Requirement(line) for line in lines]
    except ValueError as error:
        raise BadWheelError(wheel, f"a requirement cannot be read: {error}") from error
    return [r for r in requirements if applies(r, python, extra)]


def satisfied(requirements: Iterable[Requirement], installed: Mapping[str, str]) -> bool:
    return all(not wanted.extras and is_met(wanted, installed) for wanted in requirements)


def check_cuda_needs(wheel: Path, spec: ImageSpec) -> None:
    """Raise if the row's NVIDIA packages fall short of what the wheel asks for.

    This is for a release that the catalog lacks. On CPU, nothing else would notice a missing
    library.
    """
    for wanted in declared(wheel, spec.python, "and-cuda"):
        name = canonicalize_name(wanted.name)
        if name.startswith("nvidia-"):
            has = spec.nvidia_packages.get(name)
            floors = [s.version for s in wanted.specifier if s.operator in (">=", "==", "~=")]
            if not has or any(Version(has) < Version(floor.removesuffix(".*")) for floor in floors):
                raise CheckError(
                    f"TensorFlow {spec.tensorflow} needs {name}{wanted.specifier}, and the row "
                    f"has {has or 'none'}. Raise the row's 'cuda' or 'cudnn', or describe this "
                    "release in compatibility.yaml"
                )


def check_serves(wheel: Path, spec: ImageSpec) -> None:
    """Fail unless a wheel is the row's and all native. Where ptxas fails, a compile only warns."""
    if not wheel.is_file():
        raise InputError(f"the wheel {wheel} is not a file")
    check_made_for(wheel, spec)
    step(f"Auditing {wheel.name}")
    audit = audit_wheel(wheel, spec.capabilities, name_native=False)
    say(describe(audit))
    if any(audit.serves(gpu) is not Status.NATIVE for gpu in spec.capabilities):
        raise CheckError(f"the audit failed: the kernels of {wheel} are not all native")
    if not is_known(spec.tensorflow):
        check_cuda_needs(wheel, spec)
