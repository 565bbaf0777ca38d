"""Options that several commands share."""

import os
import shlex
import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from tf_blackwell.core.capability import Capability, parse_capabilities
from tf_blackwell.core.errors import InputError
from tf_blackwell.host import resources
from tf_blackwell.host.storage import check_writable
from tf_blackwell.matrix import strategies

_Command = TypeVar("_Command", bound=Callable[..., Any])

FOLDER = click.Path(file_okay=False, path_type=Path)
EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


def own_command() -> str:
    """Return what to type, in any folder, to run this tool."""
    script = Path(sys.executable).with_name("tf-blackwell")
    if (on_path := shutil.which(script.name)) and script.exists() and script.samefile(on_path):
        return script.name
    return shlex.join([str(script)] if script.exists() else [sys.executable, "-m", "tf_blackwell"])


def _default_matrix() -> Path:
    # A broken link counts, so that it is reported and the shipped matrix does not take its place.
    present = [Path(name) for name in resources.MATRIX_NAMES if os.path.lexists(name)]
    if len(present) > 1:
        raise InputError(
            "this folder has both images.yaml and images.yml. Keep one, or use --matrix"
        )
    return present[0] if present else resources.MATRIX


def _writable(_: object, __: object, folder: Path | None) -> Path | None:
    if folder:
        check_writable(folder)
    return folder


def _capabilities(_: object, __: object, texts: tuple[str, ...]) -> tuple[Capability, ...]:
    return parse_capabilities(texts) if texts else ()


def capabilities(help_text: str, *, required: bool = False) -> Callable[[_Command], _Command]:
    return click.option(
        "--cc",
        "capabilities",
        multiple=True,
        required=required,
        metavar="LIST",
        callback=_capabilities,
        help=help_text,
    )


def output(help_text: str, default: str | None = None) -> Callable[[_Command], _Command]:
    """The option -o: a folder, which is tried before any long work."""
    return click.option(
        "-o",
        "--output",
        type=FOLDER,
        default=default,
        show_default=bool(default),
        callback=_writable,
        help=help_text,
    )


matrix = click.option(
    "--matrix",
    type=EXISTING_FILE,
    default=_default_matrix,
    help="The matrix file. Default: ./images.yaml or ./images.yml, or else the shipped one.",
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
strategy = click.option("--strategy", metavar="NAME", help=f"{strategies.CHOICES}.")
flavor = click.option(
    "--flavor", metavar="NAME", help="runtime, huggingface, dev, or dev,huggingface."
)
tensorflow = click.option("--tf", "tensorflow", metavar="VERSION", help="A TensorFlow version.")
cuda = click.option("--cuda", metavar="VERSION", help="A CUDA version.")
wheel = click.option("--wheel", metavar="PATH|URL", help="Take TensorFlow from this wheel.")
assemble = click.option("--assemble", is_flag=True, help="Look for no ready-made wheel.")
wheel_folder = output("Where the wheel goes.", "dist")
