"""The `docker run` line for each engine. tests/integration runs it."""

import os
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

from tf_blackwell.core.errors import InputError
from tf_blackwell.engine import command_line, volume
from tf_blackwell.engine.client import EngineFacts, GpuRequest

DOCKER = EngineFacts("28", None, False, False, False, True)


@pytest.fixture
def line(monkeypatch):
    monkeypatch.setattr(os, "getuid", lambda: 1234)
    monkeypatch.setattr(os, "getgid", lambda: 99)
    monkeypatch.delenv("DOCKER_HOST", raising=False)

    def of(gpus=None, folder=Path("/"), wsl=False, **facts):
        monkeypatch.setattr(command_line, "is_wsl", lambda: wsl)
        return command_line.run_line(replace(DOCKER, **facts), folder, gpus, False)

    return of


@pytest.mark.parametrize(
    ("engine", "user"),
    [
        ({}, "1234:99"),
        ({"podman": True}, "1234:99"),
        ({"rootless": True}, "0:0"),
        ({"desktop": "4.40"}, "0:0"),
        ({"desktop": "4.40", "wsl": True}, "1234:99"),
    ],
)
def test_the_user_suits_the_engine(line, engine, user):
    assert f"--user={user}" in line(**engine)
    assert line(**engine)[0] == ("podman" if engine.get("podman") else "docker")


@pytest.mark.parametrize(
    ("gpus", "options"),
    [
        (GpuRequest(False), ["--gpus=all"]),
        (GpuRequest(False, ("GPU-1",)), ["--gpus=device=GPU-1"]),
        (GpuRequest(False, ("GPU-1", "GPU-2")), ['--gpus="device=GPU-1,GPU-2"']),
        (GpuRequest(True), ["--device=nvidia.com/gpu=all"]),
        (None, []),
    ],
)
def test_gpus_are_asked_for_as_the_engine_takes_them(line, gpus, options):
    assert [word for word in line(gpus) if word.startswith(("--gpus", "--device"))] == options


def test_under_sudo_the_files_are_still_the_users(line, monkeypatch):
    class Folder(type(Path())):
        def stat(self):
            return SimpleNamespace(st_uid=1000, st_gid=50)

    monkeypatch.setattr(os, "getuid", lambda: 0)
    monkeypatch.setattr(os, "getgroups", lambda: [50])
    for name in ("SUDO_UID", "SUDO_GID"):
        monkeypatch.setenv(name, "1000")
    assert {"--user=1000:1000", "--group-add=50"} < set(line(folder=Folder("/work")))


def test_the_volumes_name_cannot_become_a_folder_or_an_option(monkeypatch):
    for typed in ("/etc", "a:b", "-x"):
        monkeypatch.setenv(volume.VARIABLE, typed)
        with pytest.raises(InputError, match="must name a volume"):
            volume.name()
