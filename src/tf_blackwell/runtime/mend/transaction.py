"""Installs an order into an environment, so that it can always be taken back.

All that it keeps is in PREFIX/share/tf-blackwell:

    before/KEY/     the files that a package had before any fix; empty if it was absent
    last/KEY/       the same, from before the installation that is under way
    pending.json    that installation's order. Renaming it to done.json is what commits it
    installed.json  the version that was installed for each KEY
    recipe          what the TensorFlow was made with

A KEY is a package's name, after "apart." for one in TensorFlow's own folder of NVIDIA's packages.
"""

import fcntl
import json
import os
import shutil
import subprocess
import sys
import zipfile
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from tf_blackwell.core.errors import Error, HostError, InputError
from tf_blackwell.runtime.mend import files
from tf_blackwell.runtime.mend.pip_settings import PipSettings
from tf_blackwell.runtime.startup.at_import.libraries import APART

FORMAT_VERSION = 1
APART_KEY = "apart."


@dataclass(frozen=True)
class Order:
    """What to install: a wheel for each KEY, with uv, and the constraints that then hold."""

    python: str
    uv: str
    wheels: dict[str, str]
    constraints: list[str]
    recipe: str
    # The files that each KEY will bring. They say what a killed installer may have left.
    brings: dict[str, list[str]] = field(default_factory=dict)
    # Whether the lock file that uv leaves in an environment was there already.
    had_lock_file: bool = False


class Transaction:
    """The changes to one environment. Use it within `locked`."""

    def __init__(self, prefix: Path, site: Path) -> None:
        self._prefix, self._site = prefix, site
        self.state = prefix / "share/tf-blackwell"
        self.settings = PipSettings(prefix, site, self.state)
        self._pending, self._done = self.state / "pending.json", self.state / "done.json"
        self._undoing = self.state / "undoing.json"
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
        return any(path.exists() for path in (self._pending, self._done, self._undoing))

    def recover(self) -> None:
        """Take back an installation that was not committed, and finish whatever else was begun."""
        # First, as the disk may be full.
        shutil.rmtree(self.state / "work", ignore_errors=True)
        if self._undoing.exists():
            self._finish_undo()
        if self._pending.exists():
            order = Order(**json.loads(self._pending.read_bytes()))
            self._put_back(self.state / "last", order.brings)
            self._remove_lock_files(order)
            self._pending.unlink()
        if self._done.exists():
            self._finish(Order(**json.loads(self._done.read_bytes())))
        shutil.rmtree(self.state / "last", ignore_errors=True)
        if not (self.state / "installed.json").exists():
            self._remove_state()

    def install(self, order: Order) -> None:
        """Install every wheel, or leave the environment as it is."""
        order = replace(order, brings={}, had_lock_file=(self._prefix / ".lock").exists())
        try:
            (self.state / "last").mkdir(parents=True)
            for key, wheel in order.wheels.items():
                (self.state / "last" / key).mkdir()
                files.link(self._files(key), self._prefix, self.state / "last" / key)
                with zipfile.ZipFile(wheel) as archive:
                    order.brings[key] = archive.namelist()
            files.write(self._pending, json.dumps(asdict(order)).encode())
            self._run_uv(order)
            self._pending.replace(self._done)
        finally:
            self.recover()
        self._compile(order)

    def installed(self) -> dict[str, str]:
        """Return the version that was installed for each KEY."""
        path = self.state / "installed.json"
        try:
            stored = json.loads(path.read_bytes())
            if stored["format_version"] == FORMAT_VERSION:
                return dict(stored["packages"])
        except FileNotFoundError:
            return {}
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{path} is damaged. The earlier files are in before/") from error
        raise InputError(f"{path} needs a newer tf-blackwell")

    def version_now(self, key: str) -> str | None:
        site, name = self._place(key)
        return files.versions_in(site).get(name)

    def version_before(self, key: str) -> str | None:
        site, name = self._place(key)
        kept = self.state / "before" / key / site.relative_to(self._prefix)
        return files.versions_in(kept).get(name)

    def undo(self, keys: Collection[str]) -> None:
        """Give these KEYs their earlier files, restore pip's settings, and forget the fix."""
        files.write(self._undoing, json.dumps(list(keys)).encode())
        self._finish_undo()

    def give_up_undo(self) -> None:
        self._record({})
        shutil.rmtree(self.state / "before")

    def _record(self, installed: Mapping[str, str]) -> None:
        stored = {"format_version": FORMAT_VERSION, "packages": installed}
        files.write(self.state / "installed.json", json.dumps(stored, indent=2).encode())

    def _finish_undo(self) -> None:
        self._put_back(
            self.state / "before", dict.fromkeys(json.loads(self._undoing.read_bytes()), ())
        )
        self.settings.release()
        shutil.rmtree(self._site / APART, ignore_errors=True)
        # In this order, what is left after a kill is never taken for something to restore.
        (self.state / "installed.json").unlink(missing_ok=True)
        self._undoing.unlink()
        self._remove_state()

    def _remove_state(self) -> None:
        shutil.rmtree(self.state, ignore_errors=True)
        with suppress(OSError):
            self.state.parent.rmdir()

    def _run_uv(self, order: Order) -> None:
        command = [order.uv, "pip", "install", "--quiet", "--no-config", "--offline", "--no-deps"]
        # Unpacked on the same disk, a wheel is then linked into place in a moment.
        command += ["--reinstall", f"--cache-dir={self.state}/work", f"--python={order.python}"]
        apart = [wheel for key, wheel in order.wheels.items() if key.startswith(APART_KEY)]
        usual = [wheel for wheel in order.wheels.values() if wheel not in apart]
        variables = {name: v for name, v in os.environ.items() if not name.startswith("UV_")}
        for wheels, option in (
            (apart, f"--target={self._site / APART}"),
            (usual, "--break-system-packages"),
        ):
            # By name: given the file, `pip freeze` would name a path that does not last.
            wanted = ["===".join(Path(wheel).name.split("-")[:2]) for wheel in wheels]
            links = {f"--find-links={Path(wheel).parent.as_uri()}" for wheel in wheels}
            if wheels:
                result = subprocess.run(
                    [*command, option, "--no-index", *links, *wanted],
                    env=variables,
                    capture_output=True,
                    text=True,
                    # If we are killed, the lock lasts as long as the installer does.
                    pass_fds=self._locks,
                )
                if result.returncode:
                    raise HostError(f"uv failed, and nothing was changed:\n{result.stderr.strip()}")

    def _compile(self, order: Order) -> None:
        """Write bytecode, as pip does. Without it, an import of TensorFlow takes twice as long."""
        names = [name for brought in order.brings.values() for name in brought]
        tops = {self._site / name.partition("/")[0] for name in names if name.endswith(".py")}
        if folders := [str(top) for top in tops if top.exists()]:
            # As with pip, a file that does not compile is no error.
            command = [order.python, "-I", "-B", "-m", "compileall", "-qq", "-j0", *folders]
            subprocess.run(command, capture_output=True, pass_fds=self._locks)

    def _finish(self, order: Order) -> None:
        self._remove_lock_files(order)
        installed = self.installed()
        (self.state / "before").mkdir(exist_ok=True)
        shared = files.of_others(self._site, order.wheels)
        for key in order.wheels:
            last, before = self.state / "last" / key, self.state / "before" / key
            if last.exists():
                # An installer removes a file that two packages own along with either.
                lost = (path for path in files.under(last) if self._origin(path, last) in shared)
                files.link(
                    [p for p in lost if not self._origin(p, last).exists()], last, self._prefix
                )
                # What the user has installed over an earlier fix is now what `undo` restores.
                site, name = self._place(key)
                had = files.versions_in(last / site.relative_to(self._prefix)).get(name)
                if not before.exists() or had not in (None, installed.get(key)):
                    shutil.rmtree(before, ignore_errors=True)
                    last.replace(before)
            installed[key] = str(self.version_now(key))
        # Removing `last` first means that a repeat of this step moves nothing.
        shutil.rmtree(self.state / "last", ignore_errors=True)
        self._record(installed)
        self.settings.hold(order.constraints)
        files.write(self.state / "recipe", order.recipe.encode())
        self._done.unlink()

    def _put_back(self, kept: Path, brought: Mapping[str, Collection[str]]) -> None:
        others = {
            self._site: files.of_others(self._site, brought),
            self._site / APART: files.of_others(
                self._site / APART, [key.removeprefix(APART_KEY) for key in brought]
            ),
        }
        for key, names in brought.items():
            site, _ = self._place(key)
            present = self._files(key) | {site / name for name in names}
            files.remove(present - others[site], self._prefix)
        for key in brought:
            files.link(files.under(kept / key), kept / key, self._prefix)

    def _remove_lock_files(self, order: Order) -> None:
        made = [] if order.had_lock_file else [self._prefix / ".lock"]
        files.remove([*made, self._site / APART / ".lock"], self._prefix)

    def _origin(self, path: Path, kept: Path) -> Path:
        return self._prefix / path.relative_to(kept)

    def _files(self, key: str) -> set[Path]:
        return files.of_package(*self._place(key))

    def _place(self, key: str) -> tuple[Path, str]:
        site = self._site / APART if key.startswith(APART_KEY) else self._site
        return site, key.removeprefix(APART_KEY)


def main() -> None:
    """Install an order in a container. Its image stays as it was, so nothing is kept for `undo`."""
    prefix, site, order = sys.argv[1:]
    transaction = Transaction(Path(prefix), Path(site))
    try:
        transaction.recover()
        transaction.install(Order(**json.loads(order)))
    except (Error, OSError) as error:
        sys.exit(str(error))
    transaction.give_up_undo()


if __name__ == "__main__":
    main()
