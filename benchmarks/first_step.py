"""The first step after the import, beside stock TensorFlow.

It uses this machine's first GPU and the wall clock. With no GPU, it uses the stand-in device and
counts CPU time.
"""

import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from pathlib import Path
from statistics import median
from typing import Any

from uv import find_uv_bin

from benchmarks.measure import TOOL, Result
from benchmarks.retargeting import ROW
from tf_blackwell.core.console import step
from tf_blackwell.core.gpus import Gpu, host_gpus
from tf_blackwell.host import resources
from tf_blackwell.host.storage import scratch_dir
from tf_blackwell.locks.store import Locks
from tf_blackwell.matrix.fit import supported

_PROGRAM = resources.MATRIX.parent / "tests/support/programs/first_step.py"
# This allows only for the noise of one measurement.
_NO_SLOWER = 1.05
# The most that a first and a second run may take on the stand-in, as shares of stock's time.
_GOALS = {
    "eager": (_NO_SLOWER, 1 / 2),
    "dense": (_NO_SLOWER, 1 / 4),
    "transformer": (1 / 5, 1 / 13.8),
    "large": (1 / 5, 1 / 8.4),
}
_OUR_PART_OF_THE_IMPORT = """
import sys, time
started = time.process_time()
import tensorflow as tf
whole = time.process_time() - started
for name in [name for name in sys.modules if "_tf_blackwell" in name]:
    del sys.modules[name]
started = time.process_time()
from tensorflow._tf_blackwell import Startup
Startup(tf._startup.settings).after_import()
print(time.process_time() - started, whole)
"""

# Given a job and a folder for compiled kernels, it returns the time of the first step.
Runner = Callable[[str, Path], float]


@dataclass(frozen=True)
class _Device:
    """A GPU or, with None, the stand-in, and what a process needs to use it."""

    gpu: Gpu | None
    variables: dict[str, str]
    options_of_run: list[str]

    def time_in(self, output: str) -> float:
        cpu_seconds, seconds = map(float, output.split()[-2:])
        return seconds if self.gpu else cpu_seconds


def first_step() -> Iterator[Result]:
    with scratch_dir() as work:
        device = _device(work)
        capability = f"--cc={device.gpu.capability if device.gpu else 12.0}"
        subprocess.run([*TOOL, "build", capability, "--cpu"], check=True)
        wheel = _output([*TOOL, "wheel", capability, f"--output={work}"]).strip()
        ours = _venv(work / "ours", f"{wheel}[and-cuda]")
        stock = _venv(work / "stock", f"tensorflow[and-cuda]=={ROW.tensorflow}")
        # Without this, stock 2.21 finds no GPU.
        folders = [
            device.variables.get("LD_LIBRARY_PATH"),
            *work.glob("stock/lib/*/*/nvidia/*/lib"),
        ]
        search = {"LD_LIBRARY_PATH": os.pathsep.join(map(str, filter(None, folders)))}
        in_stock = partial(_in_venv, stock, replace(device, variables=device.variables | search))
        runners: dict[str, Runner] = {
            "image": partial(_in_image, device),
            "wheel": partial(_in_venv, ours, device),
        }
        part, whole = map(float, _output([ours, "-c", _OUR_PART_OF_THE_IMPORT]).split())
        yield Result("The start-up code", 1e3 * part, "import tensorflow", 1e3 * whole, 0.02, "ms")
        for job, goals in _GOALS.items():
            step(f"Timing {job} on {device.gpu or 'the stand-in device'}")
            repeats = range(3 if goals[0] == _NO_SLOWER else 1)
            theirs = median(in_stock(job, work / f"{job}-stock-{n}") for n in repeats)
            baseline, unit = (f"Stock on {device.gpu}", "s") if device.gpu else ("Stock", "CPU-s")
            result = partial(Result, baseline=baseline, baseline_value=theirs, unit=unit)
            first_goal, second_goal = (_NO_SLOWER, _NO_SLOWER) if device.gpu else goals
            for name, run in runners.items():
                first = median(run(job, work / f"{job}-{name}-{n}") for n in repeats)
                yield result(f"{job}, {name}, first run", first, goal=first_goal)
                again = median(run(job, work / f"{job}-{name}-0") for _ in range(3))
                yield result(f"{job}, {name}, second run", again, goal=second_goal)


def _device(work: Path) -> _Device:
    if gpus := supported(host_gpus()):
        return _Device(gpus[0], {"CUDA_VISIBLE_DEVICES": gpus[0].uuid}, [f"--gpu={gpus[0].uuid}"])
    stand_in: Any = import_module("tests.support.stand_in")
    (work / "device").mkdir()
    folder = stand_in.build(work / "device")
    variables = stand_in.variables(folder, "/dev/null", stand_in.cards("12.0"))
    return _Device(None, variables, ["--cpu", f"--volume={folder}:{folder}"])


def _venv(folder: Path, requirement: str) -> Path:
    """Install with the row's Keras and NumPy, so that only TensorFlow differs."""
    pins = [line.split()[0] for line in Locks(resources.MATRIX, [ROW]).dependencies(ROW) or ()]
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    install = [find_uv_bin(), "pip", "install", "--quiet", "--compile-bytecode"]
    subprocess.run([*install, f"--python={folder}", requirement, *pins], check=True)
    return folder / "bin/python"


def _in_venv(python: Path, device: _Device, job: str, cache: Path) -> float:
    # Every cache lies under HOME, the driver's too.
    variables = device.variables | {"HOME": str(cache), "PATH": os.defpath}
    return device.time_in(_output([python, _PROGRAM, job], variables))


def _in_image(device: _Device, job: str, cache: Path) -> float:
    """Run in a new container, as `run` starts it, with a folder in the volume's place."""
    cache.mkdir(exist_ok=True)
    variables = device.variables | {"TF_BLACKWELL_KERNEL_CACHE": str(cache)}
    options = [*device.options_of_run, *(f"--env={n}={value}" for n, value in variables.items())]
    options += [f"--volume={path}:{path}" for path in (_PROGRAM, cache)]
    return device.time_in(_output([*TOOL, "run", *options, "python", _PROGRAM, job]))


def _output(command: list[str | Path], variables: dict[str, str] | None = None) -> str:
    result = subprocess.run(
        command, env=variables, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    if result.returncode:
        sys.exit(f"error: {command} exited with {result.returncode}:\n{result.stderr[-2000:]}")
    return result.stdout
