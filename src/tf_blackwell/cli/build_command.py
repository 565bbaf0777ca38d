import sys
from collections.abc import Callable, Sequence
from datetime import datetime, timezone
from pathlib import Path

import click

from tf_blackwell.cli import options
from tf_blackwell.cli.source_options import source_options
from tf_blackwell.core.capability import Capability
from tf_blackwell.core.console import say, step, table
from tf_blackwell.core.errors import CheckError, Error, HostError, InputError
from tf_blackwell.core.gpus import Gpu, host_gpus
from tf_blackwell.engine.client import connect
from tf_blackwell.host import index
from tf_blackwell.images.build import build_image
from tf_blackwell.images.project import Project, tag_of
from tf_blackwell.images.running import LATEST
from tf_blackwell.images.tags import local_tags
from tf_blackwell.locks import prebuilt
from tf_blackwell.locks.store import Locks
from tf_blackwell.matrix.fit import can_run, capabilities_of, driver_needed, fitting, supported
from tf_blackwell.matrix.load import load_matrix
from tf_blackwell.matrix.select import select, with_strategy
from tf_blackwell.matrix.spec import ImageSpec
from tf_blackwell.runtime.selftest.formats import capability_lines
from tf_blackwell.runtime.selftest.manifest import claims
from tf_blackwell.runtime.selftest.report import Report
from tf_blackwell.strategies.options import SourceBuildOptions


@click.command()
@click.argument("name", required=False)
@options.matrix
@options.capabilities("Compute capabilities. Default: this machine's GPUs, or else the row's.")
@options.strategy
@options.flavor
@options.tensorflow
@options.cuda
@click.option(
    "-r",
    "--requirements",
    multiple=True,
    type=options.EXISTING_FILE,
    help="Add a project's packages. `run` in its folder then uses this image.",
)
@options.wheel
@options.assemble
@click.option("--all", "every_row", is_flag=True, help="Build every row, or those of --strategy.")
@click.option("--cpu", is_flag=True, help="Act as if this machine had no GPU.")
@click.option("--refresh", is_flag=True, help="Take the base's security updates.")
@source_options
def command(
    name: str | None,
    matrix: Path,
    capabilities: tuple[Capability, ...],
    strategy: str | None,
    flavor: str | None,
    tensorflow: str | None,
    cuda: str | None,
    requirements: tuple[Path, ...],
    wheel: str | None,
    assemble: bool,
    every_row: bool,
    cpu: bool,
    refresh: bool,
    compiling: SourceBuildOptions,
) -> None:
    """Build an image, audit it, run its self-test, and then tag it.

    With NAME, that row is built for the capabilities that it lists.
    """
    if every_row and any([name, capabilities, flavor, tensorflow, cuda, requirements, wheel]):
        raise InputError("--all builds the rows as they stand; only --strategy narrows it")
    if wheel and assemble:
        raise InputError("--wheel cannot go with --assemble")
    specs = load_matrix(matrix)
    project = Project.read(requirements) if requirements else None
    named_wheel = prebuilt.named(wheel) if wheel else None
    locks = Locks(matrix, specs)
    gpus = [] if cpu else supported(host_gpus())
    # One time for all rows, so that they still share their layers.
    refreshed = datetime.now(timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ") if refresh else None

    def build(spec: ImageSpec) -> Report:
        if project:
            tags = [f"{spec.repository}:{tag_of(folder)}" for folder in project.folders]
        else:
            tags = local_tags(spec, specs, gpus[0].driver if gpus else None, every_row=every_row)
        able = _able_to_run(spec, gpus)
        with connect() as engine, index.with_options(project.index if project else {}):
            report = build_image(
                engine, spec, locks, tags, able, compiling, refreshed, named_wheel, assemble
            )
        click.echo("\n".join(["", f"Built {' and '.join(tags)}", *capability_lines(report)]))
        if report.host_findings or any(run.status == "busy" for run in report.runs):
            raise HostError(
                f"the image is built, but a GPU could not be used\n{report.findings[0]}"
            )
        if not every_row:
            following = _next_command(spec, None if project else tags[-1])
            say(f"Next, in your project's folder: {following}")
        return report

    if every_row:
        _build_each(with_strategy(specs, strategy), build)
        return
    wanted = {"strategy": strategy, "flavor": flavor, "tensorflow": tensorflow, "cuda": cuda}
    if named_wheel:
        of_wheel = {"tensorflow": named_wheel.release, "cuda": named_wheel.cuda}
        wanted |= {key: wanted[key] or value for key, value in of_wheel.items()}
        wanted["python"] = named_wheel.python
    if project and not wanted["tensorflow"]:
        usual = select(specs, name=name, strategy=strategy, flavor=flavor)
        wanted["tensorflow"] = project.release(usual.tensorflow, usual.python)
    if name or capabilities or not gpus:
        spec = select(specs, name=name, capabilities=capabilities, **wanted)
    else:
        spec = fitting(specs, capabilities_of(gpus), gpus[0].driver, **wanted)
        say(f"The row for this driver and these GPUs is {spec.name}")
    if named_wheel:
        _check_wheel(named_wheel, spec)
    build(project.add_to(spec) if project else spec)


def _check_wheel(wheel: prebuilt.Prebuilt, spec: ImageSpec) -> None:
    if not spec.traits.assembles:
        raise InputError(f"--wheel is for the strategy retarget, and this row's is {spec.strategy}")
    if wheel.release != spec.tensorflow:
        raise InputError(f"the wheel holds TensorFlow {wheel.release}, not {spec.tensorflow}")
    wheel.check(spec.python, spec.capabilities)


def _next_command(spec: ImageSpec, tag: str | None) -> str:
    image = "" if tag in (None, LATEST) else f" --image {tag}"
    if "dev" in spec.flavor.split("-"):
        return f"{options.own_command()} lab{image}"
    return f"{options.own_command()} run{image} python train.py"


def _able_to_run(spec: ImageSpec, gpus: Sequence[Gpu]) -> Sequence[Gpu]:
    if not gpus or can_run(gpus[0].driver, spec.cuda_release):
        return gpus
    say(
        f"warning: this machine cannot run {spec.name}. Its driver is {gpus[0].driver}, and CUDA "
        f"{spec.cuda} needs {driver_needed(spec.cuda_release)}. The self-test will run on CPU. "
        "`make doctor` names the row that fits."
    )
    return []


def _build_each(specs: Sequence[ImageSpec], build: Callable[[ImageSpec], Report]) -> None:
    rows = [("NAME", "RESULT", "DETAIL")]
    for number, spec in enumerate(specs, start=1):
        step(f"Row {number} of {len(specs)}: {spec.name}")
        try:
            report = build(spec)
        except (Error, OSError) as error:
            say(f"error: {error}")
            rows.append((spec.name, "failed", str(error).splitlines()[0]))
        else:
            kernels = ", ".join(f"{gpu} {status}" for gpu, status in claims(report.labels).items())
            devices = " and ".join(run.where for run in report.runs if run.status == "passed")
            rows.append((spec.name, "built", f"{kernels}; self-test on {devices}"))
    click.echo(f"\n{table(rows)}")
    if any(result == "failed" for _, result, _ in rows):
        sys.exit(CheckError.exit_code)
