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
    # Where its installer puts packages.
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


def active() -> str | None:
    """Return the Python of the active venv or conda environment, or else of ./.venv.

    It is never this tool's own, which uvx and pipx put first on PATH.
    """
    path = [os.path.realpath(folder) for folder in os.get_exec_path()]

    def place_on_path(prefix: str) -> int:
        folder = os.path.realpath(f"{prefix}/bin")
        return path.index(folder) if folder in path else len(path)

    named = filter(None, map(os.environ.get, ("VIRTUAL_ENV", "CONDA_PREFIX")))
    # With both, the later activation is the one that counts.
    candidates = sorted(named, key=place_on_path)[:1] or [".venv"]
    python = Path(candidates[0], "bin/python").absolute()
    return str(python) if python.exists() and not is_own(python.parents[1]) else None


def usual() -> str:
    """Return the active Python, or else the first on PATH, or else this tool's own."""
    others = [folder for folder in os.get_exec_path() if not is_own(Path(folder).parent)]
    return active() or shutil.which("python3", path=os.pathsep.join(others)) or sys.executable


def is_own(prefix: Path) -> bool:
    """Return whether this tool is installed in that environment."""
    return sys.prefix != sys.base_prefix and prefix.resolve() == Path(sys.prefix).resolve()


def examine(python: str) -> Python:
    """Ask an interpreter on this machine. An environment's folder stands for its Python."""
    path = Path(shutil.which(python) or os.path.expanduser(python)).absolute()  # noqa: PTH111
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
