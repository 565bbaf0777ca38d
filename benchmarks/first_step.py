"""The first step after the import, beside stock TensorFlow, on the stand-in device."""

import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from pathlib import Path
from statistics import median
from typing import Any

from uv import find_uv_bin

from benchmarks.measure import TOOL, Result
from benchmarks.retargeting import ROW
from tf_blackwell.core.console import step
from tf_blackwell.host import resources
from tf_blackwell.host.storage import scratch_dir
from tf_blackwell.locks.store import Locks

# The most that a second run may take, as a share of stock's.
_GOALS = {"eager": 1 / 2, "dense": 1 / 4, "transformer": 1 / 15, "large": 1 / 15}
# A first run does stock's work, so this allows only for the noise of one measurement.
_FIRST_RUN_GOAL = 1.05
_WITHOUT_TRITON = {"XLA_FLAGS": "--xla_gpu_enable_triton_gemm=false"}
_OUR_PART_OF_THE_IMPORT = """
import sys, time
started = time.process_time()
import tensorflow as tf
whole = time.process_time() - started
for name in [name for name in sys.modules if "_tf_blackwell" in name]:
    del sys.modules[name]
started = time.process_time()
from tensorflow._tf_blackwell import Startup
Startup(tf._startup._settings, tf._startup._known_flags).finish()
print(time.process_time() - started, whole)
"""

# Given a job and a folder for compiled kernels, it returns the CPU-seconds of the first step.
Runner = Callable[[str, Path], float]


def first_step() -> Iterator[Result]:
    stand_in: Any = import_module("tests.support.stand_in")
    subprocess.run([*TOOL, "build", "--cc=12.0", "--cpu"], check=True)
    with scratch_dir() as work:
        (work / "device").mkdir()
        device = stand_in.build(work / "device")
        variables = stand_in.variables(device, "/dev/null", stand_in.cards("12.0"))
        program = stand_in.PROGRAMS / "first_step.py"
        wheel = _output([*TOOL, "wheel", "--cc=12.0", f"--output={work}"]).strip()
        ours = _venv(work / "ours", f"{wheel}[and-cuda]")
        stock = _venv(work / "stock", f"tensorflow[and-cuda]=={ROW.tensorflow}")
        # Without this, stock 2.21 finds no GPU.
        search = os.pathsep.join(map(str, [device, *work.glob("stock/lib/*/*/nvidia/*/lib")]))
        in_stock = partial(_in_venv, stock, program, variables | {"LD_LIBRARY_PATH": search})
        runners: dict[str, Runner] = {
            "image": partial(_in_image, program, variables, device),
            "wheel": partial(_in_venv, ours, program, variables),
        }
        part, whole = map(float, _output([ours, "-c", _OUR_PART_OF_THE_IMPORT]).split())
        yield Result("The start-up code", 1e3 * part, "import tensorflow", 1e3 * whole, 0.02, "ms")
        for job, goal in _GOALS.items():
            step(f"Timing {job} on the stand-in device")
            theirs = median(in_stock(job, work) for _ in range(3 if goal > 0.1 else 1))
            result = partial(Result, baseline="Stock", baseline_value=theirs, unit="CPU-s")
            for name, run in runners.items():
                cache = work / f"{job}-{name}"
                yield result(f"{job}, {name}, first run", run(job, cache), goal=_FIRST_RUN_GOAL)
                again = median(run(job, cache) for _ in range(3))
                yield result(f"{job}, {name}, second run", again, goal=goal)
            if job == "transformer":
                by_cublas = _in_venv(ours, program, variables | _WITHOUT_TRITON, job, work / "new")
                yield result(f"{job}, first run without Triton", by_cublas, goal=None)


def _venv(folder: Path, requirement: str) -> Path:
    """Install with the row's Keras and NumPy, so that only TensorFlow differs."""
    pins = [line.split()[0] for line in Locks(resources.MATRIX, [ROW]).dependencies(ROW) or ()]
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    install = [find_uv_bin(), "pip", "install", "--quiet", "--compile-bytecode"]
    subprocess.run([*install, f"--python={folder}", requirement, *pins], check=True)
    return folder / "bin/python"


def _in_venv(python: Path, program: Path, variables: dict[str, str], job: str, to: Path) -> float:
    variables = variables | {"TF_BLACKWELL_KERNEL_CACHE": str(to), "PATH": os.defpath}
    return float(_output([python, program, job], variables).split()[-1])


def _in_image(program: Path, variables: dict[str, str], device: Path, job: str, to: Path) -> float:
    """Run in a new container, as `run` starts it, with a folder in the volume's place."""
    to.mkdir(exist_ok=True)
    options = [f"--env={name}={value}" for name, value in variables.items()]
    options += [f"--volume={path}:{path}" for path in (device, program, to)]
    options += [f"--env=TF_BLACKWELL_KERNEL_CACHE={to}"]
    return float(_output([*TOOL, "run", "--cpu", *options, "python", program, job]).split()[-1])


def _output(command: list[str | Path], variables: dict[str, str] | None = None) -> str:
    result = subprocess.run(
        command, env=variables, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    if result.returncode:
        sys.exit(f"error: {command} exited with {result.returncode}:\n{result.stderr[-2000:]}")
    return result.stdout
