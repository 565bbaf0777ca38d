"""Finds and loads the CUDA libraries and tools that were installed with TensorFlow."""

import ctypes
import os
import re
import shutil
from contextlib import suppress
from pathlib import Path

from . import flags
from .settings import YES, Toolkit, answer

DRIVER = "libcuda.so.1"
# Beside `tensorflow`. Here `fix` puts NVIDIA's packages that torch needs at other versions.
APART = "tf_blackwell_cuda"
ANY_LIBRARIES = "TF_BLACKWELL_ANY_LIBRARIES"
SITE = Path(__file__).parents[2]

_IMAGES_NVIDIA = Path("/opt/tf-blackwell/cuda/nvidia")


def load_own(toolkit: Toolkit) -> None:
    """Load TensorFlow's libraries. Its own search misses some, and prefers the host's toolkit."""
    files = {name: library["file"] for name, library in toolkit["libraries"].items()}
    # Our cuSOLVER does not load on an older cuBLAS, and TensorFlow would then run on CPU.
    if cublas := loaded_from(files["cublas"]):
        load(files["cusolver"], cublas.parent.parent.parent)
    for name, library in toolkit["libraries"].items():
        # An optional library is found when it is used, unless its folder is unusual.
        if library["use"] != "optional" or files_of(files[name], [SITE / APART / "nvidia"]):
            load(files[name])
    # cuDNN opens NVRTC by its name, and would get another's or none.
    searched = filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(":"))
    nvrtc = files["cuda-nvrtc"]
    if (SITE / APART).exists() or any(os.access(f"{f}/{nvrtc}", os.R_OK) for f in searched):
        load(nvrtc)


def load(name: str, packages: Path | None = None) -> bool:
    """Load a library from NVIDIA's packages, or else by its name. Return whether it is loaded."""
    own = files_of(name, [packages] if packages else folders_for(SITE))
    # By its path, a library that the process has already would be loaded a second time.
    by_name_first = loaded_from(name) or (answer(ANY_LIBRARIES) in YES and not packages)
    for candidate in [name, *own] if by_name_first else [*own, name]:
        with suppress(OSError):
            ctypes.CDLL(str(candidate))
            return True
    return False


def loaded_from(name: str) -> Path | None:
    """Return the file of a library, if the process has it already."""
    try:
        handle = ctypes.CDLL(name, os.RTLD_NOLOAD)._handle
    except OSError:
        return None
    # A handle points at glibc's `struct link_map`, whose second field is the path.
    path = ctypes.c_char_p.from_address(handle + ctypes.sizeof(ctypes.c_void_p)).value
    return Path(os.fsdecode(path or b"")).resolve()


def folders_for(site: Path | None) -> list[Path]:
    """Return where the TensorFlow in that folder of packages, or an image's, has NVIDIA's."""
    candidates = (site / APART / "nvidia", site / "nvidia") if site else ()
    return [folder for folder in candidates if folder.is_dir()] or [_IMAGES_NVIDIA]


def files_of(name: str, folders: list[Path]) -> list[Path]:
    """Return a library's files. CUDA 13's lie in `cu13`, some of them under the same names."""
    paths = (path for folder in folders for path in folder.glob(f"*/lib/{name}"))
    return [path for path in paths if not re.fullmatch(r"cu[0-9]+", path.parents[1].name)]


def own_tools(toolkit: Toolkit, site: Path | None) -> Path | None:
    """Return the folder of the ptxas and libdevice that were installed with TensorFlow."""
    folders = (folder / toolkit["tools_folder"] for folder in folders_for(site))
    tools = toolkit["tools"].values()
    return next((f for f in folders if all((f / tool).exists() for tool in tools)), None)


def find_tool(name: str, toolkit: Toolkit, site: Path | None, *, stock: bool = False) -> list[Path]:
    """Return each ptxas or libdevice that XLA can find, in its order of search.

    The start-up code puts TensorFlow's own first. A `stock` TensorFlow tries it last.
    """
    chosen = re.findall(rf"--{flags.CUDA_DATA}=(\"[^\"]*|'[^']*|\S*)", flags.of_user(flags.XLA))
    own = [folder / toolkit["tools_folder"] for folder in folders_for(site)]
    first = [*(root.lstrip("\"'") for root in chosen[-1:]), *([] if stock else own)]
    last = [os.environ.get("CUDA_HOME"), "/usr/local/cuda", "/opt/cuda", *own]
    tool = toolkit["tools"][name]
    paths = [f"{root}/{tool}" for root in first if root]
    paths += filter(None, [shutil.which(name)])
    paths += (f"{root}/{tool}" for root in last if root)
    return [*dict.fromkeys(Path(path).resolve() for path in paths if os.access(path, os.R_OK))]
