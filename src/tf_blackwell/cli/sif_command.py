import shlex
from pathlib import Path

import click

from tf_blackwell.core.console import say
from tf_blackwell.engine.client import connect
from tf_blackwell.images import sif
from tf_blackwell.images.running import image_to_run


@click.command()
@click.argument("image", required=False)
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    default="tf-blackwell.sif",
    show_default=True,
    help="The file to write.",
)
def command(image: str | None, output: Path) -> None:
    """Write IMAGE, or the one that `run` would take, as a file for Apptainer."""
    with connect() as engine:
        sif.write(engine, image_to_run(engine, image), output)
    click.echo(output)
    say(f"On the cluster, run: apptainer exec --nv {shlex.quote(output.name)} tf-selftest")
