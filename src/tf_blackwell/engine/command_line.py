"""Writes the `docker run` line for a user's own work, as this engine needs it.

The engine's own command then handles the terminal, signals and the exit status.
"""

import csv
import io
import os
import shutil
from collections.abc import Sequence
from pathlib import Path

import platformdirs

from tf_blackwell.core.gpus import is_wsl
from tf_blackwell.engine import volume
from tf_blackwell.engine.client import EngineFacts, GpuRequest

WORKSPACE = "/workspace"


def run_line(
    facts: EngineFacts, folder: Path, gpus: GpuRequest | None, terminal: bool
) -> list[str]:
    """Return the line up to the user's own options and the image."""
    # Docker's command is the one that follows DOCKER_HOST to Podman's socket.
    by_podman = facts.podman and not (os.environ.get("DOCKER_HOST") and shutil.which("docker"))
    # The lines that `fix` 0.6.0 printed for a project name a wheel here, by its full path.
    wheels = platformdirs.user_data_path("tf-blackwell") / "wheels"
    return [
        *("podman" if by_podman else "docker", "run", "--rm", "-it" if terminal else "-i"),
        # A container's first process would ignore Ctrl-C and `docker stop`.
        "--init",
        *_gpu_options(gpus),
        *_user_options(facts, folder),
        # SELinux would keep it from the folder and the GPUs. Relabelling changes the user's files.
        *(["--security-opt=label=disable"] if facts.podman or facts.selinux else []),
        # NCCL and data loaders share memory, and Docker allows only 64 MB.
        "--shm-size=1g",
        bind(folder, WORKSPACE),
        f"--workdir={WORKSPACE}",
        f"--volume={volume.name()}:{volume.TARGET}",
        *([bind(wheels, str(wheels), "readonly")] if wheels.is_dir() else []),
    ]


def _gpu_options(gpus: GpuRequest | None) -> list[str]:
    if not gpus:
        # Where NVIDIA's runtime is Docker's default, the image's own "all" would apply.
        return ["--env=NVIDIA_VISIBLE_DEVICES=void"]
    if gpus.cdi:
        return [f"--device=nvidia.com/gpu={uuid}" for uuid in gpus.uuids or ["all"]]
    return [f"--gpus={_fields(['device=' + ','.join(gpus.uuids)]) if gpus.uuids else 'all'}"]


def _user_options(facts: EngineFacts, folder: Path) -> list[str]:
    """Return the user who, in the container, makes files that belong to the one running this."""
    if facts.rootless or (facts.desktop and not is_wsl()):
        return ["--user=0:0"]
    user, group = os.getuid(), os.getgid()
    # Many people need sudo for Docker. Their files should still be their own.
    sudo = [os.environ.get(name, "") for name in ("SUDO_UID", "SUDO_GID")]
    status = folder.stat()
    if user == 0 and all(map(str.isdecimal, sudo)) and status.st_uid != 0:
        user, group = map(int, sudo)
    shared = status.st_gid != group and status.st_gid in os.getgroups()
    return [f"--user={user}:{group}", *([f"--group-add={status.st_gid}"] if shared else [])]


def bind(source: Path, target: str, *more: str) -> str:
    return f"--mount={_fields(['type=bind', f'source={source}', f'target={target}', *more])}"


def _fields(fields: Sequence[str]) -> str:
    """Join an option's fields, which Docker reads as a line of CSV."""
    line = io.StringIO()
    csv.writer(line).writerow(fields)
    return line.getvalue().removesuffix("\r\n")
