"""Gives TensorFlow what earlier runs compiled under the same conditions, and stores what is new.

It has no thread: entries move just before and after the call of a `tf.function`, and at exit.
"""

import atexit
import hashlib
import os
import shutil
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from time import perf_counter

from tensorflow.python.framework import errors

from . import executables, fingerprint, flags, ram_folder, store
from .ram_folder import RamFolder
from .settings import EXECUTABLES, KERNELS, TUNING, XLA_CACHES, Settings

# A later call of a function is searched for new entries only if it took long enough to compile.
_SECONDS_OF_A_COMPILE = 0.005


class Caches:
    """The three caches of one process. `kinds` names those that are on."""

    def __init__(
        self, settings: Settings, folder: Path, cards: Sequence[fingerprint.Card], at_import: object
    ) -> None:
        if not ram_folder.hides_new_files():
            raise OSError("this TensorFlow would read back what it writes")
        self._settings, self._store = settings, store.make_private(folder)
        patterns = {TUNING: settings["tuning_files"], EXECUTABLES: "*.pb", KERNELS: "[0-9]*"}
        self.folders = {kind: RamFolder(kind, pattern) for kind, pattern in patterns.items()}
        # Of the three, only tuning results name their GPU.
        self.kinds = {TUNING, EXECUTABLES, KERNELS} if len(set(cards)) == 1 else {TUNING}
        self.compiled, self.kept = Counter[str](), Counter[str]()
        # TensorFlow reads many variables only once, so their values at each stage count.
        self._conditions = [sorted(cards), at_import, fingerprint.variables()]
        self._fingerprint: str | None = None
        self._switches: tuple[bool, bool] | None = None
        self._lock, self._bytes_until_prune = threading.RLock(), 0
        self.turn_off(*flags.caches_ruled_out())

    def executable_flags(self) -> dict[str, str]:
        """Return what to add to TF_XLA_FLAGS."""
        ours = {
            flags.EXECUTABLES_FOLDER: self.folders[EXECUTABLES].path,
            flags.EXECUTABLE_DEVICES: "GPU,XLA_GPU_JIT",  # The CPU's depend on the processor.
            flags.MATCH_BY_KEY: "true",
        }
        return ours if EXECUTABLES in self.kinds else {}

    def tuning_flags(self) -> dict[str, str]:
        """Return what to add to XLA_FLAGS."""
        ours = {self._settings["tuning_flag"]: self.folders[TUNING].path}
        return ours if TUNING in self.kinds else {}

    def start(self, memory_limits: object) -> None:
        """Take the fingerprint and show the run-time kernels, as TensorFlow makes its devices."""
        with self._safely():
            if self._fingerprint:
                return
            self.turn_off(*flags.caches_ruled_out())
            self._environment, self._variables = dict(_environment()), fingerprint.variables()
            software = fingerprint.software(self._settings["toolkit"])
            # Tuning passes over what does not fit in the memory that it is given.
            self._fingerprint = _name(*self._conditions, self._variables, software, memory_limits)
            atexit.register(self.save)
            os.register_at_fork(after_in_child=lambda: atexit.unregister(self.save))
            if KERNELS in self.kinds:
                self._show(KERNELS)
                # TensorFlow reads this for each kernel, so it stays set.
                os.putenv(flags.KERNELS_FOLDER, self.folders[KERNELS].path)

    @contextmanager
    def running(self, function: bytes | None, is_first_call: bool = False) -> Iterator[None]:
        """Surround a call. `function` is its name if XLA is sure to compile some of it."""
        with self._safely():
            self._turn_off_if_changed()
            if function and is_first_call and self.kinds & XLA_CACHES:
                if not self._switches:
                    self.save()
                    self._switches = fingerprint.switches()
                    self._show(TUNING)
                self._show(EXECUTABLES, function)
        started = perf_counter()
        try:
            yield
        except errors.OpError as error:
            if function and not isinstance(error, errors.OutOfRangeError):
                self._drop(function, error)
            raise
        finally:
            was_slow = perf_counter() - started > _SECONDS_OF_A_COMPILE
            if is_first_call or (was_slow and self.folders[EXECUTABLES].has_new()):
                self.save(function)

    def save(self, function: bytes | None = None) -> None:
        """Move what TensorFlow has compiled to the store. What cannot be stored is let go."""
        with self._safely():
            self._turn_off_if_changed()
            for kind, folder in self.folders.items():
                for name, written in folder.take_new():
                    self.compiled[kind] += 1
                    if kind != KERNELS and not self._switches:  # Under settings that are unknown.
                        self.turn_off(*XLA_CACHES)
                    if group := self._group(kind, function):
                        self._store_entry(kind, group, name, written)

    def turn_off(self, *kinds: str) -> None:
        """Neither use nor store these kinds for the rest of the process."""
        with self._lock:
            for kind in self.kinds & {*kinds}:
                self.folders[kind].hide_all()
                self.kinds.remove(kind)

    def _turn_off_if_changed(self) -> None:
        # From now on, nothing shows whether TensorFlow has already read a variable.
        if self.kinds and _environment() != self._environment:
            self._environment = dict(_environment())
            if fingerprint.variables() != self._variables:
                self.turn_off(*self.folders)
        # XLA remembers what it has tuned, and would carry that over to other entries.
        if self._switches and fingerprint.switches() != self._switches:
            self.turn_off(*XLA_CACHES)

    def _group(self, kind: str, function: bytes | None = None) -> Path | None:
        """Return the folder of the store for such entries, or None if they are not cached.

        A function's name only says which executables to show. TensorFlow's own key chooses one.
        """
        keys: list[object] = [] if kind == KERNELS else [self._switches]
        keys += [function] if kind == EXECUTABLES else []
        if kind in self.kinds and self._fingerprint and all(keys):
            return self._store / self._fingerprint / f"{kind}-{_name(*keys)}"
        return None

    def _show(self, kind: str, function: bytes | None = None) -> None:
        if group := self._group(kind, function):
            for name, content in store.read(group):
                self.folders[kind].show(name, content)

    def _store_entry(self, kind: str, group: Path, name: str, content: bytes | None) -> None:
        if content and kind == EXECUTABLES:
            content = executables.for_later_runs(content, self._settings["executables_as_text"])
        if content and len(content) < store.GROUP_BYTES:
            with suppress(OSError):
                store.write(group, name, content)
                self.kept[kind] += 1
                # Pruning lists the whole store, which is too slow to do for each entry.
                self._bytes_until_prune -= len(content) + store.GROUP_BYTES // store.GROUP_ENTRIES
                if self._bytes_until_prune < 0:
                    self._bytes_until_prune = store.GROUP_BYTES
                    store.prune(self._store)

    def _drop(self, function: bytes, error: Exception) -> None:
        """Remove the entries that may have caused an error. TensorFlow would not replace them."""
        tuned_for_more_memory = isinstance(error, errors.ResourceExhaustedError)
        for kind in XLA_CACHES if tuned_for_more_memory else {EXECUTABLES}:
            if group := self._group(kind, function):
                shutil.rmtree(group, ignore_errors=True)

    @contextmanager
    def _safely(self) -> Iterator[None]:
        """Hold the lock, and let no fault of the caches reach the program."""
        with self._lock:
            try:
                yield
            except Exception as error:
                if self.kinds:
                    store.explain(error)
                self.turn_off(*self.folders)


def _name(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def _environment() -> dict[bytes, bytes]:
    """Return the dictionary behind `os.environ`, which is fast enough to compare at each call."""
    return vars(os.environb)["_data"]  # type: ignore[no-any-return]
