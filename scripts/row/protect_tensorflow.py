"""Leaves pip in the venv no way to replace TensorFlow or its CUDA libraries.

Both lie outside the venv, where pip changes nothing. Constraints alone would not do: torch's
cuDNN for a later CUDA has the same file names as TensorFlow's, and pip sees no conflict.

Usage: protect_tensorflow.py ROOT CONSTRAINTS_FILE
The files are written under ROOT, which becomes a layer.
"""

import sys
import sysconfig
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement

TENSORFLOW = "/opt/tf-blackwell/site-packages"
CUDA_METADATA = "/opt/tf-blackwell/cuda/metadata"


def main() -> None:
    root, constraints = sys.argv[1], Path(sys.argv[2]).read_text().splitlines()
    venv = Path(root + sys.prefix)
    # First on the path, so that it wins even over an installer that ignores pip's settings.
    Path(root + sysconfig.get_path("purelib"), "tf-blackwell.pth").write_text(
        f"import sys; sys.path.insert(0, {TENSORFLOW!r})\n{CUDA_METADATA}\n"
    )
    sys.path.insert(0, TENSORFLOW)
    tensorflow = metadata.distribution("tensorflow")
    # pip only warns when it breaks what an installed package requires. It obeys constraints.
    needs = [
        f"{need.name}{need.specifier}"
        for need in map(Requirement, tensorflow.requires or [])
        if need.specifier and (not need.marker or need.marker.evaluate({"extra": ""}))
    ]
    lines = dict.fromkeys([f"tensorflow=={tensorflow.version}", *needs, *constraints])
    (venv / "constraints.txt").write_text("".join(f"{line}\n" for line in lines))
    (venv / "pip.conf").write_text(f"[install]\nconstraint = {sys.prefix}/constraints.txt\n")


if __name__ == "__main__":
    main()
