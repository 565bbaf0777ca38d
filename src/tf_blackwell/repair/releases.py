"""Chooses TensorFlow's release and its dependencies, so that they suit what is installed."""

import re
from collections.abc import Iterator, Sequence

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from tf_blackwell.core.capability import Capability
from tf_blackwell.core.errors import HostError, InputError
from tf_blackwell.host import pip
from tf_blackwell.host.network import host_network
from tf_blackwell.host.python import Package, Python
from tf_blackwell.locks import resolver
from tf_blackwell.locks.prebuilt import Prebuilt
from tf_blackwell.matrix import compatibility, versions
from tf_blackwell.matrix.catalog import catalog
from tf_blackwell.matrix.requirements import applies


def choose(
    python: Python, gpus: Sequence[Capability], default: str, wheel: Prebuilt | None
) -> tuple[str, dict[str, str]]:
    """Return the release, and the version of each dependency that must be added or replaced.

    An installed release stays. Otherwise it is the named wheel's, or the default, or the newest
    that the other packages allow.
    """
    has, conflicts = python.installed.get("tensorflow"), []
    if has:
        candidates = [Version(has.version).base_version]
    else:
        candidates = _allowed(python, [wheel.release] if wheel else _served(python, gpus, default))
    if wheel and candidates != [wheel.release]:
        raise InputError(
            f"the wheel holds TensorFlow {wheel.release}, and {candidates[0]} is installed. To "
            "change the release, uninstall tensorflow first"
        )
    for release in candidates:
        try:
            compatibility.resolve_tensorflow(release, gpus)
        except InputError as error:
            raise InputError(f"{error}\nInstall another release, and run this again") from error
        try:
            return release, _dependencies(python, f"@ {wheel.url}" if wheel else f"=={release}")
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


def _served(python: Python, gpus: Sequence[Capability], default: str) -> list[str]:
    """Return the releases for this Python and these GPUs, the best first."""
    known = catalog().tensorflow
    return [
        release
        for release in [default, *sorted(known, key=versions.numbers, reverse=True)]
        if python.series in known[release].python
        and not known[release].broken.keys() & set(map(str, gpus))
    ] or [default]


def _allowed(python: Python, allowed: Sequence[str]) -> list[str]:
    """Return the first release of each series that installed packages accept."""
    askers = []
    for package, need in requirements_in(python):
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


def _dependencies(python: Python, tensorflow: str) -> dict[str, str]:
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
    wanted = wanted if has else [f"tensorflow {tensorflow}", *wanted]
    network = host_network()
    try:
        chosen = resolver.nearest(wanted, [*limits, *avoided], installed, python.series, network)
    except resolver.ConflictError as error:
        if "no-index" in network.pip and "not found in the provided" in " ".join(
            str(error).split()
        ):
            named = [line for line in wanted if "@" not in line]
            raise HostError(f"{error}\n{pip.how_to_download(named, python.series)}") from error
        raise
    return {
        name: version
        for name, version in chosen.items()
        if name not in installed or Version(installed[name]) != Version(version)
    }


def requirements_in(python: Python) -> Iterator[tuple[Package, Requirement]]:
    """Yield what each installed package needs with this Python, without its extras."""
    for package in python.installed.values():
        yield from ((package, n) for n in package.requirements() if applies(n, python.series))


def _limits(python: Python) -> list[tuple[Package, Requirement]]:
    """Return what installed packages ask, and get today. That must still hold afterwards."""
    return [
        (p, need) for p, need in requirements_in(python) if need.specifier and _is_met(python, need)
    ]


def _is_met(python: Python, need: Requirement) -> bool:
    has = python.installed.get(canonicalize_name(need.name))
    return has is not None and need.specifier.contains(has.version, prereleases=True)
