"""Gives TensorFlow its own CUDA libraries, and checks those that it shares with torch or JAX.

A process has one library of each name, and the first to be loaded serves everyone.
"""

import ctypes
import os
import re
import sys
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from .settings import YES, Settings, Version, dotted, numbers, say

# What XLA needs of a CUDA toolkit.
TOOLS = ("bin/ptxas", "nvvm/libdevice/libdevice.10.bc")
# Beside `tensorflow`. Here `fix` puts NVIDIA's packages that torch needs at other versions.
APART = "tf_blackwell_cuda"

_CUDA = 12
_RUNTIME, _CUDNN, _CUSOLVER = "libcudart.so.12", "libcudnn.so.9", "libcusolver.so.11"
_NVRTC = "libnvrtc.so.12"
# Each comes after those that it needs.
_OF_THE_TOOLKIT = (
    "libnvJitLink.so.12",
    "libcublasLt.so.12",
    "libcublas.so.12",
    "libcusparse.so.12",
    _CUSOLVER,
    "libcufft.so.11",
)
_SITE = Path(__file__).parents[2]
_PIPS_NVIDIA = _SITE / "nvidia"
_IMAGES_NVIDIA = Path("/opt/tf-blackwell/cuda/nvidia")
_IMPORT_ORDER = "Begin the program with `import tensorflow` and then `import torch`"
_OVERRIDE = "TF_BLACKWELL_ANY_LIBRARIES"


class Shared:
    """Notes what was loaded before TensorFlow, and watches for a torch that comes after it."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        # torch makes its CUDA runtime global, and TensorFlow's calls are then bound to that one.
        self._runtime = _major_cuda(None, "cudaRuntimeGetVersion") or _CUDA
        # Our cuSOLVER does not load on an older cuBLAS, and TensorFlow would then run on CPU.
        if cublas := _loaded_from("libcublas.so.12"):
            load(_CUSOLVER, cublas.parent.parent.parent)
        load(_RUNTIME)
        if "torch" not in sys.modules:
            sys.meta_path.insert(0, _TorchWatcher(settings))

    def check(self, gpus: set[Version]) -> None:
        """Stop if TensorFlow cannot be trusted on these GPUs with the libraries that it got."""
        if self._runtime != _CUDA:
            _stop(
                f"TensorFlow is for CUDA {_CUDA} and cuDNN {self._settings['cudnn']}, but an "
                f"earlier import bound it to CUDA {self._runtime}, with "
                f"{_loaded_cudnn() or 'no cuDNN'}. {_IMPORT_ORDER}"
            )
        _check_cudnn(self._settings, gpus)


def load_own() -> None:
    """Load TensorFlow's libraries. Its own search misses some, and prefers the host's toolkit."""
    for name in (*_OF_THE_TOOLKIT, _CUDNN):
        load(name)
    # These are seldom used, and are found when they are, unless their folders are unusual.
    for name in ("libnccl.so.2", "libcupti.so.12", "libnvshmem_host.so.3"):
        if any((_SITE / APART).glob(f"nvidia/*/lib/{name}")):
            load(name)
    searched = filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(":"))
    if (_SITE / APART).exists() or any(os.access(f"{f}/{_NVRTC}", os.R_OK) for f in searched):
        load(_NVRTC)


def load(name: str, packages: Path | None = None) -> bool:
    """Load a library from NVIDIA's packages, or else by its name. Return whether it is loaded."""
    own = files_of(name, [packages] if packages else folders_for(_SITE))
    # By its path, a library that the process has already would be loaded a second time.
    by_name_first = _loaded_from(name) or (_is_overridden() and not packages)
    for candidate in [name, *own] if by_name_first else [*own, name]:
        with suppress(OSError):
            ctypes.CDLL(str(candidate))
            return True
    return False


def files_of(name: str, folders: list[Path]) -> list[Path]:
    """Return a library's files. CUDA 13's lie in `cu13`, some of them under the same names."""
    paths = (path for folder in folders for path in folder.glob(f"*/lib/{name}"))
    return [path for path in paths if not re.fullmatch(r"cu[0-9]+", path.parents[1].name)]


def own_tools() -> Path | None:
    """Return the folder of the ptxas and libdevice that were installed with TensorFlow."""
    folders = (folder / "cuda_nvcc" for folder in folders_for(_SITE))
    return next((f for f in folders if all((f / name).exists() for name in TOOLS)), None)


def folders_for(site: Path) -> list[Path]:
    """Return where the TensorFlow in that folder of packages has NVIDIA's, in order."""
    own = [folder for folder in (site / APART / "nvidia", site / "nvidia") if folder.is_dir()]
    return own or [_IMAGES_NVIDIA]


def _is_overridden() -> bool:
    return os.environ.get(_OVERRIDE, "").strip().lower() in YES


def _loaded_from(name: str) -> Path | None:
    """Return the file of a library, if the process has it already."""
    try:
        handle = ctypes.CDLL(name, os.RTLD_NOLOAD)._handle
    except OSError:
        return None
    # A handle points at glibc's `struct link_map`, whose second field is the path.
    path = ctypes.c_char_p.from_address(handle + ctypes.sizeof(ctypes.c_void_p)).value
    return Path(os.fsdecode(path or b"")).resolve()


def _major_cuda(library: str | None, function: str) -> int | None:
    version = ctypes.c_int()
    with suppress(AttributeError):
        ctypes.CDLL(library)[function](ctypes.byref(version))
    return version.value // 1000 or None


class _Cudnn(NamedTuple):
    path: Path
    version: Version
    cuda: int

    def __str__(self) -> str:
        return f"cuDNN {dotted(self.version)} for CUDA {self.cuda}, from {self.path.parent}"


def _loaded_cudnn() -> _Cudnn | None:
    if not (path := _loaded_from(_CUDNN)):
        return None
    library = ctypes.CDLL(_CUDNN)
    number = library.cudnnGetVersion()
    version = (number // 10000, number // 100 % 100, number % 100)
    return _Cudnn(path, version, library.cudnnGetCudartVersion() // 1000)


def _check_cudnn(settings: Settings, gpus: set[Version]) -> None:
    """Stop if something has given TensorFlow a bad cuDNN in place of its own."""
    if not (loaded := _loaded_cudnn()):
        return
    series, own = loaded.version[:2], settings["cudnn"]
    reasons = [
        fault["reason"]
        for fault in settings["cudnn_faults"]
        if numbers(fault["first"]) <= series <= numbers(fault["last"])
        and (not fault["gpus"] or any(dotted(gpu) in fault["gpus"] for gpu in gpus))
    ]
    if (series, loaded.cuda) == (numbers(own), _CUDA):
        if reasons:
            say(f"cuDNN {own}, which this TensorFlow was built to use, {reasons[0]}.")
        return
    if loaded.cuda > (_major_cuda("libcuda.so.1", "cuDriverGetVersion") or _CUDA):
        reasons.append(f"for CUDA {loaded.cuda} cannot run on this driver")
    found = f"TensorFlow's own cuDNN is {own} for CUDA {_CUDA}, but this process has {loaded}"
    if not reasons:
        if loaded.cuda != _CUDA:
            say(f"{found}. No fault is known in that pairing, but it is unproven.")
        return
    has_one_apart = (_SITE / APART / "nvidia/cudnn").exists()
    if loaded.path.is_relative_to(_PIPS_NVIDIA.resolve()) and not has_one_apart:
        fix = (
            f"Run `pip install --force-reinstall --no-deps 'nvidia-cudnn-cu12=={own}.*'`, or "
            "`tf-blackwell fix`, which leaves torch its own"
        )
    elif "torch" in sys.modules:
        fix = _IMPORT_ORDER
    else:
        fix = "Keep that folder out of LD_LIBRARY_PATH, and let TensorFlow use its GPU first"
    _stop(f"{found}. {dotted(series)} {reasons[0]}. {fix}")


class _TorchWatcher:
    """An import hook that only settles which libraries are shared, before torch loads its own."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._has_run = False

    def find_spec(self, name: str, *_: object) -> None:
        # Libraries ask for "torch" just to see if it is there. Only torch asks for a part of it.
        if name.startswith("torch.") and name != "torch.version" and not self._has_run:
            self._share_the_newer_libraries()
            self._has_run = True

    def _share_the_newer_libraries(self) -> None:
        from importlib import metadata  # Slow to import.

        torch = next(iter(metadata.distributions(name="torch")), None)
        requirements = " ".join((torch and torch.requires) or [])
        if not (pin := re.search(r"nvidia-cudnn-cu\d+ ?\(?==(9\.\d+)", requirements)):
            return
        if (loaded := _loaded_cudnn()) and loaded.version[:2] < numbers(pin[1]):
            _stop(f"torch needs cuDNN {pin[1]}, but this process has {loaded}. {_IMPORT_ORDER}")
        if numbers(pin[1]) <= numbers(self._settings["cudnn"]):
            load(_CUDNN)
        if numbers(import_module("torch.version").cuda or "0") <= numbers(self._settings["cuda"]):
            for name in _OF_THE_TOOLKIT:
                load(name)


def _stop(complaint: str) -> None:
    if not _is_overridden():
        # Not an ImportError, which libraries that can do without a framework would hide.
        raise RuntimeError(f"tf-blackwell: {complaint}. To go on regardless, set {_OVERRIDE}=1.")
    say(f"{complaint}.")
