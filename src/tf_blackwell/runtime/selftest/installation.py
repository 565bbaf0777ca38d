"""Checks that CUDA is where TensorFlow and XLA look for it. They need no GPU."""

import ctypes
import re
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from tf_blackwell.runtime.selftest.check import CheckOutput, FailedError, Target, require
from tf_blackwell.runtime.selftest.manifest import claims
from tf_blackwell.runtime.startup.at_import.libraries import files_of, folders_for

# If one of these does not load, TensorFlow logs a warning and runs on CPU, or fails at first use.
# Each comes after those that it needs.
LIBRARIES = {
    "cuda-runtime": "libcudart.so.12",
    "nvjitlink": "libnvJitLink.so.12",
    "cublaslt": "libcublasLt.so.12",
    "cublas": "libcublas.so.12",
    "cudnn": "libcudnn.so.9",
    "cufft": "libcufft.so.11",
    "cupti": "libcupti.so.12",
    "curand": "libcurand.so.10",
    "cusparse": "libcusparse.so.12",
    "cusolver": "libcusolver.so.11",
    "nccl": "libnccl.so.2",
    "cuda-nvrtc": "libnvrtc.so.12",
}
_NVIDIA = Path("/opt/tf-blackwell/cuda/nvidia")
_CUDA_ROOT = Path("/usr/local/cuda")
_EMPTY_KERNEL = ".version 7.0\n.target sm_70\n.address_size 64\n.visible .entry nothing() { ret; }"


def libraries(target: Target) -> CheckOutput:
    """Check that NVIDIA's libraries load by name, from the image, at their pinned versions."""
    loaded, site = {}, target.manifest.site
    folders = folders_for(Path(site)) if site else [_NVIDIA]
    for package, name in LIBRARIES.items():
        # In a mended environment, the start-up code loads them by their paths.
        paths = files_of(name, folders) if site else []
        try:
            loaded[package] = ctypes.CDLL(str(paths[0]) if paths else name)
        except OSError as error:
            complaint = f"{name} does not load by its name: {error}"
            raise FailedError(complaint, "gpu-libraries-missing") from error
    pins = target.manifest.nvidia_packages
    for package, actual in _versions(loaded):
        pinned = pins[f"nvidia-{package}-cu12"]
        expected = tuple(map(int, pinned.split(".")))[: len(actual)]
        complaint = f"{package} is {'.'.join(map(str, actual))}, and the image says {pinned}"
        too_old = package == "cudnn" and actual < expected
        require(actual == expected, complaint, "cudnn-too-old" if too_old else None)
    mapped = set(re.findall(r"/.*", Path("/proc/self/maps").read_text()))
    for path in map(Path, mapped):
        if path.name.startswith(tuple(LIBRARIES.values())):
            is_own = any(path.is_relative_to(folder.resolve()) for folder in folders)
            require(is_own, f"{path} shadows TensorFlow's own library")
    return CheckOutput(f"{len(loaded)} libraries, with cuDNN {pins['nvidia-cudnn-cu12']}")


def _versions(loaded: dict[str, ctypes.CDLL]) -> Iterator[tuple[str, tuple[int, ...]]]:
    """Yield the version that each library's code reports; metadata outlives overwritten files."""
    first, second = ctypes.c_int(), ctypes.c_int()
    for package in ("cudnn", "cublas", "cufft", "curand", "cusolver", "cusparse"):
        parts = []
        for major_minor_or_patch in range(3):
            loaded[package][f"{package}GetProperty"](major_minor_or_patch, ctypes.byref(first))
            parts.append(first.value)
        yield package, tuple(parts)
    loaded["nccl"].ncclGetVersion(ctypes.byref(first))
    yield "nccl", (first.value // 10000, first.value // 100 % 100, first.value % 100)
    loaded["cuda-runtime"].cudaRuntimeGetVersion(ctypes.byref(first))
    yield "cuda-runtime", (first.value // 1000, first.value % 1000 // 10)
    for package, function in (("cuda-nvrtc", "nvrtcVersion"), ("nvjitlink", "nvJitLinkVersion")):
        loaded[package][function](ctypes.byref(first), ctypes.byref(second))
        yield package, (first.value, second.value)


def ptxas(target: Target) -> CheckOutput:
    """Check that XLA finds the pinned ptxas. With an old one, inference works, training fails."""
    pinned = target.manifest.nvidia_packages["nvidia-cuda-nvcc-cu12"]
    Path("empty.ptx").write_text(_EMPTY_KERNEL)
    own = f"{_cuda_root(target)}/bin/ptxas"
    for name in [own] if target.manifest.site else ["ptxas", own]:
        if not (tool := shutil.which(name)):
            raise FailedError(f"{name} cannot be found or run", "ptxas-missing")
        for gpu in filter(None, {*claims(target.manifest.labels), target.capability}):
            result = subprocess.run([tool, f"-arch={gpu.sm}", "empty.ptx"])
            require(result.returncode == 0, f"XLA would use {tool}, which cannot target {gpu}")
        banner = subprocess.run([tool, "--version"], capture_output=True, text=True).stdout
        require(f"V{pinned}" in banner, f"XLA would use {tool}, which is not version {pinned}")
    return CheckOutput(pinned)


def libdevice(target: Target) -> CheckOutput:
    path = _cuda_root(target) / "nvvm/libdevice/libdevice.10.bc"
    is_bitcode = path.is_file() and path.read_bytes().startswith(b"BC")
    require(is_bitcode, f"{path} is missing or damaged", "libdevice-missing")
    return CheckOutput()


def _cuda_root(target: Target) -> Path:
    if not target.manifest.site:
        return _CUDA_ROOT
    roots = [folder / "cuda_nvcc" for folder in folders_for(Path(target.manifest.site))]
    return next(filter(Path.is_dir, roots), roots[-1])
