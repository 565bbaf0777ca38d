import json
import sys
from dataclasses import replace

import pytest

from support import nvidia, packages
from tf_blackwell.core import programs
from tf_blackwell.core.capability import Capability
from tf_blackwell.core.gpus import Gpu
from tf_blackwell.core.rules import root_cause_first
from tf_blackwell.doctor import machine
from tf_blackwell.doctor.environment import environment_findings, find_tensorflow
from tf_blackwell.doctor.host import host_findings
from tf_blackwell.doctor.machine import Docker, Machine
from tf_blackwell.host import pip
from tf_blackwell.host.python import examine

BLACKWELL = Gpu("GPU-aa", "RTX 5070 Ti", Capability(12, 0), "580.65.06", 15000, 0)
AMPERE = Gpu("GPU-bb", "RTX 3070", Capability(8, 6), "580.65.06", 7000, 1)
HEALTHY = Machine([BLACKWELL], None, "open", 1, 1, docker=Docker("28.0.1", toolkit="1.17.8"))
NO_DEVICES = {"gpus": [], "driver_error": "No devices were found"}


@pytest.fixture(autouse=True)
def no_engine(tmp_path, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/absent.sock")


@pytest.mark.parametrize(
    ("facts", "expected"),
    [
        ({}, []),
        ({**NO_DEVICES, "kernel_module": "proprietary"}, ["open-kernel-module-required"]),
        ({"gpus": [AMPERE], "kernel_module": "proprietary"}, ["open-kernel-module-required"]),
        ({"gpus": [AMPERE], "kernel_module": "proprietary", "blackwell_cards": 0}, []),
        (NO_DEVICES, ["driver-missing"]),
        ({"gpus": [], "driver_error": "Driver/library version mismatch"}, ["driver-mismatch"]),
        ({"gpus": [replace(BLACKWELL, driver="565.77")]}, ["driver-too-old"]),
        ({"gpus": [replace(BLACKWELL, free_mib=200)]}, ["gpu-memory-full"]),
        ({"gpus": [replace(BLACKWELL, free_mib=None, driver=None)], "wsl": True}, []),
        ({"docker": Docker("28.0.1")}, ["container-toolkit-missing"]),
        ({"docker": Docker("28.0.1", knows_gpus=True)}, []),
        ({"wsl": True, "docker": Docker("26", desktop="4.30.0")}, ["wsl-toolkit-too-old"]),
        ({"wsl": True, "docker": Docker("26", desktop="4.31.0", toolkit="1.13.0")}, []),
        ({"wsl": True, "docker": Docker("26", toolkit="1.14.3")}, ["wsl-toolkit-too-old"]),
        *(
            ({"cuda_visible_devices": v}, ["no-visible-device"])
            for v in ("", "1", "-1,0", "all", "GPU-b")
        ),
        *(({"cuda_visible_devices": v}, []) for v in ("0", "0,1", "GPU-a")),
        ({"cuda_visible_devices": "MIG-a"}, ["no-visible-device"]),
        ({"unreadable_gpus": ["GPU-c, RTX 5090, [N/A]"]}, ["gpu-unreadable"]),
        ({"gpus": [], "driver_error": "no answer", "driver_cause": "driver-hung"}, ["driver-hung"]),
        ({"gpus": [BLACKWELL, AMPERE]}, ["mixed-gpu-models"]),
        ({"gpus": [BLACKWELL, AMPERE], "cuda_visible_devices": "GPU-aa"}, []),
    ],
)
def test_findings(facts, expected):
    found = root_cause_first(host_findings(replace(HEALTHY, **facts), "12.9.2"))
    assert [each.id for each in found] == expected


def test_the_bus_and_the_module_are_read_without_a_working_driver(tmp_path, nvidia_smi):
    nvidia_smi("No devices were found", 6)
    cards = {"gpu": "10de 030000 2b85", "audio": "10de 040300 22e8", "old": "10de 030000 2484"}
    files = {"proc/driver/nvidia/version": "NVRM version: NVIDIA UNIX x86_64 Kernel Module  570.1"}
    for card, values in cards.items():
        for name, value in zip(("vendor", "class", "device"), values.split(), strict=True):
            files[f"sys/bus/pci/devices/{card}/{name}"] = f"0x{value}\n"
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
    found = machine.examine(tmp_path)
    assert (found.nvidia_cards, found.blackwell_cards, found.kernel_module) == (2, 1, "proprietary")


@pytest.mark.parametrize(("driver", "cuda"), [("580.65.06", "12.9"), ("570.86.16", "12.8")])
def test_doctor_and_build_choose_the_same_row(cli, nvidia_smi, tmp_path, monkeypatch, driver, cuda):
    monkeypatch.chdir(tmp_path)
    nvidia_smi(f"GPU-a, RTX 5070 Ti, 12.0, {driver}, 9000\nGPU-b, RTX 3070, 8.6, {driver}, 7000")
    row = f"2.21.0-cuda{cuda}-cudnn9.26-sm86-sm120"
    result = cli("doctor", "--python", sys.executable)
    assert result.stdout.endswith(f"{row}:\n  tf-blackwell build --cc=8.6,12.0 --cuda={cuda}\n")
    report = json.loads(cli("doctor", "--python", sys.executable, "--json").stdout)
    assert (report["row"], report["host"]["gpus"][0]["capability"]) == (row, "12.0")
    assert report["findings"][0]["id"] == "docker-unavailable"
    assert f"these GPUs is {row}" in cli("build").stderr


def test_build_warns_of_what_the_driver_cannot_run(cli, nvidia_smi):
    nvidia_smi("GPU-a, RTX 5090, 12.0, 570.86.16, 9000")
    assert "Its driver is 570.86.16, and CUDA 12.9 needs 575" in cli("build", "--cc", "12.0").stderr


def test_an_installed_tensorflow_is_examined_and_never_imported(tmp_path, monkeypatch):
    site = packages.write_folder(tmp_path, packages.library([nvidia.generated()]))
    (site / "tensorflow/__init__.py").write_text("import os; os.abort()")
    installed = {"tensorflow": "2.20.0", "nvidia_cudnn_cu12": "9.1.0.70", "transformers": "5.0.0"}
    for name, version in installed.items():
        (site / f"{name}-{version}.dist-info").mkdir()
        (site / f"{name}-{version}.dist-info/METADATA").write_text(
            f"Name: {name}\nVersion: {version}"
        )
    old_cuda = pip.install_tools(["nvidia-cuda-nvcc-cu12==12.5.82"]) / "nvidia/cuda_nvcc"
    monkeypatch.setenv("XLA_FLAGS", f"--xla_gpu_cuda_data_dir={old_cuda}")
    monkeypatch.setenv("PYTHONPATH", str(site))

    def causes(gpu):
        found = environment_findings(find_tensorflow(examine(sys.executable)), [gpu.capability])
        return [each.id for each in root_cause_first(found)]

    assert causes(AMPERE) == ["cudnn-too-old", "transformers-without-tf"]
    assert causes(BLACKWELL)[1:3] == ["ptxas-too-old", "arch-locked-ptx"]


def test_no_native_code_for_this_machines_card_is_a_warning(cli, nvidia_smi, tmp_path, monkeypatch):
    packages.write_folder(tmp_path, packages.library([nvidia.generated(target="sm_90")]))
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    nvidia_smi("GPU-a, RTX 5090, 12.0, 580.65.06, 9000")
    found = json.loads(cli("doctor", "--python", sys.executable, "--json").stdout)["findings"]
    assert {each["id"]: each["severity"] for each in found}["jit-warning"] == "warning"


@pytest.mark.parametrize(
    ("python", "words"),
    [("/bin/echo", "not a Python"), ("/bin/true", "not a Python"), ("/absent", "cannot be run")],
)
def test_something_that_is_not_a_python(cli, python, words):
    result = cli("doctor", "--python", python)
    assert (result.exit_code, words in result.stderr) == (2, True)


def test_a_python_that_hangs(cli, tmp_path, monkeypatch):
    (tmp_path / "python").write_text("#!/bin/sh\nexec sleep 60")
    (tmp_path / "python").chmod(0o755)
    monkeypatch.setattr(programs, "QUICK", 3)
    result = cli("doctor", "--python", tmp_path / "python")
    assert (result.exit_code, "python gave no answer in 3 seconds" in result.stderr) == (3, True)
