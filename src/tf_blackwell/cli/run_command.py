import click

from tf_blackwell.cli.container_options import Container, container_options
from tf_blackwell.images.running import image_to_run


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("words", nargs=-1, metavar="[COMMAND]...")
@container_options
def command(words: tuple[str, ...], container: Container) -> None:
    """Run COMMAND, or Python, in an image, with this folder, the GPUs and the cache volume."""
    container.start(container.line(image_to_run, words))
