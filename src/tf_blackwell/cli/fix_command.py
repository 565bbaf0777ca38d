import platform
import sys
from collections.abc import Sequence

import click

from tf_blackwell.cli import options
from tf_blackwell.core.capability import Capability
from tf_blackwell.core.console import say, table
from tf_blackwell.core.errors import CheckError, HostError, InputError
from tf_blackwell.core.gpus import Gpu, host_gpus
from tf_blackwell.host import python as pythons
from tf_blackwell.matrix.fit import capabilities_of, supported
from tf_blackwell.repair import refusals
from tf_blackwell.runtime.selftest.formats import as_text, capability_lines


@click.command()
@click.option("--python", metavar="PATH", help="Whose TensorFlow. Default: the active one's.")
@options.capabilities("Compute capabilities. Default: this machine's GPUs.")
@click.option("--dry-run", is_flag=True, help="Say what would change, and stop.")
@click.option("--undo", is_flag=True, help="Restore the packages and settings from before the fix.")
@click.option("--retest", is_flag=True, help="Run the self-test even if nothing has changed.")
@click.option("--cpu", is_flag=True, help="Act as if this machine had no GPU.")
@click.option("--image", help="Fix a copy of this local image instead.")
@click.option("--tag", metavar="NEW", help="The name of that copy.")
def command(
    python: str | None,
    capabilities: tuple[Capability, ...],
    dry_run: bool,
    undo: bool,
    retest: bool,
    cpu: bool,
    image: str | None,
    tag: str | None,
) -> None:
    """Mend the TensorFlow in the active venv or conda environment, or in an image, and test it."""
    # First, because the rest cannot even be imported on Windows.
    refusals.check_platform(sys.platform, platform.machine())
    if bool(image) != bool(tag):
        raise InputError("--image and --tag go together: the original stays as it is")
    if undo and (image or capabilities or retest):
        raise InputError("--undo takes only --python and --dry-run")
    if undo:
        _undo(python, dry_run)
        return
    gpus = [] if cpu else supported(host_gpus())
    if not (capabilities := capabilities or capabilities_of(gpus)):
        raise HostError(
            "this machine has no GPU to go by. Name one with --cc, such as 12.0 for RTX 50 cards. "
            "If it should have one, `tf-blackwell doctor` names the cause"
        )
    if image and tag:
        _fix_image(image, tag, python, capabilities, gpus, dry_run)
    else:
        _fix_environment(python, capabilities, gpus, dry_run, retest)


def _environment(named: str | None) -> pythons.Python:
    if not (executable := named or pythons.active()):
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
    capabilities: Sequence[Capability],
    gpus: Sequence[Gpu],
    dry_run: bool,
    retest: bool,
) -> None:
    from tf_blackwell.repair import environment, project
    from tf_blackwell.repair.plan import plan_repair

    with environment.opened(_environment(named), dry_run) as (python, transaction):
        repair = plan_repair(python, capabilities, gpus[0].driver if gpus else None)
        click.echo(repair)
        if repair.changes:
            click.echo(f"{python.prefix}/pip.conf gains constraints that keep this TensorFlow.")
        if dry_run:
            return
        wheel = environment.install(repair, transaction)
        report = environment.self_test(repair, transaction, gpus, retest)
    click.echo(f"\n{project.lines_to_add(repair, wheel)}\n\n{as_text(report)}")
    if report.verdict == "failed":
        raise CheckError("the self-test failed. `tf-blackwell fix --undo` restores what was there")
    sys.exit(report.exit_code(cpu_was_asked_for=not gpus))


def _undo(named: str | None, dry_run: bool) -> None:
    from tf_blackwell.repair import environment

    with environment.opened(_environment(named), dry_run) as (python, transaction):
        if not transaction.installed():
            click.echo(f"{python.prefix} has no fix to undo.")
            return
        changes, left = environment.changes_to_undo(python, transaction)
        rows = [(change.name, change.before or "-", change.after) for change in changes]
        click.echo("\n".join([table([("PACKAGE", "NOW", "AFTER"), *rows]), *left]))
        if not dry_run:
            transaction.undo([change.key for change in changes])
            click.echo(f"Restored {python.prefix}")


def _fix_image(
    name: str,
    tag: str,
    python: str | None,
    capabilities: Sequence[Capability],
    gpus: Sequence[Gpu],
    dry_run: bool,
) -> None:
    from tf_blackwell.engine.client import connect
    from tf_blackwell.engine.gpu_access import gpu_access
    from tf_blackwell.images import reports
    from tf_blackwell.images.build import check_and_tag
    from tf_blackwell.repair import image
    from tf_blackwell.repair.plan import plan_repair

    with connect() as engine:
        original, tag = image.check_names(engine, name, tag)
        found = image.find_python(engine, original, python)
        repair = plan_repair(found, capabilities, gpus[0].driver if gpus else None)
        click.echo(repair)
        if dry_run:
            return
        # What can fail in seconds comes before the long steps.
        reports.check_folder()
        if gpus:
            gpu_access(engine, original, gpus)
        report = check_and_tag(engine, image.fixed_copy(engine, original, repair, tag), [tag], gpus)
    click.echo("\n".join(["", f"Made {tag} from {name}", *capability_lines(report)]))
    if report.exit_code(cpu_was_asked_for=not gpus):
        say(f"error: the image is made, but a GPU could not be used\n{report.findings[0]}")
        sys.exit(HostError.exit_code)
