"""The host's way to reach packages, in a form that the builder stages can use."""

import os
import re
import shutil
import ssl
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import quote, urlsplit

from packaging.utils import canonicalize_name

from tf_blackwell.core import programs
from tf_blackwell.core.console import keep_private
from tf_blackwell.core.errors import HostError
from tf_blackwell.host import index
from tf_blackwell.host.storage import file_sha256

DEFAULT_DEBIAN_MIRROR = "http://deb.debian.org/debian"
DEFAULT_SECURITY_MIRROR = "http://deb.debian.org/debian-security"
IN_BUILDER = "/build/network"
FILES = ("pip.conf", "ca-bundle.crt", "client.pem", "debian-mirror", "debian-security-mirror")
WHEELS = "wheels"

_PIP_URLS = (*index.SOURCES, "proxy")
_PIP_KEYS = (*_PIP_URLS, "no-index", "index-strategy", "trusted-host", "timeout")
_CA_VARIABLES = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE")


@dataclass(frozen=True)
class Network:
    """The default is the public internet."""

    pip: dict[str, str] = field(default_factory=dict)
    # Passed as build arguments: Docker keeps these names out of layers and history.
    proxies: dict[str, str] = field(default_factory=dict)
    ca_bundle: Path | None = None
    client_certificate: Path | None = None
    debian_mirror: str = DEFAULT_DEBIAN_MIRROR
    debian_security_mirror: str = DEFAULT_SECURITY_MIRROR
    # What a build needs from the host's own folders of packages, which a builder cannot see.
    wheels: tuple[Path, ...] = ()

    def with_wheels(self, pins: Iterable[str]) -> "Network":
        """Return this with the pinned files that lie in the host's folders of packages."""
        lines = {canonicalize_name(re.split("[= ]", line)[0]): line for line in pins}
        found = {
            wheel.name: wheel
            for key in index.SOURCES
            for folder in filter(None, map(index.local_path, self.pip.get(key, "").split()))
            for wheel in folder.glob("*.whl" if key == "find-links" else "**/*.whl")
            if (line := lines.get(canonicalize_name(wheel.name.partition("-")[0])))
            and file_sha256(wheel).hex() in line
        }
        return replace(self, wheels=tuple(found.values()))

    @property
    def may_hold_secrets(self) -> bool:
        """Whether `write` writes a key, or an address that is not the public one.

        A token can be in any part of a URL, and nothing tells it from an ordinary word.
        """
        urls = [url for key in _PIP_URLS for url in self._remote(key)]
        private = any(url.rstrip("/") != index.DEFAULT for url in urls)
        return private or bool(self.client_certificate or self._mirrors())

    def files(self) -> dict[str, bytes]:
        """Return the settings as the builder stages read them, under names from FILES."""
        pip, files = self._pip_in_builder(), self._mirrors()
        if self.ca_bundle:
            files["ca-bundle.crt"] = self.ca_bundle.read_bytes()
            pip["cert"] = f"{IN_BUILDER}/ca-bundle.crt"
        if self.client_certificate:
            files["client.pem"] = self.client_certificate.read_bytes()
            pip["client-cert"] = f"{IN_BUILDER}/client.pem"
        lines = ["[global]", *(f"{key} = {' '.join(value.split())}" for key, value in pip.items())]
        return files | {"pip.conf": "\n".join([*lines, ""]).encode()}

    def write(self, folder: Path) -> None:
        """Write the settings. A host's are for their owner only, in a folder that git ignores."""
        private = self != Network()
        folder.mkdir(mode=0o700 if private else 0o755)
        for name, content in (self.files() | ({".gitignore": b"*\n"} if private else {})).items():
            (folder / name).touch(0o600 if private else 0o644)
            (folder / name).write_bytes(content)
        self.write_wheels(folder)

    def write_wheels(self, folder: Path) -> None:
        for wheel in self.wheels:
            (folder / WHEELS).mkdir(parents=True, exist_ok=True)
            shutil.copyfile(wheel, folder / WHEELS / wheel.name)

    def _remote(self, key: str) -> list[str]:
        return [url for url in self.pip.get(key, "").split() if not index.local_path(url)]

    def _pip_in_builder(self) -> dict[str, str]:
        """Return pip's settings with `wheels` in place of the host's folders."""
        sources = {key: self._remote(key) for key in index.SOURCES}
        sources["find-links"] += [f"{IN_BUILDER}/{WHEELS}"] * bool(self.wheels)
        # A folder was the index. Leaving it out must not bring the public one back.
        if "index-url" in self.pip and not sources["index-url"]:
            sources["index-url"] = sources["extra-index-url"][:1]
            sources["no-index"] = [] if sources["index-url"] else ["true"]
        others = {key: value for key, value in self.pip.items() if key not in index.SOURCES}
        return others | {key: " ".join(urls) for key, urls in sources.items() if urls}

    def _mirrors(self) -> dict[str, bytes]:
        mirrors = {
            "debian-mirror": self.debian_mirror,
            "debian-security-mirror": self.debian_security_mirror,
        }
        public = (DEFAULT_DEBIAN_MIRROR, DEFAULT_SECURITY_MIRROR)
        return {name: url.encode() for name, url in mirrors.items() if url not in public}


def host_network() -> Network:
    settings = index.settings()
    pip = {key: settings[key] for key in _PIP_KEYS if key in settings}
    for key in pip.keys() & index.SOURCES:
        pip[key] = " ".join(map(_with_netrc_login, pip[key].split()))
    return Network(
        pip=pip,
        proxies=proxies(),
        ca_bundle=ca_bundle(settings),
        client_certificate=_certificate_file(settings.get("client-cert")),
        debian_mirror=_mirror("DEBIAN_MIRROR", "Debian", DEFAULT_DEBIAN_MIRROR),
        debian_security_mirror=_mirror(
            "DEBIAN_SECURITY_MIRROR", "Debian-Security", DEFAULT_SECURITY_MIRROR
        ),
    )


def ca_bundle(settings: Mapping[str, str]) -> Path | None:
    """Return the certificates that pip's settings or this machine trust."""
    bundles = [settings.get("cert"), *map(os.environ.get, _CA_VARIABLES)]
    return _certificate_file(next(filter(None, bundles), ssl.get_default_verify_paths().cafile))


def _with_netrc_login(url: str) -> str:
    from requests.utils import get_netrc_auth  # Slow to import, and `render` has no use for it.

    parts = urlsplit(url)
    if parts.username or not parts.netloc or not (login := get_netrc_auth(url)):
        return url
    user, password = (quote(part, safe="") for part in login)
    return parts._replace(netloc=f"{user}:{password}@{parts.netloc}").geturl()


def _certificate_file(name: str | None) -> Path | None:
    if not name:
        return None
    if not (path := Path(name).expanduser()).is_file():
        raise HostError(f"this machine's settings name the certificate file {name}; it is not one")
    return path


def proxies() -> dict[str, str]:
    found = {}
    for name in ("http_proxy", "https_proxy", "no_proxy"):
        # apt reads only the lower-case names.
        if value := os.environ.get(name) or os.environ.get(name.upper()):
            found[name] = found[name.upper()] = value
            if name != "no_proxy":
                keep_private(value, "proxy")
    return found


def _mirror(variable: str, label: str, public: str) -> str:
    """Return the archive that the variable names, or else the host's apt, or else Debian's own."""
    mirror = os.environ.get(variable)
    if not mirror and shutil.which("apt-get"):
        query = ["apt-get", "indextargets", "--format", "$(REPO_URI)", f"Label: {label}"]
        uris = programs.run(query).stdout.split()
        mirror = next((uri for uri in uris if uri.startswith("http")), None)
    if (mirror := (mirror or public).rstrip("/")) != public:
        keep_private(mirror, f"{label} mirror")
    return mirror
