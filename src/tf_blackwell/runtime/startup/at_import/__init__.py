"""What tf-blackwell does when TensorFlow is imported. It is shipped as `tensorflow._tf_blackwell`.

It does not start CUDA: what needs a GPU waits until TensorFlow is about to use one.
"""

import ctypes
import functools
import os
import pkgutil
import sys
from collections.abc import Callable
from contextlib import nullcontext, suppress
from importlib import import_module
from typing import TYPE_CHECKING, Any

from . import cudnn, fingerprint, flags, libraries, store
from .settings import NO, STARTUP, TUNE, XLA_CACHES, YES, Settings, Version, answer, dotted, say

if TYPE_CHECKING:
    from .caches import Caches

Method = Callable[..., Any]

_PYTHON = "tensorflow.python"


class Startup:
    """Each public method but the first two is a hook, and is given the function that it wraps."""

    def __init__(self, settings: Settings) -> None:
        flags.forget_inherited()
        self.settings, self.is_on = settings, answer(STARTUP) not in NO
        self.caches: Caches | None = None
        self._variables_at_import = fingerprint.variables()
        self._capabilities: dict[object, Version] = {}
        self._gpus_in_use: set[Version] = set()
        self._xla_has_read_its_flags = False
        self._uses_xla: dict[bytes, bool] = {}

    def before_import(self) -> None:
        """Load the CUDA runtime, and then TensorFlow's native code."""
        if not self.is_on:
            return
        libraries.load(self.settings["toolkit"]["libraries"]["cuda-runtime"]["file"])
        if "load_library" in self.settings["hooks"]:
            # This module makes TensorFlow's LLVM global, on which Triton's own copy crashes.
            hidden = f"{_PYTHON}.pywrap_dlopen_global_flags"
            sys.modules[hidden] = None  # type: ignore[assignment]
            try:
                import_module(f"{_PYTHON}.pywrap_tensorflow")
            finally:
                del sys.modules[hidden]

    def after_import(self) -> None:
        """Install the profile's hooks. A release with no profile gets only its libraries."""
        if not self.is_on:
            return
        for method, functions in self.settings["hooks"].items():
            for function in functions:
                _wrap(function, getattr(self, method))
        if not self.settings["hooks"]:
            if libraries.load(libraries.DRIVER):
                libraries.load_own(self.settings["toolkit"])
        elif "torch" not in sys.modules:
            sys.meta_path.insert(0, cudnn.TorchWatcher(self.settings))

    def list_devices(self, original: Method) -> Any:
        """Load the libraries before TensorFlow looks for GPUs, when it also reads TF_XLA_FLAGS."""
        if not libraries.load(libraries.DRIVER):
            return original()
        # The driver reads the last two as it starts.
        with flags.restoring(flags.TF_XLA, "CUDA_CACHE_PATH", "CUDA_CACHE_MAXSIZE"):
            with suppress(OSError):
                if "CUDA_CACHE_PATH" not in os.environ and (folder := store.location()):
                    driver = store.make_private(store.make_private(folder) / store.DRIVER)
                    os.putenv("CUDA_CACHE_PATH", str(driver))
                    size = os.environ.get("CUDA_CACHE_MAXSIZE", str(store.DRIVER_BYTES))
                    os.putenv("CUDA_CACHE_MAXSIZE", size)
            # With its GPUs hidden, TensorFlow must leave the choice of libraries to torch or JAX.
            if cards := fingerprint.cards():
                libraries.load_own(self.settings["toolkit"])
                self.caches = self.caches or self._open_caches(cards)
                flags.add(flags.TF_XLA, self.caches.executable_flags() if self.caches else {})
            return original()

    def make_devices(self, original: Method, *arguments: Any, **keywords: Any) -> Any:
        """Check cuDNN and give XLA its flags, before TensorFlow makes its devices."""
        if not (gpus := self._visible_gpus()):
            return original(*arguments, **keywords)
        if new := gpus - self._gpus_in_use:
            cudnn.check(self.settings, gpus)
            for gpu in sorted(gpu for gpu in new if gpu[0] in self.settings["not_native"]):
                say(f"this TensorFlow lacks native kernels for compute capability {dotted(gpu)}.")
            self._gpus_in_use |= gpus
        if self.caches:
            visible = _context().get_visible_devices("GPU")
            self.caches.start(repr([*map(_context().get_logical_device_configuration, visible)]))
        if self._xla_has_read_its_flags:
            return original(*arguments, **keywords)
        self._add_xla_flags()
        result = original(*arguments, **keywords)
        if self.settings["reads_xla_flags_early"]:
            self._remove_xla_flags()
        return result

    def make_session(
        self,
        original: Method,
        session: Any,
        target: Any = "",
        graph: Any = None,
        config: Any = None,
    ) -> None:
        """Make a Session's devices. It has options of its own, which the fingerprint lacks."""
        if target or not getattr(config, "device_count", {}).get("GPU", 1):
            original(session, target, graph, config)
            return
        self.make_devices(original, session, target, graph, config)
        if self.caches:
            self.caches.turn_off(*XLA_CACHES)

    def run_session(self, original: Method, *arguments: Any) -> Any:
        """Run a Session's step, and free the entries that it wrote."""
        with self.caches.running(None) if self.caches and self._gpus_in_use else nullcontext():
            return original(*arguments)

    def call_function(self, original: Method, function: Any, *inputs: Any) -> Any:
        """Run a `tf.function` with its cached entries."""
        if not self._gpus_in_use or not function._bound_context.executing_eagerly():
            return original(function, *inputs)
        if is_first_call := function.name not in self._uses_xla:
            self._uses_xla[function.name] = _uses_xla(function)
        name = function.name if self._uses_xla[function.name] else None
        if is_first_compile := name and not self._xla_has_read_its_flags:
            self._add_xla_flags()  # The program may have replaced the variable.
        with self.caches.running(name, is_first_call) if self.caches else nullcontext():
            outputs = original(function, *inputs)
        if is_first_compile:
            self._remove_xla_flags()
        return outputs

    def load_library(self, original: Method, path: str) -> Any:
        """Load a custom op. One that is not linked to TensorFlow needs its symbols to be global."""
        try:
            return original(path)
        except Exception as error:
            if "undefined symbol" not in str(error):
                raise
        native = import_module(f"{_PYTHON}._pywrap_tensorflow_internal").__file__
        ctypes.CDLL(native, os.RTLD_NOLOAD | os.RTLD_GLOBAL)
        return original(path)

    def choose_reduction(self, original: Method, strategy: Any) -> Any:
        """Have MirroredStrategy do without an NCCL that cannot run on these GPUs."""
        if any(gpu[0] in self.settings["nccl_fails_on"] for gpu in self._visible_gpus()):
            # TensorFlow's own choice for virtual GPUs, where NCCL cannot run either.
            collective = import_module(f"{_PYTHON}.distribute.collective_util")
            ring = collective.CommunicationImplementation.RING
            strategy._communication_options = collective.Options(implementation=ring)
        return original(strategy)

    def _open_caches(self, cards: list[fingerprint.Card]) -> "Caches | None":
        try:
            if not (folder := store.location()):
                return None
            from .caches import Caches  # It needs TensorFlow.

            return Caches(self.settings, folder, cards, self._variables_at_import)
        except Exception as error:
            store.explain(error)
            return None

    def _add_xla_flags(self) -> None:
        settings, tunes, ours = self.settings, answer(TUNE) in YES, {}
        if not tunes or any(gpu[0] in settings["triton_fails_on"] for gpu in self._gpus_in_use):
            ours[flags.TRITON_GEMM] = "false"
        if tools := libraries.own_tools(settings["toolkit"], libraries.SITE):
            ours[flags.CUDA_DATA] = str(tools)
            chose_own = flags.CUDA_DATA in flags.of_user(flags.XLA)
            if settings["takes_ptxas_from_path"] and not chose_own:
                folder = (tools / settings["toolkit"]["tools"]["ptxas"]).parent  # It has no more.
                os.putenv("PATH", os.pathsep.join([str(folder), *os.get_exec_path()]))
        # Until XLA has read them, a child inherits these flags, and an old XLA aborts on this one.
        if self.caches and (settings["reads_xla_flags_early"] or tunes):
            ours |= self.caches.tuning_flags()
        flags.add(flags.XLA, ours)

    def _remove_xla_flags(self) -> None:
        self._xla_has_read_its_flags = True
        flags.restore(flags.XLA)

    def _visible_gpus(self) -> set[Version]:
        """Return the capabilities of the GPUs that the program has not hidden."""
        visible = _context().get_visible_devices("GPU")
        for device in set(visible) - self._capabilities.keys():
            details = _context().get_device_details(device)
            self._capabilities[device] = details.get("compute_capability", ())
        return {self._capabilities[device] for device in visible} - {()}


def _context() -> Any:
    return import_module(f"{_PYTHON}.eager.context").context()


def _uses_xla(function: Any) -> bool:
    """Return whether a function, or one that it calls, was made with `jit_compile=True`."""
    pending, seen = [function], {function.name}
    for each in pending:
        if (attribute := each.cached_definition.attr.get("_XlaMustCompile")) and attribute.b:
            return True
        children = getattr(each, "children", ())  # TensorFlow 1's Defun has none.
        pending += [child for child in children if child.name not in seen]
        seen.update(child.name for child in children)
    return False


def _wrap(function: str, hook: Method) -> None:
    """Have a function, named as MODULE:NAME, call `hook` with the original and the arguments."""
    module, _, path = f"{_PYTHON}.{function}".partition(":")
    inside, _, name = path.rpartition(".")
    owner = pkgutil.resolve_name(f"{module}:{inside}")
    original = getattr(owner, name)

    @functools.wraps(original)
    def wrapped(*arguments: Any, **keywords: Any) -> Any:
        return hook(original, *arguments, **keywords)

    setattr(owner, name, wrapped)
