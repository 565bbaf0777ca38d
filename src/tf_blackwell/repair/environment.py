"""Fixes a venv or a conda environment on this machine, and takes a fix back."""

import json
import os
import signal
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from packaging.utils import canonicalize_name

from tf_blackwell.core import programs
from tf_blackwell.core.console import step
from tf_blackwell.core.errors import CheckError, HostError
from tf_blackwell.core.gpus import Gpu
from tf_blackwell.host.python import Python, examine
from tf_blackwell.host.storage import link_tree, scratch_dir
from tf_blackwell.images import reports
from tf_blackwell.images.context import self_test_command, write_self_test_home
from tf_blackwell.matrix.requirements import applies
from tf_blackwell.repair import project, supplies
from tf_blackwell.repair.plan import Change, Repair
from tf_blackwell.runtime.mend import files
from tf_blackwell.runtime.mend.transaction import Transaction
from tf_blackwell.runtime.selftest.report import Report

_VISIBLE = "CUDA_VISIBLE_DEVICES"


@contextmanager
def opened(python: Python, only_looking: bool) -> Iterator[tuple[Python, Transaction]]:
    """Lock an environment, and yield it as it is once any interrupted work is settled."""
    transaction = Transaction(python.prefix, python.site)
    with transaction.locked():
        if transaction.was_interrupted:
            if only_looking:
                raise HostError("an earlier fix was interrupted. Run this without --dry-run")
            step("Settling what an interrupted fix left")
        if not only_looking:
            transaction.recover()
        # Again, because another fix may have had the lock.
        yield examine(python.executable), transaction


def install(repair: Repair, transaction: Transaction) -> Path:
    """Make the changes, if any. Return the TensorFlow wheel, in a place where it stays."""
    kept = project.kept_wheel(repair)
    if kept and not repair.changes and transaction.settings.holds():
        return kept
    wheel, order = supplies.order_for(repair, kept)
    kept = kept or project.keep_wheel(repair, wheel)
    step("Installing")
    transaction.install(order)
    return kept


def self_test(repair: Repair, transaction: Transaction, gpus: Sequence[Gpu], again: bool) -> Report:
    """Run the self-test on these GPUs, or on CPU, unless these packages have passed there."""
    record = transaction.state / "passed.json"
    installed = files.versions_in(repair.python.site)
    subject = str([repair.recipe, repair.manifest, sorted(installed.items())])
    subject += str([os.environ.get(_VISIBLE), *((gpu.uuid, gpu.driver) for gpu in gpus)])
    with suppress(FileNotFoundError, ValueError, reports.DamagedReportError):
        tested, text = json.loads(record.read_bytes())
        if tested == subject and not again and not repair.changes:
            report = reports.parse(text, record)
            step(f"These very packages passed at {report.created}. --retest tests them again")
            return report
    record.unlink(missing_ok=True)
    report = _run_self_test(repair, gpus)
    if report.exit_code(cpu_was_asked_for=not gpus) == 0:
        files.write(record, json.dumps([subject, json.dumps(report.to_json())]).encode())
    return report


def changes_to_undo(python: Python, transaction: Transaction) -> tuple[list[Change], list[str]]:
    """Return what `undo` restores, and a line for each package that it leaves."""
    installed = transaction.installed()
    replaced = {key for key, ours in installed.items() if transaction.version_now(key) != ours}
    added = {key for key in installed.keys() - replaced if not transaction.version_before(key)}
    needed = _needed_by_the_rest(python, added - {"tensorflow"}, installed)
    left = [f"{key} stays, as it has been replaced or removed since." for key in sorted(replaced)]
    left += [f"{key} stays, as a package that you added needs it." for key in sorted(needed)]
    changes = [
        Change(key, version, transaction.version_before(key) or "-")
        for key, version in installed.items()
        if key not in replaced | needed
    ]
    return changes, left


def _needed_by_the_rest(python: Python, added: Collection[str], ours: Collection[str]) -> set[str]:
    """Return those of the `added` packages that others than `ours` require, directly or not."""
    needed: set[str] = set()
    askers = [name for name in python.installed if name not in ours]
    for asker in askers:
        for need in python.installed[asker].requirements():
            name = canonicalize_name(need.name)
            if name in added and name not in needed and applies(need, python.series):
                needed.add(name)
                askers.append(name)
    return needed


def _run_self_test(repair: Repair, gpus: Sequence[Gpu]) -> Report:
    with scratch_dir() as home:
        write_self_test_home(home, repair.manifest)
        link_tree(supplies.self_test_packages(repair), home / "selftest")
        command = [*self_test_command(repair.python.executable, home), "--json"]
        if not gpus:
            command.append("--cpu")
        elif _VISIBLE not in os.environ:  # With it, the others may be somebody else's.
            command += [f"--gpu={gpu.uuid}" for gpu in gpus]
        result = programs.run(command, programs.LONG, subject="the self-test", show_errors=True)
    if result.returncode in (-signal.SIGKILL, -signal.SIGTERM, 128 + signal.SIGINT):
        raise HostError("the self-test was stopped. That says nothing about the environment")
    if not result.stdout:
        raise CheckError(f"the self-test ended with status {result.returncode}, and no report")
    report = reports.parse(result.stdout, "the self-test's report")
    return replace(report, driver=gpus[0].driver if gpus else None)
