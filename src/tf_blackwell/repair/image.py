"""Fixes a copy of the user's own image. The container that does it has no network."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath
from subprocess import CompletedProcess

from tf_blackwell.core.console import main_step
from tf_blackwell.core.errors import HostError, InputError
from tf_blackwell.engine.client import Engine, RefusedError
from tf_blackwell.engine.outcome import Outcome
from tf_blackwell.host import python as pythons
from tf_blackwell.host.python import Python
from tf_blackwell.host.storage import link_tree, scratch_dir
from tf_blackwell.images.context import self_test_command, write_self_test
from tf_blackwell.images.verification import INTERPRETER_LABEL, NAME_LABEL, local_image
from tf_blackwell.matrix import text
from tf_blackwell.repair import summary
from tf_blackwell.repair.plan import Repair
from tf_blackwell.repair.supplies import Supplies
from tf_blackwell.runtime.mend import pin, transaction
from tf_blackwell.runtime.selftest.manifest import COMMAND, HOME, LABEL_PREFIX

_SECONDS_TO_INSTALL_AND_TEST = 240
# It is removed before the layer is saved.
_SUPPLIES = PurePosixPath(HOME, "supplies")
# The first line is the Python on PATH. An entrypoint often activates one of the others.
_LIST_PYTHONS = """
command -v python3 || command -v python || echo
for prefix in "$VIRTUAL_ENV" "$CONDA_PREFIX" /opt/* /opt/*/envs/* /venv /*/venv /*/.venv \\
        "$PWD"/.venv "$PWD"/venv /home/*/* /home/*/.venv /home/*/*/envs/* /home/*/.conda/envs/* \\
        /root/* /root/*/envs/*; do
    for package in "$prefix"/lib/python3*/site-packages/tensorflow; do
        [ -d "$package" ] && [ -x "$prefix/bin/python" ] && echo "$prefix/bin/python"
    done
done
true
"""


def check_names(engine: Engine, image: str, tag: str) -> tuple[str, str]:
    """Return the image's ID and the new tag in full. Raise if that is the image's own."""
    text.check("--tag", tag, rf"{text.REPOSITORY}(?::{text.TAG})?", "like team/app:fixed", "tag")
    found = local_image(engine, image)
    tag = tag if re.search(r":[^/]*$", tag) else f"{tag}:latest"
    if (taken := engine.find(tag)) and taken.id == found.id:
        raise InputError(f"{tag} is the original, which stays as it is. Name another with --tag")
    if found.labels.get(f"{LABEL_PREFIX}stage") == "image":
        raise InputError(
            f"{image} rests on an image of tf-blackwell's. Build that one again instead"
        )
    return found.id, tag


def find_python(engine: Engine, image: str, named: str | None) -> Python:
    """Return the named Python, or the one with TensorFlow, or else the one on PATH."""
    if named:
        in_folder = '[ -x "$0/bin/python" ] && realpath -s "$0/bin/python" || echo "$0"'
        return _examine(
            engine, image, _run(engine, image, ["sh", "-c", in_folder, named]).stdout[:-1]
        )
    on_path, *others = _run(engine, image, ["sh", "-c", _LIST_PYTHONS]).stdout.splitlines() or [""]
    first = _examine(engine, image, on_path) if on_path else None
    if len(set(others)) > 1 and not (first and first.tensorflow):
        listed = ", ".join(dict.fromkeys(others))
        raise InputError(f"several Pythons have TensorFlow. Choose with --python: {listed}")
    if first and (first.tensorflow or not others):
        return first
    if not others:
        raise InputError("no Python was found in the image. Give its path there with --python")
    return _examine(engine, image, others[0])


def describe(repair: Repair, supplies: Supplies) -> Iterator[str]:
    """Yield the plan: all that the copy gains, and what that costs."""
    yield summary.plan(repair)
    line = pin.line_for(repair.spec.tensorflow)
    yield f"Its pip.conf gains the constraint {line}, and the copy gains {COMMAND} and {HOME}."
    yield summary.cost(supplies.megabytes, supplies.seconds + _SECONDS_TO_INSTALL_AND_TEST)


def fixed_copy(
    engine: Engine, image: str, repair: Repair, supplies: Supplies, tag: str
) -> tuple[str, str]:
    """Return the ID of the image with the repair as one more layer, and any obstacle to the pin."""
    python, installation = repair.python, supplies.fetch()
    places = {file: _SUPPLIES / Path(file).name for file in installation.wheels.values()}
    wheels = {key: str(places[file]) for key, file in installation.wheels.items()}
    inside = replace(installation, uv=str(_SUPPLIES / "uv"), wheels=wheels)
    sent = {place: Path(file) for file, place in places.items()}
    install = [
        *self_test_command(python.executable, HOME, transaction.__name__),
        *map(str, (python.prefix, python.site, inside.to_json())),
    ]
    main_step("Copying the packages into a container")
    with scratch_dir() as root, engine.workshop(image, python.executable) as shop:
        write_self_test(root, repair.manifest, python.executable)
        link_tree(supplies.self_test_packages(), root / HOME.relative_to("/") / "selftest")
        shop.add(root, sent | {_SUPPLIES / "uv": Path(installation.uv)})
        main_step("Installing")
        # As the environment's owner, who can then go on installing there.
        obstacle = _output(shop.run(install, python.owner))
        _output(shop.run(["rm", "-r", str(_SUPPLIES)], "0:0"))
        main_step("Saving the new layer")
        return shop.commit(_labels(repair, tag)), obstacle


def _output(outcome: Outcome) -> str:
    if outcome.exit_code:
        raise HostError(f"the installation in the container failed: {outcome.stderr.strip()}")
    return outcome.stdout.strip()


def _labels(repair: Repair, tag: str) -> Mapping[str, str]:
    name = tag.rpartition(":")[2]
    labels = repair.manifest.labels | {
        INTERPRETER_LABEL: repair.python.executable,
        NAME_LABEL: f"{repair.spec.tensorflow}-fixed" if name == "latest" else name,
    }
    return {LABEL_PREFIX + key: value for key, value in labels.items()}


def _examine(engine: Engine, image: str, python: str) -> Python:
    outcome = _run(engine, image, pythons.probe_command(python))
    result = CompletedProcess(python, outcome.exit_code, outcome.stdout, outcome.stderr)
    return pythons.parse(python, result)


def _run(engine: Engine, image: str, command: Sequence[str]) -> Outcome:
    try:
        return engine.run(image, command)
    except RefusedError as error:
        advice = "Give the path of its Python with --python"
        raise InputError(f"{command[0]} cannot be run in the image. {advice}.\n{error}") from error
