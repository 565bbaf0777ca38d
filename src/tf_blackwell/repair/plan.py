"""Works out what a fix will change, for an environment here or in an image."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from tf_blackwell.core.capability import Capability, format_capabilities
from tf_blackwell.core.console import table
from tf_blackwell.core.errors import InputError
from tf_blackwell.host import resources
from tf_blackwell.host.network import host_network
from tf_blackwell.host.python import Python
from tf_blackwell.images.render import labels_for
from tf_blackwell.locks import resolver
from tf_blackwell.matrix import compatibility, versions
from tf_blackwell.matrix.catalog import catalog
from tf_blackwell.matrix.flavors import DEFAULT
from tf_blackwell.matrix.load import load_matrix
from tf_blackwell.matrix.requirements import applies
from tf_blackwell.matrix.select import select
from tf_blackwell.matrix.spec import ImageSpec
from tf_blackwell.repair import nvidia, refusals
from tf_blackwell.runtime.mend.transaction import APART_KEY
from tf_blackwell.runtime.selftest.manifest import Manifest
from tf_blackwell.wheels.retarget import recipe_digest, retargeted_version
from tf_blackwell.wheels.startup_settings import toolkit_for


@dataclass(frozen=True)
class Change:
    """One package to install. `key` is its name, or says that it goes apart."""

    key: str
    before: str | None
    after: str
    note: str = ""

    @property
    def name(self) -> str:
        return self.key.removeprefix(APART_KEY)


@dataclass(frozen=True)
class Repair:
    """An environment, the row whose wheel it is to have, and the changes that give it that."""

    python: Python
    spec: ImageSpec
    libraries: list[nvidia.Choice]
    changes: list[Change]
    # All that the wheel depends on.
    recipe: str

    def __str__(self) -> str:
        gpus = format_capabilities(self.spec.capabilities)
        heading = f"{self.python.prefix}, with Python {self.python.series}, for {gpus}:"
        if not self.changes:
            return f"{heading} no package needs to change."
        rows = [(c.name, c.before or "-", c.after, c.note) for c in self.changes]
        return f"{heading}\n{table([('PACKAGE', 'NOW', 'AFTER', ''), *rows])}"

    @property
    def manifest(self) -> Manifest:
        """What the self-test holds the result to."""
        used = {choice.name: choice.version for choice in self.libraries}
        release = used[self.spec.toolkit.cudnn_package]
        cudnn = {"cudnn": versions.series(release), "cudnn-release": release}
        labels = labels_for(self.spec) | cudnn | {"strategy": "fix", "cuda-release": self.spec.cuda}
        del labels["base"]
        return Manifest(labels, used, toolkit_for(self.spec.tensorflow), str(self.python.site))


def plan_repair(python: Python, gpus: Sequence[Capability], driver: str | None) -> Repair:
    """Return the repair, or raise with the way forward. It downloads no package."""
    refusals.check_tensorflow(python)
    specs, has = load_matrix(resources.MATRIX), python.installed.get("tensorflow")
    release = Version(has.version).base_version if has else _default_release(specs, python)
    try:
        compatibility.check_capabilities(gpus)
        compatibility.resolve_tensorflow(release, gpus)
    except InputError as error:
        raise InputError(f"{error}\nInstall another release, and run this again") from error
    cuda, libraries = nvidia.choose(python, release, gpus, driver)
    wanted = {"tensorflow": release, "cuda": cuda, "python": python.series}
    spec = select(specs, strategy="retarget", flavor=DEFAULT, capabilities=tuple(gpus), **wanted)
    version = retargeted_version(release, gpus, spec.cuda_release)
    recipe = hashlib.sha256(f"{version} {spec.cudnn} {recipe_digest()}".encode()).hexdigest()
    changes = []
    if not has or (has.version, python.fixed_with) != (version, recipe) or not python.tensorflow:
        changes.append(Change("tensorflow", has.version if has else None, version))
    for choice in (choice for choice in libraries if choice.changes):
        if not choice.apart and choice.before:
            refusals.check_replaceable(python.installed[choice.name])
        users = " and ".join(choice.needed_by) or "other packages"
        note = f"for TensorFlow alone, so as not to break {users}" if choice.apart else ""
        key = APART_KEY + choice.name if choice.apart else choice.name
        changes.append(Change(key, choice.before, choice.version, note))
    return Repair(python, spec, libraries, [*changes, *_dependencies(python, release)], recipe)


def _default_release(specs: Sequence[ImageSpec], python: Python) -> str:
    """Return the default release, or the newest that has a wheel for a Python that it lacks."""
    releases = [specs[0].tensorflow, *reversed(catalog().tensorflow)]
    return next(
        (r for r in releases if python.series in catalog().tensorflow[r].python), releases[0]
    )


def _dependencies(python: Python, release: str) -> Iterator[Change]:
    """Yield what else TensorFlow cannot do without, keeping what is installed where it can."""
    has = python.installed.get("tensorflow")
    needs = [
        *(has.requirements() if has else ()),
        *map(Requirement, catalog().missing_requirements),
    ]
    lacking = [need for need in needs if applies(need, python.series) and not _is_met(python, need)]
    if has and not lacking:
        return
    # Whatever others ask, and get today, must still hold afterwards.
    others = [
        f"{need.name}{need.specifier}"
        for package in python.installed.values()
        for need in package.requirements()
        if need.specifier and applies(need, python.series) and _is_met(python, need)
    ]
    avoided = [r for r in catalog().avoided_releases if Requirement(r).name not in python.installed]
    # An installed TensorFlow's unmet limits are the user's affair. Only what is absent is added.
    absent = [need for need in lacking if canonicalize_name(need.name) not in python.installed]
    wanted = [*map(str, absent), *catalog().missing_requirements]
    chosen = resolver.nearest(
        wanted if has else [f"tensorflow==={release}", *wanted],
        [*others, *avoided],
        {name: package.version for name, package in python.installed.items()},
        python.series,
        host_network(),
    )
    for name, version in chosen.items():
        before = python.installed.get(name)
        if name != "tensorflow" and (not before or Version(before.version) != Version(version)):
            if before:
                refusals.check_replaceable(before, f"{name}=={version}")
            yield Change(name, before.version if before else None, version)


def _is_met(python: Python, need: Requirement) -> bool:
    has = python.installed.get(canonicalize_name(need.name))
    return has is not None and need.specifier.contains(has.version, prereleases=True)
