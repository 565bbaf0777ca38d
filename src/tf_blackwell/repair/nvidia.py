"""Chooses the fewest changes that give TensorFlow a sound set of NVIDIA's packages."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from packaging.utils import canonicalize_name
from packaging.version import Version

from tf_blackwell.core.capability import Capability
from tf_blackwell.core.errors import HostError, InputError
from tf_blackwell.host.python import Package, Python
from tf_blackwell.matrix import compatibility, versions
from tf_blackwell.matrix.catalog import Toolkit, catalog
from tf_blackwell.matrix.fit import can_run


@dataclass(frozen=True)
class Choice:
    """The version of one package that TensorFlow is to use."""

    name: str
    version: str
    # What TensorFlow has in that place now, if anything.
    before: str | None
    # It lies in TensorFlow's own folder, because these packages need another in the usual one.
    apart: bool = False
    needed_by: tuple[str, ...] = ()

    @property
    def changes(self) -> bool:
        return self.version != self.before


def choose(
    python: Python,
    tensorflow: str,
    gpus: Sequence[Capability],
    driver: str | None,
    ready: Collection[str | None] = (),
    only: str | None = None,
) -> tuple[str, list[Choice]]:
    """Return the CUDA series that needs the fewest changes, and its choices.

    Of equals, it is one for which a wheel is `ready`, or else the newest. Libraries of two series
    do not load together.
    """
    if only and not can_run(driver, compatibility.resolve_cuda(only, gpus)):
        raise InputError(f"the wheel is for CUDA {only}, which the driver {driver} cannot run")
    options = {}
    for series in [only] if only else sorted(catalog().drivers, key=versions.numbers, reverse=True):
        with suppress(InputError):
            release = compatibility.resolve_cuda(series, gpus)
            if can_run(driver, series):
                options[series] = list(_choices(python, tensorflow, gpus, release))
    if not options:
        raise HostError(f"the driver is {driver}, which is too old. Update it to 575 or later")
    best = min(
        options, key=lambda s: (sum(choice.changes for choice in options[s]), s not in ready)
    )
    return best, options[best]


def _choices(
    python: Python, tensorflow: str, gpus: Sequence[Capability], cuda: str
) -> Iterator[Choice]:
    cudnn = compatibility.resolve_cudnn(compatibility.default_cudnn(gpus), tensorflow, gpus)
    toolkit = compatibility.profile_for(tensorflow).toolkit
    sound = compatibility.cuda_extra(tensorflow, cuda, cudnn, gpus)

    def will_do(name: str, package: Package) -> bool:
        return Version(package.version).base_version in sound[name]

    for name, pinned in compatibility.runtime_packages(tensorflow, cuda, cudnn).items():
        usual = python.installed.get(name)
        if own := python.installed_apart.get(name):
            kept = will_do(name, own)
            yield Choice(name, own.version if kept else pinned, own.version, apart=True)
        elif twins := _twins(python, name, toolkit):
            yield Choice(name, pinned, None, True, twins)
        elif usual and usual.folder == python.site and will_do(name, usual):
            yield Choice(name, usual.version, usual.version)
        elif objectors := _objectors(python, name, pinned):
            yield Choice(name, pinned, None, True, objectors)
        else:
            yield Choice(
                name, pinned, usual.version if usual and usual.folder == python.site else None
            )


def _twins(python: Python, name: str, toolkit: Toolkit) -> tuple[str, ...]:
    """Return the packages for another CUDA that have the same file names as this one."""
    stem = name.removesuffix(str(toolkit.major))
    same_files = any(
        each.same_files and each.package == name for each in toolkit.libraries.values()
    )
    return tuple(n for n in python.installed if same_files and n.startswith(stem) and n != name)


def _objectors(python: Python, name: str, version: str) -> tuple[str, ...]:
    """Return the packages that are content with the installed version, and not with this one."""
    if not (has := python.installed.get(name)):
        return ()
    return tuple(
        other
        for other, package in python.installed.items()
        if other != "tensorflow"
        and any(
            canonicalize_name(need.name) == name
            and has.version in need.specifier
            and version not in need.specifier
            for need in package.requirements()
        )
    )
