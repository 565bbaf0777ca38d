"""Runs programs/compiles.py in new containers that share a cache folder."""

import os
from collections import Counter

from support.stand_in import NO_PTX, cards

TUNED = {"TF_BLACKWELL_TUNE": "1"}
STOCK = {"TF_BLACKWELL_STARTUP": "off"}
# Stock, making the choice that is our default.
STOCK_WITH_CUBLAS = STOCK | {"XLA_FLAGS": "--xla_gpu_enable_triton_gemm=false"}


class Cache:
    """A folder that containers have as their ~/.cache. `variables` are set in each of them."""

    def __init__(self, folder, start, variables=None):
        self.folder, self._start, self._variables = folder, start, variables or {}
        folder.mkdir(exist_ok=True)

    def run(self, steps, gpus=("12.0",), mode="rw", environment=None, volumes=(), **options):
        command = ["python", "/programs/compiles.py", *steps.split()]
        volumes = [*volumes, *([f"{self.folder}:/home/tf/.cache:{mode}"] if mode else [])]
        variables = NO_PTX | self._variables | (environment or {})
        options = {"user": os.getuid()} | options
        return self._start(command, cards(*gpus), variables, volumes, **options)

    def files(self):
        return {path for path in self.folder.glob("*/*/*/*") if path.is_file()}

    def kinds(self, besides=frozenset()):
        return Counter(path.parent.name.partition("-")[0] for path in self.files() - besides)


def code(run):
    """A digest of each piece of machine code that was compiled at run time, or cached."""
    return [digest for (digest,) in run.succeeded().events("code")]


def used_triton(run):
    return any(name.startswith("gemm_fusion") for name in run.succeeded().kernels)
