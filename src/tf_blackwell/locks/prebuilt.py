"""Finds a wheel that somebody has already retargeted, which saves assembling its kernels."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from urllib.parse import urlsplit

from packaging.version import Version

from tf_blackwell.core.capability import Capability, format_capabilities
from tf_blackwell.core.console import keep_private
from tf_blackwell.core.errors import HostError, InputError
from tf_blackwell.host import index, pip
from tf_blackwell.host.python import Python
from tf_blackwell.host.storage import file_sha256
from tf_blackwell.host.uv_config import as_url
from tf_blackwell.wheels import archive, label, requirements
from tf_blackwell.wheels.label import Label

_IMPATIENT = {"retries": "1"}


@dataclass(frozen=True)
class Prebuilt:
    """A wheel at `url`, or in the index there. `setting` is the user's that led to it, if any."""

    version: str
    url: str
    setting: str | None = None

    @property
    def release(self) -> str:
        return Version(self.version).base_version

    @property
    def cuda(self) -> str | None:
        """Its series of CUDA. An official wheel, which only --wheel can name, has none yet."""
        found = Label.of(self.version)
        return found.cuda if found else None

    @property
    def python(self) -> str | None:
        """The Python that its file name says that it is for."""
        found = re.search(r"-cp3([0-9]+)-", self._name.name)
        return f"3.{found[1]}" if found else None

    @property
    def origin(self) -> str:
        """Where it is, without any part of a URL that may be a token."""
        return str(index.local_path(self.url) or urlsplit(self.url).hostname)

    @cached_property
    def identity(self) -> str:
        """It changes whenever the wheel may have."""
        path = index.local_path(self.url)
        return f"{self.version} {file_sha256(path).hex() if path and path.is_file() else self.url}"

    @property
    def needs_download(self) -> bool:
        return not index.local_path(self.url)

    def describe(self) -> str:
        if not self.cuda:
            return f"The official wheel comes from {self.origin}."
        is_current = label.up_to_date(self.version) == self.version
        update = "" if is_current else " It gets this release's start-up code."
        return f"TensorFlow comes ready-made from {self.origin}, and is audited first.{update}"

    def check(self, python: str, gpus: Sequence[Capability]) -> None:
        """Raise unless a named wheel is for this Python, and has or can get these GPUs' kernels."""
        if not requirements.is_for_python(self._name, python):
            raise archive.BadWheelError(self._name, f"it is not for Python {python}")
        if (found := Label.of(self.version)) and not found.serves(gpus):
            reason = f"it has no kernels for {format_capabilities(gpus)}"
            raise archive.BadWheelError(self._name, reason)

    def fetch(self, python: str) -> Path:
        if self.setting and self._name.suffix != ".whl":
            source = index.only(self.setting, self.url)
            return pip.download_prebuilt(f"tensorflow==={self.version}", python, source)
        return index.local_path(self.url) or pip.download_prebuilt(self.url, python)

    @property
    def _name(self) -> Path:
        return Path(urlsplit(self.url).path)


def named(place: str) -> Prebuilt:
    """Return the wheel at a path or a URL."""
    url = as_url(place, Path())
    if (path := index.local_path(url)) and not path.is_file():
        raise InputError(f"the wheel {path} is not a file")
    if not path:
        keep_private(url.rpartition("/")[0], "wheel")
    name = Path(urlsplit(url).path)
    if re.search(r"\s", url) or name.suffix != ".whl":
        raise InputError("--wheel takes the path or the URL of one .whl file")
    project, version, _ = archive.parse_name(name)
    if project != "tensorflow" or (version.local and not Label.of(str(version))):
        reason = "it is neither an official TensorFlow nor one that tf-blackwell made from that"
        raise archive.BadWheelError(name, reason)
    return Prebuilt(str(version), url)


def find(
    release: str, gpus: Sequence[Capability], python: str, environment: Python | None
) -> list[Prebuilt]:
    """Return the wheels that would do, the best first: the newest code, then the fewest GPUs."""
    found = [
        (wheel.version == label.up_to_date(wheel.version), -len(its.targets), at, wheel)
        for at, wheel in enumerate([*_installed_from(environment, python), *_offered(python)][::-1])
        if (its := Label.of(wheel.version)) and its.release == release and its.serves(gpus)
    ]
    return [wheel for *_, wheel in sorted(found, key=lambda each: each[:3], reverse=True)]


def _installed_from(environment: Python | None, python: str) -> Iterator[Prebuilt]:
    """Yield the file that an environment's TensorFlow was installed from, if it is still there."""
    has = environment and environment.series == python and environment.installed.get("tensorflow")
    if has and has.url and (path := index.local_path(has.url)) and path.is_file():
        yield Prebuilt(has.version, has.url)


def _offered(python: str) -> Iterator[Prebuilt]:
    settings = index.settings()
    for setting in ["find-links"] if "no-index" in settings else reversed(index.SOURCES):
        # PyPI takes no version with a label.
        for url in (u for u in settings.get(setting, "").split() if u.rstrip("/") != index.DEFAULT):
            if setting == "find-links" and (folder := index.local_path(url)) and folder.is_dir():
                yield from _in_folder(folder, python)
                continue
            # One that has none, or does not answer, is no reason to stop.
            with suppress(HostError):
                versions = pip.releases("tensorflow", python, index.only(setting, url) | _IMPATIENT)
                yield from (Prebuilt(version, url, setting) for version in versions)


def _in_folder(folder: Path, python: str) -> Iterator[Prebuilt]:
    """Yield the wheels themselves, which saves asking pip, and its copy of one."""
    for wheel in sorted(folder.glob("tensorflow-*.whl"), reverse=True):
        with suppress(InputError):
            if requirements.is_for_python(wheel, python):
                yield replace(named(str(wheel)), setting="find-links")
