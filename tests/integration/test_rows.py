"""Builds every shipped retarget row, and rehearses it on the stand-in device: `make test-slow`."""

import json
import shutil
from functools import partial

import pytest

from support import docker, rehearsals
from support.caches import STOCK_WITH_CUBLAS, TUNED, Cache, code, used_triton
from support.stand_in import NO_PTX, cards
from tf_blackwell.host import resources
from tf_blackwell.matrix.load import load_matrix

pytestmark = pytest.mark.slow

ROWS = [row for row in load_matrix(resources.MATRIX) if row.strategy == "retarget"]
EVERY_CARD = next(row for row in ROWS if len(row.capabilities) > 2)
OLDEST = ROWS[-1]
NCCL_FATBINS = {"2.18.1": 2, "2.19.1": 2, "2.20.0": 1}
# For a branch inside a CUDA graph, which loss scaling has. It is in no fatbin.
PTX_HELPERS = {"2.22.1": ["set_case_condition"]}
# Other releases write the key of a stateful random op into its machine code.
SEEDED_AT_RUN_TIME = ["2.22.1"]


@pytest.fixture(scope="module", params=ROWS, ids=lambda row: row.name)
def row(request):
    return request.param


@pytest.fixture(scope="module")
def built(engine, matrix, repository, row):
    result = docker.build("--matrix", matrix, row.name)
    assert (":latest" in result.stdout) == (row in (ROWS[0], EVERY_CARD))
    yield f"{repository}:{row.name}"
    engine.client.images.remove(f"{repository}:{row.name}")


def test_it_is_whole(engine, built, row):
    docker.shell(engine, built, "pip check >&2")
    # 2.18 does not export its search for ptxas. Training, below, runs that search.
    if row != OLDEST:
        assert docker.ask_tensorflow(engine, built) == docker.FINDS_CUDA


def test_it_trains_on_each_capability(device, engine, built, row):
    helpers = PTX_HELPERS.get(row.tensorflow, ())
    for capability in row.capabilities:
        rehearsals.assert_trains(device, engine, built, str(capability), helpers)


def test_its_self_test_runs_on_each_capability(device, engine, built, row):
    nccl = NCCL_FATBINS.get(row.tensorflow)
    for gpu in row.capabilities:
        checks = rehearsals.assert_self_test_fails_on_numbers_alone(device, engine, built, str(gpu))
        print(row.name, gpu, checks["kernel-load"]["detail"])
        ending = f" native, {nccl} unloadable (NCCL)" if nccl else " native"
        assert checks["audit"]["detail"].endswith(ending)


@pytest.fixture
def cache(device, engine, built, tmp_path):
    return Cache(tmp_path, partial(device.in_image, engine, built))


def test_a_second_run_compiles_only_what_is_new_and_logs_no_error(cache):
    first = cache.run("work show_child").succeeded()
    assert (cache.kinds()["executables"], cache.kinds()["kernels"]) == (1, 1)
    second = cache.run("work show_compiled show_child other_work").succeeded()
    assert first.stdout.endswith("a child has \n")
    assert second.stdout.endswith("compiled 0\na child has \n")
    assert "text-format" not in second.stderr
    assert not used_triton(first)
    assert not used_triton(second)


def test_tuning_is_cached(cache, row):
    first = cache.run("work", environment=TUNED)
    # The oldest release's Triton does not know this GPU.
    assert used_triton(first) == bool(cache.kinds()["tuning"]) == (row != OLDEST)
    shutil.rmtree(*cache.folder.glob("*/*/executables-*"))
    assert len(code(cache.run("work", environment=TUNED))) == 2


def test_two_gpus_get_their_own_random_keys(cache, row):
    ours = code(cache.run("split_gpu random_on_both"))
    if row.tensorflow in SEEDED_AT_RUN_TIME:
        assert ours == code(cache.run("split_gpu random_on_both", environment=STOCK_WITH_CUBLAS))
        assert len(ours) == 2 * len(set(ours)) > 0
    else:
        assert len(set(ours)) == 2


def test_a_sweep_of_ops_loads_only_native_code(device, engine, built):
    command = ["python", "/programs/sweep.py"]
    run = device.in_image(engine, built, command, cards("12.0"), NO_PTX).succeeded()
    print(run.stdout, len(run.kernels), "kernels", run.loads)
    assert json.loads(run.stdout)["ran"] > 300
    assert run.loads.keys() == {"native"}
    assert run.native_origins == {"fatbin", "cuda-c++", "cubin"}


def test_two_gpus_reduce_without_an_nccl_that_cannot_run(device, engine, built, row):
    def on_two(*command):
        gpus = cards("12.0", "12.0")
        return device.in_image(engine, built, ["python", *command], gpus, NO_PTX)

    linked = row.tensorflow in NCCL_FATBINS
    trained = on_two("/programs/mirrored.py").succeeded()
    assert (trained.stdout, trained.loads.keys()) == ("2 replicas\n", {"native"})
    assert any(name.startswith("nccl") for name, _ in trained.events("call")) != linked
    assert not any("nccl" in name for name in trained.kernels)

    check = on_two("/programs/every_branch.py", "all-reduce").succeeded()
    how = "TensorFlow's own ring, without NCCL" if linked else "NCCL"
    assert check.stdout == f"all-reduce: 8 MiB across 2 devices, by {how}\n"
    assert not linked or sum(int(size) for (size,) in check.events("exchange")) >= 8 << 20


@pytest.mark.parametrize("row", [OLDEST], indirect=True, scope="module", ids=lambda row: row.name)
def test_keras_2_code_runs_on_the_oldest_release(engine, built):
    script = (
        "import tensorflow as tf; m = tf.keras.Sequential([tf.keras.layers.Dense(1)]);"
        "m.compile(tf.keras.optimizers.legacy.Adam(), 'mse'); m.fit([[1.0]], [[2.0]], verbose=0)"
    )
    with docker.online(engine, built) as run:
        run(f'pip install tf-keras && TF_USE_LEGACY_KERAS=1 python -c "{script}"')
