"""Installs wheels into an environment, so that it can be undone, even after a kill.

All that it keeps is in PREFIX/share/tf-blackwell:

    installed.json  what was installed for each KEY, and what that replaced
    before/KEY/     the files that a package had before any fix; empty if it was absent
    recipe          the version of TensorFlow that the last fix left
    last/KEY/       a package's files from before the installation that is under way
    pending.json    that installation. Renaming it to done.json is what commits it
    next.json       the next installed.json, while backups move from last/ to before/
    undoing.json    the KEYs that are being restored
"""

import fcntl
import json
import os
import shutil
import sys
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from tf_blackwell.core.errors import Error
from tf_blackwell.runtime.mend import files, installer, migration, pin, record
from tf_blackwell.runtime.mend.installer import Installation
from tf_blackwell.runtime.mend.packages import Packages, is_overwritten
from tf_blackwell.runtime.mend.record import Entry
from tf_blackwell.runtime.startup.at_import.libraries import APART


class Transaction:
    """The changes to one environment. Use it within `locked`."""

    def __init__(self, prefix: Path, site: Path) -> None:
        self._prefix = prefix
        self.packages, self.pin = Packages(prefix, site), pin.Pin(prefix)
        self.state = state = self.packages.state
        self.backups, self._last = state / "before", state / "last"
        self._pending, self._done = state / "pending.json", state / "done.json"
        self._next, self._undoing = state / "next.json", state / "undoing.json"
        self._record = state / record.FILE_NAME
        self._locks: list[int] = []

    @contextmanager
    def locked(self) -> Iterator[None]:
        # The folder itself, so that looking changes nothing.
        self._locks = [os.open(self._prefix, os.O_RDONLY)]
        try:
            try:
                fcntl.flock(self._locks[0], fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                print(f"Waiting for another fix of {self._prefix}", file=sys.stderr, flush=True)
                fcntl.flock(self._locks[0], fcntl.LOCK_EX)
            except OSError:
                pass  # NFS locks only files that are open for writing.
            yield
        finally:
            os.close(self._locks.pop())

    @property
    def was_interrupted(self) -> bool:
        return any(path.exists() for path in (self._pending, self._done, self._next, self._undoing))

    @property
    def is_fixed(self) -> bool:
        return self._record.exists()

    def entries(self) -> dict[str, Entry]:
        return record.read(self.packages)

    def recover(self) -> None:
        """Take back an uncommitted installation, finish any other, and repair the pin."""
        # First, as the disk may be full.
        shutil.rmtree(self.state / "work", ignore_errors=True)
        needs_pin = migration.migrate(self.packages) or self.pin.stray
        if self._undoing.exists():
            self._finish_undo()
        if self._pending.exists():
            self._roll_back(Installation.from_json(self._pending.read_bytes()))
        if self._done.exists():
            self._prepare_record(Installation.from_json(self._done.read_bytes()))
        if self._next.exists():
            self._move_backups()
        shutil.rmtree(self._last, ignore_errors=True)
        if not self._record.exists():
            self.pin.remove()
            self._remove_state()
        elif needs_pin:
            self.pin_tensorflow()

    def install(self, installation: Installation, *, undoable: bool = True) -> None:
        """Make every change or, if it is `undoable`, none."""
        had_lock_file, keys = (self._prefix / ".lock").exists(), installation.versions
        installation = replace(installation, brings={}, had_lock_file=had_lock_file)
        shared = self.packages.files_of_others(keys)
        try:
            for key, wheel in installation.wheels.items():
                installation.brings[key] = installer.files_in(wheel, self.packages)
            for key in keys:
                (self._last / key).mkdir(parents=True)
                # With the files that are not its own, and that the wheel would overwrite.
                own = self._files_with(key, installation.brings)
                files.link(own if undoable else own & shared, self._prefix, self._last / key)
            self.state.mkdir(parents=True, exist_ok=True)
            files.write(self._pending, installation.to_json().encode())
            for key in installation.removed:
                files.remove(self.packages.files_of(key), self._prefix)
            installer.run_uv(installation, self.packages, self._locks)
            self._pending.replace(self._done)
        finally:
            self.recover()
        installer.compile_bytecode(installation, self.packages, self._locks)
        if not undoable:
            record.write(self._record, {})
            shutil.rmtree(self.backups)

    def pin_tensorflow(self) -> None:
        """Pin the release that is installed, if there is one and nothing is in the way."""
        version = self.packages.version("tensorflow")
        self.pin.set(pin.line_for(version)) if version else self.pin.remove()

    def undo(self, keys: Collection[str]) -> None:
        """Give these KEYs their earlier files, remove the pin, and forget the fix."""
        files.write(self._undoing, json.dumps(list(keys)).encode())
        self._finish_undo()

    def _finish_undo(self) -> None:
        entries = self.entries()
        keys = [key for key in json.loads(self._undoing.read_bytes()) if key in entries]
        self._put_back(self.backups, {key: entries[key].installed for key in keys}, {})
        self.pin.remove()
        shutil.rmtree(self.packages.site / APART, ignore_errors=True)
        # In this order, what is left after a kill is never taken for something to restore.
        self._record.unlink(missing_ok=True)
        self._undoing.unlink()
        self._remove_state()

    def _remove_state(self) -> None:
        shutil.rmtree(self.state, ignore_errors=True)
        with suppress(OSError):
            self.state.parent.rmdir()

    def _roll_back(self, installation: Installation) -> None:
        self._put_back(self._last, installation.versions, installation.brings)
        installer.remove_lock_files(installation, self.packages)
        self._pending.unlink()

    def _prepare_record(self, installation: Installation) -> None:
        """Write next.json, and leave in last/ only the backups that `undo` is to restore."""
        installer.remove_lock_files(installation, self.packages)
        entries, shared = self.entries(), self.packages.files_of_others(installation.versions)
        for key, version in installation.versions.items():
            last, earlier = self._last / key, entries.get(key)
            # An installer removes a file that two packages own along with either.
            lost = [path for path in self.packages.files_in(last) & shared if not path.exists()]
            self.packages.restore(last, lost)
            # What the user has installed over an earlier fix is now what `undo` restores.
            had = self.packages.version(key, last)
            if earlier and had in (None, earlier.installed):
                shutil.rmtree(last, ignore_errors=True)
                entries[key] = replace(earlier, installed=version)
            else:
                entries[key] = Entry(version, had, record.count_files(last))
        self.pin_tensorflow()
        files.write(self.state / "recipe", installation.recipe.encode())
        record.write(self._next, entries)
        self._done.unlink()

    def _move_backups(self) -> None:
        self.backups.mkdir(exist_ok=True)
        for backup in list(self._last.glob("*")):
            shutil.rmtree(self.backups / backup.name, ignore_errors=True)
            backup.replace(self.backups / backup.name)
        self._next.replace(self._record)

    def _files_with(self, key: str, brings: Mapping[str, list[str]]) -> set[Path]:
        """Return a package's files, and those that its new wheel brings."""
        paths = (self.packages.folder_for(key) / name for name in brings.get(key, ()))
        brought = (Path(os.path.normpath(path)) for path in paths)
        return self.packages.files_of(key) | {path for path in brought if not path.is_dir()}

    def _put_back(
        self, backups: Path, ours: Mapping[str, str | None], brings: Mapping[str, list[str]]
    ) -> None:
        """Replace our version of each KEY with its backup, unless the user has replaced it."""
        others, present = self.packages.files_of_others(ours), {}
        for key, version in ours.items():
            paths, saved = self._files_with(key, brings), self.packages.files_in(backups / key)
            known = {version, *self.packages.versions(key, backups / key)}
            if self.packages.versions(key) <= known and not is_overwritten(paths | saved, others):
                present[key] = paths
        for paths in present.values():
            files.remove(paths - others, self._prefix)
        for key in present:
            self.packages.restore(backups / key, self.packages.files_in(backups / key))


def main() -> None:
    """Install in a container, and print any obstacle to the pin. The original is the backup."""
    prefix, site, installation = sys.argv[1:]
    transaction = Transaction(Path(prefix), Path(site))
    try:
        transaction.recover()
        transaction.install(Installation.from_json(installation), undoable=False)
    except (Error, OSError) as error:
        sys.exit(str(error))
    print(transaction.pin.obstacle() or "")


if __name__ == "__main__":
    main()
