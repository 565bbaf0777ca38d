"""Compares training with and without TF_BLACKWELL_TUNE on each GPU, as a report to post."""

from collections.abc import Iterator, Sequence
from contextlib import closing

from tf_blackwell.core.console import step
from tf_blackwell.core.errors import CheckError, HostError, InputError
from tf_blackwell.core.gpus import Gpu, choose, is_wsl
from tf_blackwell.runtime.selftest import checks, formats, suite
from tf_blackwell.runtime.selftest.check import Target
from tf_blackwell.runtime.selftest.manifest import Manifest
from tf_blackwell.runtime.selftest.report import CheckResult
from tf_blackwell.runtime.selftest.supervisor import Check, Supervisor


def compare(manifest: Manifest, wanted: Sequence[str], timeout: float) -> str:
    """Return the timings as Markdown, without anything that names the host."""
    gpus, findings = suite.find_gpus(manifest, wanted, timeout)
    if not gpus:
        raise HostError("\n\n".join(["--speed needs a GPU, and found none", *map(str, findings)]))
    lines = ["### tf-blackwell speed report", ""]
    lines += formats.software_lines(manifest.labels, suite.driver_version(), is_wsl())
    for gpu in choose(gpus, wanted):
        columns = "First step | Tuned | Steady step | Tuned | Default takes"
        lines += ["", f"| {gpu.name} ({gpu.capability}) | {columns} |", "|---" * 6 + "|"]
        lines += _rows(manifest, gpu, timeout)
    return "\n".join(lines)


def _rows(manifest: Manifest, gpu: Gpu, timeout: float) -> Iterator[str]:
    for both_ways in checks.SPEED:
        default, tuned = (_measure(manifest, gpu, check, timeout) for check in both_ways)
        first = [result.timings["first_step"] for result in (default, tuned)]
        steady = [result.timings["steady_step"] for result in (default, tuned)]
        cells = [
            default.detail,
            *(f"{seconds:.1f} s" for seconds in first),
            *(f"{1000 * seconds:.2f} ms" for seconds in steady),
            f"{steady[0] / steady[1] - 1:+.1%}",
        ]
        yield f"| {' | '.join(cells)} |"


def _measure(manifest: Manifest, gpu: Gpu, check: Check, timeout: float) -> CheckResult:
    step(f"Timing {check.name} on {gpu}")
    # A supervisor of its own has an empty cache for the driver too.
    with closing(Supervisor(Target(manifest, gpu.capability), [gpu.uuid], timeout)) as supervisor:
        result = supervisor.run(check)
    if result.status == "skipped":
        raise InputError(f"there is nothing to compare: {result.detail}")
    if result.status != "passed":
        complaint = f"{check.name} failed: {result.detail}"
        raise CheckError("\n\n".join([complaint, *map(str, result.findings)]))
    return result
