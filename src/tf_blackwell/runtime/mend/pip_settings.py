"""Has an environment's pip keep to its TensorFlow, and takes that back."""

import configparser
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from tf_blackwell.runtime.mend import files, guard

_GUARD = "_tf_blackwell_guard"
# Every other start of Python pays only for this line.
_HOOK = f"import sys; 'install' in sys.orig_argv and __import__('{_GUARD}').check()\n"
_OTHER_FILES = (
    "/etc/xdg/pip/pip.conf",
    "/etc/pip.conf",
    "~/.pip/pip.conf",
    "~/.config/pip/pip.conf",
)


class PipSettings:
    """The environment's own pip.conf, which gains one word, and the files behind that word."""

    def __init__(self, prefix: Path, site: Path, state: Path) -> None:
        self._conf, self._site = prefix / "pip.conf", site
        self._constraints = state / "constraints.txt"
        # Absent if there was no pip.conf.
        self._before = state / "pip.conf.before"
        # pip splits the setting at spaces.
        spaced = re.search(r"\s", str(self._constraints))
        self._word = self._constraints.as_uri() if spaced else str(self._constraints)

    def hold(self, constraints: Iterable[str]) -> None:
        text = self._text(self._conf)
        if self._word not in text:
            self._before.unlink(missing_ok=True)
            if self._conf.exists():
                self._before.touch(0o600)  # It may hold a password.
                files.write(self._before, os.fsencode(text))
        # Ours would hide the constraints that the user has at another level.
        inherited = [f"-c {name}" for name in self._inherited()]
        lines = ["# Written by `tf-blackwell fix`.", *inherited, *constraints, ""]
        files.write(self._constraints, os.fsencode("\n".join(lines)))
        if self._word not in text:
            files.write(self._conf, os.fsencode(self._with_ours(text)))
        files.write(self._site / f"{_GUARD}.py", Path(guard.__file__).read_bytes())
        files.write(self._site / f"{_GUARD}.pth", _HOOK.encode())

    def holds(self) -> bool:
        return self._word in self._text(self._conf) and (self._site / f"{_GUARD}.pth").exists()

    def release(self) -> None:
        (self._site / f"{_GUARD}.pth").unlink(missing_ok=True)
        files.remove([self._site / f"{_GUARD}.py"], self._site)
        text, before = self._text(self._conf), self._text(self._before)
        if self._word not in text:
            return
        if text != self._with_ours(before):  # The user has edited it since.
            line = rf"(?mi)^[ \t]*constraint[ \t]*[=:][ \t]*{re.escape(self._word)}"
            alone = line + r"\s*?(\n(?![ \t])|\Z)"
            before = re.sub(alone, "", text).replace(f" {self._word}", "")
        if before or self._before.exists():
            files.write(self._conf, os.fsencode(before))
        else:
            self._conf.unlink()

    def _with_ours(self, text: str) -> str:
        """Add our word and change nothing else. configparser would drop the user's comments."""
        lines = re.findall(r"[^\r\n]*(?:\r\n?|\n)", text if text.endswith("\n") else f"{text}\n")
        heads = [at for at, line in enumerate(lines) if line.lstrip().startswith("[")]
        start = next((at + 1 for at in heads if lines[at].strip().startswith("[install]")), None)
        if start is None:
            return "".join([*lines * bool(text), f"[install]\nconstraint = {self._word}\n"])
        section = range(start, next((at for at in heads if at >= start), len(lines)))
        for at in section:
            if option := re.match(r"(?i)\s*constraint\s*[=:]", lines[at]):
                lines[at] = f"{option[0]} {self._word} {lines[at][option.end() :]}"
                return "".join(lines)
        # A line that is indented further than ours would continue it.
        indents = (re.match(r"([ \t]*)[^\s#;]", line) for line in lines[start:])
        indent = next((found[1] for found in indents if found), "")
        return "".join([*lines[:start], f"{indent}constraint = {self._word}\n", *lines[start:]])

    def _inherited(self) -> list[str]:
        parser = configparser.RawConfigParser()
        with suppress(configparser.Error, UnicodeError):  # pip will say so itself.
            parser.read(map(os.path.expanduser, _OTHER_FILES))
            parser.read(self._before)
        general = parser.get("global", "constraint", fallback="")
        names = parser.get("install", "constraint", fallback=general).split()
        # pip takes a relative one from the current folder, which no line here can say.
        whole = [name for name in names if name.startswith("/") or "://" in name]
        return [name for name in whole if name != self._word]

    def _text(self, path: Path) -> str:
        return os.fsdecode(path.read_bytes()) if path.exists() else ""
