"""Retargeting and auditing the default row's wheel."""

import os
import resource
import subprocess
import sys
import zipfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

from benchmarks.measure import TOOL, Result, seconds, seconds_and_peak_gb
from tf_blackwell.core.console import step
from tf_blackwell.host import pip, resources
from tf_blackwell.host.storage import cache_dir, scratch_dir
from tf_blackwell.kernels.library import find_sites, is_library
from tf_blackwell.kernels.ptx import Ptx
from tf_blackwell.locks.store import Locks
from tf_blackwell.matrix.compatibility import toolchain_requirements
from tf_blackwell.matrix.load import load_matrix
from tf_blackwell.wheels.archive import unpack

ROW = load_matrix(resources.MATRIX)[0]

_REZIP = """
import pathlib, sys, zipfile
root = pathlib.Path(sys.argv[2])
zipfile.ZipFile(sys.argv[1]).extractall(root)
with zipfile.ZipFile(root.with_suffix(".zip"), "w", zipfile.ZIP_DEFLATED) as archive:
    for path in root.rglob("*"):
        archive.write(path, path.relative_to(root))
"""


def retarget() -> Iterator[Result]:
    wheel, baseline = official_wheel(), ptxas_seconds()
    step("Retargeting with an empty cache, and then with a full one")
    with scratch_dir() as work:
        (work / "tools").symlink_to(cache_dir("tools"))
        env = os.environ | {"TF_BLACKWELL_CACHE": str(work)}
        arguments = ["retarget", str(wheel), "--cc=12.0", f"--output={work}"]
        cold, peak = seconds_and_peak_gb(arguments, env=env)
        yield Result("Cold retarget", cold, "ptxas CPU time / cores", baseline, 1.15)
        yield Result("Its memory, besides ptxas", peak, "The limit", 2, 1, "GB")
        warm = seconds([*TOOL, *arguments], env=env)
        rezip = seconds([sys.executable, "-c", _REZIP, wheel, work / "unzipped"])
        yield Result("Warm retarget", warm, "zipfile out and in", rezip, 0.5)


def audit() -> Iterator[Result]:
    """Of the official wheel, where every fatbin is named because none is native."""
    tools = pip.install_tools(["nvidia-cuda-cuobjdump==13.5.76"])
    with scratch_dir() as root:
        unpack(official_wheel(), root)
        ours = seconds([*TOOL, "audit", root, "--cc=12.0"], repeats=5, status=1)
        libraries = [path for path in root.rglob("*") if is_library(path.name)]
        # It fails on a library that has no kernels.
        loop = ["sh", "-c", 'for library; do "$0" -lelf "$library" || :; done']
        theirs = seconds([*loop, tools / "nvidia/cu13/bin/cuobjdump", *libraries], repeats=5)
    yield Result("audit", ours, "cuobjdump -lelf", theirs, 1)


@cache
def ptxas_seconds() -> float:
    """Its CPU time for each distinct PTX once, divided by the cores."""
    step("Timing ptxas alone")
    tools = pip.install_tools(toolchain_requirements(ROW.cuda_release))
    ptxas, cores = tools / "nvidia/cuda_nvcc/bin/ptxas", len(os.sched_getaffinity(0))
    with scratch_dir() as root, zipfile.ZipFile(official_wheel()) as wheel:
        wheel.extractall(root, [name for name in wheel.namelist() if is_library(name)])
        texts = {Ptx.from_entry(site.fatbin.ptx[0]).text for site in find_sites(root)}

        def assemble(number: int, text: bytes) -> None:
            (root / f"{number}.ptx").write_bytes(text)
            command = [str(ptxas), "-arch=sm_120", "-o", f"{number}.cubin", f"{number}.ptx"]
            subprocess.run(command, cwd=root, check=True, capture_output=True)

        before = _cpu_seconds_of_children()
        with ThreadPoolExecutor(cores) as pool:
            list(pool.map(assemble, range(len(texts)), texts))
        return (_cpu_seconds_of_children() - before) / cores


def _cpu_seconds_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def official_wheel() -> Path:
    return pip.download_wheel(Locks(resources.MATRIX, [ROW]).plan(ROW).official_wheel, ROW.python)
