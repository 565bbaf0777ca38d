"""The options that `run` and `lab` share, and the start of their container."""

import functools
import os
import shlex
import shutil
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from typing import Any

import click

from tf_blackwell.core.errors import HostError, InputError
from tf_blackwell.engine.client import Engine, connect
from tf_blackwell.images import downloads
from tf_blackwell.images.running import entrypoint_options, options_for
from tf_blackwell.images.verification import local_image
from tf_blackwell.runtime.startup.at_import.settings import TUNE

_OPTIONS = (
    click.option("--image", help="A local image. Default: the one that `build` tagged."),
    click.option("--gpu", "gpus", multiple=True, metavar="UUID", help="Only this GPU, or number."),
    click.option("--cpu", is_flag=True, help="Pass no GPU."),
    click.option("--tune", is_flag=True, help="Let XLA search for faster matrix products."),
    click.option("-e", "--env", multiple=True, metavar="NAME[=VALUE]", help="Set a variable."),
    click.option("-v", "--volume", multiple=True, metavar="FROM:TO", help="Mount another folder."),
    click.option("-p", "--publish", multiple=True, metavar="PORTS", help="Publish a port."),
    click.option("--keep-entrypoint", is_flag=True, help="Give the command to the image's own."),
    click.option("--print", "only_print", is_flag=True, help="Print the line, and run nothing."),
)


@dataclass(frozen=True)
class Container:
    """What the command line asks of a container."""

    image: str | None
    gpus: Sequence[str]
    cpu: bool
    tune: bool
    env: Sequence[str]
    volume: Sequence[str]
    publish: Sequence[str]
    keep_entrypoint: bool
    only_print: bool

    def line(
        self,
        choose_image: Callable[[Engine, str | None], str],
        command: Sequence[str],
        options: Sequence[str] = (),
    ) -> list[str]:
        """Return the whole `docker run` line."""
        if self.cpu and self.gpus:
            raise InputError("--cpu cannot go with --gpu")
        terminal = all(stream and stream.isatty() for stream in (sys.stdin, sys.stdout))
        with connect() as engine:
            image = choose_image(engine, self.image)
            line = options_for(engine, image, None if self.cpu else self.gpus, terminal)
            variables_of_image = local_image(engine, image).variables
            line += downloads.options(engine.facts, variables_of_image, bool(self.publish))
            if command and not self.keep_entrypoint:
                line += entrypoint_options(engine, image)
        variables = [f"{TUNE}=1"] * self.tune + [*self.env]
        own = {"env": variables, "volume": self.volume, "publish": self.publish}
        line += [*options, *(f"--{name}={value}" for name in own for value in own[name])]
        return [*line, image, *command]

    def start(self, line: Sequence[str]) -> None:
        """Print the line, or else become it."""
        if self.only_print:
            click.echo(shlex.join(line))
            return
        if not (program := shutil.which(line[0])):
            raise HostError(f"the engine answers, but its command `{line[0]}` is not on PATH")
        os.execv(program, list(line))


def container_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options to a command, which gets them as its argument `container`."""

    @functools.wraps(command)
    def gathered(**given: Any) -> None:
        container = Container(*(given.pop(field.name) for field in fields(Container)))
        command(container=container, **given)

    return functools.reduce(lambda inner, add: add(inner), reversed(_OPTIONS), gathered)
