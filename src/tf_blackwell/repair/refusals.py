"""The environments that `fix` leaves alone, each with the way forward."""

import re

from tf_blackwell.core.errors import HostError, InputError
from tf_blackwell.host import python as pythons
from tf_blackwell.host.python import Package, Python
from tf_blackwell.matrix import versions
from tf_blackwell.matrix.flavors import OTHER_TENSORFLOWS
from tf_blackwell.wheels.label import Label

NEW_VENV = "python3 -m venv .venv && . .venv/bin/activate"


def check_platform(system: str, machine: str) -> None:
    if system.startswith(("win", "cygwin")):
        raise InputError(
            "TensorFlow has had no GPU support on native Windows since 2.10. "
            "Run `wsl --install`, and make the environment inside WSL2"
        )
    if (system, machine) != ("linux", "x86_64"):
        raise InputError(
            f"the official GPU wheels are only for x86_64 Linux, and this is {machine} {system}. "
            "On aarch64 with an NVIDIA GPU, use NVIDIA's own TensorFlow container"
        )


def check_on_host(python: Python) -> None:
    """Raise unless this is an environment of the user's own, which they can change."""
    if pythons.is_own(python.prefix):
        raise InputError(
            f"{python.prefix} is tf-blackwell's own environment. Activate the one for your "
            "project, and run the tool from outside it, as `uvx` and `pipx run` do"
        )
    if not python.is_isolated:
        raise InputError(
            f"{python.executable} is a system Python, which other programs rest on. Make an "
            f"environment with `{NEW_VENV}`, and run this again"
        )
    if python.unwritable:
        raise HostError(
            f"you cannot write to {python.unwritable[0]}. Run this as its owner, or make an "
            f"environment of your own with `{NEW_VENV}`"
        )


def check_tensorflow(python: Python) -> None:
    """Raise unless the Python has no TensorFlow, or an official one that can be replaced."""
    implementation, system, machine = python.platform.split()
    check_platform(system, machine)
    if implementation != "cpython" or versions.numbers(python.series) < (3, 10):
        raise InputError(
            f"{python.executable} is {implementation} {python.version}. Make an environment with "
            "Python 3.10 to 3.13, and run this again"
        )
    for name in python.installed.keys() & OTHER_TENSORFLOWS:
        check_replaceable(python.installed[name])
        kind = "has no GPU code" if "cpu" in name else "is not the official `tensorflow`"
        raise InputError(
            f"{name} {kind}, and takes its place. Run `pip uninstall {name} tensorflow`, and then "
            "this again"
        )
    package = python.installed.get("tensorflow")
    if package:
        check_replaceable(package)
    if python.tensorflow and (not package or python.tensorflow.parent != python.site):
        raise InputError(
            f"this Python's TensorFlow is in {python.tensorflow}, and not a package installed in "
            f"{python.site}. Remove it from there or from PYTHONPATH, or use a new environment"
        )
    if package and not (
        re.fullmatch(r"[0-9]+(\.[0-9]+){2}", package.version) or Label.of(package.version)
    ):
        raise InputError(
            f"TensorFlow {package.version} is not an official release, and replacing it would "
            "lose what is different. Install a release, or give its wheel to "
            "`tf-blackwell retarget`"
        )


def check_replaceable(package: Package, wanted: str | None = None) -> None:
    """Raise if another package manager owns it. `wanted` is a requirement that would do."""
    if package.installer == "conda":
        step = f"conda install '{wanted}'" if wanted else f"conda remove '{package.name}*'"
        raise InputError(
            f"conda installed {package.name} {package.version}, and would not know if it were "
            f"replaced. Run `{step}`, and then this again"
        )
    if not package.has_record:
        raise InputError(
            f"{package.name} {package.version} has no record of its files, so it could not be "
            "restored. Remove it with whatever installed it, and run this again"
        )
