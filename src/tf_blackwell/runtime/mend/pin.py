"""Has an environment's pip keep to TensorFlow's release, with one constraint in its pip.conf.

The file is edited as text, because configparser would drop the user's comments.
"""

import os
import re
from pathlib import Path

from tf_blackwell.core.errors import HostError
from tf_blackwell.runtime.mend import files, pip_config
from tf_blackwell.runtime.mend.packages import STATE

OWN_CONSTRAINTS = "pip has constraints of yours"

_FILE = f"{STATE}/constraints.txt"
# Our file under any prefix, since a project may have been moved or copied.
_OURS = re.compile(rf"(?<![^\s=])(?:file://)?/\S*/{re.escape(_FILE)}(?!\S)")
_OUR_SECTION = "# Added by `tf-blackwell fix`.\n[install]\n"


def line_for(version: str) -> str:
    """Return the pin. It names the public release, which every requirements file can meet."""
    return f"tensorflow=={version.partition('+')[0]}"


class Pin:
    """The setting in an environment's pip.conf, and the file of constraints that it names."""

    def __init__(self, prefix: Path) -> None:
        self._prefix = prefix
        self.conf, self._file = prefix / "pip.conf", prefix / _FILE
        # pip splits the setting at spaces.
        self._value = self._file.as_uri() if re.search(r"\s", str(prefix)) else str(self._file)

    def obstacle(self) -> str | None:
        """Return why the pin cannot be added cleanly. A constraint hides those at lower levels."""
        if self.conf.is_symlink() or (self.conf.exists() and self.conf.stat().st_nlink > 1):
            return "pip.conf is a link"
        if self.conf.exists() and not os.access(self.conf, os.R_OK | os.W_OK):
            return "pip.conf is read-only"
        try:
            # In this file even an empty one counts, as pip refuses a setting that stands twice.
            settings = pip_config.read_file(self.conf)
            settings += [each for each in pip_config.read(self._prefix) if each.value]
        except HostError:
            return "pip's settings cannot be read"
        for section, name, value in settings:
            is_used = name == "constraint" and section in (
                "global",
                "install",
                pip_config.VARIABLES,
            )
            if is_used and (not value or _OURS.sub("", value).strip()):
                return OWN_CONSTRAINTS
        return None

    @property
    def is_present(self) -> bool:
        return bool(self._values())

    @property
    def stray(self) -> str | None:
        """A file of ours that pip.conf names, and that is gone or is another environment's."""
        right = self._value if self._file.exists() else None
        return next((value for value in self._values() if value != right), None)

    def holds(self, line: str) -> bool:
        is_named = self._values() == [self._value] and self._file.exists()
        return is_named and self._file.read_bytes() == f"{line}\n".encode()

    def set(self, line: str) -> None:
        """Leave this pin or, where there is an obstacle, none."""
        if self.obstacle():
            self.remove()
        elif not self.holds(line):
            self.remove()
            self._file.parent.mkdir(parents=True, exist_ok=True)
            files.write(self._file, f"{line}\n".encode())
            files.write(self.conf, os.fsencode(self._with_ours()))

    def remove(self) -> None:
        """Take out what `set` added, and nothing of the user's."""
        if values := self._values():
            text = self._text()
            for value in values:
                text = _without(value, text)
            if text == _OUR_SECTION:
                self.conf.unlink()
            else:
                files.write(self.conf, os.fsencode(text.removesuffix(f"\n{_OUR_SECTION}")))
        files.partial_of(self.conf).unlink(missing_ok=True)
        self._file.unlink(missing_ok=True)

    def _with_ours(self) -> str:
        setting = f"constraint = {self._value}\n"
        if not self.conf.exists():
            return _OUR_SECTION + setting
        lines = _lines(self._text())
        for at, line in enumerate(lines):
            if line.lstrip().startswith("[install]"):
                ended = line if line.endswith(("\r", "\n")) else f"{line}\n"
                # A line that is indented further than ours would continue it.
                indent = _first_indent(lines[at + 1 :])
                return "".join([*lines[:at], ended, indent + setting, *lines[at + 1 :]])
        return "".join([*lines, "\n", _OUR_SECTION, setting])

    def _values(self) -> list[str]:
        lines = (line for line in _lines(self._text()) if not line.lstrip().startswith(("#", ";")))
        found = [value for line in lines for value in _OURS.findall(line)]
        if self.conf.is_symlink():  # Other environments may share it, and have their own there.
            return [value for value in found if value == self._value or not Path(value).exists()]
        return found

    def _text(self) -> str:
        return os.fsdecode(self.conf.read_bytes()) if os.access(self.conf, os.R_OK) else ""


def _without(value: str, text: str) -> str:
    """Return pip's settings without one constraint, and without its line if that has no other."""
    lines, word = _lines(text), re.escape(value)
    for at, line in enumerate(lines):
        alone = re.fullmatch(rf"([ \t]*)constraint ?= ?{word}\r?\n?", line)
        if alone and len(_first_indent(lines[at + 1 :])) <= len(alone[1]):
            lines[at] = ""
        else:
            lines[at] = re.sub(rf"(?<=[=:]) {word} |[ \t]?(?<![^\s=]){word}(?!\S)", "", line)
    return "".join(lines)


def _lines(text: str) -> list[str]:
    return re.findall(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+", text)


def _first_indent(lines: list[str]) -> str:
    """Return the indent of the first line that is neither blank nor a comment."""
    indents = (re.match(r"([ \t]*)[^\s#;]", line) for line in lines)
    return next((found[1] for found in indents if found), "")
