"""Works out which packages `fix --undo` restores, and which it must leave."""

import shlex
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tf_blackwell.core.errors import InputError
from tf_blackwell.host.python import Python
from tf_blackwell.matrix.requirements import applies
from tf_blackwell.repair.plan import Change
from tf_blackwell.runtime.mend.packages import is_overwritten
from tf_blackwell.runtime.mend.record import Entry, count_files
from tf_blackwell.runtime.mend.transaction import Transaction


@dataclass(frozen=True)
class Undo:
    """The changes that restore an environment, and a line for each package that stays."""

    changes: list[Change]
    left: list[str]
    # A later package needs it, so all that it rests on stays too, and a later undo can finish.
    keeps_tensorflow: bool = False


def plan_undo(python: Python, transaction: Transaction) -> Undo:
    """Return what to do, or raise if a backup is lost."""
    entries = transaction.entries()
    reasons = dict.fromkeys(
        _replaced(transaction, entries), "it has been replaced or removed since"
    )
    ours = {key: entry for key, entry in entries.items() if key not in reasons}
    _check_backups(python, transaction, ours)
    unknown = [key for key, entry in ours.items() if entry.backup_files is None]
    reasons |= dict.fromkeys(unknown, "what it replaced is not known")
    ours = {key: entry for key, entry in ours.items() if key not in reasons}

    entry, now = entries.get("tensorflow"), transaction.packages.version("tensorflow")
    needed = _needed(python, ours, bool(entry and now not in (None, entry.before, entry.installed)))
    if "tensorflow" in needed:
        left = f"tensorflow stays, with all that it needs, as {needed['tensorflow']}."
        return Undo([], [left], keeps_tensorflow=True)
    reasons |= needed
    # What the fix removed cannot come back over a package that stays.
    ours = {key: entry for key, entry in ours.items() if key not in reasons}
    reasons |= dict.fromkeys(_replaced(transaction, ours), "another package has its files")
    return Undo(
        [Change(key, e.installed, e.before) for key, e in ours.items() if key not in reasons],
        [f"{key} stays as it is, as {reason}." for key, reason in sorted(reasons.items())],
    )


def reinstall_command(python: Python, wanted: Collection[str]) -> str:
    """Return the command that installs exactly these versions anew."""
    has_pip = "pip" in python.installed
    installer = [python.executable, "-m", "pip", "install"] if has_pip else ["uv", "pip", "install"]
    where = [] if has_pip else [f"--python={python.executable}"]
    return shlex.join([*installer, *where, "--force-reinstall", "--no-deps", *wanted])


def _replaced(transaction: Transaction, entries: Mapping[str, Entry]) -> Iterator[str]:
    packages, others = transaction.packages, transaction.packages.files_of_others(entries)
    for key, entry in entries.items():
        paths = packages.files_of(key) or packages.files_in(transaction.backups / key)
        if packages.version(key) != entry.installed or is_overwritten(paths, others):
            yield key


def _check_backups(python: Python, transaction: Transaction, ours: Mapping[str, Entry]) -> None:
    lost = {
        key: entry.before
        for key, entry in ours.items()
        if entry.before and count_files(transaction.backups / key) != entry.backup_files
    }
    # A fix keeps the release, so TensorFlow's is known even where no version was recorded.
    if (entry := ours.get("tensorflow")) and entry.backup_files is None:
        lost["tensorflow"] = str(entry.installed).partition("+")[0]
    if lost:
        command = reinstall_command(python, [f"{key}==={version}" for key, version in lost.items()])
        raise InputError(
            f"the earlier files of {', '.join(lost)} are missing from {transaction.backups}, so no "
            f"package was changed. Restore them with this, and then undo the rest:\n  {command}"
        )


def _needed(python: Python, ours: Mapping[str, Entry], has_another: bool) -> dict[str, str]:
    """Return each of `ours` that a package that stays needs as it is now, with the reason."""
    needed: dict[str, str] = {}
    askers = [(name, "") for name in python.installed if name not in ours]
    # A TensorFlow that the user has installed since may rest on the CUDA that the fix brought.
    if has_another and "tensorflow" in python.installed:
        askers.append(("tensorflow", "and-cuda"))
    for asker, extra in askers:
        for need in python.installed[asker].requirements():
            name = str(canonicalize_name(need.name))
            if name not in python.installed or not applies(need, python.series, extra):
                continue
            if name in ours and _meets(ours[name].installed, need) > _meets(
                ours[name].before, need
            ):
                wanted = f"{need.name}{need.specifier}" if ours[name].before else "it"
                needed.setdefault(name, f"{python.installed[asker].name} needs {wanted}")
            if name not in ours or name in needed:
                askers += [
                    (name, each) for each in ("", *need.extras) if (name, each) not in askers
                ]
    return needed


def _meets(version: str | None, need: Requirement) -> bool:
    return version is not None and need.specifier.contains(version, prereleases=True)
