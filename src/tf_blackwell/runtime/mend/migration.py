"""Converts what release 0.6.0 left in an environment. Each step can be repeated after a kill."""

import json
from pathlib import Path

from tf_blackwell.runtime.mend import files, record
from tf_blackwell.runtime.mend.installer import Installation
from tf_blackwell.runtime.mend.packages import Packages
from tf_blackwell.runtime.mend.pin import Pin
from tf_blackwell.runtime.mend.record import Entry

# A module and a .pth file, which watched pip's command line.
_GUARD = "_tf_blackwell_guard"
# 0.6.0 wrote this comment above many constraints, among them a copy of the user's own.
_OLD_CONSTRAINTS = b"# Written by `tf-blackwell fix`."


def has_old_settings(packages: Packages) -> bool:
    constraints = packages.state / "constraints.txt"
    is_old = constraints.exists() and constraints.read_bytes().startswith(_OLD_CONSTRAINTS)
    return is_old or any(path.exists() for path in _leftovers(packages))


def migrate(packages: Packages) -> bool:
    """Convert the record, and remove the old guard and constraints. Return if there were any."""
    for journal in (packages.state / "pending.json", packages.state / "done.json"):
        if journal.exists() and "constraints" in (stored := json.loads(journal.read_bytes())):
            del stored["constraints"]
            _convert_journal(packages, journal, Installation(**stored))
    entries, path = record.read(packages), packages.state / record.FILE_NAME
    if entries and json.loads(path.read_bytes())["format_version"] < record.FORMAT_VERSION:
        record.write(path, entries)
    if had_old_settings := has_old_settings(packages):
        _restore_pip_conf(packages)
        for leftover in _leftovers(packages):
            files.remove([leftover], leftover.parent)
    return had_old_settings


def _convert_journal(packages: Packages, journal: Path, installation: Installation) -> None:
    """Convert an interrupted installation."""
    entries, state = record.read(packages), packages.state
    # Where a link led out of the environment, 0.6.0 made no backup and never finished.
    has_backups = packages.site.resolve().is_relative_to(packages.prefix)
    for key, version in installation.versions.items():
        if not has_backups:
            entries[key] = Entry(version, None, None)
        elif journal.name == "done.json" and not (state / "last" / key).exists():
            entries[key] = Entry.of(packages, key, version, state / "before" / key)
    if entries:
        record.write(state / record.FILE_NAME, entries)
    if has_backups:
        files.write(journal, installation.to_json().encode())
    else:
        journal.unlink()


def _restore_pip_conf(packages: Packages) -> None:
    """Take our setting out. If nothing else has changed, that gives the file as 0.6.0 found it."""
    pin, copy = Pin(packages.prefix), packages.state / "pip.conf.before"
    pin.remove()

    def words(path: Path) -> list[bytes]:
        return path.read_bytes().replace(b"[install]", b"").split() if path.exists() else []

    if pin.conf.exists() and words(pin.conf) == words(copy):
        if copy.exists():
            files.write(pin.conf, copy.read_bytes())
        elif not pin.conf.is_symlink():
            pin.conf.unlink()


def _leftovers(packages: Packages) -> list[Path]:
    """Return the files to remove. Python fails to start if the module goes before its .pth."""
    guard = [packages.site / f"{_GUARD}.pth", packages.site / f"{_GUARD}.py"]
    return [*guard, packages.state / "pip.conf.before"]
