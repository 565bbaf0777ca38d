"""Checks that CUDA is where TensorFlow and XLA look for it. They need no GPU."""

import ctypes
import os
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path

from tf_blackwell.kernels.ptxas import version_of
from tf_blackwell.runtime.selftest.check import CheckOutput, FailedError, Target, require
from tf_blackwell.runtime.selftest.manifest import claims
from tf_blackwell.runtime.startup.at_import.libraries import files_of, find_tool, folders_for

_EMPTY_KERNEL = ".version 7.0\n.target sm_70\n.address_size 64\n.visible .entry nothing() { ret; }"


def libraries(target: Target) -> CheckOutput:
    """Check that NVIDIA's libraries load from TensorFlow's folders, at their pinned versions."""
    toolkit, pins, site = target.manifest.toolkit, target.manifest.nvidia_packages, _site(target)
    # If one of these does not load, TensorFlow warns and runs on CPU, or fails at its first use.
    wanted = {name: each for name, each in toolkit["libraries"].items() if each["package"] in pins}
    loaded, folders = {}, folders_for(site)
    for name, library in wanted.items():
        # In a mended environment, the start-up code loads them by their paths.
        paths = files_of(library["file"], folders) if site else []
        try:
            loaded[name] = ctypes.CDLL(str(paths[0]) if paths else library["file"])
        except OSError as error:
            complaint = f"{library['file']} does not load by its name: {error}"
            raise FailedError(complaint, "gpu-libraries-missing") from error
    for name, actual in _versions(loaded):
        pinned = pins[wanted[name]["package"]]
        expected = tuple(map(int, pinned.split(".")))[: len(actual)]
        complaint = f"{name} is {'.'.join(map(str, actual))}, and should be {pinned}"
        too_old = name == "cudnn" and actual < expected
        require(actual == expected, complaint, "cudnn-too-old" if too_old else None)
    mapped = set(re.findall(r"/.*", Path("/proc/self/maps").read_text()))
    for path in map(Path, mapped):
        if path.name.startswith(tuple(library["file"] for library in wanted.values())):
            is_own = any(path.is_relative_to(folder.resolve()) for folder in folders)
            require(is_own, f"{path} shadows TensorFlow's own library")
    return CheckOutput(f"{len(loaded)} libraries, with cuDNN {pins[wanted['cudnn']['package']]}")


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
    pinned = target.manifest.nvidia_packages[target.manifest.toolkit["tools_package"]]
    Path("empty.ptx").write_text(_EMPTY_KERNEL)
    tool = _first_found("ptxas", target)
    require(os.access(tool, os.X_OK), f"{tool} cannot be run", "ptxas-missing")
    for gpu in filter(None, {*claims(target.manifest.labels), target.capability}):
        result = subprocess.run([tool, f"-arch={gpu.sm}", "empty.ptx"])
        require(result.returncode == 0, f"XLA would use {tool}, which cannot target {gpu}")
    version = version_of(tool)
    require(version == pinned, f"XLA would use {tool}, which is not version {pinned}")
    return CheckOutput(pinned)


def libdevice(target: Target) -> CheckOutput:
    path = _first_found("libdevice", target)
    require(path.read_bytes().startswith(b"BC"), f"{path} is damaged", "libdevice-missing")
    return CheckOutput()


def _first_found(tool: str, target: Target) -> Path:
    found = find_tool(tool, target.manifest.toolkit, _site(target))
    require(found, f"{tool} cannot be found", f"{tool}-missing")
    return found[0]


def _site(target: Target) -> Path | None:
    return Path(target.manifest.site) if target.manifest.site else None
