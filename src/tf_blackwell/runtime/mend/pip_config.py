"""Reads pip's settings as an environment's own pip would. The environment need not have one."""

import configparser
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from tf_blackwell.core.errors import HostError

# The section that the PIP_* variables stand in.
VARIABLES = ":env:"


class Setting(NamedTuple):
    section: str
    name: str
    value: str


def read(prefix: Path) -> Iterator[Setting]:
    """Yield every setting at every level. Within a section, a later one wins."""
    for path in _files(prefix):
        yield from read_file(path)
    for variable, value in os.environ.items():
        if variable.startswith("PIP_"):
            yield Setting(VARIABLES, _normalized(variable.removeprefix("PIP_")), value)


def read_file(path: Path) -> list[Setting]:
    """Return the settings in one file. Like pip, pass over one that cannot be opened."""
    parser = configparser.RawConfigParser()
    try:
        parser.read(path, encoding="utf-8")
    except (configparser.Error, UnicodeError) as error:
        # The parser's own message quotes a line, which may hold a password.
        raise HostError(f"pip cannot read {path}. `pip config list` says what is wrong") from error
    return [
        Setting(section, _normalized(name), value)
        for section in parser.sections()
        for name, value in parser.items(section)
    ]


def _files(prefix: Path) -> list[Path]:
    named = os.environ.get("PIP_CONFIG_FILE")
    if named == os.devnull:
        return []
    shared = (os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(os.pathsep)
    folders = [*(f"{folder}/pip" for folder in shared), "/etc"]
    if not (named and Path(named).exists()):
        folders += ["~/.pip", f"{os.environ.get('XDG_CONFIG_HOME') or '~/.config'}/pip"]
    # Unlike pathlib's, this `expanduser` does not raise for a user with no home.
    paths = [Path(os.path.expanduser(folder), "pip.conf") for folder in folders]  # noqa: PTH111
    return [*paths, prefix / "pip.conf", *([Path(named)] if named else [])]


def _normalized(name: str) -> str:
    return name.lower().replace("_", "-").removeprefix("--")
