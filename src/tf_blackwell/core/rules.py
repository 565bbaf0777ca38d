"""Loads rules.yaml, the table of known failures, and makes findings from its rules."""

import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal

import yaml

Severity = Literal["error", "warning", "info"]
_SEVERITIES = ("error", "warning", "info")
# Joins phrases that must all be in a log.
AND = " & "


@dataclass(frozen=True)
class Finding:
    """A failure or notice as the user sees it: a rule's words, and the evidence for it."""

    id: str
    severity: Severity
    title: str
    evidence: str
    cause: str
    fix: str

    def __str__(self) -> str:
        parts = {"Evidence": self.evidence, "Cause": self.cause, "Fix": self.fix}
        wrapper = textwrap.TextWrapper(
            100, "  ", "    ", break_long_words=False, break_on_hyphens=False
        )
        lines = (wrapper.fill(f"{name}: {text}") for name, text in parts.items())
        return "\n".join([f"{self.severity}: {self.title} [{self.id}]", *lines])


@dataclass(frozen=True)
class Rule:
    """One kind of failure. The head of rules.yaml explains the fields."""

    id: str
    title: str
    cause: str
    fix: str
    severity: Severity = "error"
    signs: Sequence[str] = ()
    symptoms: Sequence[str] = ()
    unless: Sequence[str] = ()
    explained_by: Sequence[str] = ()
    effect: Literal["crash", "no-gpu", "survivable"] = "crash"
    tensorflow_only: bool = False
    fix_elsewhere: str | None = None
    after_fix: str | None = None


@cache
def rules() -> dict[str, Rule]:
    table = yaml.safe_load(Path(__file__).with_name("rules.yaml").read_bytes())
    return {name: Rule(name, **fields) for name, fields in table.items()}


def finding(name: str, evidence: str, severity: Severity | None = None) -> Finding:
    """Return the finding of the rule with that id, at the rule's severity unless one is given."""
    rule = rules()[name]
    return Finding(name, severity or rule.severity, rule.title, evidence, rule.cause, rule.fix)


def root_cause_first(findings: Iterable[Finding]) -> list[Finding]:
    """Return one finding for each rule, worst first, without those that follow from another."""
    order = list(rules())
    ranked = sorted(findings, key=lambda f: (_SEVERITIES.index(f.severity), order.index(f.id)))
    first: dict[str, Finding] = {}
    for found in ranked:
        first.setdefault(found.id, found)
    return [f for f in first.values() if not first.keys() & rules()[f.id].explained_by]
