"""Works out what a fix will change, for an environment here or in an image."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from packaging.utils import canonicalize_name

from tf_blackwell.core.capability import Capability
from tf_blackwell.core.errors import InputError
from tf_blackwell.host import resources
from tf_blackwell.host.python import Package, Python
from tf_blackwell.images.render import labels_for
from tf_blackwell.kernels.audit import audit_folder
from tf_blackwell.locks import prebuilt
from tf_blackwell.locks.prebuilt import Prebuilt
from tf_blackwell.matrix import compatibility, versions
from tf_blackwell.matrix.catalog import catalog
from tf_blackwell.matrix.flavors import DEFAULT
from tf_blackwell.matrix.load import load_matrix
from tf_blackwell.matrix.requirements import applies, is_met
from tf_blackwell.matrix.select import select
from tf_blackwell.matrix.spec import ImageSpec
from tf_blackwell.repair import nvidia, refusals, releases
from tf_blackwell.runtime.mend.packages import APART_KEY
from tf_blackwell.runtime.selftest.manifest import Manifest
from tf_blackwell.wheels import label
from tf_blackwell.wheels.label import Label
from tf_blackwell.wheels.startup_settings import toolkit_for


@dataclass(frozen=True)
class Change:
    """A package's two versions, where None means absent. `key` may say that it is private."""

    key: str
    before: str | None
    after: str | None
    note: str = ""

    @property
    def name(self) -> str:
        return self.key.removeprefix(APART_KEY)

    @property
    def is_private(self) -> bool:
        """Whether it lies where only TensorFlow looks."""
        return self.key.startswith(APART_KEY)


@dataclass(frozen=True)
class Repair:
    """An environment, the row whose wheel it is to have, and the changes that give it that."""

    python: Python
    spec: ImageSpec
    libraries: list[nvidia.Choice]
    changes: list[Change]
    # TensorFlow's version afterwards, and the wheel that it comes from if that is not assembled.
    version: str
    prebuilt: Prebuilt | None = None

    @property
    def changes_tensorflow(self) -> bool:
        return any(change.key == "tensorflow" for change in self.changes)

    @property
    def manifest(self) -> Manifest:
        """What the self-test holds the result to."""
        used = {choice.name: choice.version for choice in self.libraries}
        release = used[self.spec.toolkit.cudnn_package]
        cudnn = {"cudnn": versions.series(release), "cudnn-release": release}
        labels = labels_for(self.spec) | cudnn | {"strategy": "fix", "cuda-release": self.spec.cuda}
        del labels["base"]
        return Manifest(labels, used, toolkit_for(self.spec.tensorflow), str(self.python.site))


def plan_repair(
    python: Python,
    gpus: Sequence[Capability],
    driver: str | None,
    wheel: Prebuilt | None = None,
    *,
    assemble: bool = False,
    is_here: bool = True,
) -> Repair:
    """Return the repair, or raise with the way forward. It downloads no package.

    TensorFlow comes from `wheel`, or else from any ready-made one, unless it is to `assemble`.
    `is_here` is false in an image, whose files only its self-test can audit.
    """
    refusals.check_tensorflow(python)
    specs, has = load_matrix(resources.MATRIX), python.installed.get("tensorflow")
    compatibility.check_capabilities(gpus)
    if wheel:
        wheel.check(python.series, gpus)
    release, dependencies = releases.choose(python, gpus, specs[0].tensorflow, wheel)
    installed = _sound_label(python, gpus, is_here)
    offers = [wheel] if wheel else []
    if not (wheel or installed or assemble):
        offers = prebuilt.find(release, gpus, python.series, python if is_here else None)
    ready = [each.cuda for each in (installed, *offers) if each]
    only = wheel.cuda if wheel else None
    cuda, libraries = nvidia.choose(python, release, gpus, driver, ready, only)
    wanted = {"tensorflow": release, "cuda": cuda, "python": python.series}
    spec = select(specs, strategy="retarget", flavor=DEFAULT, capabilities=tuple(gpus), **wanted)

    taken = next((offer for offer in offers if offer.cuda in (cuda, None)), None)
    version = label.retargeted_version(release, gpus, spec.cuda_release)
    version = label.up_to_date(taken.version) if taken and taken.cuda else version
    changes, suits = [], installed and installed.cuda == cuda
    if has and suits and _admits(has, libraries, python) and (not wheel or has.version == version):
        version, taken = has.version, None
    else:
        changes.append(Change("tensorflow", has.version if has else None, version))
    for choice in (choice for choice in libraries if choice.changes):
        if not choice.apart and choice.before:
            refusals.check_replaceable(python.installed[choice.name])
        users = " and ".join(choice.needed_by) or "other packages"
        note = f"for TensorFlow alone, so as not to break {users}" if choice.apart else ""
        key = APART_KEY + choice.name if choice.apart else choice.name
        changes.append(Change(key, choice.before, choice.version, note))
    changes += _changes_to(python, dependencies)
    return Repair(python, spec, libraries, changes, version, taken)


def _sound_label(python: Python, gpus: Sequence[Capability], is_here: bool) -> Label | None:
    """Return the installed TensorFlow's label, if this code made it and it serves these GPUs."""
    has = python.installed.get("tensorflow")
    if not has or not python.tensorflow or has.version != label.up_to_date(has.version):
        return None
    if not (found := Label.of(has.version)) or not found.serves(gpus):
        return None
    must_audit = is_here and python.fixed_with != has.version
    if must_audit and not audit_folder(python.tensorflow, gpus, name_native=False).passes():
        return None
    return found


def _admits(tensorflow: Package, libraries: Sequence[nvidia.Choice], python: Python) -> bool:
    """Return whether an installed TensorFlow's and-cuda extra has these versions."""
    chosen = {choice.name: choice.version for choice in libraries}
    needs = (need for need in tensorflow.requirements() if applies(need, python.series, "and-cuda"))
    return all(is_met(need, chosen) for need in needs if canonicalize_name(need.name) in chosen)


def _changes_to(python: Python, dependencies: Mapping[str, str]) -> Iterator[Change]:
    """Yield the changes that install these versions, and that remove what they would overwrite."""
    for name, version in dependencies.items():
        if before := python.installed.get(name):
            refusals.check_replaceable(before, f"{name}=={version}")
        yield Change(name, before.version if before else None, version)
        if (twin := catalog().nightly_twins.get(name, "")) in python.installed:
            refusals.check_replaceable(python.installed[twin])
            _check_unused(python, twin, name)
            yield Change(twin, python.installed[twin].version, None, f"it has {name}'s files")


def _check_unused(python: Python, twin: str, name: str) -> None:
    for package, need in releases.requirements_in(python):
        if canonicalize_name(need.name) == twin:
            raise InputError(
                f"TensorFlow needs {name}, which would overwrite the {twin} that {package.name} "
                f"needs. Run `pip uninstall {package.name} {twin}`, and then this again"
            )
