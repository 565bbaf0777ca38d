import shlex
from pathlib import Path

import click

from tf_blackwell.cli import options
from tf_blackwell.cli.source_options import source_options
from tf_blackwell.core.capability import Capability
from tf_blackwell.core.console import say
from tf_blackwell.core.gpus import host_gpus
from tf_blackwell.engine.client import connect
from tf_blackwell.host import python as pythons
from tf_blackwell.locks.store import Locks
from tf_blackwell.matrix.fit import capabilities_of, supported
from tf_blackwell.matrix.load import load_matrix
from tf_blackwell.matrix.select import select
from tf_blackwell.strategies import strategy_for
from tf_blackwell.strategies.options import SourceBuildOptions
from tf_blackwell.wheels import archive


@click.command()
@click.argument("name", required=False)
@options.matrix
@options.capabilities("Compute capabilities. Default: this machine's GPUs, or else the row's.")
@options.strategy
@options.tensorflow
@options.cuda
@click.option(
    "--python",
    metavar="VERSION",
    help="The Python that the wheel is for. Default: the active one.",
)
@options.wheel_folder
@source_options
def command(
    name: str | None,
    matrix: Path,
    capabilities: tuple[Capability, ...],
    strategy: str | None,
    tensorflow: str | None,
    cuda: str | None,
    python: str | None,
    output: Path,
    compiling: SourceBuildOptions,
) -> None:
    """Retarget or compile a row's wheel, and print its path.

    With NAME, the wheel is for that row's own capabilities and Python.
    """
    specs = load_matrix(matrix)
    if not name:
        python = python or pythons.examine(pythons.usual()).series
        capabilities = capabilities or capabilities_of(supported(host_gpus()))
    spec = select(
        specs,
        name=name,
        strategy=strategy,
        tensorflow=tensorflow,
        cuda=cuda,
        python=python,
        capabilities=capabilities,
    )
    # Only a compile in this engine needs an image, and so its digest.
    look_up = _digest_in_engine if spec.source and not compiling.builder else None
    locks = Locks(matrix, specs)
    plan = locks.plan_of_wheel(spec) if spec.traits.assembles else locks.plan(spec, look_up)
    wheel = strategy_for(spec, compiling).wheel(plan)
    click.echo(copy := archive.copy(wheel, output))
    say(f"With Python {spec.python}, run: pip install {shlex.quote(f'{copy}[and-cuda]')}")


def _digest_in_engine(image: str) -> str | None:
    with connect() as engine:
        return engine.digest(image)
