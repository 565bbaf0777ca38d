"""Builds the stand-in device of `device/`, runs programs on it, and reads its log.

It is not a GPU: it shows which code is loaded and launched, and computes nothing.
"""

import re
import shutil
import subprocess
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from tf_blackwell.core.capability import Capability
from tf_blackwell.host import pip

SOURCE = Path(__file__).with_name("device")
PROGRAMS = Path(__file__).with_name("programs")
CUDA_PACKAGES = ["nvidia-cuda-runtime-cu12==12.9.79", "nvidia-cuda-nvcc-cu12==12.9.86"]
NO_PTX = {"CUDA_DISABLE_PTX_JIT": "1"}


def build(folder):
    """Fills `folder` with what a driver installs, and with the library that redirects to it."""
    headers = [f"-I{path}" for path in pip.install_tools(CUDA_PACKAGES).glob("nvidia/*/include")]
    compiler = ["cc", "-shared", "-fPIC", "-O2", "-Wall", "-Werror", *headers]
    redirect = SOURCE / "redirect.c"
    device = sorted(set(SOURCE.glob("*.c")) - {redirect})
    # TensorFlow exports functions of the same names, which the device must not call.
    linking = ["-Wl,-soname,libcuda.so.1,-Bsymbolic"]
    subprocess.run([*compiler, *linking, *device, "-o", folder / "libcuda.so.1"], check=True)
    subprocess.run([*compiler, redirect, "-o", folder / "redirect.so"], check=True)
    (folder / "libnvidia-ml.so.1").symlink_to("libcuda.so.1")
    shutil.copy(SOURCE / "nvidia-smi", folder)
    for path in (folder, *folder.iterdir()):
        path.chmod(0o755)
    return folder


def cards(*capabilities):
    """A value for STAND_IN_GPUS."""
    return ";".join(f"Stand-in {text},{Capability.parse(text).arch},8000" for text in capabilities)


@dataclass(frozen=True)
class Rehearsal:
    """How a program ended on the stand-in device, and what the device was asked."""

    exit_code: int
    stdout: str
    stderr: str
    log: list[str]

    def events(self, kind):
        return [line.split()[1:] for line in self.log if line.startswith(f"{kind} ")]

    @property
    def loads(self):
        """How many pieces of code were `native`, `jit` and `refused`."""
        return Counter(verdict for verdict, _ in self.events("load"))

    @property
    def native_origins(self):
        """`fatbin` is a generated kernel, and `cubin` is from XLA or the run-time generator."""
        return {origin for verdict, origin in self.events("load") if verdict == "native"}

    @property
    def kernels(self):
        return {name for name, *_ in self.events("launch")}

    def succeeded(self):
        assert self.exit_code == 0, self.stderr[-4000:]
        return self


@dataclass(frozen=True)
class StandIn:
    folder: Path

    def global_runtime(self, folder, version):
        """Builds what the device lacks of a whole CUDA runtime, to be preloaded ahead of it.

        torch makes NVIDIA's runtime global, and a TensorFlow that is imported later then calls it
        directly. That runtime cannot use this driver.
        """

        def functions(library):
            listed = subprocess.check_output(["nm", "-D", "--defined-only", library], text=True)
            return set(re.findall(r" T (\w+)", listed))

        (real,) = pip.install_tools(CUDA_PACKAGES).glob("nvidia/*/lib/libcudart.so.12")
        lacking = functions(real) - functions(self.folder / "libcuda.so.1")
        source = "".join(f"int {name}(void) {{ return 0; }}\n" for name in lacking)
        source += f"int cudaRuntimeGetVersion(int *v) {{ *v = {version}; return 0; }}"
        compiler = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", folder / "runtime.so"]
        subprocess.run(compiler, input=source, text=True, check=True)
        return folder / "runtime.so"

    def on_host(self, command, gpus, environment=None):
        with tempfile.TemporaryDirectory() as work:
            log = Path(work, "log")
            log.touch()
            chosen = variables(self.folder, log, gpus) | (environment or {})
            result = subprocess.run(command, env=chosen, capture_output=True, text=True, cwd=work)
            lines = log.read_text().splitlines()
        return Rehearsal(result.returncode, result.stdout, result.stderr, lines)

    def in_image(self, engine, image, command, gpus, environment=None, volumes=(), **options):
        """The scripts of `programs/` are in /programs."""
        with tempfile.NamedTemporaryFile("r") as log:
            Path(log.name).chmod(0o666)
            mounts = [f"{self.folder}:/device:ro", f"{PROGRAMS}:/programs:ro", f"{log.name}:/log"]
            chosen = variables(Path("/device"), "/log", gpus) | (environment or {})
            outcome = engine.run(
                image, command, environment=chosen, volumes=[*mounts, *volumes], **options
            )
            return Rehearsal(
                outcome.exit_code, outcome.stdout, outcome.stderr, log.read().splitlines()
            )


def variables(folder, log, gpus):
    return {
        "LD_LIBRARY_PATH": str(folder),
        "LD_PRELOAD": str(folder / "redirect.so"),
        "STAND_IN_GPUS": gpus,
        "STAND_IN_LOG": str(log),
    }
