"""Gets all that a repair installs, before anything is changed."""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from uv import find_uv_bin

from tf_blackwell.core.capability import format_capabilities
from tf_blackwell.core.console import main_step
from tf_blackwell.core.errors import HostError
from tf_blackwell.host import index, pip, resources
from tf_blackwell.locks import needs
from tf_blackwell.locks.store import Locks
from tf_blackwell.matrix.catalog import catalog
from tf_blackwell.matrix.compatibility import targets_to_assemble
from tf_blackwell.matrix.load import load_matrix
from tf_blackwell.repair.plan import Repair
from tf_blackwell.runtime.mend.installer import Installation
from tf_blackwell.strategies.options import SourceBuildOptions
from tf_blackwell.strategies.retarget import Retarget

# For the estimates. docs/maintaining/performance.md has the measurements behind the times.
_MEGABYTES_OF_A_SMALL_PACKAGE = 2
_MEGABYTES_EACH_SECOND = 20
_CPU_SECONDS_FOR_EACH_TARGET = 600
_SECONDS_TO_PACK = 20


class Supplies:
    """What a repair needs."""

    def __init__(self, repair: Repair) -> None:
        locks = Locks(resources.MATRIX, load_matrix(resources.MATRIX))
        self._repair, self._python = repair, repair.spec.python
        self._plan = replace(locks.plan_of_wheel(repair.spec), prebuilt=repair.prebuilt)
        self._retarget = Retarget(repair.spec, SourceBuildOptions())
        self._for_self_test = locks.pins_if_locked(needs.selftest(repair.spec))
        self._others = {c.key: (c.name, c.after) for c in repair.changes if c.after}
        self._others.pop("tensorflow", None)
        is_ready_made = bool(repair.prebuilt and repair.prebuilt.cuda)
        is_cached = self._retarget.has_wheel(self._plan)
        self._must_make_wheel = repair.changes_tensorflow and not is_cached
        self._must_compile = self._must_make_wheel and not is_ready_made

    @property
    def megabytes(self) -> int:
        """About how much is to be downloaded."""
        sizes = catalog().download_megabytes
        return sum(sizes.get(name, _MEGABYTES_OF_A_SMALL_PACKAGE) for name in self._to_download())

    @property
    def seconds(self) -> float:
        """Roughly how long `fetch` takes, if no machine code is cached."""
        targets = len(targets_to_assemble(self._repair.spec.capabilities))
        cores = len(os.sched_getaffinity(0))
        compiling = _SECONDS_TO_PACK + _CPU_SECONDS_FOR_EACH_TARGET * targets / cores
        return self.megabytes / _MEGABYTES_EACH_SECOND + compiling * self._must_compile

    def self_test_packages(self) -> Path:
        """Return a folder with what the self-test imports, for the environment's Python."""
        return pip.install_tools(self._for_self_test, self._python)

    def fetch(self) -> Installation:
        gpus = format_capabilities(self._repair.spec.capabilities)
        if self._must_compile:
            doing = "Downloading, and compiling" if self._to_download() else "Compiling"
            main_step(f"{doing} GPU kernels for compute capability {gpus}")
        elif self._must_make_wheel:
            doing = "Downloading, and auditing" if self._to_download() else "Auditing"
            main_step(f"{doing} the wheel")
        elif self._to_download():
            main_step("Downloading")
        try:
            return self._fetch()
        except HostError as error:
            if "no-index" in index.settings() and "No matching distribution" in str(error):
                raise HostError(f"{error}\n{self._how_to_download()}") from error
            raise

    def _fetch(self) -> Installation:
        repair, pool = self._repair, ThreadPoolExecutor(4)
        try:
            # The downloads wait for the network, while ptxas has the processor.
            downloads = {
                key: pool.submit(pip.download_dependency, name, version, self._python)
                for key, (name, version) in self._others.items()
            }
            # Now, so that a lost network cannot leave an installation untested.
            for_self_test = pool.submit(self.self_test_packages)
            wheels = {}
            if repair.changes_tensorflow:
                wheels["tensorflow"] = str(self._retarget.wheel(self._plan))
            for_self_test.result()
            wheels |= {key: str(download.result()) for key, download in downloads.items()}
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
        removed = [change.key for change in repair.changes if not change.after]
        python, uv = repair.python.executable, find_uv_bin()
        return Installation(python, uv, wheels, repair.version, removed)

    def _to_download(self) -> list[str]:
        others = self._others.values()
        names = [name for name, new in others if not pip.has_dependency(name, new, self._python)]
        if prebuilt := self._repair.prebuilt:
            names += ["tensorflow"] * (self._must_make_wheel and prebuilt.needs_download)
        elif self._must_compile and not pip.has_wheel(self._plan.official_wheel, self._python):
            names += ["tensorflow", self._repair.spec.toolkit.tools_package]
        return names

    def _how_to_download(self) -> str:
        lines = [*self._for_self_test, *(f"{name}=={new}" for name, new in self._others.values())]
        if self._must_compile:
            lines += [] if self._repair.prebuilt else [self._plan.official_wheel]
            lines += self._plan.assembler
        wanted = dict.fromkeys(line.split()[0] for line in lines)
        return pip.how_to_download(wanted, self._python, "--no-deps")
