"""What a project needs to get a fix's TensorFlow again, on this machine or another."""

import shlex

from tf_blackwell.matrix.compatibility import targets_to_assemble
from tf_blackwell.matrix.requirements import applies
from tf_blackwell.repair.plan import Repair
from tf_blackwell.wheels.label import Label

FOLDER = "wheels"


def requirements(repair: Repair) -> list[str]:
    """Return the requirements to put in place of the project's own for TensorFlow."""
    is_shared = any(
        need.name.startswith(("nvidia-", "cuda-toolkit"))
        for name, package in repair.python.installed.items()
        if not name.startswith(("tensorflow", "nvidia-"))
        for need in package.requirements()
        if applies(need, repair.spec.python)
    )
    if not is_shared:
        return [f"tensorflow[and-cuda]=={repair.version}"]
    # The extra leaves out versions that torch may need.
    usual = (f"{each.name}=={each.version}" for each in repair.libraries if not each.apart)
    return [f"tensorflow=={repair.version}", *usual]


def wheel_command(repair: Repair) -> str | None:
    """Return the command that puts that wheel in FOLDER, unless the user's index has it."""
    spec, prebuilt, label = repair.spec, repair.prebuilt, Label.of(repair.version)
    if prebuilt and prebuilt.setting and prebuilt.version == repair.version:
        return None
    gpus = label.targets if label and targets_to_assemble(label.targets) else spec.capabilities
    chosen = {"tf": spec.tensorflow, "cuda": spec.cuda, "python": spec.python, "output": FOLDER}
    options = [f"--cc={','.join(map(str, gpus))}", *(f"--{k}={v}" for k, v in chosen.items())]
    return shlex.join(["tf-blackwell", "wheel", *options])
