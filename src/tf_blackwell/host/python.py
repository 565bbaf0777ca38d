"""Finds the user's own Python, and asks it what it has."""

import os
import re
import shutil
import sys
from functools import cached_property
from pathlib import Path
from subprocess import CompletedProcess

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from pydantic import BaseModel

from tf_blackwell.core import programs
from tf_blackwell.core.errors import InputError
from tf_blackwell.runtime.mend import probe


class Package(BaseModel):
    """An installed package."""

    name: str
    version: str
    folder: Path
    installer: str
    has_record: bool
    requires: list[str]
    # The file or URL that it was installed from, if it was not by name.
    url: str | None

    def requirements(self) -> list[Requirement]:
        """Return all that can be read, whatever their markers."""
        found = []
        for line in self.requires:
            try:
                found.append(Requirement(line))
            except InvalidRequirement:
                continue
        return found


class Python(BaseModel):
    """What `runtime.mend.probe` says of an interpreter, here or in an image."""

    executable: str
    version: str
    platform: str
    prefix: Path
    # Where its installer puts packages. It is under the prefix, but may be a link to elsewhere.
    site: Path
    # It is a venv or a conda environment.
    is_isolated: bool
    # The UID and GID that own all that a fix changes, or else root's.
    owner: str
    unwritable: list[str]
    # The folder that `import tensorflow` would take.
    tensorflow: Path | None
    packages: list[Package]
    # NVIDIA's packages that only TensorFlow sees.
    apart: list[Package]
    fixed_with: str | None

    @cached_property
    def installed(self) -> dict[str, Package]:
        """The package that Python would import for each name."""
        return {canonicalize_name(package.name): package for package in reversed(self.packages)}

    @cached_property
    def installed_apart(self) -> dict[str, Package]:
        return {canonicalize_name(package.name): package for package in self.apart}

    @property
    def series(self) -> str:
        return ".".join(self.version.split(".")[:2])


def active(*, conda_base: bool = False) -> str | None:
    """Return the Python of the active venv or conda environment, or else of ./.venv.

    It is never this tool's own, which uvx and pipx put first on PATH. conda activates its base in
    every shell, so that comes last, and only with `conda_base`.
    """
    path = [os.path.realpath(folder) for folder in os.get_exec_path()]

    def place_on_path(prefix: Path) -> int:
        folder = os.path.realpath(prefix / "bin")
        return path.index(folder) if folder in path else len(path)

    named = map(Path, filter(None, map(os.environ.get, ("VIRTUAL_ENV", "CONDA_PREFIX"))))
    # With both, the later activation is the one that counts.
    prefixes = sorted([*sorted(named, key=place_on_path), Path(".venv")], key=is_conda_base)
    for prefix in prefixes:
        is_allowed = conda_base or not is_conda_base(prefix)
        if is_allowed and os.path.exists(prefix / "bin/python") and not is_own(prefix):  # noqa: PTH110
            return str((prefix / "bin/python").absolute())
    return None


def is_conda_base(prefix: Path) -> bool:
    is_active = prefix == Path(os.environ.get("CONDA_PREFIX", "/"))
    is_called_so = is_active and os.environ.get("CONDA_DEFAULT_ENV") == "base"
    return is_called_so or os.path.isdir(prefix / "condabin")  # noqa: PTH112 (never raises)


def usual() -> str:
    """Return the active Python, or else the first on PATH, or else this tool's own."""
    others = [folder for folder in os.get_exec_path() if not is_own(Path(folder).parent)]
    return active() or shutil.which("python3", path=os.pathsep.join(others)) or sys.executable


def is_own(prefix: Path) -> bool:
    """Return whether this tool is installed in that environment."""
    return sys.prefix != sys.base_prefix and prefix.resolve() == Path(sys.prefix).resolve()


def examine(python: str) -> Python:
    """Ask an interpreter on this machine. An environment's folder stands for its Python."""
    path = Path(os.path.expanduser(python)).absolute()  # noqa: PTH111 (never raises)
    # Only a Python is looked for on PATH: `env` is a usual name of a folder, and a program too.
    if not (path / "bin/python").exists() and re.fullmatch(r"(python|pypy)[^/]*", python):
        path = Path(shutil.which(python) or path).absolute()
    try:
        # From the root, so that a folder named tensorflow in the current one is not taken for it.
        command = probe_command(str(path / "bin/python" if path.is_dir() else path))
        return parse(python, programs.run(command, subject=python, cwd="/"))
    except OSError as error:
        raise InputError(f"{python} cannot be run: {error.strerror}") from error


def probe_command(python: str) -> list[str]:
    return [python, "-B", "-c", Path(probe.__file__).read_text(encoding="utf-8")]


def parse(python: str, result: CompletedProcess[str]) -> Python:
    if result.returncode:
        raise InputError(f"{python} cannot list its packages: {result.stderr.strip()[-500:]}")
    if not (answer := re.search(r"^facts: (.*)", result.stdout, re.MULTILINE)):
        raise InputError(f"{python} is not a Python interpreter")
    return Python.model_validate_json(answer[1])
