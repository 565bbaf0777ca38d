"""The files that a Dockerfile copies."""

import dataclasses
import json
import shlex
import shutil
from collections import defaultdict
from pathlib import Path

from tf_blackwell.core.errors import InputError
from tf_blackwell.host import resources
from tf_blackwell.host.network import Network
from tf_blackwell.host.storage import write_lines
from tf_blackwell.images.render import cuda_layers, labels_for
from tf_blackwell.locks.plan import Plan
from tf_blackwell.matrix import flavors
from tf_blackwell.matrix.catalog import catalog
from tf_blackwell.runtime.selftest import manifest
from tf_blackwell.strategies import Claims, strategy_for
from tf_blackwell.wheels.startup_settings import settings_for, toolkit_for

# It lists what was generated, so that the next render replaces that and nothing else.
_MARKER = ".tf-blackwell-context"
_GENERATED = ("checkout", "locks", "network", "patches", "row", "scripts", "tensorflow")


def write_portable(plan: Plan, folder: Path, dockerfile: str, network: Network) -> None:
    """Write a context for plain `docker build`, into an empty folder or over an earlier one."""
    checkout = plan.spec.source and plan.spec.source.checkout
    if checkout and folder.resolve().is_relative_to(checkout.resolve()):
        raise InputError(f"{folder} is inside the checkout that it would copy; name another")
    _claim(folder)
    (folder / "Dockerfile").write_text(dockerfile, encoding="utf-8")
    pins = [*plan.packages, plan.official_wheel, *plan.assembler, *plan.tool]
    network.with_wheels(pins).write(folder / "network")
    write_common(plan, folder)
    strategy_for(plan.spec).write_portable(plan, folder)


def write_common(plan: Plan, folder: Path, claims: Claims | None = None) -> None:
    """Write what every strategy needs: the scripts, the pins and the row's own files."""
    spec = plan.spec
    if plan.dependencies is None:
        raise InputError(
            f"only its wheel can say what TensorFlow {spec.tensorflow} depends on. "
            f"Lock that with `tf-blackwell build {spec.name}`"
        )
    shutil.copytree(resources.SCRIPTS, folder / "scripts", ignore=resources.NOT_SOURCE)
    layers, layer_of = defaultdict(list), cuda_layers(spec)
    for pin in plan.cuda:
        layers[layer_of.get(pin.partition("==")[0], "rest")].append(pin)
    for layer, pins in layers.items():
        write_lines(folder / f"locks/cuda/{layer}.txt", pins)
    write_lines(folder / "locks/selftest.txt", plan.selftest)
    write_lines(folder / "locks/python.txt", plan.dependencies)

    if plan.added:
        write_lines(folder / "row/added.txt", plan.added)
    constraints = [*catalog().missing_requirements, *flavors.rival_constraints()]
    write_lines(folder / "row/constraints.txt", constraints)
    if not spec.traits.assembles:
        settings = settings_for(spec.tensorflow, spec.cuda_release, spec.cudnn_release)
        write_lines(folder / "row/startup.json", [json.dumps(settings)])
    described = manifest.Manifest(
        labels_for(spec, claims), spec.nvidia_packages, toolkit_for(spec.tensorflow)
    )
    # Last in order, so that it follows what Apptainer makes of the image's own variables.
    (apptainer := folder / "row/root/.singularity.d/env").mkdir(parents=True)
    shutil.copyfile(resources.SCRIPTS / "apptainer.sh", apptainer / "91-tf-blackwell.sh")
    write_self_test(folder / "row/root", described)


def write_self_test(
    root: Path, described: manifest.Manifest, python: str = "/opt/venv/bin/python"
) -> None:
    """Write the self-test, the licence and any examples, as they lie in the image."""
    home, command = (root / path.relative_to("/") for path in (manifest.HOME, manifest.COMMAND))
    write_self_test_home(home, described)
    line = shlex.join(self_test_command(python, manifest.HOME))
    write_lines(command, ["#!/bin/sh", f'exec {line} "$@"'])
    copies = {home / "LICENSE": resources.LICENSE}
    if "huggingface" in described.flavors:
        for name in ("translate.py", "en-es.tsv"):
            copies[home / "examples" / name] = resources.EXAMPLES / name
    for destination, source in copies.items():
        destination.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, destination)
    resources.make_readable(root)
    command.chmod(0o755)


def write_self_test_home(home: Path, described: manifest.Manifest) -> None:
    resources.copy_runtime(home / "selftest")
    write_lines(home / manifest.FILE_NAME, [json.dumps(dataclasses.asdict(described), indent=2)])


def self_test_command(
    python: str, home: Path, module: str = "tf_blackwell.runtime.selftest"
) -> list[str]:
    """Return the command that runs the self-test in `home`, or another module of its code."""
    code = f"sys.path.insert(0, {json.dumps(str(home / 'selftest'), ensure_ascii=False)})"
    run = f'runpy.run_module("{module}", run_name="__main__")'
    # -I keeps the user's files and variables out of the supervisor. The checks get the variables.
    return [python, "-I", "-c", f"import runpy, sys; {code}; {run}"]


def _claim(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    marker = folder / _MARKER
    if any(folder.iterdir()) and not marker.exists():
        raise InputError(f"{folder} already holds other files; name a new or empty folder")
    listed = marker.read_text(encoding="utf-8") if marker.exists() else ""
    present = [name for name in _GENERATED if (folder / name).exists()]
    if own := [name for name in present if name not in listed]:
        raise InputError(f"{folder / own[0]} is not from an earlier render; move it away")
    for name in present:
        shutil.rmtree(folder / name)
    marker.write_text(f"`tf-blackwell render` replaces Dockerfile, {', '.join(_GENERATED)}.\n")
