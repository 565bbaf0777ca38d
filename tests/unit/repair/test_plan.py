"""What `fix` would change in real environments, whose packages are only metadata."""

import os
import platform
import sys

import pytest

from support import environments, servers
from support.environments import SITE, snapshot
from support.index import Index
from support.packages import CODE_LABEL
from tf_blackwell.core.capability import Capability
from tf_blackwell.host import python as pythons
from tf_blackwell.matrix import compatibility
from tf_blackwell.repair.plan import plan_repair

OURS = f"2.21.0+sm120.cu129{CODE_LABEL}"
CUDNN, NCCL, PTXAS = "nvidia-cudnn-cu12", "nvidia-nccl-cu12", "nvidia-cuda-nvcc-cu12"
CUDA_12_9 = compatibility.runtime_packages("2.21.0", "12.9.1", "9.29.0.40")
CUDA_12_8 = compatibility.runtime_packages("2.21.0", "12.8.1", "9.10.2.21") | {NCCL: "2.27.3"}


@pytest.fixture
def prefix(tmp_path, monkeypatch):
    environments.create(tmp_path / "venv")
    monkeypatch.delenv("CONDA_PREFIX", raising=False)
    monkeypatch.setenv("VIRTUAL_ENV", str(tmp_path / "venv"))
    monkeypatch.chdir(tmp_path)
    add(tmp_path / "venv", {"numpy": "2.2.0"})
    return tmp_path / "venv"


def add(prefix, packages, requires=(), installer="pip"):
    for name, version in packages.items():
        info = prefix / SITE / f"{name.replace('-', '_')}-{version}.dist-info"
        info.mkdir()
        lines = [f"Name: {name}", f"Version: {version}", *(f"Requires-Dist: {r}" for r in requires)]
        (info / "METADATA").write_text("\n".join(lines))
        (info / "INSTALLER").write_text(f"{installer}\n")
        (info / "RECORD").touch()
        if name.startswith(("tensorflow", "tf-nightly")):
            (prefix / SITE / "tensorflow").mkdir(exist_ok=True)
            (prefix / SITE / "tensorflow/__init__.py").write_text("import os; os.abort()")


def changes(prefix, driver="580.65.06"):
    repair = plan_repair(pythons.examine(str(prefix)), [Capability(12, 0)], driver)
    return {change.key: change.after for change in repair.changes}


@pytest.mark.parametrize("label", ["", ".tfb.0.6.9.h0123456"])
def test_a_wheel_that_older_code_made_is_replaced(prefix, label):
    add(prefix, {"tensorflow": f"2.21.0+sm120.cu129{label}"} | CUDA_12_9)
    assert changes(prefix) == {"tensorflow": OURS}


def test_sound_packages_stay_even_if_they_are_not_the_pinned_ones(prefix):
    add(prefix, {"tensorflow": "2.21.0"} | CUDA_12_9)
    assert changes(prefix) == {"tensorflow": OURS}


def test_only_what_falls_short_is_corrected(prefix):
    add(prefix, {"tensorflow": "2.19.1"} | CUDA_12_9 | {PTXAS: "12.5.82", CUDNN: "9.3.0.75"})
    assert changes(prefix) == {
        "tensorflow": f"2.19.1+sm120.cu129{CODE_LABEL}",
        PTXAS: "12.9.86",
        CUDNN: "9.26.1.1",
    }


def test_a_570_driver_gets_cuda_12_8(prefix):
    add(prefix, {"tensorflow": "2.21.0"})
    found = changes(prefix, "570.86.16")
    assert (found["tensorflow"], found[PTXAS]) == (f"2.21.0+sm120.cu128{CODE_LABEL}", "12.8.93")


def test_torch_for_cuda_12_keeps_its_packages_and_shares_those_that_will_do(prefix):
    pinned = {name: version for name, version in CUDA_12_8.items() if name != PTXAS}
    add(prefix, {"tensorflow": "2.21.0"} | pinned)
    add(prefix, {"torch": "2.8.0"}, [f"{name}=={version}" for name, version in pinned.items()])
    assert changes(prefix) == {
        "tensorflow": f"2.21.0+sm120.cu128{CODE_LABEL}",
        PTXAS: "12.8.93",
        f"apart.{CUDNN}": "9.26.1.1",
        f"apart.{NCCL}": "2.27.7",
    }


def test_torch_for_cuda_13_keeps_the_files_that_have_the_same_names(prefix):
    add(prefix, {"tensorflow": "2.21.0", "nvidia-cudnn-cu13": "9.28.1.4"} | CUDA_12_9)
    assert changes(prefix) == {"tensorflow": OURS, f"apart.{CUDNN}": "9.26.1.1"}


def test_with_no_tensorflow_it_adds_the_default_and_keeps_what_is_there(prefix, monkeypatch, cli):
    index = Index()
    index.add("tensorflow", "2.21.0", ["numpy", "keras", "protobuf>=6"])
    for name, version in [("numpy", "2.2.0"), ("numpy", "2.5.0"), ("protobuf", "6.0")]:
        index.add(name, version)
    for version in ("3.15.1", "3.16.0"):
        index.add("keras", version)
    add(prefix, CUDA_12_9 | {"protobuf": "5.0"})
    with servers.serve(index) as port:
        monkeypatch.setenv("PIP_INDEX_URL", f"http://127.0.0.1:{port}/simple")
        assert changes(prefix) == {"tensorflow": OURS, "keras": "3.15.1", "protobuf": "6.0"}
        add(prefix, {"mine": "1"}, ["protobuf<6"])
        result = cli("fix", "--cc", "12.0", "--cpu")
    assert (result.exit_code, "protobuf<6" in result.stderr) == (3, True)


def test_a_dry_run_serves_this_machines_gpus_and_changes_nothing(prefix, cli, nvidia_smi):
    nvidia_smi("GPU-a, RTX 5090, 12.0, 580.65.06, 9000\nGPU-b, H100, 9.0, 580.65.06, 9000")
    add(prefix, {"tensorflow": "2.20.0"} | CUDA_12_9)
    before = snapshot(prefix)
    result = cli("fix", "--dry-run")
    assert (result.exit_code, snapshot(prefix)) == (0, before)
    assert f"tensorflow  2.20.0  2.20.0+sm90.sm120.cu129{CODE_LABEL}" in result.stdout
    assert (cli("fix", "--undo").exit_code, snapshot(prefix)) == (0, before)


@pytest.mark.parametrize(
    ("packages", "installer", "words"),
    [
        ({"tensorflow": "2.17.1"}, "pip", "tf-keras"),
        ({"tensorflow": "2.20.0"}, "conda", "conda remove 'tensorflow*'"),
        ({"tensorflow-cpu": "2.21.0"}, "pip", "pip uninstall tensorflow-cpu"),
        ({"tf-nightly": "2.23.0.dev1"}, "pip", "pip uninstall tf-nightly"),
        ({"tensorflow": "2.20.0+mine"}, "pip", "tf-blackwell retarget"),
    ],
)
def test_a_tensorflow_that_cannot_be_fixed(prefix, cli, packages, installer, words):
    add(prefix, packages, installer=installer)
    before = snapshot(prefix)
    result = cli("fix", "--cc", "12.0", "--cpu")
    assert (result.exit_code, words in result.stderr, snapshot(prefix)) == (2, True, before)


def test_a_place_that_cannot_be_fixed(prefix, cli, monkeypatch):
    def refusal(*arguments):
        result = cli("fix", "--cpu", *arguments)
        assert result.exit_code in (2, 3)
        return result.stderr

    assert "Name one with --cc" in refusal()
    assert "system Python" in refusal("--cc=12.0", f"--python={sys._base_executable}")
    assert "tf-blackwell's own" in refusal("--cc=12.0", f"--python={sys.executable}")
    assert "go together" in refusal("--image=mine")
    (prefix / SITE / "sitecustomize.py").write_text("import os; os.access = lambda *_: False")
    assert "cannot write to" in refusal("--cc=12.0")
    monkeypatch.setenv("VIRTUAL_ENV", sys.prefix)
    assert "no venv or conda environment is active" in refusal("--cc=12.0")
    monkeypatch.setattr(platform, "machine", lambda: "aarch64")
    assert "NVIDIA's own TensorFlow container" in refusal("--cc=12.0")
    monkeypatch.setattr(sys, "platform", "win32")
    assert "wsl --install" in refusal("--cc=12.0")


def test_the_later_activation_counts_and_the_tools_own_never_does(prefix, tmp_path, monkeypatch):
    conda = environments.create(tmp_path / "conda")
    monkeypatch.setenv("CONDA_PREFIX", str(tmp_path / "conda"))
    for python in (conda, prefix / "bin/python"):
        monkeypatch.setenv("PATH", f"{sys.prefix}/bin:{python.parent}", prepend=os.pathsep)
        assert pythons.active() == str(python)
    for name in ("CONDA_PREFIX", "VIRTUAL_ENV"):
        monkeypatch.delenv(name)
    assert (pythons.active(), pythons.usual()) == (None, str(prefix / "bin/python3"))
    assert environments.create(tmp_path / ".venv").samefile(pythons.active())


def test_doctor_names_fix_and_sees_a_stock_wheel_come_back(prefix, cli, nvidia_smi, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{prefix}/absent.sock")
    nvidia_smi("GPU-a, RTX 5090, 12.0, 580.65.06, 9000")
    add(prefix, {"tensorflow": "2.21.0"})
    printed = cli("doctor").stdout
    assert printed.endswith("TensorFlow:\n  tf-blackwell fix\n")
    assert "[fix-replaced]" not in printed
    assert "info: Docker cannot be reached" in printed
    (prefix / "share/tf-blackwell").mkdir(parents=True)
    (prefix / "share/tf-blackwell/recipe").write_text("1")
    assert "[fix-replaced]" in cli("doctor").stdout
