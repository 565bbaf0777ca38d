"""Decides which of TensorFlow's caches are safe in this process, and keeps what it compiles."""

import atexit
import hashlib
import os
import re
import threading
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from . import fingerprint, flags, store
from .desk import EXECUTABLES, KERNELS, TUNING, Desk
from .settings import say

_KERNELS_VARIABLE = "TF_JIT_CACHE_DIR"
_BY_DESCRIPTOR = "/proc/self/fd/"
# A kept result would skip a dump, and hide a change to a file that XLA is told to read.
_NEEDS_A_COMPILE = re.compile(r"--\w*(dump|_load_|_file\b|_path\b|_filename\b|_from\b|flags_reset)")


def open_caches() -> "Caches | None":
    """Start CUDA with the driver's cache in the store, and return the other caches, if any."""
    if os.environ.get(_KERNELS_VARIABLE, "").startswith(_BY_DESCRIPTOR):
        del os.environ[_KERNELS_VARIABLE]  # A parent's.
    try:
        if not (location := store.location()):
            return None
        folder = store.open_private(location)
        # The driver reads these as it starts.
        with flags.withdrawing("CUDA_CACHE_PATH", "CUDA_CACHE_MAXSIZE"):
            with suppress(OSError):
                if "CUDA_CACHE_PATH" not in os.environ:
                    os.putenv("CUDA_CACHE_PATH", str(store.open_private(folder / store.DRIVER)))
                    size = os.environ.get("CUDA_CACHE_MAXSIZE", str(store.DRIVER_BYTES))
                    os.putenv("CUDA_CACHE_MAXSIZE", size)
            cards = fingerprint.cards()
        return Caches(folder, cards) if cards else None
    except OSError as error:
        if fingerprint.cards():
            _explain(error)
        return None


class Caches:
    """Serves TensorFlow the entries of one fingerprint, and adds its new ones to the store."""

    def __init__(self, folder: Path, cards: Sequence[fingerprint.Card]) -> None:
        self._store, self._cards, self._desk = folder, cards, Desk()
        # Of the three, only tuning results name their GPU.
        self._kinds = {TUNING, EXECUTABLES, KERNELS} if len(set(cards)) == 1 else {TUNING}
        self._shelf: Path | None = None
        self._conditions: str | None = None
        self._may_have_compiled = False
        # XLA reads each variable once. These are the values that it may have seen.
        self._flags_offered = {flags.TF_XLA: [flags.of_user(flags.TF_XLA)], flags.XLA: []}
        self._lock, self._owner = threading.RLock(), os.getpid()
        self.kept = Counter[str]()
        atexit.register(self._close)

    def executable_flags(self) -> dict[str, str]:
        """Return what to add to TF_XLA_FLAGS."""
        own = flags.of_user(flags.TF_XLA)
        if "persistent_cache" in own or _NEEDS_A_COMPILE.search(own + flags.of_user(flags.XLA)):
            self._kinds.discard(EXECUTABLES)
        if EXECUTABLES not in self._kinds:
            return {}
        # An executable for the CPU would depend on the processor.
        return {
            flags.EXECUTABLES: str(self._desk.path / EXECUTABLES),
            flags.EXECUTABLE_DEVICES: "GPU,XLA_GPU_JIT",
        }

    def tuning_folder(self) -> str | None:
        """Return where XLA is to keep its tuning, given XLA_FLAGS as they are now."""
        own = flags.of_user(flags.XLA)
        if own not in self._flags_offered[flags.XLA]:
            self._flags_offered[flags.XLA].append(own)
        if _NEEDS_A_COMPILE.search(own):
            self._kinds -= {TUNING, EXECUTABLES}
        if flags.TUNING in own or flags.EXPERIMENTAL_TUNING in own:
            self._kinds.discard(TUNING)
        return str(self._desk.path / TUNING) if TUNING in self._kinds else None

    def serve(self, choices: Mapping[str, object]) -> None:
        """Lay out the entries for these choices, as TensorFlow is about to make its devices."""
        if self._conditions is None:
            self._conditions = ""
            self.tuning_folder()
            # TensorFlow reads this for each kernel, so it stays set. A child inherits the variable
            # but not the descriptor, and so finds nothing, whichever its TensorFlow and its GPU.
            if _KERNELS_VARIABLE in os.environ:
                self._kinds.discard(KERNELS)
            elif KERNELS in self._kinds:
                os.putenv(_KERNELS_VARIABLE, f"{_BY_DESCRIPTOR}{self._desk.descriptor}/{KERNELS}")
            threading.Thread(target=self._keep_on, name="tf-blackwell", daemon=True).start()
        self.follow(choices)

    def follow(self, choices: Mapping[str, object]) -> None:
        """Change to other entries, or to none, if a choice or a variable has changed."""
        if self._conditions is None or os.getpid() != self._owner:
            return
        conditions = repr([sorted(choices.items()), fingerprint.variables(), self._flags_offered])
        if conditions == self._conditions:
            return
        with self._lock:
            self._conditions, self._shelf = conditions, None
            self._desk.empty()
            # XLA remembers what it has tuned, and would carry that over to the new entries.
            if not self._may_have_compiled:
                self._open_shelf()

    def may_compile(self, choices: Mapping[str, object]) -> None:
        """Note that XLA may compile from now on."""
        self.follow(choices)
        self._may_have_compiled |= self._conditions is not None

    def keep(self) -> None:
        """Move what TensorFlow has compiled to the store. What cannot be written is let go."""
        with self._lock, suppress(OSError):
            before = self.kept.total()
            for kind, name, content in self._desk.new_entries() if self._shelf else ():
                if kind in self._kinds and self._shelf:
                    with suppress(OSError):
                        self._desk.link(kind, name, store.add(self._shelf, kind, name, content))
                        self.kept[kind] += 1
            if self.kept.total() > before:
                store.prune(self._store)

    def _open_shelf(self) -> None:
        try:
            described = repr([sorted(self._cards), fingerprint.software(), self._conditions])
            name = hashlib.sha256(described.encode()).hexdigest()[:32]
            self._shelf = store.open_private(self._store / name)
            for kind, name, entry in store.entries(self._shelf):
                if kind in self._kinds:
                    self._desk.link(kind, name, entry)
        except OSError as error:
            _explain(error)

    def _keep_on(self) -> None:
        # Not only at exit: notebooks and containers are often killed.
        while True:
            time.sleep(1)
            self.keep()

    def _close(self) -> None:
        if os.getpid() == self._owner:
            with self._lock:
                self.keep()
                self._shelf = None
                self._desk.remove()


def _explain(error: OSError) -> None:
    reason = error.strerror or error
    say(f"compiled kernels are not kept: {reason}. {store.VARIABLE} names another folder, or off.")
