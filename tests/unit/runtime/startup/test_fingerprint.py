"""What tells one run's cached code from another's, on the stand-in driver."""

import json
import shutil
import subprocess
import sys

import pytest

from tf_blackwell.wheels.startup_settings import toolkit_for

PROGRAM = f"""
import ctypes, json, os
from tf_blackwell.runtime.startup.at_import import fingerprint
ctypes.CDLL(os.environ["CUDNN"])
toolkit = {toolkit_for("2.21.0")!r}
parts = fingerprint.cards(), fingerprint.software(toolkit), fingerprint.variables()
print(json.dumps([repr(part) for part in parts]))
"""
CARD = "RTX 5090,120,30000"


@pytest.fixture
def differences(device, tmp_path):
    """Names the parts in which a run with these variables differs from a usual one."""
    shutil.copy(device.folder / "redirect.so", tmp_path / "libcudnn.so.9")
    shutil.copy(device.folder / "libcuda.so.1", tmp_path)
    (tmp_path / "flags").write_text("--a=1")
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/ptxas").write_text("a program")
    usual = {
        "STAND_IN_GPUS": CARD,
        "LD_LIBRARY_PATH": str(tmp_path),
        "CUDNN": str(tmp_path / "libcudnn.so.9"),
        "CUDA_HOME": str(tmp_path),
        "TF_XLA_FLAGS": str(tmp_path / "flags"),
    }

    def run(variables):
        command = [sys.executable, "-c", PROGRAM]
        return json.loads(subprocess.check_output(command, env=usual | variables, timeout=60))

    first = run({})

    def compare(**variables):
        parts = zip(("cards", "software", "variables"), first, run(variables), strict=True)
        return [name for name, old, new in parts if old != new]

    return compare


@pytest.mark.parametrize(
    ("variables", "parts"),
    [
        ({"TF_CPP_MIN_LOG_LEVEL": "2", "TF_CONFIG": "{}", "EDITOR": "ed"}, []),
        ({"STAND_IN_GPUS": f"RTX 3070,86,8000;{CARD}", "CUDA_VISIBLE_DEVICES": "1"}, []),
        ({"STAND_IN_GPUS": "RTX 5080,120,30000"}, ["cards"]),
        ({"STAND_IN_GPUS": "RTX 5090,120,15000"}, ["cards"]),
        ({"STAND_IN_GPUS": "RTX 5090,86,30000"}, ["cards"]),
        ({"XLA_FLAGS": "--xla_gpu_deterministic_ops=true"}, ["variables"]),
        ({"TF_XLA_FLAGS": "--tf_xla_auto_jit=2"}, ["variables"]),
        ({"TF_CUDNN_DETERMINISTIC": "1"}, ["variables"]),
        ({"TF_BLACKWELL_TUNE": "1"}, ["variables"]),
        ({"NVIDIA_TF32_OVERRIDE": "0"}, ["variables"]),
    ],
    ids=str,
)
def test_only_what_bears_on_compiled_code_counts(differences, variables, parts):
    assert differences(**variables) == parts


@pytest.mark.parametrize(
    ("name", "part"),
    [
        ("libcudnn.so.9", "software"),
        ("libcuda.so.1", "software"),
        ("bin/ptxas", "software"),
        ("flags", "variables"),
    ],
)
def test_a_changed_file_counts(differences, tmp_path, name, part):
    with (tmp_path / name).open("ab") as file:
        file.write(b"newer")
    assert differences() == [part]
