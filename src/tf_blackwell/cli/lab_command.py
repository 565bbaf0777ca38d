import os
import secrets
import socket
from contextlib import suppress

import click

from tf_blackwell.cli.container_options import Container, container_options
from tf_blackwell.core.console import say
from tf_blackwell.core.errors import HostError
from tf_blackwell.images.downloads import HOST_NETWORK
from tf_blackwell.images.running import image_for_lab

_LOOPBACK = "127.0.0.1"


@click.command()
@click.option("--port", type=click.IntRange(1, 65535), help="Default: 8888, or the next free one.")
@container_options
def command(port: int | None, container: Container) -> None:
    """Serve JupyterLab on loopback, with this folder, the GPUs and the cache volume."""
    port = _free(range(port, port + 1) if port else range(8888, 8988))
    # By name, because anyone can read a command line. If it is unset, Jupyter makes a token.
    options = [published := f"--publish={_LOOPBACK}:{port}:{port}", "--env=JUPYTER_TOKEN"]
    jupyter = ["jupyter", "lab", f"--port={port}", "--no-browser", "--allow-root"]
    line = container.line(image_for_lab, jupyter, options)
    # On the host's network, every address of the container's is one of this machine's.
    if is_on_host := HOST_NETWORK in line:
        line.remove(published)
    line.append(f"--ip={_LOOPBACK if is_on_host else '0.0.0.0'}")
    if not container.only_print:
        token = os.environ["JUPYTER_TOKEN"] = secrets.token_hex(24)
        say(f"JupyterLab is starting at http://{_LOOPBACK}:{port}/lab?token={token}")
    container.start(line)


def _free(ports: range) -> int:
    for port in ports:
        with suppress(OSError), socket.create_server((_LOOPBACK, port)):
            return port
    raise HostError(f"port {ports[0]} is in use, or not yours to use. Name another with --port")
