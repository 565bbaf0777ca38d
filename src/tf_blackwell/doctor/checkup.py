"""The whole examination of a host, ending in the row to build."""

import dataclasses
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tf_blackwell.core.console import table
from tf_blackwell.core.rules import Finding, root_cause_first
from tf_blackwell.doctor.environment import (
    Environment,
    environment_findings,
    find_tensorflow,
    pin_findings,
)
from tf_blackwell.doctor.host import host_findings
from tf_blackwell.doctor.machine import Machine, examine
from tf_blackwell.host import python as pythons
from tf_blackwell.host import resources
from tf_blackwell.matrix.fit import can_run, capabilities_of, fitting, supported
from tf_blackwell.matrix.load import load_matrix
from tf_blackwell.matrix.spec import ImageSpec

_OF_CONTAINERS = ("docker-unavailable", "container-toolkit-missing", "wsl-toolkit-too-old")


@dataclass(frozen=True)
class Checkup:
    """What doctor found, the row that suits the machine, and the command that builds that row."""

    machine: Machine
    environment: Environment | None
    findings: list[Finding]
    row: ImageSpec
    command: str
    # For someone who has an environment, the command that mends it.
    fix_command: str | None = None

    def facts(self) -> str:
        machine, docker, found = self.machine, self.machine.docker, self.environment
        rows = []
        for gpu in machine.gpus:
            free = "" if gpu.free_mib is None else f", {gpu.free_mib:,} MiB free"
            rows.append(("GPU", f"{gpu}{free}, {gpu.uuid}"))
        desktop = docker.desktop and f"Docker Desktop {docker.desktop}'s"
        rootless = ", rootless" if docker.rootless else ""
        setting = machine.cuda_visible_devices
        return table(
            [
                *(rows or [("GPU", "none")]),
                ("Driver", machine.driver or "none"),
                ("Kernel module", machine.kernel_module or "none"),
                ("WSL2", "yes" if machine.wsl else "no"),
                (
                    "Podman" if docker.podman else "Docker",
                    f"{docker.version or 'not reached'}{rootless}",
                ),
                ("Container toolkit", desktop or docker.toolkit or "none"),
                ("CUDA_VISIBLE_DEVICES", "not set" if setting is None else repr(setting)),
                ("TensorFlow", f"{found.tensorflow} in {found.folder}" if found else "none"),
            ]
        )

    def advice(self) -> str:
        if not self.fix_command:
            return self._image_advice()
        if not self.environment:
            return f"To give this environment a TensorFlow that works:\n  {self.fix_command}"
        if self.environment.sets_itself_up:
            return (
                f"To test this environment, and mend what it lacks:\n  {self.fix_command} --retest"
            )
        return f"To mend this environment's TensorFlow:\n  {self.fix_command}"

    def _image_advice(self) -> str:
        served = any(gpu.capability in self.row.capabilities for gpu in self.machine.gpus)
        if not served:
            opening = "With no supported GPU to go by, the row is"
        elif can_run(self.machine.driver, self.row.cuda_release):
            opening = "The row for this driver and these GPUs is"
        else:
            opening = "Once the driver is updated, the row for these GPUs is"
        return f"{opening} {self.row.name}:\n  {self.command}"

    def to_json(self) -> dict[str, Any]:
        host = dataclasses.asdict(self.machine)
        for entry, gpu in zip(host["gpus"], self.machine.gpus, strict=True):
            entry["capability"] = str(gpu.capability)
        host["tensorflow"] = self.environment and self.environment.tensorflow
        commands = {"command": self.command, "fix_command": self.fix_command}
        return {"host": host, "row": self.row.name, **commands}


def check_up(matrix: Path, named_python: str | None) -> Checkup:
    machine, specs = examine(), load_matrix(matrix)
    row = fitting(specs, capabilities_of(supported(machine.gpus)), machine.driver)
    findings = list(host_findings(machine, row.cuda_release))
    python = pythons.examine(named_python or pythons.usual())
    if environment := find_tensorflow(python):
        gpus = capabilities_of(machine.gpus) or row.capabilities
        findings += environment_findings(environment, gpus, present=bool(machine.gpus))
    findings += (of_pin := list(pin_findings(python)))
    fix = None
    can_be_fixed = python.is_isolated and not pythons.is_own(python.prefix)
    if can_be_fixed and (environment or of_pin or machine.docker.error):
        # `fix` would not take conda's base, or a Python that is only on PATH, by itself.
        named = named_python or (None if pythons.active() else str(python.prefix))
        fix = shlex.join(["tf-blackwell", "fix", *_fix_options(named, machine, row)])
        # An environment needs no Docker.
        findings = [
            dataclasses.replace(found, severity="info") if found.id in _OF_CONTAINERS else found
            for found in findings
        ]
    return Checkup(
        machine, environment, root_cause_first(findings), row, _command(row, matrix), fix
    )


def _fix_options(python: str | None, machine: Machine, row: ImageSpec) -> list[str]:
    gpus = [] if machine.gpus else [f"--cc={','.join(map(str, row.capabilities))}"]
    return [*([f"--python={python}"] if python else []), *gpus]


def _command(row: ImageSpec, matrix: Path) -> str:
    settings = {"cc": ",".join(map(str, row.capabilities)), "cuda": row.cuda}
    if matrix not in (*map(Path, resources.MATRIX_NAMES), resources.MATRIX):
        settings["matrix"] = str(matrix)
    if Path.cwd() == resources.MATRIX.parent.resolve():
        return shlex.join(["make", "build", *(f"{k.upper()}={v}" for k, v in settings.items())])
    return shlex.join(["tf-blackwell", "build", *(f"--{k}={v}" for k, v in settings.items())])
