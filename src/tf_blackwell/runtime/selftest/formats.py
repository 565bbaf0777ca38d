"""Writes a report as a table, JSON, JUnit or Markdown."""

import json
from collections.abc import Callable, Iterator, Mapping
from xml.etree import ElementTree

from tf_blackwell.core.console import table
from tf_blackwell.runtime.selftest.manifest import claims
from tf_blackwell.runtime.selftest.report import CheckResult, Report

_LOG_LINES_SHOWN = 20
_LOG_COLUMNS_SHOWN = 300
_JUNIT_TAGS = {"failed": "failure", "busy": "error", "unsupported": "skipped", "skipped": "skipped"}


def as_table(report: Report) -> str:
    sections = []
    for run in report.runs:
        rows = [(c.name, c.status, f"{c.seconds:.1f}", _detail(c)) for c in run.checks]
        heading = f"{run.where}: {run.status}"
        sections.append(f"{heading}\n{table([('CHECK', 'RESULT', 'SECONDS', 'DETAIL'), *rows])}")
        for check in run.checks:
            if check.status == "failed" and check.log.strip():
                end = _printable(check.log).splitlines()[-_LOG_LINES_SHOWN:]
                lines = (f"  {line[:_LOG_COLUMNS_SHOWN]}" for line in end)
                sections.append("\n".join([f"The log of {check.name} ends:", *lines]))
    sections += map(str, report.findings)
    sections += filter(None, [_how_reached(report)])
    return "\n\n".join([*sections, f"Verdict: {report.verdict}"])


def capability_lines(report: Report) -> Iterator[str]:
    """Yield a line for each capability, on what a report that did not fail proves for it."""
    claimed, verified = claims(report.labels), report.verified
    elsewhere = " and ".join(map(str, verified.values())) or "CPU"
    for gpu in sorted({*claimed, *verified}):
        if gpu in verified:
            line = f"verified on {verified[gpu].name}"
        else:
            line = f"unverified. The binaries passed the audit, but it ran only on {elsewhere}"
        if claimed.get(gpu) == "jit":
            line += ". Its kernels are not native: the driver compiles them at run time"
        yield f"{gpu}: {line}"


def as_text(report: Report) -> str:
    proven = capability_lines(report) if report.verdict != "failed" else ()
    return "\n".join([as_table(report), *proven])


def as_json(report: Report) -> str:
    return json.dumps(report.to_json(), indent=2)


def as_junit(report: Report) -> str:
    suites = ElementTree.Element("testsuites", name="tf-selftest")
    groups = [(run.where, run.checks) for run in report.runs]
    if report.host_findings:  # A CI page must not show green for a GPU that was never reached.
        cause = report.host_findings[0]
        groups.insert(0, ("GPU", [CheckResult("gpu", "busy", 0, cause.title, {}, "", [cause])]))
    for where, checks in groups:
        tags = [_JUNIT_TAGS.get(check.status) for check in checks]
        counts = {"failures": "failure", "errors": "error", "skipped": "skipped"}
        attributes = {key: str(tags.count(tag)) for key, tag in counts.items()}
        suite = ElementTree.SubElement(
            suites, "testsuite", attributes, name=where, tests=str(len(checks))
        )
        for check, tag in zip(checks, tags, strict=True):
            case = ElementTree.SubElement(
                suite, "testcase", classname=where, name=check.name, time=str(check.seconds)
            )
            if check.timings:
                ElementTree.SubElement(case, "system-out").text = _timings(check)
            if tag:
                problem = ElementTree.SubElement(case, tag, message=_printable(check.detail))
                problem.text = _printable("\n\n".join([*map(str, check.findings), check.log]))
    ElementTree.indent(suites)
    return ElementTree.tostring(suites, encoding="unicode")


def as_markdown(report: Report) -> str:
    """Return a report to post, without what can name a host: logs, details, UUIDs, image name."""
    lines = [
        f"### tf-blackwell hardware report: {report.verdict}",
        "",
        *software_lines(report.labels, report.driver, report.wsl),
        f"- Verified capabilities: {', '.join(map(str, sorted(report.verified))) or 'none'}",
        *(f"- {line}" for line in [_how_reached(report)] if line),
        *(f"- `{found.id}`: {found.title}" for found in report.findings),
    ]
    for run in report.runs:
        lines += ["", f"| {run.where} | Result | Seconds | Timings |", "|---|---|---|---|"]
        lines += (
            f"| {c.name} | {c.status} | {c.seconds:.1f} | {_timings(c)} |" for c in run.checks
        )
    return "\n".join(lines)


def software_lines(labels: Mapping[str, str], driver: str | None, wsl: bool) -> list[str]:
    """Return the lines of a Markdown list that say what ran."""
    return [
        f"- TensorFlow {labels['tensorflow']} ({labels['strategy']}, {labels['flavor']}), "
        f"CUDA {labels['cuda-release']}, cuDNN {labels['cudnn-release']}",
        f"- Driver {driver or 'unknown'}, on {'WSL2' if wsl else 'Linux'}",
    ]


FORMATS: dict[str, Callable[[Report], str]] = {
    "table": as_text,
    "json": as_json,
    "junit": as_junit,
    "markdown": as_markdown,
}


def _how_reached(report: Report) -> str | None:
    if report.gpu_access == "cdi":
        return (
            "The GPUs were reached through CDI, as Docker refuses `--gpus` "
            f"({report.gpus_refused}). Use `--device nvidia.com/gpu=all` in its place."
        )
    return report.gpu_access and "The GPUs were reached with `--gpus`."


def _detail(check: CheckResult) -> str:
    return _printable("; ".join(filter(None, (check.detail, _timings(check)))))


def _timings(check: CheckResult) -> str:
    timings = check.timings.items()
    return ", ".join(f"{name.replace('_', ' ')} {1000 * time:,.1f} ms" for name, time in timings)


def _printable(text: str) -> str:
    """Drop control characters, because XML forbids most of them and a terminal obeys them."""
    return "".join(char for char in text if char.isprintable() or char in "\n\t")
