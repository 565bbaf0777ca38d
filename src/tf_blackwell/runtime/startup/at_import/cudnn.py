"""Chooses and checks the cuDNN that TensorFlow shares with torch or JAX.

A process has one library of each name, and the first to be loaded serves everyone.
"""

import ctypes
import re
import sys
from importlib import import_module

from . import libraries
from .libraries import ANY_LIBRARIES, APART, SITE
from .settings import YES, Settings, Version, answer, dotted, numbers, say


def check(settings: Settings, gpus: set[Version]) -> None:
    """Stop if something has replaced TensorFlow's cuDNN with one that crashes on these GPUs."""
    cudnn, major = settings["toolkit"]["libraries"]["cudnn"], settings["toolkit"]["major"]
    if not (path := libraries.loaded_from(cudnn["file"])):
        return
    library, driver = ctypes.CDLL(cudnn["file"]), ctypes.c_int()
    ctypes.CDLL(libraries.DRIVER).cuDriverGetVersion(ctypes.byref(driver))
    number, cuda = library.cudnnGetVersion(), library.cudnnGetCudartVersion() // 1000
    series, own = (number // 10000, number // 100 % 100), settings["cudnn"]
    faults = [
        (fault["crash"], fault["reason"])
        for fault in settings["cudnn_faults"]
        if numbers(fault["first"]) <= series <= numbers(fault["last"])
        and (not fault["gpus"] or any(dotted(gpu) in fault["gpus"] for gpu in gpus))
    ]
    if cuda > driver.value // 1000:
        faults.append((True, f"for CUDA {cuda} cannot run on this driver"))
    if not faults:
        return
    crashes, reason = max(faults, key=lambda fault: fault[0])
    if (series, cuda) == (numbers(own), major):
        say(f"cuDNN {own}, which this TensorFlow was built to use, {reason}.")
        return
    has_one_apart = (SITE / APART / "nvidia/cudnn").exists()
    if path.is_relative_to((SITE / "nvidia").resolve()) and not has_one_apart:
        fix = (
            f"Run `pip install --force-reinstall --no-deps '{cudnn['package']}=={own}.*'`, or "
            "`tf-blackwell fix`, which leaves torch its own"
        )
    elif "torch" in sys.modules:
        fix = "Begin the program with `import tensorflow` and then `import torch`"
    else:
        fix = "Keep that folder out of LD_LIBRARY_PATH, and let TensorFlow use its GPU first"
    _complain(
        f"TensorFlow's own cuDNN is {own} for CUDA {major}, but this process has cuDNN "
        f"{dotted((*series, number % 100))} for CUDA {cuda}, from {path.parent}. "
        f"{dotted(series)} {reason}. {fix}",
        stop=crashes,
    )


class TorchWatcher:
    """An import hook that loads TensorFlow's libraries just before torch loads older ones."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._has_run = settings, False

    def find_spec(self, name: str, *_: object) -> None:
        # Libraries ask for "torch" just to see if it is there. Only torch asks for a part of it.
        if name.startswith("torch.") and name != "torch.version" and not self._has_run:
            self._has_run = True
            self._load_those_that_are_newer()

    def _load_those_that_are_newer(self) -> None:
        from importlib import metadata  # Slow to import.

        torch = next(iter(metadata.distributions(name="torch")), None)
        requirements = " ".join((torch and torch.requires) or [])
        if not (pin := re.search(r"nvidia-cudnn-cu\d+ ?\(?==(9\.\d+)", requirements)):
            return
        cuda = import_module("torch.version").cuda or "0"
        for name, library in self._settings["toolkit"]["libraries"].items():
            theirs = pin[1] if name == "cudnn" else cuda
            ours = self._settings["cudnn"] if name == "cudnn" else self._settings["cuda"]
            if library["use"] != "optional" and numbers(theirs) <= numbers(ours):
                libraries.load(library["file"])


def _complain(complaint: str, *, stop: bool) -> None:
    if stop and answer(ANY_LIBRARIES) not in YES:
        # Not an ImportError, which libraries that can do without a framework would hide.
        raise RuntimeError(
            f"tf-blackwell: {complaint}. To go on regardless, set {ANY_LIBRARIES}=1."
        )
    say(f"{complaint}.")
