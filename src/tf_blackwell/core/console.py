"""Prints progress and notices to standard error, so that standard output can be piped."""

import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from urllib.parse import quote, unquote

_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_URL_CREDENTIALS = re.compile(r"(?<=://)[^/\s]+@")
_PLAIN_PART = re.compile(r"simple|debian(-security)?|packages|repository|python|wheels")
_stand_ins: dict[str, str] = {}
_details_hidden = [False]


def keep_private(url: str, name: str) -> None:
    """Have logs show `name` for this URL of the host's, and hide each part that may be a token."""
    login, _, location = url.split("://")[-1].rpartition("@")
    location = location.rstrip("/")
    path = "".join(location.partition("?")[0].partition("/")[1:])
    # Programs also quote a path or a query without its host, and with its escapes changed.
    for part in re.findall(r"(?<=[/?&=#])[^/?&=#]{6,}", location):
        if not _PLAIN_PART.fullmatch(part):
            _stand_ins.update(dict.fromkeys([part, unquote(part), quote(part)], "****"))
    _stand_ins[location] = f"<{name}>"
    if path.rstrip("/").count("/") > 1:
        _stand_ins[path.rstrip("/").rpartition("/")[0] + "/"] = f"<{name}>/"
    if login:
        _stand_ins[f"{login}@"] = "****@"


def without_secrets(output: str) -> str:
    """Return another program's output without its colours, logins and private URLs."""
    text = _URL_CREDENTIALS.sub("****@", _COLOUR.sub("", output)).rstrip()
    for secret in sorted(filter(None, _stand_ins), key=len, reverse=True):
        text = text.replace(secret, _stand_ins[secret])
    return text


def say(message: str) -> None:
    # In one write, so that lines from several threads do not mix.
    print(f"{message}\n", end="", file=sys.stderr, flush=True)


@contextmanager
def details_hidden(hidden: bool) -> Iterator[None]:
    """Within the block, and in every thread, print only the main steps if `hidden` is true."""
    _details_hidden.append(hidden)
    try:
        yield
    finally:
        _details_hidden.pop()


def shows_details() -> bool:
    return not _details_hidden[-1]


def note(message: str) -> None:
    if shows_details():
        say(message)


def main_step(message: str) -> None:
    say(f"==> {message}")


def step(message: str) -> None:
    note(f"==> {message}")


def table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


@contextmanager
def progress(description: str, total: int) -> Iterator[Callable[[int], None]]:
    """Yield a function that advances a progress bar or, in a log, prints a line for each tenth."""
    from rich.console import Console
    from rich.progress import Progress

    console, brief = Console(stderr=True), not shows_details()
    with Progress(console=console, disable=not console.is_terminal, transient=brief) as bar:
        task = bar.add_task(description, total=total)
        done = 0

        def advance(amount: int) -> None:
            nonlocal done
            tenths_before = 10 * done // total
            done += amount
            bar.advance(task, amount)
            if bar.disable and not brief and 10 * done // total > tenths_before:
                say(f"{description}: {100 * done // total}%")

        yield advance
