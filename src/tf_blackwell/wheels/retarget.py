"""From an official wheel to a retargeted one."""

import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

from tf_blackwell.core.capability import Capability, format_capabilities
from tf_blackwell.core.console import note, say, step
from tf_blackwell.core.errors import InputError
from tf_blackwell.host.storage import file_sha256, scratch_dir, staged
from tf_blackwell.kernels import symbols
from tf_blackwell.kernels.audit import Status, audit_folder
from tf_blackwell.kernels.library import is_library
from tf_blackwell.kernels.retarget import Forecast, forecast, retarget_folder
from tf_blackwell.matrix import compatibility
from tf_blackwell.matrix.catalog import catalog
from tf_blackwell.matrix.flavors import OTHER_TENSORFLOWS
from tf_blackwell.runtime.startup import install
from tf_blackwell.runtime.startup.at_import.settings import Settings
from tf_blackwell.wheels import archive, jit_warning, label, metadata, requirements
from tf_blackwell.wheels.startup_settings import settings_for
from tf_blackwell.wheels.toolchain import CachedToolchain


class Retargeting:
    """An official wheel and what it is to serve. `locked_tools` has a lock's lines for ptxas."""

    def __init__(
        self,
        wheel: Path,
        targets: Sequence[Capability],
        cuda: str,
        cudnn: str | None = None,
        locked_tools: Sequence[str] = (),
    ) -> None:
        project, version, _ = archive.parse_name(wheel)
        if project not in ("tensorflow", *OTHER_TENSORFLOWS):
            raise InputError(f"{wheel.name} is not TensorFlow, and only that can be retargeted")
        archive.linux_platforms(wheel)
        compatibility.check_capabilities(targets)
        compatibility.check_wheel(version.base_version, targets)
        self._wheel, self._targets, self._locked_tools = wheel, targets, locked_tools
        self._release, self._public_version = version.base_version, version.public
        self._cuda = compatibility.resolve_cuda(cuda, targets)
        cudnn = cudnn or compatibility.default_cudnn(targets)
        self._cudnn = compatibility.resolve_cudnn(cudnn, self._release, targets)
        self._extra = compatibility.cuda_extra(self._release, self._cuda, self._cudnn, targets)
        self._set_version(label.retargeted_version(str(version), targets, self._cuda))

    def write_wheel(self, output: Path) -> Path:
        """Write the new wheel into a folder, and return its path."""
        with scratch_dir() as root:
            dist_info = self._unpack(root)
            if (dist_info / metadata.NOTICE).exists():
                return self._update(dist_info, output)
            self._assemble(root, *self._relabel(dist_info))
            step(f"Packing {self._file_name}")
            with staged(output / self._file_name) as partial:
                archive.repack(self._wheel, root / self._dist_info, partial)
        return output / self._file_name

    def write_parts(self, output: Path, on_first: Callable[[], object] = lambda: None) -> None:
        """Write it as an image takes it, so that most of it can be installed while ptxas runs.

        `output`/tensorflow has a wheel without the libraries that hold kernels, and `on_first` is
        called once that is there. `output`/libraries has the rest, ready to be copied over it.
        """
        with scratch_dir() as root:
            expected, toolchain = self._relabel(self._unpack(root))
            late = {
                *expected.libraries,
                jit_warning.LIBRARY,
                f"{self._dist_info}/{metadata.NOTICE}",
            }
            with staged(output / "tensorflow" / self._file_name) as partial:
                archive.repack(self._wheel, root / self._dist_info, partial, omitted=late)
            on_first()
            for library in root.glob("tensorflow/libtensorflow_*.so.*"):
                symbols.strip(library)
            self._assemble(root, expected, toolchain)
            for name in (name for name in late if (root / name).exists()):
                (output / "libraries" / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.move(root / name, output / "libraries" / name)

    def _set_version(self, version: str) -> None:
        name, _, tags = archive.published_name(self._wheel).split("-", 2)
        self._version, self._file_name = version, f"{name}-{version}-{tags}"
        self._dist_info = f"{name}-{version}.dist-info"

    def _settings(self, machine_code: Sequence[Capability] | None = None) -> Settings:
        return settings_for(self._public_version, self._cuda, self._cudnn, machine_code)

    def _unpack(self, root: Path) -> Path:
        python_files = {metadata.BUILD_INFO, *install.files_read(self._settings())}

        def is_needed(name: str) -> bool:
            return is_library(name) or name in python_files

        step(f"Unpacking {self._wheel.name}")
        dist_info = archive.unpack(self._wheel, root, is_needed)
        if not (root / install.PACKAGE_INIT).exists():
            raise InputError(f"{self._wheel.name} is not TensorFlow: it has no such package")
        return dist_info

    def _relabel(self, dist_info: Path) -> tuple[Forecast, CachedToolchain]:
        """Make every change that needs no assembling: the version, metadata and start-up code."""
        root = dist_info.parent
        expected = forecast(root, self._targets)
        toolchain = CachedToolchain(self._cuda, self._locked_tools)
        settings = self._settings(expected.machine_code)
        install.install(root / install.PACKAGE_INIT, root / "tensorflow", settings)
        metadata.update_build_info(root, expected, toolchain.ptxas_version)
        added = catalog().missing_requirements
        metadata.update_metadata(dist_info, self._version, self._extra, added)
        dist_info.rename(root / self._dist_info)
        return expected, toolchain

    def _assemble(self, root: Path, expected: Forecast, toolchain: CachedToolchain) -> None:
        ptxas = toolchain.ptxas_version
        origin = archive.published_name(self._wheel), file_sha256(self._wheel).hex()
        step(f"Retargeting for {format_capabilities(self._targets)} with ptxas {ptxas}")
        changes = retarget_folder(root, self._targets, toolchain)
        if changes.left_to_driver:
            say(f"Left without native code: {', '.join(changes.left_to_driver)}")
        if not jit_warning.reword(root, expected.machine_code):
            say('This TensorFlow words its "30 minutes" warning differently, so that stays.')
        metadata.write_notice(root / self._dist_info, *origin, expected, changes, ptxas)

    def _update(self, dist_info: Path, output: Path) -> Path:
        """Give a retargeted wheel this release's start-up code, version and extra, if need be.

        Its kernels stay, because a second pass would lack the code that judges register caps.
        """
        root, wheel = dist_info.parent, self._wheel
        version = str(archive.parse_name(wheel)[1])
        audit = audit_folder(root, self._targets, name_native=False)
        lacks = [str(gpu) for gpu in self._targets if audit.serves(gpu) is not Status.NATIVE]
        if not label.is_for_cuda(version, self._cuda):
            lacks.append(f"CUDA {self._cuda}")
        if lacks:
            reason = f"it is already retargeted, and not for {' or '.join(lacks)}"
            raise archive.BadWheelError(wheel, f"{reason}. Use the official one")
        self._set_version(label.up_to_date(version))
        declared = requirements.declared(wheel, catalog().defaults.python, "and-cuda")
        extra = {need.name: need.specifier for need in declared}
        if self._version == version and extra == {n: self._extra.get(n, extra[n]) for n in extra}:
            note(f"{wheel.name} is already retargeted for these, so it is copied unchanged.")
            return archive.copy(wheel, output)
        step(f"Updating its start-up code, and packing {self._file_name}")
        settings = self._settings(forecast(root, ()).machine_code)
        install.install(root / install.PACKAGE_INIT, root / "tensorflow", settings)
        metadata.note_update(dist_info, self._version, self._extra)
        dist_info.rename(root / self._dist_info)
        with staged(output / self._file_name) as partial:
            earlier_code = f"tensorflow/{install.MODULE}"
            archive.repack(wheel, root / self._dist_info, partial, dropped=earlier_code)
        return output / self._file_name
