import sys

import click

from tf_blackwell.core.console import say
from tf_blackwell.core.errors import InputError
from tf_blackwell.engine.client import connect
from tf_blackwell.images import reports
from tf_blackwell.images.verification import compare_speed, verify, verify_here
from tf_blackwell.runtime.selftest.formats import FORMATS


@click.command()
@click.argument("image", default="tf-blackwell:latest")
@click.option(
    "--gpu",
    "wanted",
    multiple=True,
    metavar="UUID",
    help="Only this GPU: the start of its UUID, or its number in nvidia-smi. Default: each one.",
)
@click.option("--cpu", is_flag=True, help="Run on CPU, which verifies no GPU.")
@click.option("--json", "shape", flag_value="json", help="Print JSON.")
@click.option("--junit", "shape", flag_value="junit", help="Print JUnit XML.")
@click.option("--markdown", "shape", flag_value="markdown", help="Print a report for posting.")
@click.option("--speed", is_flag=True, help="Only time training with and without `run --tune`.")
@click.option(
    "--timeout", type=click.IntRange(1, 86400), metavar="SECONDS", help="Per check. Default: 600."
)
def command(
    image: str,
    wanted: tuple[str, ...],
    cpu: bool,
    shape: str | None,
    speed: bool,
    timeout: int | None,
) -> None:
    """Run IMAGE's self-test on each of this machine's GPUs, and store the report."""
    if cpu and wanted:
        raise InputError("--cpu cannot go with --gpu")
    if speed:
        if cpu or shape:
            raise InputError(f"--speed cannot go with --{shape or 'cpu'}")
        with connect() as engine:
            outcome = compare_speed(engine, image, wanted, timeout)
        click.echo(outcome.stdout, nl=False)
        sys.exit(outcome.exit_code)
    try:
        with connect() as engine:
            if cpu:
                report = verify(engine, image, [], timeout)
            else:
                report = verify_here(engine, image, wanted, timeout)
    except reports.NotStoredError as error:
        click.echo(FORMATS[shape or "table"](error.report))
        raise
    click.echo(FORMATS[shape or "table"](report))
    say(f"Stored in {reports.folder_for(str(report.image_id))}")
    sys.exit(report.exit_code(cpu))
