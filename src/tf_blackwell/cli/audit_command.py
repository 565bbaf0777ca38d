import json
import re
import sys
from collections.abc import Sequence
from pathlib import Path

import click

from tf_blackwell.cli import options
from tf_blackwell.core.capability import Capability
from tf_blackwell.core.console import say
from tf_blackwell.core.errors import CheckError, InputError
from tf_blackwell.kernels.audit import Audit, audit_folder
from tf_blackwell.kernels.report import NO_KERNELS, describe


@click.command()
@click.argument("target")
@options.capabilities("The compute capabilities to judge for, such as 12.0.", required=True)
@options.as_json
@click.option("--all-ops", is_flag=True, help="Name every affected op, not only the first few.")
def command(
    target: str, capabilities: tuple[Capability, ...], as_json: bool, all_ops: bool
) -> None:
    """Say how a GPU would load each kernel. Needs no GPU.

    TARGET is a wheel, a folder of wheels, an installed package's folder or a local image. The exit
    status is 0 only if kernels were found and all are native.
    """
    targets = _wheels_in(Path(target)) or [target]
    if as_json and len(targets) > 1:
        raise InputError("\n  ".join(["--json describes one wheel. Name one of:", *targets]))
    passed = True
    for each in targets:
        if each != target:
            click.echo(each, err=as_json)
        audit = _audit(each, capabilities, name_native=as_json)
        passed &= audit.passes()
        if as_json:
            click.echo(json.dumps(audit.to_json(), indent=2))
            if not audit.found_kernels:
                say(NO_KERNELS)
        else:
            click.echo(describe(audit, all_ops=all_ops))
    sys.exit(0 if passed else CheckError.exit_code)


def _wheels_in(folder: Path) -> list[str]:
    """Return the TensorFlow wheels in a folder such as dist/, which has no installed package."""
    if not folder.is_dir() or (folder / "tensorflow/__init__.py").exists():
        return []
    names = re.compile(r"(tensorflow|tf_nightly)(_cpu|_gpu)?-.*\.whl")
    return sorted(str(path) for path in folder.iterdir() if names.fullmatch(path.name))


def _audit(target: str, capabilities: Sequence[Capability], name_native: bool) -> Audit:
    """Each kind of target imports what only it needs."""
    path = Path(target)
    if path.is_dir():
        # In site-packages, the neighbours' kernels are not TensorFlow's.
        has_package = (path / "tensorflow").is_dir() and not (path / "__init__.py").exists()
        package = path / "tensorflow" if has_package else path
        return audit_folder(package, capabilities, name_native=name_native)
    if path.is_file():
        from tf_blackwell.wheels.archive import audit_wheel

        return audit_wheel(path, capabilities, name_native=name_native)
    if target.endswith(".whl") or target.startswith(("/", ".", "~")):
        raise InputError(f"{target} does not exist")

    from tf_blackwell.engine.audit import audit_image
    from tf_blackwell.engine.client import connect

    with connect() as engine:
        if not engine.has(target):
            raise InputError(f"{target} is not a file, a folder or a local image; pull it first")
        return audit_image(engine, target, capabilities, name_native=name_native)
