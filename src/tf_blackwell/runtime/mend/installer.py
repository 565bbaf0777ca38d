"""Installs wheels with uv, from the disk alone."""

import json
import os
import subprocess
import zipfile
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from importlib.metadata import PathDistribution
from pathlib import Path

from tf_blackwell.core.errors import HostError
from tf_blackwell.runtime.mend import files
from tf_blackwell.runtime.mend.packages import APART_KEY, Packages
from tf_blackwell.runtime.startup.at_import.libraries import APART


@dataclass(frozen=True)
class Installation:
    """A wheel for each KEY to install, and the KEYs to remove."""

    python: str
    uv: str
    wheels: dict[str, str]
    # TensorFlow's version afterwards.
    recipe: str
    removed: list[str] = field(default_factory=list)
    # The files that each KEY will bring. They say what a killed installer may have left.
    brings: dict[str, list[str]] = field(default_factory=dict)
    # Whether the lock file that uv leaves in an environment was there already.
    had_lock_file: bool = False

    @classmethod
    def from_json(cls, text: str | bytes) -> "Installation":
        return cls(**json.loads(text))

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @property
    def versions(self) -> dict[str, str | None]:
        """The version that each KEY is to have."""
        new = {key: Path(wheel).name.split("-")[1] for key, wheel in self.wheels.items()}
        return {**dict.fromkeys(self.removed), **new}


def files_in(wheel: str, packages: Packages) -> list[str]:
    """Return the files that installing a wheel makes, as paths from the folder of packages."""
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
        info = next(p for p in zipfile.Path(archive).iterdir() if p.name.endswith(".dist-info"))
        points = PathDistribution(info).entry_points
    scripts = [point.name for point in points if point.group in ("console_scripts", "gui_scripts")]
    scripts += [Path(name).name for name in names if Path(name).match("*.data/scripts/*")]
    folder = os.path.relpath(packages.prefix / "bin", packages.site)
    return [*names, *(f"{folder}/{script}" for script in scripts)]


def run_uv(installation: Installation, packages: Packages, locks: Sequence[int]) -> None:
    """Install the wheels. If we are killed, the `locks` last as long as the installer does."""
    command = [installation.uv, "pip", "install", "--quiet", "--no-config", "--offline"]
    command += ["--no-deps", "--no-index", "--reinstall", f"--python={installation.python}"]
    # Unpacked on the same disk, a wheel is then linked into place in a moment.
    command.append(f"--cache-dir={packages.state}/work")
    apart = [wheel for key, wheel in installation.wheels.items() if key.startswith(APART_KEY)]
    usual = [wheel for wheel in installation.wheels.values() if wheel not in apart]
    variables = {name: value for name, value in os.environ.items() if not name.startswith("UV_")}
    for wheels, option in (
        (apart, f"--target={packages.site / APART}"),
        (usual, "--break-system-packages"),
    ):
        # By name: given the file, `pip freeze` would name a path that does not last.
        wanted = ["===".join(Path(wheel).name.split("-")[:2]) for wheel in wheels]
        links = {f"--find-links={Path(wheel).parent.as_uri()}" for wheel in wheels}
        if wheels:
            result = subprocess.run(
                [*command, option, *links, *wanted],
                env=variables,
                capture_output=True,
                text=True,
                pass_fds=locks,
            )
            if result.returncode:
                raise HostError(f"uv failed, and nothing was changed:\n{result.stderr.strip()}")


def remove_lock_files(installation: Installation, packages: Packages) -> None:
    made = [] if installation.had_lock_file else [packages.prefix / ".lock"]
    files.remove([*made, packages.site / APART / ".lock"], packages.prefix)


def compile_bytecode(installation: Installation, packages: Packages, locks: Sequence[int]) -> None:
    """Write bytecode, as pip does. Without it, an import of TensorFlow takes twice as long."""

    def is_module(name: str) -> bool:
        return name.endswith(".py") and not name.startswith("..")

    names = [name for brought in installation.brings.values() for name in brought]
    tops = {packages.site / name.partition("/")[0] for name in names if is_module(name)}
    if folders := [str(top) for top in tops if top.exists()]:
        # As with pip, a file that does not compile is no error.
        command = [installation.python, "-I", "-B", "-m", "compileall", "-qq", "-j0", *folders]
        subprocess.run(command, capture_output=True, pass_fds=locks)
