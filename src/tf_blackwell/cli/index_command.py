from pathlib import Path

import click

from tf_blackwell.publishing import wheel_index


@click.command()
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--wheels-url", metavar="URL", help="Where the wheels are served, if not beside it.")
def command(folder: Path, wheels_url: str | None) -> None:
    """Write the pages that make FOLDER a package index, after you add or remove wheels."""
    wheel_index.write(folder, wheels_url)
