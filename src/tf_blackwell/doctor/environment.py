"""Examines the TensorFlow in the user's own Python, without importing it."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.version import Version

from tf_blackwell.core.capability import Capability
from tf_blackwell.core.rules import Finding, finding
from tf_blackwell.doctor.libraries import unsearched_libraries
from tf_blackwell.host.python import Python
from tf_blackwell.kernels.audit import audit_folder
from tf_blackwell.kernels.diagnosis import kernel_finding
from tf_blackwell.kernels.ptxas import version_of
from tf_blackwell.matrix import versions
from tf_blackwell.matrix.catalog import catalog
from tf_blackwell.matrix.compatibility import faults_of, profile_for
from tf_blackwell.runtime.mend.pin import OWN_CONSTRAINTS, Pin
from tf_blackwell.runtime.startup.at_import.libraries import find_tool
from tf_blackwell.runtime.startup.install import MODULE
from tf_blackwell.wheels.startup_settings import toolkit_for

_NEWEST_WORKING_TRANSFORMERS = (4, 53)


@dataclass(frozen=True)
class Environment:
    """An installed TensorFlow's version and folder, and the version of each package beside it."""

    tensorflow: str
    folder: Path
    packages: dict[str, str]
    was_fixed: bool = False

    @property
    def sets_itself_up(self) -> bool:
        """Whether it has the start-up code, which finds its libraries and ptxas."""
        return (self.folder / MODULE).is_dir()


def find_tensorflow(python: Python) -> Environment | None:
    if not python.tensorflow:
        return None
    packages = {name: p.version for name, p in (python.installed | python.installed_apart).items()}
    names = ("tensorflow", "tf-nightly", "tensorflow-cpu")
    version = next((packages[name] for name in names if name in packages), "0")
    return Environment(version, python.tensorflow, packages, bool(python.fixed_with))


def pin_findings(python: Python) -> Iterator[Finding]:
    """Yield what is wrong with the pin that `fix` added, whether or not TensorFlow is there."""
    pin = Pin(python.prefix)
    if pin.stray:
        yield finding("fix-moved", f"{pin.conf} names {pin.stray}")
    elif pin.is_present and pin.obstacle() == OWN_CONSTRAINTS:
        yield finding("fix-hides-constraints", f"{pin.conf} has the pin, and {OWN_CONSTRAINTS}")


def environment_findings(
    found: Environment, gpus: Sequence[Capability], *, present: bool = True
) -> Iterator[Finding]:
    """Judge an environment for these GPUs, which this machine has if they are `present`."""
    if found.was_fixed and not found.sets_itself_up:
        yield finding("fix-replaced", f"a stock TensorFlow {found.tensorflow} has taken its place")
    audit = audit_folder(found.folder, gpus)
    for problem in filter(None, (kernel_finding(audit, gpu) for gpu in gpus)):
        is_mild = present and problem.severity == "info"
        yield replace(problem, severity="warning") if is_mild else problem
    if audit.found_kernels:
        yield from _cuda(found, gpus)
    yield from _transformers(found)


def _cuda(found: Environment, gpus: Sequence[Capability]) -> Iterator[Finding]:
    series = versions.series(Version(found.tensorflow).base_version)
    known = versions.newest_in_series(series, catalog().tensorflow)
    release = catalog().tensorflow[known] if known else None
    toolkit = profile_for(found.tensorflow).toolkit
    cudnn = found.packages.get(toolkit.cudnn_package)
    if release and cudnn and Version(cudnn) < Version(release.cudnn):
        yield finding("cudnn-too-old", f"cuDNN is {cudnn}, and {series} needs {release.cudnn}")
    elif release and cudnn:
        for fault in faults_of(Version(cudnn).base_version, str(known), gpus):
            evidence = f"cuDNN {cudnn} {fault.reason}"
            yield finding("cudnn-too-old", evidence, "error" if fault.crash else "warning")
    if not cudnn:
        evidence = (
            f"{toolkit.cudnn_package} is not installed, so TensorFlow rests on the system's CUDA"
        )
        yield finding("gpu-libraries-missing", evidence, "warning")
    for library in () if found.sets_itself_up else unsearched_libraries(found.folder, toolkit):
        yield finding("gpu-libraries-missing", f"TensorFlow does not look in {library.parent}")

    site, stock = found.folder.parent, not found.sets_itself_up
    ptxas = next(iter(find_tool("ptxas", toolkit_for(found.tensorflow), site, stock=stock)), None)
    version = ptxas and version_of(ptxas)
    if not ptxas:
        yield finding("ptxas-missing", "none is on PATH, in a CUDA folder or among pip's packages")
    for gpu in gpus:
        if release and str(gpu) in release.broken:
            yield finding("ptx-version-abort", f"TensorFlow is {found.tensorflow}, on {gpu}")
        needs = catalog().capabilities.get(str(gpu))
        if version and needs and Version(version) < Version(needs.cuda):
            yield finding("ptxas-too-old", f"{ptxas} is {version}, and {gpu} needs {needs.cuda}")


def _transformers(found: Environment) -> Iterator[Finding]:
    """Yield faults of transformers, as warnings only, because it may be there for PyTorch."""
    if not (version := found.packages.get("transformers")):
        return
    if Version(version).release[:2] > _NEWEST_WORKING_TRANSFORMERS:
        yield finding("transformers-without-tf", f"transformers is {version}", "warning")
    elif versions.series(found.packages.get("tf-keras", "")) != versions.series(found.tensorflow):
        evidence = f"tf-keras is {found.packages.get('tf-keras', 'not installed')}"
        yield finding("keras3-with-transformers", evidence, "warning")
    elif os.environ.get("TF_USE_LEGACY_KERAS") not in ("1", "true", "True"):
        yield finding("mixed-keras-versions", "TF_USE_LEGACY_KERAS is not 1", "warning")
