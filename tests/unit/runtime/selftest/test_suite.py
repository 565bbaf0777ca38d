"""The real suite and workers, on a stand-in driver and without TensorFlow's checks."""

import os
import subprocess
import sys
from dataclasses import replace

import pytest

from support import nvidia, packages
from support.driver import LABELS, uuid
from tf_blackwell.core.capability import Capability
from tf_blackwell.core.errors import InputError
from tf_blackwell.images.context import write_self_test
from tf_blackwell.runtime.selftest import checks
from tf_blackwell.runtime.selftest.manifest import Manifest
from tf_blackwell.runtime.selftest.suite import run_suite


def kernels(archs=(80, 120), target="sm_90"):
    names = ("Cast_GPU_DT_FLOAT", "Mul_GPU_DT_FLOAT")
    return [nvidia.fatbin(nvidia.kernel(name), archs, target) for name in names]


@pytest.fixture
def suite(device, tmp_path, monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(device.folder))
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    of_the_driver = [check for check in checks.WITHOUT_TENSORFLOW if check.process == "driver"]
    monkeypatch.setattr(checks, "WITHOUT_TENSORFLOW", of_the_driver)
    monkeypatch.setattr(checks, "WITH_TENSORFLOW", ())
    for name in ("START", "ALL_REDUCE"):
        stand_in = replace(getattr(checks, name), function="support.checks:passes")
        monkeypatch.setattr(checks, name, stand_in)

    def run(gpus, wanted=(), fatbins=None, **labels):
        monkeypatch.setenv("STAND_IN_GPUS", gpus)
        packages.write_folder(tmp_path, packages.library(fatbins or kernels()))
        return run_suite(Manifest(LABELS | labels, {}, {}), wanted, False, 120)

    return run


def details(run):
    return {check.name: check.detail for check in run.checks}


def summary(report):
    causes = [found.id for found in report.findings]
    return report.verdict, [run.status for run in report.runs], causes, report.exit_code(False)


def test_unlike_gpus_are_verified_one_at_a_time(suite):
    report = suite("RTX 5070 Ti,120,15000;RTX 3070,86,7000")
    assert summary(report) == ("passed", ["passed", "passed"], [], 0)
    assert report.to_json()["verified_capabilities"] == ["8.6", "12.0"]
    for number, run in enumerate(report.runs, start=1):
        assert run.gpu.uuid == uuid(number)
        assert details(run)["tensorflow"].endswith(f"sees {uuid(number)}")
        assert details(run)["kernel-load"] == "2 of 2 fatbins are native, and load"
        assert "all-reduce" not in details(run)
    assert details(report.runs[1])["memory"] == "7,000 MiB free"


def test_fatbins_are_loaded_whole_and_with_ptx_compilation_off(suite, tmp_path, monkeypatch):
    monkeypatch.setenv("STAND_IN_LOG", str(tmp_path / "log"))
    suite("RTX 5090,120,30000")
    assert (tmp_path / "log").read_text().splitlines()[-3:] == [
        "start ptx=off loading=eager",
        *["load native fatbin"] * 2,
    ]


def test_like_gpus_are_also_tested_together(suite):
    first, other, second = suite("RTX 5090,120,30000;RTX 3070,86,7000;RTX 5090,120,30000").runs
    assert details(first)["all-reduce"].endswith(f"sees {uuid(1)},{uuid(3)}")
    assert "all-reduce" in details(second).keys() - details(other).keys()


def test_a_gpu_is_chosen_by_its_uuid(suite):
    gpus = "RTX 5070 Ti,120,15000;RTX 3070,86,7000"
    assert list(suite(gpus, ["GPU-22"]).verified) == [Capability(8, 6)]
    with pytest.raises(InputError, match=uuid(2)):
        suite(gpus, ["GPU-33"])


@pytest.mark.parametrize("free", [0, 300])
def test_a_full_gpu_is_not_a_bad_image(suite, free):
    alone = suite(f"RTX 5090,120,{free}")
    assert summary(alone) == ("cpu-only", ["busy", "passed"], ["gpu-memory-full"], 3)
    beside = suite(f"RTX 5090,120,{free};RTX 3070,86,7000")
    assert summary(beside) == ("passed", ["busy", "passed"], ["gpu-memory-full"], 3)
    assert list(beside.verified) == [Capability(8, 6)]


def test_an_old_display_card_does_not_fail_the_image(suite):
    report = suite("GTX 1080,61,8000;RTX 5090,120,30000")
    assert summary(report) == ("passed", ["unsupported", "passed"], ["no-kernel-image"], 0)


def test_a_fatbin_that_the_driver_refuses_is_named(suite, monkeypatch):
    monkeypatch.setenv("STAND_IN_REFUSE", "Mul_GPU")
    report = suite("RTX 5090,120,30000")
    (failed,) = [check for check in report.runs[0].checks if check.status == "failed"]
    assert failed.detail == "1 of 2 native fatbins do not load: CUDA_ERROR_INVALID_IMAGE"
    assert "(Mul)" in failed.log
    assert (report.verdict, report.verified, report.exit_code(False)) == ("failed", {}, 1)


def test_kernels_must_be_what_the_labels_claim(suite):
    gpu, with_ptx = "RTX 5090,120,30000", kernels([80])
    assert suite(gpu, fatbins=with_ptx).verdict == "failed"
    labelled = suite(gpu, fatbins=with_ptx, kernels="8.6=native,12.0=jit")
    assert labelled.verdict == "passed"
    (loading,) = [check for check in labelled.runs[0].checks if check.name == "kernel-load"]
    assert (loading.status, loading.detail) == ("skipped", "none of the 2 fatbins is native")
    locked = suite(gpu, fatbins=kernels([80], "sm_90a"), kernels="unaudited")
    assert summary(locked) == ("failed", ["failed"], ["arch-locked-ptx"], 1)


@pytest.mark.parametrize(
    ("status", "cause"),
    [(100, "no-visible-device"), (500, "wsl-toolkit-too-old"), (803, "driver-mismatch")],
)
def test_a_driver_that_does_not_start_is_diagnosed(suite, monkeypatch, status, cause):
    monkeypatch.setenv("STAND_IN_INIT", str(status))
    assert summary(suite("")) == ("cpu-only", ["passed"], [cause], 3)


def test_the_files_in_an_image_import_nothing_else(tmp_path):
    write_self_test(tmp_path, Manifest(LABELS, {}, {}))
    script = (
        "import sys\n"
        "sys.modules.update(dict.fromkeys('click docker packaging pydantic filelock'.split()))\n"
        "from tf_blackwell.runtime.selftest import __main__, hardware, installation, worker\n"
        "print(worker.__file__)"
    )
    folder = tmp_path / "opt/tf-blackwell/selftest"
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=folder, text=True)
    assert printed.startswith(str(folder))


def test_a_part_of_a_card_is_chosen_by_its_mig_uuid(suite):
    wanted = uuid(2).replace("GPU", "MIG")
    (run,) = suite("B200 MIG 1g.23gb,120,9000;B200 MIG 3g.90gb,120,9000", [wanted]).runs
    assert (run.gpu.uuid, run.status) == (wanted, "passed")
