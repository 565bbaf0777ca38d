"""Runs an image's self-test on this machine, and stores the report."""

import signal
import sys
from collections.abc import Sequence
from dataclasses import replace

from tf_blackwell.core.console import shows_details
from tf_blackwell.core.errors import CheckError, HostError, InputError
from tf_blackwell.core.gpus import DriverError, Gpu, choose, host_gpus
from tf_blackwell.core.logs import diagnose_message
from tf_blackwell.core.rules import Finding, finding
from tf_blackwell.engine.client import Engine, Image
from tf_blackwell.engine.gpu_access import GpuAccessError, gpu_access
from tf_blackwell.engine.outcome import Outcome
from tf_blackwell.images import reports
from tf_blackwell.runtime.selftest.manifest import COMMAND, LABEL_PREFIX
from tf_blackwell.runtime.selftest.report import CHECK_SECONDS, CheckResult, Report

# In an image that `fix` made, whose own labels stay: its Python, and its name when published.
INTERPRETER_LABEL, NAME_LABEL = "interpreter", "name"

_STOPPED = [128 + number for number in (signal.SIGINT, signal.SIGKILL, signal.SIGTERM)]


def local_image(engine: Engine, image: str) -> Image:
    """Return the image, which must be in the engine."""
    if not (found := engine.find(image)):
        raise InputError(f"{image} is not a local image. Build or pull it first")
    return found


def inspect(engine: Engine, image: str) -> tuple[str, dict[str, str]]:
    """Return its ID, which a moving tag cannot change, and our labels without their prefix."""
    found = local_image(engine, image)
    ours = {key: value for key, value in found.labels.items() if key.startswith(LABEL_PREFIX)}
    labels = {key.removeprefix(LABEL_PREFIX): value for key, value in ours.items()}
    if "flavor" not in labels:
        raise InputError(
            f"{image} has no tf-selftest. Mend it with `tf-blackwell fix --image`, "
            f"or read its kernels with `tf-blackwell audit {image} --cc 12.0`"
        )
    return found.id, labels


def verify_here(engine: Engine, image: str, wanted: Sequence[str], timeout: int | None) -> Report:
    """On this machine's GPUs. If none can be reached, it runs on CPU and the report says why."""
    try:
        present = host_gpus()
    except DriverError as error:
        why = _diagnosed(error.output, "driver-missing", error.cause)
        return verify(engine, image, [], timeout, why)
    if not (gpus := choose(present, wanted)):
        why = [finding("driver-missing", "this machine has no nvidia-smi, or it lists no GPU")]
        return verify(engine, image, [], timeout, why)
    try:
        return verify(engine, image, gpus, timeout)
    except GpuAccessError as error:
        why = _diagnosed(error.refusal, "container-toolkit-missing")
        return verify(engine, image, [], timeout, why)


def verify(
    engine: Engine,
    image: str,
    gpus: Sequence[Gpu],
    timeout: int | None = None,
    why_no_gpu: Sequence[Finding] = (),
) -> Report:
    """Run the self-test on exactly these GPUs, or on CPU if there are none."""
    image_id, labels = inspect(engine, image)
    reports.check_folder()
    timeout = timeout or CHECK_SECONDS
    command = [str(COMMAND), "--json", f"--timeout={timeout}"]
    command += [f"--gpu={gpu.uuid}" for gpu in gpus] or ["--cpu"]
    request, refusal = gpu_access(engine, image_id, gpus) if gpus else (None, None)
    # It prints a line for each check, and may run a second one to explain a failure.
    echo = sys.stderr if shows_details() else None
    outcome = engine.run(image_id, command, silence=2 * timeout + 60, gpus=request, echo=echo)
    if outcome.exit_code in _STOPPED:
        raise HostError(
            f"the self-test's container was stopped (status {outcome.exit_code}): by `docker stop` "
            "or `docker kill`, or for want of memory. That says nothing about the image."
        )
    if not outcome.stdout:
        ending = f"tf-selftest ended with status {outcome.exit_code}, and no report"
        raise CheckError(ending if echo else f"{ending}\n{outcome.stderr[-2000:]}".strip())
    report = reports.parse(outcome.stdout, "tf-selftest's report")
    report = replace(
        _against_labels(report, labels),
        image_id=image_id,
        host_findings=[*why_no_gpu, *report.host_findings],
        driver=gpus[0].driver if gpus else None,
        gpu_access=("cdi" if refusal else "--gpus") if gpus else None,
        gpus_refused=refusal and _diagnosed(refusal, "container-toolkit-missing")[0].title,
    )
    reports.store(report)
    return report


def compare_speed(
    engine: Engine, image: str, wanted: Sequence[str], timeout: int | None
) -> Outcome:
    """Run `tf-selftest --speed` on this machine's GPUs. It verifies nothing, and is not stored."""
    image_id, _ = inspect(engine, image)
    if not (gpus := choose(host_gpus(), wanted)):
        raise HostError("--speed needs a GPU, and nvidia-smi lists none on this machine")
    timeout = timeout or CHECK_SECONDS
    command = [str(COMMAND), "--speed", f"--timeout={timeout}", *(f"--gpu={g.uuid}" for g in gpus)]
    request, _ = gpu_access(engine, image_id, gpus)
    return engine.run(image_id, command, silence=timeout + 60, gpus=request, echo=sys.stderr)


def _against_labels(report: Report, labels: dict[str, str]) -> Report:
    """The checks could compare only with the image's own copy of its labels."""
    wrong = [
        f"{LABEL_PREFIX}{key} is {labels.get(key)}, and the image holds {value}"
        for key, value in report.labels.items()
        if labels.get(key) != value
    ]
    check = CheckResult("labels", "failed" if wrong else "passed", 0, "; ".join(wrong))
    return replace(report, runs=[replace(r, checks=[*r.checks, check]) for r in report.runs])


def _diagnosed(output: str, otherwise: str, cause: str | None = None) -> list[Finding]:
    return diagnose_message(output, cause) or [finding(otherwise, output)]
