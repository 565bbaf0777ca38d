"""The two NVIDIA tools that retargeting needs, with a cache of what ptxas has assembled."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress

import zstandard

from tf_blackwell.core.capability import Capability
from tf_blackwell.core.errors import HostError
from tf_blackwell.host import pip
from tf_blackwell.host.storage import cache_dir, file_sha256, scratch_dir, staged
from tf_blackwell.kernels import ptxas
from tf_blackwell.kernels.cubin import is_whole
from tf_blackwell.kernels.nvfatbin import NvFatbin
from tf_blackwell.kernels.ptx import Ptx
from tf_blackwell.matrix.compatibility import toolchain_requirements, toolkit_of


class CachedToolchain:
    """ptxas and nvFatbin of one CUDA release. `locked` has a lock's lines for their packages."""

    def __init__(self, cuda: str, locked: Sequence[str] = ()) -> None:
        folder = pip.install_tools(locked or toolchain_requirements(cuda)) / "nvidia"
        toolkit = toolkit_of(cuda)
        self._ptxas = folder / toolkit.tools_folder / toolkit.tools["ptxas"]
        self._identity = file_sha256(self._ptxas).hex()
        if not (version := ptxas.version_of(self._ptxas)):
            raise HostError(f"{self._ptxas} does not run here; it needs x86_64 Linux")
        self.ptxas_version = version
        self.nvfatbin = NvFatbin(folder / "nvfatbin/lib" / toolkit.nvfatbin.file)

    def assemble(self, ptx: Ptx, target: Capability) -> bytes:
        """Return the machine code, which is cached by the PTX, the ptxas binary and the target."""
        key = hashlib.sha256(f"{self._identity} {target.sm}\n".encode() + ptx.text).hexdigest()
        stored = cache_dir("cubins") / key[:2] / f"{key}.zst"
        # The frame has a checksum, so a damaged entry is assembled again.
        with suppress(FileNotFoundError, zstandard.ZstdError):
            if is_whole(cubin := zstandard.decompress(stored.read_bytes())):
                return cubin
        with scratch_dir() as folder:
            cubin = ptxas.assemble(self._ptxas, ptx, target, folder)
        with staged(stored) as partial:
            partial.write_bytes(zstandard.ZstdCompressor(write_checksum=True).compress(cubin))
        return cubin
