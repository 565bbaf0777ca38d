"""The files that `init` and `init-devcontainer` write. Neither overwrites anything."""

import json
from pathlib import Path

from tf_blackwell.core.errors import InputError
from tf_blackwell.engine import volume
from tf_blackwell.host import resources
from tf_blackwell.matrix import text
from tf_blackwell.matrix.load import load_matrix
from tf_blackwell.matrix.schema import SCHEMA_FILE, json_schema

_MATRIX = """\
# yaml-language-server: $schema={schema}
# One image for each row. `tf-blackwell build` builds the first, as {row.repository}:latest.
images:
  - tensorflow: {row.tensorflow}
    cuda: {row.cuda}
    cudnn: {row.cudnn}
    compute_capabilities: [12.0]
    # runtime, huggingface, dev, or [dev, huggingface]
    flavor: runtime
    # pip: [pandas, 'scikit-learn>=1.5']
    # apt: [ffmpeg]
"""


def write_matrix(folder: Path) -> Path:
    row = load_matrix(resources.MATRIX)[0]
    matrix, schema = folder / "images.yaml", folder / SCHEMA_FILE
    _refuse_existing(*(folder / name for name in resources.MATRIX_NAMES))
    _create(matrix, _MATRIX.format(row=row, schema=schema.name))
    if not schema.exists():
        _create(schema, json_schema())
    return matrix


def write_devcontainer(folder: Path, image: str) -> Path:
    text.check("--image", image, text.IMAGE, "like tf-blackwell:dev", "image")
    path = folder / ".devcontainer/devcontainer.json"
    _refuse_existing(path, folder / ".devcontainer.json")
    settings = {
        "name": "TensorFlow on Blackwell",
        "image": image,
        # Clients add --gpus all only where Docker has NVIDIA's runtime.
        "hostRequirements": {"gpu": "optional"},
        "runArgs": ["--shm-size=1g"],
        "mounts": [{"type": "volume", "source": volume.name(), "target": volume.TARGET}],
    }
    _create(path, json.dumps(settings, indent=2) + "\n")
    return path


def _refuse_existing(*paths: Path) -> None:
    for path in paths:
        if path.exists() or path.is_symlink():
            raise InputError(f"{path} already exists, and is left as it is")


def _create(path: Path, content: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("x", encoding="utf-8") as file:
        file.write(content)
