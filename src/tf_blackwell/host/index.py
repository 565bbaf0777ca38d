"""Finds the package index that the user's own installer would use, and the way to it."""

import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from tf_blackwell.core.console import keep_private
from tf_blackwell.host import python as pythons
from tf_blackwell.host import uv_config
from tf_blackwell.runtime.mend import pip_config

DEFAULT = "https://pypi.org/simple"
# The settings that say where packages are, with what a log shows in place of their URLs.
SOURCES = {"index-url": "index", "extra-index-url": "extra index", "find-links": "links"}

_CHOICE_OF_INDEX = {"index-url", "extra-index-url", "no-index", "index-strategy"}
# Any other setting, such as a constraint or a target, is for the user's own installs.
_USED = {
    *(*SOURCES, "no-index", "trusted-host", "proxy", "cert", "client-cert", "keyring-provider"),
    *("timeout", "retries", "resume-retries", "cache-dir", "no-cache-dir", "use-deprecated"),
}
_OTHER_NAMES = {"default-timeout": "timeout", "pypi-url": "index-url"}
_SECTIONS = ("global", "download", "install", pip_config.VARIABLES)  # in rising precedence
_chosen_prefixes: list[Path] = []
_added: list[Mapping[str, str]] = []


@contextmanager
def of_environment(prefix: Path) -> Iterator[None]:
    """Use this environment's settings within the block, in place of the active one's."""
    _chosen_prefixes.append(prefix)
    try:
        yield
    finally:
        _chosen_prefixes.pop()


@contextmanager
def with_options(options: Mapping[str, str]) -> Iterator[None]:
    """Within the block, add the options of a requirements file to the settings, as pip does."""
    _added.append(options)
    try:
        yield
    finally:
        _added.pop()


def settings() -> dict[str, str]:
    """Return the settings, under pip's names, with each folder as a URL. Logs then hide them.

    uv's count if it made the environment, or if pip's name no index.
    """
    prefix = _prefix()
    found = _of_pip(prefix)
    if _was_made_by_uv(prefix) or not found.keys() & _CHOICE_OF_INDEX:
        of_uv = uv_config.read(_project(prefix))
        if of_uv.keys() & _CHOICE_OF_INDEX:
            found = {key: value for key, value in found.items() if key not in _CHOICE_OF_INDEX}
        found |= {key: f"{value} {found.get(key, '')}".strip() for key, value in of_uv.items()}
    for key, value in (_added[-1] if _added else {}).items():
        is_list = key not in ("index-url", "no-index")
        found[key] = f"{found.get(key, '')} {value}".strip() if is_list else value
    # pip passes over a folder of links that is not there, and uv would fail.
    links = found.pop("find-links", "").split()
    if links := [url for url in links if not (path := local_path(url)) or path.exists()]:
        found["find-links"] = " ".join(links)
    for key, name in (SOURCES | {"proxy": "proxy"}).items():
        for url in found.get(key, "").split():
            if not local_path(url):
                keep_private(url, name)
    return found


def only(setting: str, url: str) -> dict[str, str]:
    """Return the settings with one index, or one folder or page of links, in place of all."""
    others = {k: v for k, v in settings().items() if k not in {*SOURCES, *_CHOICE_OF_INDEX}}
    is_links = setting == "find-links"
    return others | ({"no-index": "true", "find-links": url} if is_links else {"index-url": url})


def local_path(url: str) -> Path | None:
    """Return the path that a URL names on this machine, if it names one."""
    return Path(url2pathname(urlsplit(url).path)) if url.startswith("file:") else None


def _of_pip(prefix: Path) -> dict[str, str]:
    last = {(each.section, each.name): each.value for each in pip_config.read(prefix)}
    merged = {
        _OTHER_NAMES.get(name, name): value
        for wanted in _SECTIONS
        for (section, name), value in last.items()
        if section == wanted and value
    }
    if merged.get("no-index", "").lower() in ("0", "f", "false", "n", "no", "off"):
        del merged["no-index"]
    for key in merged.keys() & SOURCES:
        merged[key] = " ".join(uv_config.as_url(place, Path()) for place in merged[key].split())
    return {name: value for name, value in merged.items() if name in _USED}


def _prefix() -> Path:
    if _chosen_prefixes:
        return _chosen_prefixes[-1]
    active = pythons.active(conda_base=True)
    return Path(active).parents[1] if active else Path(sys.prefix)


def _project(prefix: Path) -> Path:
    """Return the folder in which the user would run uv for this environment."""
    is_projects = prefix.name == ".venv" and not pythons.is_own(prefix)
    return prefix.parent if is_projects else Path.cwd()


def _was_made_by_uv(prefix: Path) -> bool:
    with suppress(OSError):
        made = (prefix / "pyvenv.cfg").read_bytes()
        # uvx makes this tool's own, whatever the user's installer is.
        return bool(re.search(rb"(?m)^uv ?=", made)) and not pythons.is_own(prefix)
    return False
