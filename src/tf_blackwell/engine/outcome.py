"""How a command in a container ended."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Outcome:
    exit_code: int
    stdout: str
    stderr: str
