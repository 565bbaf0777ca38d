import os
import platform
import shlex
import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

import click

from tf_blackwell.cli import options
from tf_blackwell.core.capability import Capability
from tf_blackwell.core.console import details_hidden, main_step, shows_details
from tf_blackwell.core.errors import HostError, InputError
from tf_blackwell.core.gpus import Gpu, host_gpus
from tf_blackwell.host import python as pythons
from tf_blackwell.matrix.fit import capabilities_of, supported
from tf_blackwell.repair import refusals

if TYPE_CHECKING:
    from tf_blackwell.repair.plan import Repair


@click.command()
@click.option("--python", metavar="PATH", help="Whose TensorFlow. Default: the active one's.")
@options.capabilities("Compute capabilities. Default: this machine's GPUs.")
@options.wheel
@options.assemble
@click.option("--dry-run", is_flag=True, help="Say what would change, and stop.")
@click.option("--undo", is_flag=True, help="Restore the packages and settings from before the fix.")
@click.option("--retest", is_flag=True, help="Run the self-test even if nothing has changed.")
@click.option("--cpu", is_flag=True, help="Act as if this machine had no GPU.")
@click.option("--verbose", is_flag=True, help="Show every version, step and check.")
@click.option("--image", help="Fix a copy of this local image instead.")
@click.option("--tag", metavar="NEW", help="The name of that copy.")
def command(
    python: str | None,
    capabilities: tuple[Capability, ...],
    wheel: str | None,
    assemble: bool,
    dry_run: bool,
    undo: bool,
    retest: bool,
    cpu: bool,
    verbose: bool,
    image: str | None,
    tag: str | None,
) -> None:
    """Mend the TensorFlow in the active venv or conda environment, or in an image, and test it."""
    # First, because the rest cannot even be imported on Windows.
    refusals.check_platform(sys.platform, platform.machine())
    if bool(image) != bool(tag):
        raise InputError("--image and --tag go together: the original stays as it is")
    if undo and (image or capabilities or retest or wheel or assemble):
        raise InputError("--undo takes only --python, --dry-run and --verbose")
    if wheel and assemble:
        raise InputError("--wheel cannot go with --assemble")
    click.get_current_context().with_resource(details_hidden(not verbose))
    if undo:
        _undo(python, dry_run)
        return
    gpus = [] if cpu else supported(host_gpus())
    if not (capabilities := capabilities or capabilities_of(gpus)):
        raise HostError(
            "this machine has no GPU to go by. Name one with --cc, such as 12.0 for RTX 50 cards. "
            "If it should have one, `tf-blackwell doctor` names the cause"
        )
    from tf_blackwell.locks import prebuilt
    from tf_blackwell.repair.plan import plan_repair

    plan = partial(
        plan_repair,
        gpus=capabilities,
        driver=gpus[0].driver if gpus else None,
        wheel=prebuilt.named(wheel) if wheel else None,
        assemble=assemble,
    )
    if image and tag:
        _fix_image(image, tag, python, partial(plan, is_here=False), gpus, dry_run)
    else:
        _fix_environment(python, plan, gpus, dry_run, retest)


def _environment(named: str | None) -> pythons.Python:
    if not (executable := named or pythons.active()):
        if pythons.active(conda_base=True):
            raise InputError(
                "conda's base is active, and conda itself rests on it. Activate your project's "
                f"environment, or make one with `{refusals.NEW_VENV}`. If you do mean base, add "
                f"--python={shlex.quote(os.environ['CONDA_PREFIX'])}"
            )
        raise InputError(
            "no venv or conda environment is active, other than tf-blackwell's own. Activate "
            f"yours, name it with --python, or make one with `{refusals.NEW_VENV}`"
        )
    python = pythons.examine(executable)
    refusals.check_platform(*python.platform.split()[1:])
    refusals.check_on_host(python)
    return python


def _fix_environment(
    named: str | None,
    plan: Callable[[pythons.Python], "Repair"],
    gpus: Sequence[Gpu],
    dry_run: bool,
    retest: bool,
) -> None:
    from tf_blackwell.repair import environment, summary
    from tf_blackwell.repair.supplies import Supplies

    with environment.opened(_environment(named), dry_run) as (python, transaction):
        repair = plan(python)
        supplies = Supplies(repair)
        click.echo("\n".join(environment.describe(repair, transaction, supplies)))
        if dry_run:
            return
        environment.install(repair, transaction, supplies)
        report = environment.self_test(repair, transaction, supplies, gpus, retest)
    if shows_details():
        click.echo(f"\n{_lines_for_project(repair)}")
    click.echo(f"\n{summary.answer(report, bool(gpus))}")
    if not shows_details() and report.verdict != "failed":
        click.echo("uv and new environments do not keep this. --verbose has lines that make them.")
    where = [f"--python={python.prefix}"] if named else []
    click.echo(f"To undo: {shlex.join(['tf-blackwell', 'fix', '--undo', *where])}")
    sys.exit(report.exit_code(cpu_was_asked_for=not gpus))


def _lines_for_project(repair: "Repair") -> str:
    from tf_blackwell.publishing.project_lines import for_pip_and_uv
    from tf_blackwell.repair import project

    lines = ["For uv and new environments, put these lines in place of your own for tensorflow."]
    if command := project.wheel_command(repair):
        lines.append(f"They need the folder that this writes. Share it, or serve it:\n  {command}")
    if any(choice.apart for choice in repair.libraries):
        lines.append("They leave out the libraries that were added for TensorFlow alone.")
    address = project.FOLDER if command else None
    return "\n".join(
        [*lines, "", for_pip_and_uv(project.requirements(repair), repair.spec.python, address)]
    )


def _undo(named: str | None, dry_run: bool) -> None:
    from tf_blackwell.repair import environment, summary
    from tf_blackwell.repair.undo import plan_undo

    with environment.opened(_environment(named), dry_run) as (python, transaction):
        if not transaction.is_fixed:
            click.echo(f"{python.prefix} has no fix to undo.")
            return
        undo = plan_undo(python, transaction)
        click.echo("\n".join(filter(None, [summary.changes(undo.changes), *undo.left])))
        if dry_run:
            return
        if undo.keeps_tensorflow:
            transaction.pin.remove()
            click.echo("Only the pin was removed. Once nothing needs TensorFlow, the rest can go.")
        else:
            transaction.undo([change.key for change in undo.changes])
            click.echo(f"Restored {python.prefix}{', apart from that' if undo.left else ''}.")


def _fix_image(
    name: str,
    tag: str,
    python: str | None,
    plan: Callable[[pythons.Python], "Repair"],
    gpus: Sequence[Gpu],
    dry_run: bool,
) -> None:
    from tf_blackwell.engine.client import connect
    from tf_blackwell.engine.gpu_access import gpu_access
    from tf_blackwell.images import reports
    from tf_blackwell.images.verification import verify
    from tf_blackwell.repair import image, summary
    from tf_blackwell.repair.supplies import Supplies

    with connect() as engine:
        original, tag = image.check_names(engine, name, tag)
        found = image.find_python(engine, original, python)
        repair = plan(found)
        supplies = Supplies(repair)
        click.echo("\n".join(image.describe(repair, supplies)))
        if dry_run:
            return
        # What can fail in seconds comes before the long steps.
        reports.check_folder()
        if gpus:
            gpu_access(engine, original, gpus)
        fixed, obstacle = image.fixed_copy(engine, original, repair, supplies, tag)
        main_step(summary.testing_on(gpus))
        report = verify(engine, fixed, gpus)
        click.echo(f"\n{summary.answer(report, bool(gpus))}")
        if report.verdict == "failed":
            click.echo(f"No tag was moved. To look inside, run {fixed[:19]}")
        else:
            engine.tag(fixed, tag)
            if obstacle:
                click.echo(summary.no_pin(repair, obstacle))
            click.echo(f"Made {tag} from {name}, which is unchanged.")
    sys.exit(report.exit_code(cpu_was_asked_for=not gpus))
