"""The packages that a row adds: its flavor's and its own."""

import re
from collections.abc import Mapping, Sequence, Sized
from functools import cache
from pathlib import Path

import yaml
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from tf_blackwell.matrix import text, versions
from tf_blackwell.matrix.requirements import Entry, applies
from tf_blackwell.matrix.versions import BadValueError

DEFAULT = "runtime"
MAX_PACKAGES = 500
# Each of these installs a package named `tensorflow` of its own.
OTHER_TENSORFLOWS = (
    "intel-tensorflow",
    "tensorflow-cpu",
    "tensorflow-gpu",
    "tensorflow-rocm",
    "tf-nightly",
    "tf-nightly-cpu",
)

# To apt, a final "-" means "remove".
_DEB = r"[a-z0-9][a-z0-9+.-]*[a-z0-9+](=[A-Za-z0-9.+:~-]*[A-Za-z0-9])?"


@cache
def flavors() -> dict[str, dict[str, list[str]]]:
    return dict(yaml.safe_load(Path(__file__).with_name("flavors.yaml").read_bytes()))


def rival_constraints() -> list[str]:
    """Return constraints that forbid the others. pip quotes one, so its version is the reason."""
    return [f"{name}==0+would.replace.tf.blackwells.tensorflow" for name in OTHER_TENSORFLOWS]


def check_flavor(typed: str) -> str:
    """Return the one name of a flavor, or of several together, such as `dev-huggingface`."""
    names = set(re.split(r"[\s,;+-]+", typed.lower())) - {""}
    if not names or names - flavors().keys():
        wrong = min(names - flavors().keys(), default=typed)
        raise BadValueError(
            "flavor", f"there is no flavor {wrong!r}. Use {', '.join(flavors())}, or several"
        )
    return "-".join(sorted(names - {DEFAULT})) or DEFAULT


def pip_packages(
    flavor: str, own: Sequence[Entry], python: str, chosen: Mapping[str, str]
) -> tuple[str, ...]:
    """Return the flavor's requirements and the row's own, which replace those for one package.

    `chosen` has the versions of TensorFlow and NVIDIA's packages, which the row's other keys set.
    """
    _check_count("pip", own)
    series = versions.series(chosen["tensorflow"])
    wanted = [found for entry in own if (found := _requirement(entry, python, chosen))]
    names = {canonicalize_name(requirement.name) for requirement in wanted}
    inherited = [Requirement(line.format(series=series)) for line in _packages(flavor, "pip")]
    wanted += [requirement for requirement in inherited if requirement.name not in names]
    return tuple(sorted(set(map(str, wanted))))


def apt_packages(flavor: str, own: Sequence[Entry]) -> tuple[str, ...]:
    """Return the flavor's Debian packages and the row's own."""
    names = [(name, entry) for entry in own for name in re.split(r"[,\s]+", entry.text) if name]
    _check_count("apt", names)
    for name, entry in names:
        try:
            text.check("apt", name, _DEB, "like ffmpeg, or ffmpeg=VERSION", "package")
        except BadValueError as error:
            raise entry.error("apt", str(error)) from error
    return tuple(sorted({*_packages(flavor, "apt"), *(name for name, _ in names)}))


def variables(flavor: str) -> list[str]:
    """Return the flavor's environment, as NAME=VALUE."""
    return _packages(flavor, "env")


def _packages(flavor: str, kind: str) -> list[str]:
    return [package for part in flavor.split("-") for package in flavors()[part].get(kind, [])]


def _requirement(entry: Entry, python: str, chosen: Mapping[str, str]) -> Requirement | None:
    """Return the entry's requirement, or None if it is a file's line that the row meets already."""
    try:
        text.check("pip", entry.text, r"[ -~]+", "on one line, like pandas>=2", "requirement")
        requirement = Requirement(entry.text)
    except BadValueError as error:
        raise entry.error("pip", str(error)) from error
    except InvalidRequirement as error:
        advice = (
            "Options, folders and URLs cannot be locked; set an index in pip's own settings"
            if entry.origin
            else "Write a list like [pandas, 'scipy>=1.11,<2'], with quotes around any that has a "
            "comma or brackets"
        )
        shown = re.sub(r"://\S*", "://…", entry.text).rpartition("@")[2]
        raise entry.error("pip", f"{shown!r} is not one requirement. {advice}") from error
    name = canonicalize_name(requirement.name)
    if requirement.url:
        raise entry.error("pip", f"{name} is given by a URL. Only an index's can be locked")
    if name not in (*chosen, *OTHER_TENSORFLOWS):
        return requirement
    # A project's file names TensorFlow as a matter of course.
    has = chosen.get(name)
    if entry.origin and (
        not applies(requirement, python) or (has and has in requirement.specifier)
    ):
        return None
    reason = "the row's 'tensorflow', 'cuda' and 'cudnn' choose that"
    if entry.origin and has:
        raise entry.error("pip", f"{requirement} cannot be met: {reason}, and give {has}")
    raise entry.error("pip", f"{name} cannot be added: {reason}. Remove it")


def _check_count(key: str, packages: Sized) -> None:
    if len(packages) > MAX_PACKAGES:
        raise BadValueError(key, f"{key!r} lists more than the limit of {MAX_PACKAGES} packages")
