"""A real environment with small packages, and a fix of it by the real uv."""

import itertools
import os
import shutil
import sys

from uv import find_uv_bin

from support import environments
from support.environments import SITE, pip, write_wheel
from tf_blackwell.runtime.mend.installer import Installation
from tf_blackwell.runtime.mend.transaction import Transaction

OURS = "2.21.0+sm120.cu129"
SHARED = "nvidia/__init__.py"
KERAS = ["keras/__init__.py", "keras/layers.py"]


def create_original(folder):
    python, wheels = environments.create(folder / "venv"), folder / "wheels"
    stock = [
        write_wheel(
            wheels, "tensorflow", "2.21.0", ["tensorflow/__init__.py", "tensorflow/old.py"]
        ),
        write_wheel(wheels, "nvidia-cudnn-cu12", "9.3", [SHARED, "nvidia/cudnn/lib.so"]),
        write_wheel(wheels, "nvidia-cublas-cu12", "12.8", [SHARED, "nvidia/cublas/lib.so"]),
        write_wheel(wheels, "keras-nightly", "3.0", [*KERAS, "keras/nightly.py"]),
    ]
    assert pip(python, "install", "--no-index", *stock).returncode == 0
    return folder / "venv"


class Environment:
    def __init__(self, original, folder):
        self.wheels = folder / "my wheels"
        shutil.copytree(original, folder / "my venv", symlinks=True)
        wheels = {
            "tensorflow": (OURS, ["tensorflow/__init__.py", "tensorflow/new/added.py"]),
            "nvidia-cudnn-cu12": ("9.26", ["nvidia/cudnn/lib.so"]),
            "nvidia-cufft-cu12": ("11.4", ["nvidia/cufft/lib.so"]),
            "apart.nvidia-nccl-cu12": ("2.27", ["nvidia/nccl/lib.so"]),
            "keras": ("3.15", [*KERAS, "keras-3.15.data/scripts/keras"]),
        }
        self._written = {
            key: write_wheel(self.wheels, key.removeprefix("apart."), *rest)
            for key, rest in wheels.items()
        }
        self.is_now_at(folder / "my venv")

    def is_now_at(self, prefix):
        self.prefix, self.site, self.python = prefix, prefix / SITE, prefix / "bin/python"
        self.conf, self.transaction = prefix / "pip.conf", Transaction(prefix, self.site)
        self.installation = Installation(
            str(self.python), find_uv_bin(), self._written, "1", ["keras-nightly"]
        )

    def fix(self):
        self.transaction.recover()
        self.transaction.install(self.installation)

    def undo(self):
        self.transaction.undo(self.transaction.entries())

    def version(self, key="tensorflow"):
        return self.transaction.packages.version(key)

    def pip(self, *arguments):
        return pip(self.python, *arguments, "--no-index", f"--find-links={self.wheels}")

    def add(self, *package, **options):
        """Installs a package as uv does, which ignores the pin."""
        wheel = write_wheel(self.wheels, *package, **options)
        environments.uv("pip", "install", "-qn", "--no-deps", f"--python={self.python}", wheel)


def dies_at_change(number, action):
    """Run an action in a process that dies before that change to the disk. Return if it did."""
    if not (child := os.fork()):
        changes = itertools.count(1)

        def count(event, _):
            if event in ("os.rename", "os.link", "os.remove") and next(changes) == number:
                os._exit(9)

        sys.addaudithook(count)
        try:
            action()
            os._exit(0)
        finally:
            os._exit(1)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status in (0, 9)
    return status == 9
