"""TensorFlow's GPU path, in the default image, on the stand-in device. That is not a GPU."""

import json
from itertools import groupby

import pytest

from support import nvidia, rehearsals
from support.driver import uuid
from support.rehearsals import HOME
from support.stand_in import NO_PTX, cards
from tf_blackwell.core.capability import Capability
from tf_blackwell.engine.client import Engine
from tf_blackwell.engine.outcome import Outcome
from tf_blackwell.host import pip, resources
from tf_blackwell.host.storage import scratch_dir
from tf_blackwell.kernels.library import find_sites
from tf_blackwell.kernels.placement import Placement
from tf_blackwell.kernels.retarget import rewrite_all
from tf_blackwell.matrix.load import load_matrix
from tf_blackwell.matrix.select import select
from tf_blackwell.runtime.selftest import checks
from tf_blackwell.wheels.archive import unpack

DENSE = ["python", "/programs/train.py", "dense"]


def retarget_generated_kernels(root):
    """These are the ones that crash. The rest take minutes, and are left to test_rows.py."""
    sites = [site for site in find_sites(root) if site.generated]
    results = rewrite_all(sites, [Capability(12, 0)], nvidia.toolchain())
    for library, group in groupby(sites, lambda site: site.library):
        Placement.plan(root / library, {s: results[s.fatbin].fatbin for s in group}).write()


def test_stock_2_20_crashes_as_users_report_and_retargeting_mends_it(device, engine, image, locks):
    row = select(load_matrix(resources.MATRIX), tensorflow="2.20")
    with scratch_dir() as root:
        unpack(pip.download_wheel(locks.official_wheel(row), row.python), root)
        options = {"volumes": [f"{root}:{HOME}/site-packages:ro"], "user": "root"}
        stock = device.in_image(engine, image, DENSE, cards("12.0"), **options)
        retarget_generated_kernels(root)
        mended = device.in_image(engine, image, DENSE, cards("12.0"), **options)
    assert stock.exit_code == 1
    for line in (
        "which could take 30 minutes or longer",
        "'cuModuleLoadData(&module, data)' failed with 'CUDA_ERROR_INVALID_PTX'",
        "module, kernel_name)' failed with 'CUDA_ERROR_INVALID_HANDLE'",
        "failed with 'CUDA_ERROR_INVALID_HANDLE' [Op:Cast]",
        "layers/regularization/dropout.py",
    ):
        assert line in stock.stderr
    assert mended.succeeded().stdout == "dense GPU XLA float32\n"
    assert {origin for verdict, origin in mended.events("load") if verdict != "native"} == {
        "cuda-c++"
    }


@pytest.mark.parametrize("capability", ["12.0", "8.6"])
def test_keras_trains_with_every_load_native(device, engine, image, capability):
    run = rehearsals.assert_trains(device, engine, image, capability)
    told = "compute capability 12.0a. Kernels are native on 7.x, 8.x, 12.x; others compile them"
    assert (told in run.stderr) == (capability == "12.0")


def test_the_self_test_fails_on_a_device_that_computes_nothing(device, engine, image):
    results = rehearsals.assert_self_test_fails_on_numbers_alone(device, engine, image, "12.0")
    assert results["kernel-load"]["detail"] == "1,479 of 1,479 fatbins are native, and load"
    assert {check.name for check in checks.WITH_TENSORFLOW} < results.keys()


def test_the_device_hides_no_missing_library(device, engine, image, tmp_path):
    """The control for the tests above, in which TensorFlow's own search must find each one."""
    hidden = [f"{tmp_path}:{HOME}/cuda/nvidia/cusolver:ro"]
    run = device.in_image(engine, image, ["tf-selftest", "--json"], cards("12.0"), volumes=hidden)
    results = {check["name"]: check for check in json.loads(run.stdout)["runs"][0]["checks"]}
    assert results["tensorflow"]["detail"] == "TensorFlow finds no GPU, and would run on CPU"
    assert "Cannot dlopen some GPU libraries" in results["tensorflow"]["log"]
    assert (run.exit_code, results["eager"]["status"]) == (1, "skipped")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("folder", "complaint"), [("bin", "ptxas"), ("nvvm", "Can't find libdevice directory")]
)
def test_the_device_hides_no_missing_compiler(device, engine, image, tmp_path, folder, complaint):
    hidden = [f"{tmp_path}:{HOME}/cuda/nvidia/cuda_nvcc/{folder}:ro"]
    run = device.in_image(engine, image, DENSE, cards("12.0"), NO_PTX, hidden)
    assert run.exit_code
    assert complaint in run.stderr


@pytest.mark.slow
def test_each_check_runs_to_its_end(device, engine, image):
    command = ["python", "/programs/every_branch.py"]
    run = device.in_image(engine, image, command, cards("12.0"), NO_PTX).succeeded()
    assert len(run.stdout.splitlines()) == sum(not c.gpu_only for c in checks.WITH_TENSORFLOW)
    assert run.loads.keys() == {"native"}


def test_the_device_tells_a_tf_function_which_variables_are_initialized(start):
    run = start(["python", "/programs/compiles.py", "stack_booleans"], cards("12.0")).succeeded()
    assert run.stdout.split() == ["[", "0", "3", "6", "9", "12", "15", "18]"]
    assert any("concat_fixed_kernel" in name for name in run.kernels)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("variables", "ending"),
    [
        ({}, "FailedError: the cold run cached no executable"),
        ({"HOME": "/nowhere"}, "FailedError: the cache is on, but it stopped working"),
        ({"XLA_FLAGS": "--xla_dump_to=/tmp"}, "NothingToCheckError: XLA_FLAGS or TF_XLA_FLAGS"),
        ({"TF_BLACKWELL_STARTUP": "off"}, "NothingToCheckError: the start-up code is off"),
    ],
    ids=["empty", "broken", "ruled-out", "off"],
)
def test_the_warm_check_is_skipped_only_if_the_user_turned_the_cache_off(start, variables, ending):
    run = start(
        ["python", "/programs/every_branch.py", "first-step-warm"], cards("12.0"), variables
    )
    assert ending in run.stderr.splitlines()[-1]


@pytest.mark.slow
def test_verify_compares_speed_both_ways(cli, image, start, nvidia_smi, monkeypatch):
    """No engine here can pass a GPU, so the container gets the stand-in in its place."""
    runs = []

    def on_the_stand_in(self, image, command, **options):
        if "--speed" not in command:
            return Outcome(0, "", "")
        runs.append(start(command, cards("12.0"), NO_PTX))
        return runs[0]

    nvidia_smi(f"{uuid(1)}, Stand-in, 12.0, 580.65.06, 8000")
    monkeypatch.setattr(Engine, "run", on_the_stand_in)
    result = cli("verify", image, "--speed")
    print(result.stdout)
    run = runs[0].succeeded()
    assert (result.exit_code, uuid(1) in result.stdout) == (0, False)
    heading, _, *rows = (line[2:-2].split(" | ") for line in result.stdout.splitlines()[5:])
    assert heading[:3] == ["Stand-in 12.0 (12.0)", "First step", "Tuned"]
    assert [row[0].partition(":")[0] for row in rows] == ["Transformer", "Dense"]
    assert all(float(cell.split()[0]) > 0 for row in rows for cell in row[1:5])
    assert any(name.startswith("gemm_fusion") for name in run.kernels)


def test_speed_is_not_compared_without_a_gpu_or_a_choice(cli, image, start, nvidia_smi):
    nvidia_smi("")
    assert [cli("verify", image, "--speed", *more).exit_code for more in ([], ["--json"])] == [3, 2]
    nowhere = start(["tf-selftest", "--speed"], "")
    assert (nowhere.exit_code, nowhere.stdout) == (3, "")
    assert "--speed needs a GPU" in nowhere.stderr
    chosen = {"XLA_FLAGS": "--xla_gpu_enable_triton_gemm=true"}
    one_way = start(["tf-selftest", "--speed"], cards("12.0"), chosen)
    assert (one_way.exit_code, one_way.stdout) == (2, "")
    assert "XLA_FLAGS sets --xla_gpu_enable_triton_gemm, which wins" in one_way.stderr


@pytest.mark.slow
def test_the_warm_check_runs_on_what_the_cold_one_kept(device, engine, image):
    script = "for run in cold warm; do python /programs/every_branch.py first-step-$run; done"
    run = device.in_image(engine, image, ["sh", "-ec", script], cards("12.0"), NO_PTX).succeeded()
    assert run.stdout.endswith(" kept entries\n")
