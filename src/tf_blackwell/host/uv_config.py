"""Reads where uv would get packages, and says it in the names of pip's settings."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

import platformdirs
import tomli
from pydantic import BaseModel, ConfigDict

from tf_blackwell.core.errors import HostError


class _Table(BaseModel):
    model_config = ConfigDict(alias_generator=lambda name: name.replace("_", "-"))


class _Index(_Table):
    url: str
    name: str = ""
    default: bool = False
    explicit: bool = False
    format: str = "simple"


class _Settings(_Table):
    """The settings of one file, or of its [pip] table."""

    index: list[_Index] = []
    index_url: str | None = None
    extra_index_url: list[str] = []
    find_links: list[str] = []
    no_index: bool | None = None
    index_strategy: str | None = None
    allow_insecure_host: list[str] = []
    pip: "_Settings | None" = None
    sources: dict[str, Any] = {}


def read(project: Path) -> dict[str, str]:
    """Return the settings that hold in a folder. `index-strategy` is the one that pip lacks."""
    levels = [(_variables(), Path())]
    for settings, folder in _files(project):
        levels += [(each, folder) for each in (settings.pip, settings) if each]
    defaults: list[str] = []
    extras: list[str] = []
    links: list[str] = []
    hosts: list[str] = []
    for level, folder in levels:
        for index in (index for index in level.index if not index.explicit):
            kind = links if index.format == "flat" else defaults if index.default else extras
            kind.append(as_url(_with_login(index), folder))
        # An explicit index serves only the packages that name it.
        source = level.sources.get("tensorflow")
        for index in (index for index in level.index if index.explicit):
            if isinstance(source, dict) and source.get("index") == index.name:
                url = as_url(_with_login(index), folder).rstrip("/")
                links.append(url if index.format == "flat" else _page_of_tensorflow(url))
        defaults += [as_url(level.index_url, folder)] if level.index_url else []
        extras += [as_url(url, folder) for url in level.extra_index_url]
        links += [as_url(url, folder) for url in level.find_links]
        hosts += [host.split("://")[-1].rstrip("/") for host in level.allow_insecure_host]
    no_index = next((level.no_index for level, _ in levels if level.no_index is not None), False)
    strategy = next(filter(None, (level.index_strategy for level, _ in levels)), "first-index")
    found = {
        "index-url": defaults[:1],
        "extra-index-url": extras,
        "find-links": links,
        "trusted-host": hosts,
        "no-index": ["true"] * no_index,
        "index-strategy": [strategy] * bool(extras),
    }
    return {name: " ".join(values) for name, values in found.items() if values}


def as_url(place: str, folder: Path) -> str:
    """Return a URL as it is, and a path, which may start from `folder`, as a URL."""
    if "://" in place or place.startswith("file:"):
        return place
    return (folder / os.path.expanduser(place)).absolute().as_uri()  # noqa: PTH111 (never raises)


def _page_of_tensorflow(index: str) -> str:
    return f"{index}/tensorflow/{'index.html' if index.startswith('file:') else ''}"


def _variables() -> _Settings:
    def words(variable: str, separator: str | None = None) -> list[str]:
        return [word for word in os.environ.get(variable, "").split(separator) if word]

    def index(word: str, default: bool) -> _Index:
        name, url = re.findall(r"(?:([\w.-]+)=)?(.+)", word)[0]
        return _Index(url=url, name=name, default=default)

    indexes = [index(word, True) for word in words("UV_DEFAULT_INDEX")]
    return _Settings.model_construct(
        index=[*indexes, *(index(word, False) for word in words("UV_INDEX"))],
        index_url=os.environ.get("UV_INDEX_URL"),
        extra_index_url=words("UV_EXTRA_INDEX_URL"),
        find_links=words("UV_FIND_LINKS", ","),
        index_strategy=os.environ.get("UV_INDEX_STRATEGY"),
        allow_insecure_host=words("UV_INSECURE_HOST"),
    )


def _files(project: Path) -> Iterator[tuple[_Settings, Path]]:
    """Yield the settings of each file and its folder. An earlier one wins."""
    if named := os.environ.get("UV_CONFIG_FILE"):
        groups = [[Path(named)]]
    elif os.environ.get("UV_NO_CONFIG", "").lower() in ("1", "true", "yes", "on"):
        groups = []
    else:
        shared = [*(os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(os.pathsep), "/etc"]
        nearest_first = (project, *project.parents)
        groups = [
            [folder / name for folder in nearest_first for name in ("uv.toml", "pyproject.toml")],
            [platformdirs.user_config_path("uv") / "uv.toml"],
            [Path(folder, "uv/uv.toml") for folder in shared],
        ]
    for group in groups:
        for path in group:
            if settings := _parse(path):
                yield settings, path.parent
                break


def _parse(path: Path) -> _Settings | None:
    is_project = path.name == "pyproject.toml"
    try:
        table = tomli.loads(path.read_text(encoding="utf-8-sig"))
        if is_project and "uv" not in table.get("tool", {}):
            return None
        return _Settings.model_validate(table["tool"]["uv"] if is_project else table)
    except OSError:
        return None
    except ValueError as error:
        if is_project:  # uv passes over it too.
            return None
        # The parser's own message may quote a password.
        raise HostError(f"uv cannot read {path}. `uv pip list` says what is wrong") from error


def _with_login(index: _Index) -> str:
    stem = f"UV_INDEX_{re.sub(r'[^A-Z0-9]', '_', index.name.upper())}"
    login = [os.environ.get(f"{stem}_{part}", "") for part in ("USERNAME", "PASSWORD")]
    parts = urlsplit(index.url)
    if not any(login) or "@" in parts.netloc:
        return index.url
    user, password = (quote(part, safe="") for part in login)
    return parts._replace(netloc=f"{user}:{password}@{parts.netloc}").geturl()
