"""Turns one of our images into Apptainer's format, for a cluster."""

import os
import shutil
from pathlib import Path

from tf_blackwell.core import programs
from tf_blackwell.core.console import step
from tf_blackwell.core.errors import HostError, InputError
from tf_blackwell.engine.client import Engine
from tf_blackwell.host.storage import check_writable, scratch_dir, staged
from tf_blackwell.images.verification import inspect

_MAGIC = b"SIF_MAGIC"
# gzip, which old kernels read too, at its fastest level. The default is its slowest.
_FASTER = ("--mksquashfs-args", "-comp gzip -Xcompression-level 1")


def write(engine: Engine, image: str, output: Path) -> None:
    """Write the file whole or not at all. Only an earlier SIF is replaced."""
    if not (program := shutil.which("apptainer") or shutil.which("singularity")):
        raise HostError(
            "Apptainer is not on PATH. Install it, as with `conda install -c conda-forge apptainer`"
        )
    if output.exists() and not _is_sif(output):
        raise InputError(f"{output} exists, and is not a SIF. Name another file with --output")
    check_writable(output.absolute().parent)
    inspect(engine, image)
    faster = _FASTER if _FASTER[0] in programs.run([program, "build", "--help"]).stdout else ()
    step(f"Converting {image}, which takes minutes")
    with scratch_dir() as work, staged(output) as partial:
        # From a file, so that it works with any engine and context that this tool reaches.
        engine.save(image, work / "image.tar")
        command = [program, "--quiet", "build", "--disable-cache", *faster, str(partial.absolute())]
        temporary = dict.fromkeys(("TMPDIR", "APPTAINER_TMPDIR", "SINGULARITY_TMPDIR"), str(work))
        result = programs.run(
            [*command, "docker-archive:image.tar"],
            programs.LONG,
            env=os.environ | temporary,
            cwd=work,
        )
        if result.returncode:
            raise HostError(f"{Path(program).name} failed:\n{result.stderr.strip()[-2000:]}")


def _is_sif(path: Path) -> bool:
    with path.open("rb") as file:
        return _MAGIC in file.read(64)
