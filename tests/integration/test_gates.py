"""The checks can fail: each test here breaks a real image, or the host's side of it."""

import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import closing, contextmanager

import pytest

from support import docker, driver, nvidia, packages, processes
from tf_blackwell.core import programs
from tf_blackwell.core.errors import CheckError, HostError
from tf_blackwell.engine import client as engine_module
from tf_blackwell.engine.base import obtain_base
from tf_blackwell.engine.client import Engine, RefusedError
from tf_blackwell.engine.outcome import Outcome
from tf_blackwell.host import pip
from tf_blackwell.host.network import Network
from tf_blackwell.host.storage import scratch_dir
from tf_blackwell.images import reports
from tf_blackwell.images.build import check_and_tag
from tf_blackwell.matrix.load import load_matrix
from tf_blackwell.matrix.select import select
from tf_blackwell.wheels.archive import unpack

HOME = "/opt/tf-blackwell"
NO_SUCH_GPU = f"{driver.uuid(1)}, NVIDIA GeForce RTX 5090, 12.0, 580.65.06, 30000"
SABOTAGE = """
import ctypes, os, sys
def aborts(_):
    print("LLVM ERROR: PTX version 8.5 does not support target 'sm_120'.", file=sys.stderr)
    os.abort()
eager = aborts
random = lambda _: ctypes.string_at(0)
"""


@contextmanager
def broken(engine, image, instruction, **folders):
    derived = docker.derive(f"FROM {image}\nUSER root\n{instruction}\n", **folders)
    try:
        yield derived
        assert not engine.client.containers.list(all=True, filters={"ancestor": derived})
    finally:
        engine.client.images.remove(derived)


def failures(report):
    """Each check that did not pass, with its root cause."""
    (run,) = report["runs"]
    unpassed = [check for check in run["checks"] if check["status"] not in ("passed", "skipped")]
    return {c["name"]: next((found["id"] for found in c["findings"]), None) for c in unpassed}


def test_each_fault_is_named_the_rest_still_run_and_no_tag_moves(engine, image, tmp_path):
    (tmp_path / "extra.so").write_bytes(packages.library([nvidia.generated()]))
    (tmp_path / "sabotage.py").write_text(SABOTAGE)
    smoke = f"{HOME}/selftest/tf_blackwell/runtime/smoke"
    steps = (
        f"COPY faults/ {HOME}/site-packages/tensorflow/\n"
        f"RUN rm -r {HOME}/cuda/nvidia/cusolver /usr/local/cuda/nvvm/libdevice"
        f" && cat {HOME}/site-packages/tensorflow/sabotage.py >>{smoke}/ops.py"
        f" && sed -i 's/tf.matmul/1.02 * &/' {smoke}/libraries.py"
        f" && sed -i 's/SGD(1.0)/SGD(1.2)/' {smoke}/convolutions.py"
        f" && sed -i 's/Adam(5e-3)/Adam(0.0)/' {smoke}/finetune.py\n"
        'LABEL tf-blackwell.cudnn-release="9.99"'
    )
    good = engine.client.images.get(image).id
    with broken(engine, image, steps, faults=tmp_path) as candidate:
        with pytest.raises(CheckError, match=r"failed at audit: 12\.0: 1 of 1,480"):
            check_and_tag(engine, candidate, [image], [])
        assert not docker.ask_tensorflow(engine, candidate)["libraries"]
    assert engine.client.images.get(image).id == good
    (report,) = reports.stored(candidate)
    assert failures(report.to_json()) == {
        "audit": "arch-locked-ptx",
        "libraries": "gpu-libraries-missing",
        "libdevice": "libdevice-missing",
        "eager": "ptx-version-abort",
        "random": None,
        "cublas": None,
        **{f"convolutions-{dtype}": None for dtype in ("float32", "float16", "bfloat16")},
        "fine-tune": None,
        "labels": None,
    }
    checks = {check.name: check for check in report.runs[0].checks}
    assert "libcusolver.so.11 does not load" in checks["libraries"].detail
    assert "Segmentation fault" in checks["random"].detail
    assert "differs from the reference by 0.02" in checks["cublas"].detail
    assert "the loss went from" in checks["fine-tune"].detail
    assert checks["saved-model"].status == "passed"


def test_the_stock_2_20_wheel_with_older_nvidia_packages(engine, image, matrix, locks):
    """Mounted over the image's own, which saves copying gigabytes."""
    row = select(load_matrix(matrix), tensorflow="2.20")
    old = pip.install_tools(["nvidia-cuda-nvcc-cu12==12.5.82", "nvidia-cudnn-cu12==9.1.0.70"])
    with scratch_dir() as stock:
        unpack(pip.download_wheel(locks.official_wheel(row), row.python), stock)
        mounts = {stock: "site-packages"}
        mounts |= {old / "nvidia" / name: f"cuda/nvidia/{name}" for name in ("cuda_nvcc", "cudnn")}
        volumes = [f"{source}:{HOME}/{target}:ro" for source, target in mounts.items()]
        command = ["tf-selftest", "--cpu", "--json"]
        outcome = engine.run(image, command, volumes=volumes, user="root")
    report = json.loads(outcome.stdout)
    assert (outcome.exit_code, report["verdict"]) == (1, "failed")
    assert failures(report) == {
        "audit": "arch-locked-ptx",
        "libraries": "cudnn-too-old",
        "ptxas": "ptxas-too-old",
        "tensorflow": None,
    }
    assert "1,149 of 1,469 fatbins" in report["findings"][-1]["evidence"]


def test_a_result_from_the_cpu_does_not_pass_for_the_gpu(engine, image):
    script = """
import pkgutil, tensorflow as tf
from tf_blackwell.core.capability import Capability
from tf_blackwell.runtime.selftest import checks
from tf_blackwell.runtime.selftest.check import FailedError
from tf_blackwell.runtime.selftest.check import Target
from tf_blackwell.runtime.smoke import finetune
from tf_blackwell.runtime.smoke import ops
tf.config.set_logical_device_configuration(
    tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2)
print(ops.all_reduce(Target(None, None)).detail)
for check in checks.WITH_TENSORFLOW:
    try:
        pkgutil.resolve_name(check.function)(Target(None, Capability(12, 0)))
    except (FailedError, ValueError) as error:
        print(check.name, "not the GPU" in str(error) or "cuDNN is not supported" in str(error))
"""
    variables = {"PYTHONPATH": f"{HOME}/selftest"}
    outcome = engine.run(image, ["python", "-c", script], environment=variables)
    all_reduce, *refused = outcome.stdout.splitlines()
    assert all_reduce == "8 MiB across 2 devices, by TensorFlow's own ring, without NCCL"
    assert [line.split()[1] for line in refused] == ["True"] * 20, outcome.stdout


def test_verify_without_a_usable_gpu_does_not_pass(cli, image, nvidia_smi):
    nvidia_smi(NO_SUCH_GPU)
    result = cli("verify", image, "--json")
    report = json.loads(result.stdout)
    assert (result.exit_code, report["verdict"], report["verified_capabilities"]) == (
        3,
        "cpu-only",
        [],
    )
    assert len(report["findings"]) == 1
    skipped = [c["name"] for c in report["runs"][0]["checks"] if c["status"] == "skipped"]
    assert skipped == [
        "runtime-kernels",
        "cublas",
        "cudnn-convolution",
        "cudnn-lstm",
        "cufft",
        "cusolver",
    ]
    timings = next(c for c in report["runs"][0]["checks"] if c["name"] == "fine-tune")["timings"]
    assert timings.keys() == {"first_step", "steady_step"}


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_no_container_is_left_when_verify_is_stopped(engine, image, ending):
    command = [sys.executable, "-m", "tf_blackwell", "verify", image, "--cpu", "--timeout=1"]
    filters = {"image": engine.client.images.get(image).id, "event": "destroy"}
    with closing(engine.client.events(filters=filters, decode=True)) as removals:
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            assert "Testing on CPU" in process.stderr.readline()
            os.kill(process.pid, ending)
        next(removals)
    assert process.returncode != 0
    assert not engine.client.containers.list(all=True, filters={"ancestor": image})


def test_verify_refuses_an_image_that_is_not_ours(cli, debian):
    for name, complaint in ((debian, "has no tf-selftest"), ("no-such-image", "not a local image")):
        result = cli("verify", name, "--cpu")
        assert (result.exit_code, complaint in result.stderr) == (2, True)


def test_a_gpu_that_docker_cannot_pass_stops_the_build_at_once(cli, matrix, nvidia_smi):
    nvidia_smi(NO_SUCH_GPU)
    result = cli("build", "--matrix", matrix)
    assert result.exit_code == 3
    assert "Docker cannot give the NVIDIA GeForce RTX 5090 to a container" in result.stderr
    assert "==> Building" not in result.stderr


def test_only_debian_is_replaced_when_it_cannot_be_pulled(engine, closed_port):
    with pytest.raises(HostError, match="cannot be pulled"):
        obtain_base(engine, f"127.0.0.1:{closed_port}/own:1", Network())


def test_a_pinned_debian_is_never_replaced(engine):
    with pytest.raises(HostError, match="nothing takes its place"):
        obtain_base(engine, "debian:bookworm-slim", Network(), "sha256:" + "0" * 64)


def test_a_registry_that_accepts_and_never_answers(engine, monkeypatch):
    monkeypatch.setattr(programs, "QUICK", 1)
    monkeypatch.setattr(engine_module, "_TRANSFER_SILENCE", 1)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        image = f"127.0.0.1:{listener.getsockname()[1]}/own:1"
        assert engine.registry_digest(image) is None
        with pytest.raises(HostError, match="its registry gave no answer in 1 seconds"):
            obtain_base(engine, image, Network())


def test_a_container_that_hangs_is_given_up(engine, debian):
    with pytest.raises(HostError, match=r"sleep in .* gave no answer"):
        engine.run(debian, ["sleep", "600"], silence=1)
    assert not engine.client.containers.list(filters={"ancestor": debian})


@pytest.mark.parametrize("how", ["stop", "kill"])
def test_a_stopped_container_is_not_a_failed_check(engine, image, how):
    with processes.started("verify", image, "--cpu") as process:
        processes.read_until(process, "Testing on CPU")
        (container,) = engine.client.containers.list(filters={"ancestor": image})
        getattr(container, how)()
        assert "container was stopped" in process.stderr.read()
        assert process.wait() == 3


def test_an_unwritable_reports_folder_is_refused_first(cli, image, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("TF_BLACKWELL_REPORTS", str(tmp_path / "file/reports"))
    result = cli("verify", image, "--cpu")
    assert (result.exit_code, result.stderr.startswith("error: cannot write to")) == (3, True)


def test_a_report_that_cannot_be_stored_is_printed_and_says_how_the_gpu_was_reached(
    cli, engine, image, nvidia_smi, tmp_path, monkeypatch
):
    """No engine here can pass a GPU, so the requests are dropped on their way to it."""
    run = Engine.run

    def refusing_gpus(self, image, command, gpus, **options):
        if not gpus.cdi:
            raise RefusedError("requirement error: unsatisfied condition: cuda>=12.9")
        if command[0] == "sh":
            return Outcome(0, "", "")
        return run(self, image, [*command, "--timeout=1"], **options)

    nvidia_smi(NO_SUCH_GPU)
    monkeypatch.setattr(Engine, "run", refusing_gpus)
    monkeypatch.setenv("TF_BLACKWELL_REPORTS", str(tmp_path))
    reports.folder_for(engine.client.images.get(image).id).touch()
    result = cli("verify", image, "--json")
    report = json.loads(result.stdout)
    assert (report["gpu_access"], "driver is older" in report["gpus_refused"]) == ("cdi", True)
    assert (result.exit_code, "cannot be stored" in result.stderr) == (3, True)
