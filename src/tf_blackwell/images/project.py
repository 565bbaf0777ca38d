"""An image with a project's own requirements, and the tag by which its folder finds it."""

import hashlib
import os
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from tf_blackwell.core.console import say
from tf_blackwell.host.uv_config import as_url
from tf_blackwell.matrix import versions
from tf_blackwell.matrix.catalog import catalog
from tf_blackwell.matrix.requirements import Entry, applies, expand
from tf_blackwell.matrix.spec import ImageSpec, resolve

_OPTION = re.compile(
    r"(-i|-f|--index-url|--extra-index-url|--find-links|--trusted-host)[\s=]*(.+)|--(no-index)"
)
_LONG_NAMES = {"-i": "index-url", "-f": "find-links"}


@dataclass(frozen=True)
class Project:
    """What requirements files ask for, and the folders in which `run` is to use the image."""

    packages: tuple[Entry, ...]
    tensorflow: tuple[Entry, ...]
    # Where their options say to look for packages, under the names of pip's settings.
    index: dict[str, str]
    folders: tuple[Path, ...]

    @classmethod
    def read(cls, files: Sequence[Path]) -> "Project":
        packages: list[Entry] = []
        index: dict[str, str] = {}
        for file in files:
            for entry in expand("pip", [f"-r {file.name}"], file.parent):
                if option := _OPTION.fullmatch(entry.text):
                    _add_option(index, option, file.parent)
                else:
                    packages.append(entry)
        tensorflow = tuple(entry for entry in packages if _name(entry) == "tensorflow")
        others = tuple(entry for entry in packages if entry not in tensorflow)
        return cls(others, tensorflow, index, _folders(files[0]))

    def release(self, default: str, python: str) -> str | None:
        """Return None if the files allow the default release, or else the newest that they do."""
        needs = {e: need for e in self.tensorflow if applies(need := Requirement(e.text), python)}
        # A label names one build of a release, and the image has its own.
        public = (
            str(limit).partition("+")[0] for need in needs.values() for limit in need.specifier
        )
        wanted = SpecifierSet(",".join(public))
        known = sorted(catalog().tensorflow, key=versions.numbers, reverse=True)
        exact = [limit.version for limit in wanted if limit.operator in ("==", "===", "~=")]
        # One that the catalog lacks is then refused with its reason, or tried.
        if release := next(iter([*wanted.filter([default, *known]), *exact]), None):
            return None if release == default else release
        raise next(iter(needs)).error("pip", f"no release that can be built is {wanted}")

    def add_to(self, spec: ImageSpec) -> ImageSpec:
        """Return the row with the packages, under the first folder's tag."""
        if self.release(spec.tensorflow, spec.python):
            raise self.tensorflow[0].error("pip", f"it does not allow TensorFlow {spec.tensorflow}")
        own = [entry for entry in self.packages if _name(entry) in spec.nvidia_packages]
        if own:
            say(f"The image has its own CUDA, so {len(own)} of NVIDIA's packages are left out.")
        added = (entry for entry in self.packages if entry not in own)
        name = tag_of(self.folders[0])
        return resolve(replace(spec.request, name=name, pip=(*spec.request.pip, *added)))


def tag_of(folder: Path) -> str:
    """Return the tag, without a repository, of the image that was built for a folder."""
    folder = folder.resolve()
    name = re.sub(r"[^A-Za-z0-9_.]+", "-", folder.name).strip("-")[:40]
    return f"project-{name}-{hashlib.sha256(bytes(folder)).hexdigest()[:8]}"


def _folders(file: Path) -> tuple[Path, ...]:
    """Return the file's folder and, for one such as requirements/dev.txt, the current one too."""
    own, current = file.absolute().parent.resolve(), Path.cwd()
    return (current, own) if current in own.parents else (own,)


def _name(entry: Entry) -> str | None:
    try:
        return canonicalize_name(Requirement(entry.text).name)
    except InvalidRequirement:
        return None  # It is refused later, with the reason.


def _add_option(index: dict[str, str], option: re.Match[str], folder: Path) -> None:
    if option[3]:
        index["no-index"] = "true"
        return
    name, value = _LONG_NAMES.get(option[1], option[1][2:]), os.path.expandvars(option[2])
    value = shlex.split(value)[0] if re.fullmatch(r"'[^']+'|\"[^\"]+\"", value) else value
    value = value if name == "trusted-host" else as_url(value, folder)
    index[name] = value if name == "index-url" else f"{index.get(name, '')} {value}".strip()
