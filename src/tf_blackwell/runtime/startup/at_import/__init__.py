"""What tf-blackwell does when TensorFlow is imported. It is shipped as `tensorflow._tf_blackwell`.

It uses only the standard library, and does not start CUDA: what needs a GPU waits until TensorFlow
is about to use one.
"""

import functools
import gc
import os
import pkgutil
import sys
from collections.abc import Callable, Collection
from importlib import import_module
from typing import TYPE_CHECKING, Any, Literal

from . import flags, libraries
from .settings import Settings, Version, dotted, say

if TYPE_CHECKING:
    from .caches import Caches

Method = Callable[..., Any]

_PYTHON = "tensorflow.python"
# This module makes TensorFlow's LLVM global, on which Triton's own copy crashes. So it is hidden.
_GLOBAL_FLAGS = f"{_PYTHON}.pywrap_dlopen_global_flags"
_OBJECTS_BETWEEN_COLLECTIONS = 100_000
_SWITCHES = {
    "determinism": "util._pywrap_determinism:enable",
    "tf32": "util._pywrap_tensor_float_32_execution:enable",
}


class Startup:
    """Prepares the process before TensorFlow loads any library, and finishes after its import."""

    def __init__(self, settings: Settings, known_flags: Collection[str]) -> None:
        self._settings, self._known_flags = settings, known_flags
        self._capabilities: dict[object, Version] = {}
        self._checked: set[Version] = set()
        self._has_listed = self._sees_every_change = False
        self._xla_flags_are: Literal["unread", "offered", "read"] = "unread"
        # What the program has chosen that bears on compiled code.
        self._choices: dict[str, object] = {"tf32": True}
        self.caches: Caches | None = None
        sys.modules[_GLOBAL_FLAGS] = None  # type: ignore[assignment]
        self._libraries = libraries.Shared(settings)
        # The import makes little garbage, and looking for it takes a tenth of the time.
        self._gc_thresholds = gc.get_threshold()
        gc.set_threshold(self._gc_thresholds[0] and _OBJECTS_BETWEEN_COLLECTIONS)

    def finish(self) -> None:
        """Hook the places where TensorFlow sets up its GPUs."""
        del sys.modules[_GLOBAL_FLAGS]
        gc.set_threshold(*self._gc_thresholds)
        _wrap("pywrap_tfe:TF_ListPhysicalDevices", self._listing)
        _wrap("client.device_lib:list_local_devices", self._making_devices)
        _wrap("training.server_lib:Server.__init__", self._making_devices)
        _wrap("eager.context:Context._compute_gpu_options", self._gpu_options)
        strategy = "distribute.mirrored_strategy:MirroredExtended"
        _wrap(f"{strategy}._make_collective_ops_with_fallbacks", self._reduction)
        hooked = [
            _wrap("pywrap_tfe:TFE_NewContext", self._making_devices),
            _wrap("client.session:BaseSession.__init__", self._session),
            _wrap("eager.context:Context.add_c_function", self._adding_function),
            *(_wrap(at, functools.partial(self._switch, name)) for name, at in _SWITCHES.items()),
        ]
        self._sees_every_change = all(hooked)

    def _listing(self, original: Method) -> Any:
        """Run TensorFlow's first look for GPUs, which starts CUDA and reads TF_XLA_FLAGS."""
        is_first, self._has_listed = not self._has_listed, True
        if not is_first or not libraries.load("libcuda.so.1"):
            return original()
        from . import caches, fingerprint

        if self._sees_every_change:
            self.caches = caches.open_caches()
        # With its GPUs hidden, TensorFlow must leave the choice of libraries to torch or JAX.
        if fingerprint.cards():
            libraries.load_own()
        with flags.withdrawing(flags.TF_XLA):
            ours = self.caches.executable_flags() if self.caches else {}
            flags.offer(flags.TF_XLA, ours, self._known_flags)
            return original()

    def _making_devices(self, original: Method, *arguments: Any, **keywords: Any) -> Any:
        """Run a call that makes TensorFlow's devices, after which anything may read XLA_FLAGS."""
        if not (gpus := self._gpus()):
            return original(*arguments, **keywords)
        if unchecked := gpus - self._checked:
            self._libraries.check(gpus)
            self._name_those_not_native(unchecked)
            self._checked |= gpus
        if self.caches:
            # Tuning passes over what does not fit in the memory that it is given.
            self._choices["memory"] = repr(getattr(_context(), "_virtual_device_map", None))
            self.caches.serve(self._choices)
        if self._xla_flags_are != "read":
            self._offer_xla_flags()
            if self._settings["reads_xla_flags_early"]:
                self._settle_xla_flags()
        return original(*arguments, **keywords)

    def _offer_xla_flags(self) -> None:
        ours = {}
        if any(gpu[0] in self._settings["triton_fails_on"] for gpu in self._checked):
            ours[flags.TRITON_GEMM] = "false"
        if tools := libraries.own_tools():
            ours[flags.CUDA_DATA] = str(tools)
            chose_own = flags.CUDA_DATA in flags.of_user(flags.XLA)
            if self._settings["takes_ptxas_from_path"] and not chose_own:
                # That folder holds nothing else.
                os.putenv("PATH", os.pathsep.join([str(tools / "bin"), *os.get_exec_path()]))
        if self.caches and (folder := self.caches.tuning_folder()):
            early = self._settings["reads_xla_flags_early"]
            ours[flags.EXPERIMENTAL_TUNING if early else flags.TUNING] = folder
        flags.offer(flags.XLA, ours, self._known_flags)
        self._xla_flags_are = "offered"

    def _settle_xla_flags(self) -> None:
        self._xla_flags_are = "read"
        if flags.have_xla_read():
            flags.withdraw(flags.XLA)

    def _before_compiling(self) -> None:
        if self._xla_flags_are == "offered":
            # The program may have set its own since the devices were made.
            self._offer_xla_flags()
            self._settle_xla_flags()
        if self.caches:
            self.caches.may_compile(self._choices)

    def _session(
        self,
        original: Method,
        session: Any,
        target: Any = "",
        graph: Any = None,
        config: Any = None,
    ) -> None:
        if target or not getattr(config, "device_count", {}).get("GPU", 1):
            original(session, target, graph, config)
            return
        if options := str(getattr(config, "gpu_options", "")):
            self._choices["session"] = options
        self._making_devices(original, session, target, graph, config)
        self._before_compiling()

    def _adding_function(self, original: Method, context: Any, function: Any) -> Any:
        context.ensure_initialized()  # As the original does, and it must come first.
        self._before_compiling()
        return original(context, function)

    def _switch(self, name: str, original: Method, enabled: bool) -> None:
        self._choices[name] = bool(enabled)
        if self.caches:
            self.caches.follow(self._choices)
        original(enabled)

    def _gpu_options(self, original: Method, context: Any) -> Any:
        options = original(context)
        # The variable wins either way. TensorFlow warns only if the option disagrees with it.
        forced = os.environ.get("TF_FORCE_GPU_ALLOW_GROWTH") == "true"
        if forced and False not in context._memory_growth_map.values():
            options.allow_growth = True
        return options

    def _reduction(self, original: Method, strategy: Any) -> Any:
        if any(gpu[0] in self._settings["nccl_fails_on"] for gpu in self._gpus()):
            # TensorFlow's own choice for virtual GPUs, where NCCL cannot run either.
            collective = import_module(f"{_PYTHON}.distribute.collective_util")
            ring = collective.CommunicationImplementation.RING
            strategy._communication_options = collective.Options(implementation=ring)
        return original(strategy)

    def _gpus(self) -> set[Version]:
        """Return the capabilities of the GPUs that the program has not hidden."""
        visible = _context().get_visible_devices("GPU")
        for device in set(visible) - self._capabilities.keys():
            details = _context().get_device_details(device)
            self._capabilities[device] = details.get("compute_capability", ())
        return {self._capabilities[device] for device in visible} - {()}

    def _name_those_not_native(self, gpus: set[Version]) -> None:
        for gpu in sorted(gpus):
            if gpu[0] in self._settings["not_native"]:
                say(f"this TensorFlow lacks native kernels for compute capability {dotted(gpu)}.")


def _context() -> Any:
    return import_module(f"{_PYTHON}.eager.context").context()


def _wrap(function: str, wrapper: Method) -> bool:
    """Have one of TensorFlow's functions call `wrapper`, with the original as its first argument.

    Return whether it exists: a fork or a later release may lack it, and must still import.
    """
    module, _, path = f"{_PYTHON}.{function}".partition(":")
    inside, _, name = path.rpartition(".")
    try:
        owner = pkgutil.resolve_name(f"{module}:{inside}")
        original = getattr(owner, name)
    except (ImportError, AttributeError):
        return False

    @functools.wraps(original)
    def wrapped(*arguments: Any, **keywords: Any) -> Any:
        return wrapper(original, *arguments, **keywords)

    setattr(owner, name, wrapped)
    return True
