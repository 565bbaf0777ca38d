import shlex
from functools import partial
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
from tf_blackwell.matrix.compatibility import release_like
from tf_blackwell.matrix.fit import capabilities_of, supported
from tf_blackwell.matrix.load import load_matrix
from tf_blackwell.matrix.select import select
from tf_blackwell.publishing import wheel_index
from tf_blackwell.publishing.project_lines import for_pip_and_uv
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
    help="The Python that the wheel is for, or `all`. Default: the active one.",
)
@options.wheel_folder
@click.option("--url", help="Where the folder will be served, for the lines that are printed.")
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
    url: str | None,
    compiling: SourceBuildOptions,
) -> None:
    """Retarget or compile a row's wheel, and print its path. Its folder becomes an index.

    With NAME, the wheel is for that row's own capabilities and Python.
    """
    specs = load_matrix(matrix)
    if not name:
        python = python or pythons.examine(pythons.usual()).series
        capabilities = capabilities or capabilities_of(supported(host_gpus()))
    wanted = {"name": name, "strategy": strategy, "tensorflow": tensorflow, "cuda": cuda}
    row = partial(select, specs, capabilities=capabilities, **wanted)
    pythons_wanted = release_like(row().tensorflow).python if python == "all" else [python]
    locks = Locks(matrix, specs)
    for spec in [row(python=each) for each in pythons_wanted]:
        # Only a compile in this engine needs an image, and so its digest.
        look_up = _digest_in_engine if spec.source and not compiling.builder else None
        plan = locks.plan_of_wheel(spec) if spec.traits.assembles else locks.plan(spec, look_up)
        click.echo(copy := archive.copy(strategy_for(spec, compiling).wheel(plan), output))
    wheel_index.write(output)
    requirement = f"tensorflow[and-cuda]=={archive.parse_name(copy)[1]}"
    say(f"\n{for_pip_and_uv([requirement], spec.python, url or str(output))}\n")
    say(f"With Python {spec.python}, run: pip install {shlex.quote(f'{copy}[and-cuda]')}")


def _digest_in_engine(image: str) -> str | None:
    with connect() as engine:
        return engine.digest(image)
