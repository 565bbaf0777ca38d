"""Takes each GPU through the checks by itself, or else the CPU."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from datetime import datetime, timezone

from tf_blackwell.core.capability import Capability
from tf_blackwell.core.console import say, step
from tf_blackwell.core.gpus import DriverError, Gpu, choose, host_gpus, is_wsl
from tf_blackwell.core.rules import Finding, finding
from tf_blackwell.runtime.selftest import checks
from tf_blackwell.runtime.selftest.check import Target
from tf_blackwell.runtime.selftest.manifest import Manifest
from tf_blackwell.runtime.selftest.report import CheckResult, Device, Report, Run
from tf_blackwell.runtime.selftest.supervisor import Check, Supervisor


def run_suite(manifest: Manifest, wanted: Sequence[str], cpu: bool, timeout: float) -> Report:
    """Run the checks on each wanted GPU or, if none can be used, on CPU with the reason why."""
    gpus, findings = ([], []) if cpu else find_gpus(manifest, wanted, timeout)
    gpus = choose(gpus, wanted) if gpus else []
    runs = {gpu: _run(gpu, manifest, timeout) for gpu in gpus}

    alike = defaultdict(list)
    for gpu, run in runs.items():
        if run.status == "passed" and gpu.uuid.startswith("GPU-"):
            alike[gpu.name].append(gpu)
    for group in (group for group in alike.values() if len(group) > 1):
        step(f"Testing {len(group)} of the {group[0]} together")
        uuids = [gpu.uuid for gpu in group]
        with closing(
            Supervisor(Target(manifest, group[0].capability), uuids, timeout)
        ) as supervisor:
            result = _announced(supervisor.run(checks.ALL_REDUCE))
        for gpu in group:
            runs[gpu] = replace(runs[gpu], checks=[*runs[gpu].checks, result])

    done = list(runs.values())
    if not any(run.status in ("passed", "failed") for run in done):
        done.append(_run(None, manifest, timeout))
    created = datetime.now(timezone.utc).isoformat(timespec="seconds")
    return Report(
        created, manifest.labels, done, findings, None if cpu else driver_version(), is_wsl()
    )


def find_gpus(
    manifest: Manifest, wanted: Sequence[str], timeout: float
) -> tuple[list[Gpu], list[Finding]]:
    """Return the GPUs that CUDA lists here or, if there is none, the reasons."""
    gpus, findings = _list_gpus(manifest, None, timeout)
    # Of the parts that MIG has made, CUDA may list only the first unless it is told which.
    for word in (word.strip() for text in wanted for word in text.split(",")):
        if word.startswith("MIG-") and not any(gpu.uuid.startswith(word) for gpu in gpus):
            gpus += _list_gpus(manifest, [word], timeout)[0]
    return gpus, [] if gpus else findings


def _list_gpus(
    manifest: Manifest, visible: list[str] | None, timeout: float
) -> tuple[list[Gpu], list[Finding]]:
    with closing(Supervisor(Target(manifest, None), visible, timeout)) as supervisor:
        result = supervisor.run(checks.LIST_GPUS)
    if result.status != "passed":
        return [], result.findings or [finding("no-visible-device", result.detail)]
    gpus = [Gpu(uuid, name, Capability.parse(cc)) for uuid, name, cc in json.loads(result.detail)]
    return gpus, [] if gpus else [finding("no-visible-device", "the driver lists no GPU")]


def driver_version() -> str | None:
    with suppress(DriverError):
        return next((gpu.driver for gpu in host_gpus()), None)
    return None


def _run(gpu: Gpu | None, manifest: Manifest, timeout: float) -> Run:
    step(f"Testing on {gpu or 'CPU'}")
    results = []
    extra = [check for flavor in manifest.flavors for check in checks.OF_FLAVOR.get(flavor, ())]
    uuids, capability = ([gpu.uuid], gpu.capability) if gpu else ([], None)
    with closing(Supervisor(Target(manifest, capability), uuids, timeout)) as supervisor:
        for result in _results(supervisor, bool(gpu), extra):
            results.append(_announced(result))
            if result.status in ("busy", "unsupported"):
                break
    return Run(Device(gpu.uuid, gpu.name, str(gpu.capability)) if gpu else None, results)


def _results(supervisor: Supervisor, on_gpu: bool, extra: Sequence[Check]) -> Iterator[CheckResult]:
    def run(check: Check) -> CheckResult:
        result = supervisor.run(check)
        # Another process may have taken the memory since the first check.
        broke = result.status == "failed" and not supervisor.has_worker
        if on_gpu and broke and check is not checks.MEMORY:
            memory = supervisor.run(checks.MEMORY)
            return memory if memory.status == "busy" else result
        return result

    yield from (run(c) for c in checks.WITHOUT_TENSORFLOW if on_gpu or not c.gpu_only)
    yield (start := run(checks.START))
    for check in (*checks.WITH_TENSORFLOW, *extra):
        if check.gpu_only and not on_gpu:
            continue
        if start.status == "passed":
            yield run(check)
        else:
            yield CheckResult(check.name, "skipped", 0, "TensorFlow does not start on this device")


def _announced(result: CheckResult) -> CheckResult:
    say(f"{result.name}: {result.status}")
    return result
