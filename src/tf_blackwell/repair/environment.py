"""Fixes a venv or a conda environment on this machine."""

import json
import os
import signal
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from tf_blackwell.core import programs
from tf_blackwell.core.console import main_step, shows_details
from tf_blackwell.core.errors import CheckError, HostError
from tf_blackwell.core.gpus import Gpu
from tf_blackwell.host import index
from tf_blackwell.host.python import Python, examine
from tf_blackwell.host.storage import link_tree, scratch_dir
from tf_blackwell.images import reports
from tf_blackwell.images.context import self_test_command, write_self_test_home
from tf_blackwell.repair import summary
from tf_blackwell.repair.plan import Repair
from tf_blackwell.repair.supplies import Supplies
from tf_blackwell.runtime.mend import files, migration, pin
from tf_blackwell.runtime.mend.packages import STATE
from tf_blackwell.runtime.mend.transaction import Transaction
from tf_blackwell.runtime.selftest.report import Report

_SECONDS_TO_INSTALL_AND_TEST = 60
_VISIBLE = "CUDA_VISIBLE_DEVICES"


@contextmanager
def opened(python: Python, only_looking: bool) -> Iterator[tuple[Python, Transaction]]:
    """Lock an environment, and yield it as it is once what earlier runs left is put right."""
    transaction = Transaction(python.prefix, python.site)
    with transaction.locked(), index.of_environment(python.prefix):
        if transaction.was_interrupted and only_looking:
            raise HostError("an earlier fix was interrupted. Run this without --dry-run")
        later = " (not in a dry run)" if only_looking else ""
        if transaction.was_interrupted:
            main_step("Finishing or taking back what an interrupted fix left")
        elif migration.has_old_settings(transaction.packages):
            main_step(f"Removing an earlier release's constraints and .pth file{later}")
        elif stray := transaction.pin.stray:
            main_step(f"Repairing pip.conf, which names {stray}{later}")
        if not only_looking:
            transaction.recover()
        # Again, because another fix may have had the lock.
        yield examine(python.executable), transaction


def describe(repair: Repair, transaction: Transaction, supplies: Supplies) -> Iterator[str]:
    """Yield the plan: all that will change, and what that costs."""
    yield summary.plan(repair)
    line = pin.line_for(repair.spec.tensorflow)
    if obstacle := transaction.pin.obstacle():
        yield summary.no_pin(repair, obstacle)
    elif not transaction.pin.holds(line):
        yield f"Its pip.conf gains the constraint {line}."
    if repair.changes:
        yield f"Its {STATE} keeps the old files, for --undo."
        yield summary.cost(supplies.megabytes, supplies.seconds + _SECONDS_TO_INSTALL_AND_TEST)


def install(repair: Repair, transaction: Transaction, supplies: Supplies) -> None:
    """Make the changes. With none, a first fix still adds the pin, and a record for `undo`."""
    if repair.changes or repair.python.fixed_with != repair.version:
        installation = supplies.fetch()
        if repair.changes:
            main_step("Installing")
        transaction.install(installation)
    transaction.pin_tensorflow()


def self_test(
    repair: Repair, transaction: Transaction, supplies: Supplies, gpus: Sequence[Gpu], again: bool
) -> Report:
    """Run the self-test on these GPUs, or on CPU, unless these packages have passed there."""
    record = transaction.state / "passed.json"
    installed = files.versions_in(repair.python.site)
    subject = str([repair.manifest, sorted(installed.items())])
    subject += str([os.environ.get(_VISIBLE), *((gpu.uuid, gpu.driver) for gpu in gpus)])
    with suppress(FileNotFoundError, ValueError, reports.DamagedReportError):
        tested, text = json.loads(record.read_bytes())
        if tested == subject and not again and not repair.changes:
            report = reports.parse(text, record)
            main_step(
                f"Nothing has changed since the test at {report.created}; --retest repeats it"
            )
            return report
    record.unlink(missing_ok=True)
    main_step(summary.testing_on(gpus))
    report = _run_self_test(repair, supplies.self_test_packages(), gpus)
    if report.exit_code(cpu_was_asked_for=not gpus) == 0:
        files.write(record, json.dumps([subject, json.dumps(report.to_json())]).encode())
    return report


def _run_self_test(repair: Repair, packages: Path, gpus: Sequence[Gpu]) -> Report:
    with scratch_dir() as home:
        write_self_test_home(home, repair.manifest)
        link_tree(packages, home / "selftest")
        command = [*self_test_command(repair.python.executable, home), "--json"]
        if not gpus:
            command.append("--cpu")
        elif _VISIBLE not in os.environ:  # With it, the others may be somebody else's.
            command += [f"--gpu={gpu.uuid}" for gpu in gpus]
        shown = shows_details()
        result = programs.run(command, programs.LONG, subject="the self-test", show_errors=shown)
    if result.returncode in (-signal.SIGKILL, -signal.SIGTERM, 128 + signal.SIGINT):
        raise HostError("the self-test was stopped. That says nothing about the environment")
    if not result.stdout:
        ending = f"the self-test ended with status {result.returncode}, and no report"
        raise CheckError(f"{ending}\n{result.stderr[-2000:]}".strip())
    report = reports.parse(result.stdout, "the self-test's report")
    return replace(report, driver=gpus[0].driver if gpus else None)
