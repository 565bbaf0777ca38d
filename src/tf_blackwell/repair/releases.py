"""Chooses TensorFlow's release and its dependencies, so that they suit what is installed."""

import re
from collections.abc import Iterator, Sequence

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from tf_blackwell.core.capability import Capability
from tf_blackwell.core.errors import HostError, InputError
from tf_blackwell.host.network import host_network
from tf_blackwell.host.python import Package, Python
from tf_blackwell.locks import resolver
from tf_blackwell.matrix import compatibility, versions
from tf_blackwell.matrix.catalog import catalog
from tf_blackwell.matrix.requirements import applies


def choose(python: Python, gpus: Sequence[Capability], default: str) -> tuple[str, dict[str, str]]:
    """Return the release, and the version of each dependency that must be added or replaced.

    An installed release stays. Otherwise it is the default, or the newest that the rest allow.
    """
    has, conflicts = python.installed.get("tensorflow"), []
    for release in [Version(has.version).base_version] if has else _allowed(python, gpus, default):
        try:
            compatibility.resolve_tensorflow(release, gpus)
        except InputError as error:
            raise InputError(f"{error}\nInstall another release, and run this again") from error
        try:
            return release, _dependencies(python, release)
        except resolver.ConflictError as conflict:
            conflicts.append(str(conflict))
    blamed = [
        f"\n{package.name} {package.version} needs {need.name}{need.specifier}."
        for package, need in _limits(python)
        if re.search(rf"\b{canonicalize_name(need.name)}[<>=!~]", conflicts[0])
        and any(limit.version.removesuffix(".*") in conflicts[0] for limit in need.specifier)
    ]
    advice = "".join([*blamed, "\nUpgrade or remove what is in the way."]) if blamed else ""
    raise HostError(f"TensorFlow does not fit in here:\n{conflicts[0]}{advice}")


def _allowed(python: Python, gpus: Sequence[Capability], default: str) -> list[str]:
    """Return a release of each series that installed packages accept, the best first."""
    known = catalog().tensorflow
    allowed = [
        release
        for release in [default, *sorted(known, key=versions.numbers, reverse=True)]
        if python.series in known[release].python
        and not known[release].broken.keys() & set(map(str, gpus))
    ] or [default]
    askers = []
    for package, need in _requirements(python):
        if canonicalize_name(need.name) == "tensorflow" and need.specifier:
            askers.append(f"{package.name} {package.version} needs tensorflow{need.specifier}")
            if not (left := list(need.specifier.filter(allowed))):
                raise InputError(
                    f"{' and '.join(askers)}, which leaves no release that can be fixed for Python "
                    f"{python.series}. Upgrade or remove {package.name}, and run this again"
                )
            allowed = left
    of_series: dict[str, str] = {}
    for release in allowed:
        of_series.setdefault(versions.series(release), release)
    return list(of_series.values())


def _dependencies(python: Python, release: str) -> dict[str, str]:
    """Return what else TensorFlow cannot do without, keeping what is installed where it can."""
    has = python.installed.get("tensorflow")
    needs = [
        *(has.requirements() if has else ()),
        *map(Requirement, catalog().missing_requirements),
    ]
    lacking = [need for need in needs if applies(need, python.series) and not _is_met(python, need)]
    if has and not lacking:
        return {}
    limits = [f"{need.name}{need.specifier}" for _, need in _limits(python)]
    avoided = [r for r in catalog().avoided_releases if Requirement(r).name not in python.installed]
    # An installed TensorFlow's unmet limits are the user's affair. Only what is absent is added.
    absent = [need for need in lacking if canonicalize_name(need.name) not in python.installed]
    wanted = [*map(str, absent), *catalog().missing_requirements]
    installed = {name: package.version for name, package in python.installed.items()}
    chosen = resolver.nearest(
        wanted if has else [f"tensorflow==={release}", *wanted],
        [*limits, *avoided],
        installed,
        python.series,
        host_network(),
    )
    return {
        name: version
        for name, version in chosen.items()
        if name != "tensorflow"
        and (name not in installed or Version(installed[name]) != Version(version))
    }


def _requirements(python: Python) -> Iterator[tuple[Package, Requirement]]:
    for package in python.installed.values():
        yield from ((package, n) for n in package.requirements() if applies(n, python.series))


def _limits(python: Python) -> list[tuple[Package, Requirement]]:
    """Return what installed packages ask, and get today. That must still hold afterwards."""
    return [
        (p, need) for p, need in _requirements(python) if need.specifier and _is_met(python, need)
    ]


def _is_met(python: Python, need: Requirement) -> bool:
    has = python.installed.get(canonicalize_name(need.name))
    return has is not None and need.specifier.contains(has.version, prereleases=True)
