"""Downloads through pip, so that the host's index, proxy and certificates apply."""

import json
import os
import re
import shlex
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from tf_blackwell.core import programs
from tf_blackwell.core.console import step, without_secrets
from tf_blackwell.core.errors import HostError
from tf_blackwell.host import index
from tf_blackwell.host.cache import cached_folder, is_cached
from tf_blackwell.host.storage import scratch_dir

# 2.35, as in Ubuntu 22.04: the oldest among the known bases.
OLDEST_GLIBC = 35

# pip and uv take an index that refuses them for one that lacks the package, or ask for a login.
_NOT_FOUND = re.compile(
    r"(?:No matching distribution found for|no version of) ([\w.-]+)"
    r"|([\w.-]+) was not found in the package|EOFError"
)
_ADVICE = {
    "No space left on device": "The disk is full. Free some space, and run this again.",
    "incomplete-download": "The download was cut short each time. Run this again.",
    "DO NOT MATCH THE HASHES": (
        "The index sent a file that is not the locked one: the download was cut short, or the "
        "mirror's copy is wrong. It was not used. Run this again; if it recurs, check the mirror."
    ),
}


def run_pip(*arguments: str | Path, settings: Mapping[str, str] | None = None) -> str:
    """Run this tool's pip with the settings of the user's index, and with no others."""
    command = [sys.executable, "-m", "pip", "--disable-pip-version-check", *arguments]
    variables = {name: value for name, value in os.environ.items() if not name.startswith("PIP_")}
    for name, value in {**(settings or index.settings()), "config-file": os.devnull}.items():
        variables[f"PIP_{name.upper().replace('-', '_')}"] = value
    with scratch_dir() as work:
        variables["TMPDIR"] = str(work)
        result = programs.run(command, programs.LONG, subject="pip", env=variables)
    if result.returncode:
        raise HostError(f"pip {arguments[0]} failed:\n{explained(result.stderr or result.stdout)}")
    return result.stdout


def explained(log: str) -> str:
    """Return the log of a failed download or install, without secrets and ending in its cause."""
    index.settings()
    advice = advice_for(log)
    # What is left of a prompt for a password is pip's traceback.
    shown = "" if advice and "EOFError" in log else without_secrets(log)
    return f"{shown}{advice}".strip()


def advice_for(log: str) -> str:
    """Return a last line for the log of a failed download or install, or nothing."""
    advice = next((text for sign, text in _ADVICE.items() if sign.lower() in log.lower()), None)
    if not advice and (missing := _NOT_FOUND.search(" ".join(log.split()))):
        advice = _refusal(missing[1] or missing[2] or "tensorflow")
    return f"\n{advice}" if advice else ""


def _refusal(package: str) -> str | None:
    """Ask each index for the package, and describe an answer that is neither yes nor no."""
    import requests  # Slow to import, and needed only after a failure.

    if "no-index" in (settings := index.settings()):
        return None
    proxy, trusted = settings.get("proxy"), settings.get("trusted-host", "").split()
    for key, default in (("index-url", index.DEFAULT), ("extra-index-url", "")):
        for url in map(urlsplit, settings.get(key, default).split()):
            unchecked = url.hostname in trusted or url.netloc.rpartition("@")[2] in trusted
            try:
                with requests.get(
                    url._replace(path=f"{url.path.rstrip('/')}/{package}/").geturl(),
                    timeout=programs.QUICK,
                    stream=True,
                    proxies={"all": proxy} if proxy else None,
                    verify=not unchecked and settings.get("cert", True),
                    cert=settings.get("client-cert"),
                ) as answer:
                    status = f"{answer.status_code} {answer.reason}"
            except requests.exceptions.InvalidSchema:
                continue  # A folder.
            except OSError as error:
                return f"Your {index.SOURCES[key]} cannot be reached ({type(error).__name__})."
            if answer.status_code in (401, 403, 407):
                return (
                    f"Your {index.SOURCES[key]} refused the login: it answers {status}. "
                    "Correct the password or token in that URL, or in .netrc."
                )
            if not answer.ok and answer.status_code != 404:
                return f"Your {index.SOURCES[key]} is failing: it answers {status}."
    return None


def install_tools(requirements: Sequence[str], python: str | None = None) -> Path:
    """Return a cached folder with exactly these pinned packages, for this Python or another."""
    other = [*_target(python), "--no-compile"] if python else []

    def install(folder: Path) -> None:
        step(f"Downloading {', '.join(line.split()[0] for line in requirements)}")
        _fetch(requirements, "install", "--no-user", f"--target={folder}", *other)

    return cached_folder("tools", " ".join([*requirements, *other[:1]]), install)


def download_wheel(locked: str, python: str) -> Path:
    """The x86_64 Linux wheel that a lock's line names, whichever Python runs here."""

    def download(folder: Path) -> None:
        step(f"Downloading the official {locked.split()[0]} wheel for Python {python}")
        _fetch([exactly(locked)], "download", f"--dest={folder}", *_target(python))

    return next(cached_folder("official", f"{locked} {python}", download).glob("*.whl"))


def has_wheel(locked: str, python: str) -> bool:
    """Return whether `download_wheel` would take it from the cache."""
    return is_cached("official", f"{locked} {python}")


def download_dependency(name: str, version: str, python: str) -> Path:
    """Return the x86_64 Linux wheel of a package that `fix` installs beside TensorFlow."""

    def download(folder: Path) -> None:
        step(f"Downloading {name} {version}")
        _fetch([f"{name}=={version}"], "download", f"--dest={folder}", *_target(python))

    key = _dependency_key(name, version, python)
    return next(cached_folder("dependencies", key, download).glob("*.whl"))


def download_prebuilt(wanted: str, python: str, settings: Mapping[str, str] | None = None) -> Path:
    """Return the wheel of a requirement or at a URL. `settings` may name the one place to ask."""

    def download(folder: Path) -> None:
        step("Downloading a ready-made TensorFlow")
        _fetch([wanted], "download", f"--dest={folder}", *_target(python), settings=settings)

    key = f"{wanted} {python} {sorted((settings or {}).items())}"
    return next(cached_folder("dependencies", key, download).glob("*.whl"))


def has_dependency(name: str, version: str, python: str) -> bool:
    """Return whether `download_dependency` would take it from the cache."""
    return is_cached("dependencies", _dependency_key(name, version, python))


def how_to_download(requirements: Iterable[str], python: str, *options: str) -> str:
    """Return advice for someone with no index, whose folder of packages lacks some of these."""
    command = ["pip", "download", *options, "--only-binary=:all:", f"--python-version={python}"]
    return (
        "Your settings name no index. On a Linux machine with a network, this gets what is needed "
        f"for your folder of packages:\n  {shlex.join([*command, *requirements])}"
    )


def exactly(requirement: str) -> str:
    """`==` would also match a retargeted wheel that pip has been told about."""
    return requirement.replace("==", "===", 1)


def releases(package: str, python: str, settings: Mapping[str, str] | None = None) -> list[str]:
    """The final releases on the host's index that have an x86_64 Linux wheel for that Python."""
    options = ["--json", "--only-binary=:all:", *_target(python)]
    listed = run_pip("index", "versions", package, *options, settings=settings)
    return list(json.loads(listed)["versions"])


def _dependency_key(name: str, version: str, python: str) -> str:
    # NVIDIA's serve every Python.
    return f"{name} {version} {'' if name.startswith('nvidia-') else python}"


def _target(python: str) -> list[str]:
    tags = ["manylinux2014", *(f"manylinux_2_{glibc}" for glibc in range(17, OLDEST_GLIBC + 1))]
    return [f"--python-version={python}", *(f"--platform={tag}_x86_64" for tag in tags)]


def _fetch(
    requirements: Sequence[str], *command: str, settings: Mapping[str, str] | None = None
) -> None:
    # pip reads hashes only from a file.
    with scratch_dir() as work:
        (work / "requirements.txt").write_text("\n".join(requirements), encoding="utf-8")
        arguments = [*command, "--no-deps", "--only-binary=:all:", f"-r{work}/requirements.txt"]
        settings = settings or index.settings()
        # uv goes on to the next index only for what one lacks. pip would ask them all.
        if settings.get("index-strategy") == "first-index":
            for url in settings["extra-index-url"].split():
                with suppress(HostError):
                    run_pip(*arguments, settings=index.only("index-url", url))
                    return
        run_pip(*arguments, settings=settings)
