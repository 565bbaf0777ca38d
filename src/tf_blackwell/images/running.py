"""Chooses the image and the GPUs with which `run` and `lab` start a container."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

from tf_blackwell.core.console import say
from tf_blackwell.core.errors import InputError
from tf_blackwell.core.gpus import choose, host_gpus
from tf_blackwell.engine import volume
from tf_blackwell.engine.client import Engine
from tf_blackwell.engine.command_line import run_line
from tf_blackwell.engine.gpu_access import gpu_access
from tf_blackwell.images.project import tag_of
from tf_blackwell.images.verification import INTERPRETER_LABEL, local_image
from tf_blackwell.matrix.fit import supported
from tf_blackwell.runtime.selftest.manifest import LABEL_PREFIX
from tf_blackwell.runtime.startup.at_import import store

LATEST = "tf-blackwell:latest"
WITH_JUPYTER = ("tf-blackwell:dev-huggingface", "tf-blackwell:dev")
_OTHERS = ("tf-blackwell:huggingface", *WITH_JUPYTER)


def image_to_run(engine: Engine, named: str | None) -> str:
    """Return the named image, or else this folder's, the default or another flavor's."""
    if named:
        local_image(engine, named)
        return named
    return _of_this_folder(engine) or (
        LATEST if engine.has(LATEST) else _newest(engine, _OTHERS, "")
    )


def image_for_lab(engine: Engine, named: str | None) -> str:
    """Return the named image, or else this folder's, or else the newest that has JupyterLab."""
    flavor = " --flavor dev,huggingface"
    if not (named := named or _of_this_folder(engine)):
        return _newest(engine, WITH_JUPYTER, flavor)
    if "dev" not in local_image(engine, named).labels.get("tf-blackwell.flavor", "dev"):
        say(f"{named} was not built with --flavor dev, so it has JupyterLab only if you added it.")
    return named


def options_for(
    engine: Engine, image: str, wanted: Sequence[str] | None, terminal: bool
) -> list[str]:
    """Return `docker run` and its options, for the wanted GPUs, all of them, or with None, none."""
    present = [] if wanted is None else host_gpus()
    gpus = choose(present, wanted) if wanted else supported(present)
    if not gpus and wanted is not None:
        say("This machine has no GPU that an image can use, so this runs on CPU.")
    request, confined = gpu_access(engine, image, gpus)[0] if gpus else None, []
    if request and set(gpus) == set(present) and not any(gpu.card for gpu in gpus):
        request = replace(request, uuids=())
    elif request:
        # On WSL2, and with some CDI files, a container gets every GPU whatever is asked.
        confined = [f"--env=CUDA_VISIBLE_DEVICES={','.join(gpu.uuid for gpu in gpus)}"]
    line = run_line(engine.facts, Path.cwd(), request, terminal)
    return [*line, *confined, *_cache_options(engine, image)]


def _cache_options(engine: Engine, image: str) -> list[str]:
    """Send a fixed image's kernels to the volume, which is not in its own home folder."""
    found = local_image(engine, image)
    if found.labels.get(f"{LABEL_PREFIX}strategy") != "fix" or store.VARIABLE in found.variables:
        return []
    volume.make_writable(engine, image)
    return [f"--env={store.VARIABLE}={volume.TARGET}"]


def entrypoint_options(engine: Engine, image: str) -> list[str]:
    """Have a command run by itself, and not as the arguments of the image's own entrypoint."""
    found = local_image(engine, image)
    if not found.entrypoint:
        return []
    say(f"{image}'s entrypoint is left out. To keep it, add --keep-entrypoint.")
    # An entrypoint is often what activates the environment.
    python, path = found.labels.get(LABEL_PREFIX + INTERPRETER_LABEL), found.variables.get("PATH")
    first = [f"--env=PATH={PurePosixPath(python).parent}:{path or os.defpath}"] if python else []
    return ["--entrypoint=", *first]


def _of_this_folder(engine: Engine) -> str | None:
    """Return the image that `build --requirements` made for the current folder."""
    tags = engine.tags(f"{LABEL_PREFIX}stage=image")
    ending = f":{tag_of(Path.cwd())}"
    found = next((tag for tag in tags if tag.endswith(ending)), None)
    if found:
        say(f"Using {found}, which was built for this folder.")
    return found


def _newest(engine: Engine, tags: Sequence[str], options: str) -> str:
    if not (made := {tag: image.created for tag in tags if (image := engine.find(tag))}):
        raise InputError(
            f"there is no image to run. Build one with `tf-blackwell build{options}`, "
            "or name one with --image"
        )
    return max(made, key=made.__getitem__)
