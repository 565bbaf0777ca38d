"""What `fix` prints: the plan before the work, and the answer after it."""

import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import replace

from tf_blackwell.core.capability import format_capabilities
from tf_blackwell.core.console import shows_details, table
from tf_blackwell.core.gpus import Gpu
from tf_blackwell.core.rules import Finding, rules
from tf_blackwell.repair.plan import Change, Repair
from tf_blackwell.runtime.mend.pin import line_for
from tf_blackwell.runtime.selftest.formats import as_table, capability_lines
from tf_blackwell.runtime.selftest.report import Report

# With more, a passing run would not fit in 25 lines.
_MOST_ROWS = 10


def plan(repair: Repair) -> str:
    python, gpus = repair.python, format_capabilities(repair.spec.capabilities)
    heading = f"{python.prefix}, with Python {python.series}, for compute capability {gpus}:"
    if not repair.changes:
        return f"{heading} no package needs to change."
    origin = [repair.prebuilt.describe()] if repair.prebuilt else []
    return "\n".join([heading, changes(repair.changes), *origin])


def changes(listed: Sequence[Change]) -> str:
    """Return a table or, for many packages, TensorFlow's row and the names of the others."""
    is_short = len(listed) <= _MOST_ROWS or shows_details()
    shown = [change for change in listed if is_short or change.key == "tensorflow"]
    rows = [(c.name, c.before or "-", c.after or "-", c.note) for c in shown]
    lines = [table([("PACKAGE", "NOW", "AFTER", ""), *rows])] if rows else []
    others = [change for change in listed if change not in shown]
    for label, names in {
        "Replaces": [c.name for c in others if c.before and c.after],
        "Adds": [c.name for c in others if not c.before and not c.is_private],
        "Adds for TensorFlow alone": [c.name for c in others if not c.before and c.is_private],
        "Removes": [c.name for c in others if not c.after],
    }.items():
        if names:
            text = f"{label}: {' '.join(names)}"
            lines += textwrap.wrap(text, 100, subsequent_indent="  ", break_on_hyphens=False)
    return "\n".join(lines)


def cost(megabytes: int, seconds: float) -> str:
    size = f"{megabytes / 1000:.1f} GB" if megabytes >= 1000 else f"{megabytes} MB"
    minutes = round(seconds / 60)
    download = f"downloads about {size}" if megabytes else "downloads no package"
    return (
        f"This {download}, and takes roughly {f'{minutes} minutes' if minutes > 1 else 'a minute'}."
    )


def no_pin(repair: Repair, obstacle: str) -> str:
    line = line_for(repair.spec.tensorflow)
    return f"No pin is added, as {obstacle}. This constraint keeps the fix: {line}"


def testing_on(gpus: Sequence[Gpu]) -> str:
    return f"Testing on {' and '.join(dict.fromkeys(gpu.name for gpu in gpus)) or 'CPU'}"


def answer(report: Report, has_gpus: bool) -> str:
    """Return whether TensorFlow works, what was tested on which card, and any cause."""
    report = _with_advice_after_fix(report)
    lines = list(_outcome(report, has_gpus))
    if shows_details():
        return "\n".join([as_table(report), *lines])
    return "\n".join([*map(str, report.findings[:1]), *lines])


def _outcome(report: Report, has_gpus: bool) -> Iterator[str]:
    tensorflow = f"TensorFlow {report.labels['tensorflow']}"
    if report.verdict == "failed":
        failed = [(r, c) for r in report.runs for c in r.checks if c.status == "failed"]
        for run, check in failed[:1]:
            yield f"Not fixed. The check {check.name} failed on {run.where}: {check.detail}"
        hint = "" if shows_details() else " --verbose shows every check, with its log."
        yield f"{len(failed)} of the checks failed.{hint}"
        return
    passed = " and ".join(
        f"{sum(check.status == 'passed' for check in run.checks)} checks on {run.where}"
        for run in report.runs
        if run.status == "passed"
    )
    if report.verified:
        yield f"Fixed. {tensorflow} passed {passed}."
        yield from (line for line in capability_lines(report) if "unverified" in line)
    elif has_gpus:
        yield f"Installed, but no GPU could be used. {tensorflow} passed {passed}."
    else:
        gpus = report.labels["compute-capabilities"].replace(",", " and ")
        yield (
            f"Fixed, but not tested on a GPU. {tensorflow} has native kernels for {gpus}, and "
            f"passed {passed}."
        )
    for run in (run for run in report.runs if run.status in ("busy", "unsupported")):
        yield f"{run.where} was not tested: {run.checks[-1].detail}"


def _with_advice_after_fix(report: Report) -> Report:
    def reworded(findings: Sequence[Finding]) -> list[Finding]:
        return [replace(found, fix=rules()[found.id].after_fix or found.fix) for found in findings]

    runs = [
        replace(run, checks=[replace(c, findings=reworded(c.findings)) for c in run.checks])
        for run in report.runs
    ]
    return replace(report, runs=runs, host_findings=reworded(report.host_findings))
