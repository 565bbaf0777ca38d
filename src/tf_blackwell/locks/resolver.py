"""Resolves requirements with uv, for the image's platform, through the user's index."""

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from subprocess import CompletedProcess

import tomli
from packaging.requirements import Requirement
from uv import find_uv_bin

from tf_blackwell.core import programs
from tf_blackwell.core.console import step
from tf_blackwell.core.errors import HostError
from tf_blackwell.host.network import Network
from tf_blackwell.host.pip import OLDEST_GLIBC, explained
from tf_blackwell.host.storage import scratch_dir, write_lines
from tf_blackwell.locks.file import PackageSet
from tf_blackwell.locks.needs import RequirementSet
from tf_blackwell.matrix.catalog import catalog

_AS_PIP = "unsafe-best-match"


class ConflictError(HostError):
    """The index has no versions that meet all the requirements."""


def resolve(wanted: RequirementSet, network: Network, shared: Sequence[str] = ()) -> PackageSet:
    """Pin a set. Keep the `shared` pins, unless that would hold back one of the other packages."""
    step(f"Locking {wanted}")
    pins = _newest(wanted, network)
    newest, kept = versions(pins), versions(shared)
    if any(newest.get(name, version) != version for name, version in kept.items()):
        with suppress(HostError):
            exact = [f"{name}==={kept.get(name, version)}" for name, version in newest.items()]
            pins = _compile(wanted, [*wanted.requires, *exact], network)
    return PackageSet(python=wanted.python, requires=list(wanted.requires), packages=pins).sealed()


def complete(wanted: RequirementSet, network: Network, kept: Sequence[str]) -> PackageSet:
    """Pin a set at the versions of the `kept` pins, or else as near to them as it can be."""
    step(f"Checking {wanted}")
    with scratch_dir() as work:
        (work / "kept.txt").write_text("".join(f"{pin.split()[0]}\n" for pin in kept))
        try:
            pins = _compile(wanted, wanted.requires, network, f"--constraints={work}/kept.txt")
        except HostError:
            return resolve(wanted, network, kept)
    return PackageSet(python=wanted.python, requires=list(wanted.requires), packages=pins).sealed()


def nearest(
    requirements: Sequence[str],
    constraints: Sequence[str],
    installed: Mapping[str, str],
    python: str,
    network: Network,
) -> dict[str, str]:
    """Return a version for each package but TensorFlow: the installed one, where that will do."""
    with scratch_dir() as work:
        write_lines(work / "constraints.txt", constraints)
        # uv prefers the versions that its output already has.
        write_lines(
            work / "pins.txt", (f"{name}=={version}" for name, version in installed.items())
        )
        options = [f"--constraints={(work / 'constraints.txt').as_uri()}", "--output-file=pins.txt"]
        options += ["--no-header", "--no-annotate", "--no-emit-package=tensorflow"]
        result = _run_uv(requirements, python, network, options, work)
        if result.returncode:
            has_no_solution = "No solution found" in result.stderr
            raise (ConflictError if has_no_solution else HostError)(explained(result.stderr))
        lines = (work / "pins.txt").read_text(encoding="utf-8").splitlines()
        return versions([line for line in lines if line and not line.startswith("#")])


def versions(pins: Sequence[str]) -> dict[str, str]:
    """Return the version of each pinned package, by its name."""
    return dict(line.split()[0].split("==") for line in pins)


def _newest(wanted: RequirementSet, network: Network) -> list[str]:
    """Return the newest pins, passing over the catalog's avoided releases if possible."""
    pins = _compile(wanted, wanted.requires, network)
    chosen, named = versions(pins), {Requirement(line).name.lower() for line in wanted.requires}
    avoided = [
        str(rule)
        for rule in map(Requirement, catalog().avoided_releases)
        if rule.name in chosen.keys() - named and chosen[rule.name] not in rule.specifier
    ]
    with suppress(HostError):
        return _compile(wanted, [*wanted.requires, *avoided], network) if avoided else pins
    return pins


def _run_uv(
    requirements: Sequence[str],
    python: str,
    network: Network,
    options: Sequence[str],
    folder: Path | None = None,
) -> CompletedProcess[str]:
    command = [
        find_uv_bin(),
        *("pip", "compile", "-", "--quiet", "--no-config", "--no-cache", "--no-python-downloads"),
        f"--python-version={python}",
        f"--python-platform=x86_64-manylinux_2_{OLDEST_GLIBC}",
        "--only-binary=:all:",
        *(["--no-index"] if "no-index" in network.pip else []),
        *options,
    ]
    text, variables = "\n".join(requirements), _environment(network)
    # A team's or torch's index has only some versions of TensorFlow and NVIDIA's packages, so uv's
    # default can fail. The second way still prefers the first index, wherever that has a version.
    wanted = network.pip.get("index-strategy", _AS_PIP)
    for strategy in [wanted, "unsafe-first-match"] if wanted == "first-index" else [wanted]:
        chosen = [*command, f"--index-strategy={strategy}"]
        result = programs.run(chosen, programs.LONG, text=text, env=variables, cwd=folder)
        if not re.search(r"(?i)no solution.*\b(tensorflow|nvidia-)", result.stderr, re.DOTALL):
            break
    return result


def _compile(
    wanted: RequirementSet, requirements: Sequence[str], network: Network, *options: str
) -> list[str]:
    # Unlike requirements.txt, this format lists only the files that suit the platform.
    python = wanted.python or catalog().defaults.python
    result = _run_uv(requirements, python, network, ["--format=pylock.toml", *options])
    if result.returncode:
        raise HostError(f"cannot lock {wanted}:\n{explained(result.stderr)}")
    # Only names, versions and hashes are kept: the URLs are this network's.
    pins = []
    for package in tomli.loads(result.stdout)["packages"]:
        hashes = {wheel["hashes"].get("sha256") for wheel in package.get("wheels", [])} - {None}
        if not hashes:
            raise HostError(f"cannot lock {package['name']}: the index gives no wheel's SHA-256")
        flags = "".join(f" --hash=sha256:{digest}" for digest in sorted(hashes))
        pins.append(f"{package['name']}=={package['version']}{flags}")
    return pins


def _environment(network: Network) -> dict[str, str]:
    """Return variables that give uv the settings that pip gets, and no others."""
    pip = network.pip
    settings = {
        "UV_DEFAULT_INDEX": pip.get("index-url"),
        "UV_INDEX": pip.get("extra-index-url"),
        "UV_FIND_LINKS": ",".join(pip.get("find-links", "").split()),
        "UV_INSECURE_HOST": " ".join(pip.get("trusted-host", "").split()),
        "SSL_CERT_FILE": network.ca_bundle,
        "SSL_CLIENT_CERT": network.client_certificate,
        "HTTP_PROXY": pip.get("proxy"),
        "HTTPS_PROXY": pip.get("proxy"),
    }
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("UV_")}
    return inherited | {name: str(value) for name, value in settings.items() if value}
