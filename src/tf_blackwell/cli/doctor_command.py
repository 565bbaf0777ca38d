import codecs
import dataclasses
import json
import re
import string
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any

import click

from tf_blackwell.cli import options
from tf_blackwell.core.console import say
from tf_blackwell.core.errors import CheckError, InputError
from tf_blackwell.core.logs import diagnose_run
from tf_blackwell.core.rules import Finding

FORMAT_VERSION = 1

# What a file is, by its first bytes, and how to get a log's text from it.
_NOT_TEXT = {
    rb"\x1f\x8b": ("compressed with gzip", "gzip -dc"),
    rb"\xfd7zXZ\0": ("compressed with xz", "xz -dc"),
    rb"BZh[1-9](?:1AY&SY|\x17rE8P)": ("compressed with bzip2", "bzip2 -dc"),
    rb"\x28\xb5\x2f\xfd": ("compressed with zstd", "zstd -dc"),
    rb"\x04\x22\x4d\x18": ("compressed with lz4", "lz4 -dc"),
    rb"PK(?:\x03\x04|\x05\x06)": ("compressed in a zip archive", "unzip -p"),
    rb"7z\xbc\xaf": ("compressed in a 7z archive", "7z e -so"),
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP|BM....\0{4}": ("a picture", None),
    rb"%PDF-": ("a PDF", None),
    rb"\x7fELF": ("a binary program or core dump", None),
}
# One byte in ten of random data. A terminal uses the other control codes, and UTF-16 uses zero.
_CONTROL = re.compile(rb"[\x01-\x06\x10-\x1a\x1c-\x1f]")
_BLANK = string.whitespace.encode() + b"\0" + codecs.BOM_UTF8 + codecs.BOM_UTF16


@click.command()
@click.option(
    "--log",
    type=click.Path(exists=True, dir_okay=False, allow_dash=True),
    help="Diagnose this output instead; - is stdin.",
)
@click.option(
    "--python", metavar="PATH", help="Whose TensorFlow to examine. Default: the active one."
)
@options.matrix
@options.as_json
def command(log: str | None, python: str | None, matrix: Path, as_json: bool) -> None:
    """Examine this machine, or an error log, and name the cause of a failure.

    The exit status is 1 if there is an error among the findings.
    """
    if log:
        findings = _diagnose_file(log)
        sections = [*map(str, findings)]
        if not _has_error(findings):
            sections.append("No failure that doctor knows is in this log. There may be another.")
        more: dict[str, Any] = {}
    else:
        from tf_blackwell.doctor.checkup import check_up

        checkup = check_up(matrix, python)
        findings, more = checkup.findings, checkup.to_json()
        problems = [*map(str, findings)] or ["Nothing is wrong that doctor can see from here."]
        sections = [checkup.facts(), *problems, checkup.advice()]
    if as_json:
        listed = [dataclasses.asdict(found) for found in findings]
        document = {"format_version": FORMAT_VERSION, "findings": listed, **more}
        click.echo(json.dumps(document, indent=2))
    else:
        click.echo("\n\n".join(sections))
    sys.exit(CheckError.exit_code if _has_error(findings) else 0)


def _has_error(findings: Sequence[Finding]) -> bool:
    return any(found.severity == "error" for found in findings)


def _diagnose_file(path: str) -> list[Finding]:
    """Diagnose a file or standard input, and refuse one that holds no text."""
    name = "Standard input" if path == "-" else path
    if path == "-" and sys.stdin is None:
        raise InputError(f"{name} is closed. Pipe the log in, or name its file: --log FILE.")
    try:
        with click.open_file(path, "rb") as file:
            if file.isatty():
                say("Paste the output, and then press Ctrl-D.")
            log = _TextLog(file, name)
            findings = diagnose_run(log)
    except OSError as error:
        raise InputError(f"{name} cannot be read: {error.strerror or error}.") from error
    if log.is_blank:
        raise InputError(
            f"{name} is empty. Errors go to standard error, so save that too: "
            "python train.py >log.txt 2>&1"
        )
    # Only now, since a log can have binary noise around lines that are worth reading.
    if log.looks_binary and not findings:
        raise InputError(f"{name} is binary data, not text. Give doctor the program's output.")
    return findings


class _TextLog:
    """Checks a log while it is read, since a pipe can be read only once."""

    def __init__(self, file: IO[bytes], name: str) -> None:
        self._file, self._name = file, name
        self._started = False
        self.is_blank = True
        self.looks_binary = False

    def read(self, size: int) -> bytes:
        data = self._file.read(size)
        if not self._started:
            self._started = True
            self._check(data[:4096])
        self.is_blank = self.is_blank and not data.strip(_BLANK)
        return data

    def _check(self, head: bytes) -> None:
        for magic, (kind, unpack) in _NOT_TEXT.items():
            if re.match(magic, head, re.DOTALL):
                advice = (
                    f"Unpack it: {unpack} FILE | tf-blackwell doctor --log -"
                    if unpack
                    else "Copy the program's output as text, and give doctor that."
                )
                raise InputError(f"{self._name} is {kind}, not text. {advice}")
        is_utf16 = head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        self.looks_binary = not is_utf16 and len(_CONTROL.findall(head)) > len(head) / 25
