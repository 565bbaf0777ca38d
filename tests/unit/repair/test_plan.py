"""What `fix` would change in real environments, whose packages are only metadata."""

import os
import platform
import sys

import pytest

from support import environments, servers
from support.environments import SITE, add, snapshot
from support.index import Index
from support.packages import CODE_LABEL
from tf_blackwell.core.capability import Capability
from tf_blackwell.host import python as pythons
from tf_blackwell.matrix import compatibility
from tf_blackwell.matrix.catalog import catalog
from tf_blackwell.matrix.versions import series
from tf_blackwell.repair.plan import plan_repair

OURS = f"2.21.0+sm120.cu129{CODE_LABEL}"
CUDNN, NCCL, PTXAS = "nvidia-cudnn-cu12", "nvidia-nccl-cu12", "nvidia-cuda-nvcc-cu12"
CUDA_12_9 = compatibility.runtime_packages("2.21.0", "12.9.1", "9.29.0.40")
CUDA_12_8 = compatibility.runtime_packages("2.21.0", "12.8.1", "9.10.2.21") | {NCCL: "2.27.3"}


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
    assert (result.exit_code, "mine 1 needs protobuf<6." in result.stderr) == (3, True)


@pytest.fixture
def releases(prefix, monkeypatch):
    """An index with each release. From 2.21 on they need a newer protobuf."""
    index = Index()
    for release in ("2.19.0", "2.19.1", "2.20.0", "2.21.0", "2.22.1"):
        index.add("tensorflow", release, ["keras", f"protobuf>={5 + (release > '2.21')}"])
    for name, version in [
        ("numpy", "2.2.0"),
        ("keras", "3.15"),
        ("protobuf", "5"),
        ("protobuf", "6"),
    ]:
        index.add(name, version)
    add(prefix, CUDA_12_9 | {"protobuf": "5"})
    with servers.serve(index) as port:
        monkeypatch.setenv("PIP_INDEX_URL", f"http://127.0.0.1:{port}/simple")
        yield


@pytest.mark.parametrize(
    ("need", "release"),
    [
        ("tensorflow<2.20,>=2.19", "2.19.1"),
        ("TensorFlow==2.19.0", "2.19.0"),
        ("tensorflow>=2.16", "2.21.0"),
        ("tensorflow>=2.22", "2.22.1"),
        ("tensorflow==2.15; extra == 'test'", "2.21.0"),
        ("protobuf<6", "2.20.0"),
    ],
)
def test_the_release_is_one_that_installed_packages_allow(prefix, releases, need, release):
    add(prefix, {"tf-keras": "2.19.0"}, [need])
    assert changes(prefix)["tensorflow"].startswith(f"{release}+")


def test_a_package_that_allows_no_release_is_named(prefix, releases, cli):
    add(prefix, {"tf-keras": "2.16.0"}, ["tensorflow<2.17"])
    result = cli("fix", "--cc=12.0", "--cpu")
    assert (result.exit_code, "tf-keras 2.16.0 needs tensorflow<2.17" in result.stderr) == (2, True)


def test_a_leftover_keras_nightly_is_removed_unless_a_package_needs_it(prefix, releases, cli):
    add(prefix, {"keras-nightly": "3.17.0.dev1"})
    assert {"keras": "3.15", "keras-nightly": None}.items() < changes(prefix).items()
    add(prefix, {"mine": "1"}, ["keras_nightly"])
    assert "pip uninstall mine keras-nightly" in cli("fix", "--cc=12.0", "--cpu").stderr


@pytest.mark.parametrize("tensorflow", ["2.18.0", "2.21.0", "2.22.1"])
@pytest.mark.parametrize("gpus", ["7.0", "7.0,12.0", "8.6", "12.0"])
def test_the_extra_has_what_we_install_and_what_is_sound_and_nothing_else(tensorflow, gpus):
    gpus = [*map(Capability.parse, gpus.split(","))]
    chosen = compatibility.resolve_cudnn(compatibility.default_cudnn(gpus), tensorflow, gpus)
    for cuda in catalog().cuda:
        extra = compatibility.cuda_extra(tensorflow, cuda, chosen, gpus)
        for other in catalog().cuda:
            pins = compatibility.runtime_packages(tensorflow, other, chosen)
            assert all(pins[name] in extra[name] for name in pins) == (other[:4] == cuda[:4])
    for cudnn in catalog().cudnn:
        is_sound = not compatibility.faults_of(cudnn, tensorflow, gpus)
        assert series(cudnn) == series(chosen) or (cudnn in extra[CUDNN]) == is_sound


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


def test_condas_base_is_taken_only_if_it_is_named(prefix, tmp_path, monkeypatch, cli):
    environments.create(base := tmp_path / "conda")
    (base / "condabin").mkdir()
    add(base, {"tensorflow": "2.21.0", "numpy": "2.2.0"} | CUDA_12_9)
    monkeypatch.delenv("VIRTUAL_ENV")
    monkeypatch.setenv("CONDA_PREFIX", str(base))
    monkeypatch.setenv("PATH", f"{base}/bin", prepend=os.pathsep)
    fix = ["fix", "--cc=12.0", "--cpu", "--dry-run"]
    assert f"If you do mean base, add --python={base}" in cli(*fix).stderr
    assert f"tf-blackwell fix --python={base}" in cli("doctor").stdout
    assert cli(*fix, f"--python={base}").stdout.startswith(str(base))
    environments.create(tmp_path / ".venv")
    assert pythons.active() == str(tmp_path / ".venv/bin/python")


def test_a_folder_may_have_the_name_of_a_program(prefix, tmp_path, cli):
    assert "env cannot be run: No such file" in cli("fix", "--undo", "--python=env").stderr
    environments.create(tmp_path / "env")
    assert pythons.examine("env").prefix == tmp_path / "env"
    assert pythons.examine("python3").prefix != tmp_path / "env"


def test_a_linked_lib_is_planned_like_any_other(prefix, tmp_path):
    add(prefix, {"tensorflow": "2.21.0"} | CUDA_12_9)
    (prefix / "lib").rename(tmp_path / "lib")
    (prefix / "lib").symlink_to(tmp_path / "lib")
    assert (changes(prefix), pythons.examine(str(prefix)).site) == (
        {"tensorflow": OURS},
        prefix / SITE,
    )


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
