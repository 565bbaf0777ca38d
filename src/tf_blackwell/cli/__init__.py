"""The command line: one module for each command, which only parses and prints."""

import errno
import importlib
import os
import signal
from pathlib import Path
from typing import Any

import click

from tf_blackwell import __version__
from tf_blackwell.core.console import say
from tf_blackwell.core.errors import Error, HostError

_INTERRUPTED = 128 + signal.SIGINT
_FOLDER_IS_GONE = "the current folder has been deleted. Go to another, or `cd` into it again."
_COMMANDS = {
    "fix": "Mend the TensorFlow in your venv, conda environment or image.",
    "build": "Build an image, test it, and then tag it.",
    "run": "Run a command in an image, with this folder and the GPUs.",
    "lab": "Serve JupyterLab from an image, with this folder and the GPUs.",
    "verify": "Run an image's self-test on this machine's GPUs.",
    "proof": "Write a small folder that tries the kernels on a GPU.",
    "doctor": "Examine this machine, or an error log.",
    "publish": "Push a verified image.",
    "sif": "Write an image as a file for Apptainer.",
    "init": "Write a starter matrix.",
    "init-devcontainer": "Write a devcontainer.json.",
    "list": "List the matrix's images.",
    "render": "Print a row's Dockerfile, or write its build context.",
    "audit": "Say how a GPU would load each kernel.",
    "retarget": "Add native kernels to a copy of an official wheel.",
    "wheel": "Retarget or compile a row's wheel.",
    "index": "Make a folder of wheels a package index.",
    "lock": "Write or check the matrix's lock.",
    "cache": "Show or free the disk that builds leave behind.",
    "outdated": "List newer TensorFlow, CUDA and cuDNN releases.",
}


class _Commands(click.Group):
    """Imports only the command that runs."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(_COMMANDS.items()))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        module = importlib.import_module(f"{__name__}.{cmd_name.replace('-', '_')}_command")
        command: click.Command = module.command
        return command

    def invoke(self, ctx: click.Context) -> Any:
        # Ends as Ctrl-C does, by way of every clean-up.
        before = signal.signal(signal.SIGTERM, signal.default_int_handler)
        _open_closed_streams()
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            say("error: interrupted. What was finished is kept for the next run.")
            ctx.exit(_INTERRUPTED)
        except BrokenPipeError:
            raise  # `| head` is no fault, and click ends quietly.
        except (Error, OSError) as error:
            say(f"error: {_FOLDER_IS_GONE if _is_about_a_deleted_folder(error) else error}")
            if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
                say("The disk is full. Free some space, or move the cache with TF_BLACKWELL_CACHE.")
            ctx.exit(error.exit_code if isinstance(error, Error) else HostError.exit_code)
        finally:
            signal.signal(signal.SIGTERM, before)


def _open_closed_streams() -> None:
    """Open the null device for any that is closed. The next file would otherwise take its place."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)


def _is_about_a_deleted_folder(error: Exception) -> bool:
    """Return whether `getcwd` raised it, which names no file."""
    try:
        Path.cwd()
    except FileNotFoundError:
        return isinstance(error, FileNotFoundError) and error.filename is None
    return False


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="tf-blackwell")
def main() -> None:
    """TensorFlow images and wheels with native kernels for NVIDIA Blackwell GPUs."""
