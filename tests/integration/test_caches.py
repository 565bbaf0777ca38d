"""The real TensorFlow's caches, on the stand-in device. Each run is a new container."""

import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.caches import TUNED, Cache, code
from tf_blackwell.runtime.startup.at_import import store

EACH_KIND = {"executables": 1, "kernels": 1, "tuning": 1}
# The function and the run-time kernel, and none of the candidates that tuning would try.
WARM_LOADS = 2


def compiled(run):
    return len(code(run))


@pytest.fixture(scope="module")
def filled(start, tmp_path_factory):
    """After a first run, which is killed as a notebook's kernel would be.

    It tunes, so that the device can tell a compile from a cached executable.
    """
    cache = Cache(tmp_path_factory.mktemp("cache"), start, TUNED)
    first = cache.run("work killed", init=True)
    assert (first.exit_code, first.stdout) == (137, "worked on Stand-in 12.0\n"), first.stderr
    assert first.events("load").count(["native", "cubin"]) > 2 * WARM_LOADS
    assert cache.kinds() == EACH_KIND
    return cache


@pytest.fixture
def cache(filled, start, tmp_path):
    shutil.copytree(filled.folder, tmp_path / "cache")
    return Cache(tmp_path / "cache", start, TUNED)


def test_a_second_run_compiles_nothing_even_from_a_read_only_disk(cache):
    run = cache.run(
        "fork grow work show_child", mode="ro", environment={"PATH": "/opt/venv/bin:/bin"}
    )
    assert compiled(run) == WARM_LOADS
    assert run.stdout.endswith("a child has \n")
    assert "tf-blackwell:" not in run.stderr


def test_another_card_chosen_after_the_import_gets_its_own_entries(cache):
    before = cache.files()
    run = cache.run("CUDA_VISIBLE_DEVICES=1 work", ("12.0", "8.6")).succeeded()
    assert (run.stdout, run.loads.keys()) == ("worked on Stand-in 8.6\n", {"native"})
    assert cache.kinds(besides=before) == EACH_KIND


def test_two_different_cards_keep_only_tuning(cache):
    before = cache.files()
    assert cache.run("work", ("12.0", "8.6")).succeeded().loads.keys() == {"native"}
    assert cache.kinds(besides=before) == {"tuning": 2}


def test_torn_entries_are_compiled_again_and_stateful_random_numbers_are_not_kept(cache):
    for path in cache.files():
        path.write_bytes(path.read_bytes()[::-1])
    assert compiled(cache.run("work random")) > 2 * WARM_LOADS
    assert cache.kinds() == EACH_KIND


def test_no_executable_whose_code_depends_on_more_than_its_key_is_stored(engine, image):
    script = """
from tensorflow._tf_blackwell.executables import HloModuleProto, for_later_runs
for opcode in "dot rng rng-bit-generator all-reduce collective-permute replica-id".split():
    module = HloModuleProto(computations=[{}, {"instructions": [{"opcode": opcode}]}])
    hlo = module.SerializeToString()
    if for_later_runs(bytes([0x12, len(hlo)]) + hlo, as_text=False):
        print(opcode)"""
    assert engine.run(image, ["python", "-c", script]).stdout == "dot\nrng-bit-generator\n"


def test_an_executable_that_fails_to_load_is_dropped(cache):
    (entry,) = (path for path in cache.files() if path.parent.name.startswith("executables"))
    # Past the checksum, which is there to stop this.
    store.write(entry.parent, entry.name, b'key { prefix: "another" } executable: "x"')
    assert "Serialized cache key does not match" in cache.run("work").stderr
    assert not entry.exists()
    assert cache.run("work show_compiled").succeeded().stdout.endswith("compiled 1\n")
    assert entry.exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    "steps",
    [
        "deterministic",
        "tensor deterministic",
        "tensor TF_DETERMINISTIC_OPS=1",
        "no_tf32",
        "TF_CUDNN_DETERMINISTIC=1",
        "grow TF_CUDNN_DETERMINISTIC=1",
        "XLA_FLAGS=--xla_gpu_autotune_level=3",
        "TF_XLA_FLAGS=--tf_xla_enable_lazy_compilation=false",
    ],
)
def test_another_setting_gets_its_own_entries(cache, steps):
    before = cache.files()
    cache.run(f"{steps} work").succeeded()
    assert cache.kinds(besides=before)["executables"] == 1
    assert compiled(cache.run(f"{steps} work")) == WARM_LOADS


@pytest.mark.slow
@pytest.mark.parametrize(
    "steps", ["work deterministic", "tensor TF_CUDNN_DETERMINISTIC=1", "work_in_a_session"]
)
def test_nothing_is_cached_once_the_settings_are_in_doubt(cache, steps):
    before = cache.files()
    run = cache.run(f"{steps} other_work show_compiled").succeeded()
    assert int(run.stdout.split()[-1]) > 0
    assert cache.files() == before


@pytest.mark.slow
def test_like_cards_share_their_entries(cache):
    cache.run("work", ("12.0", "12.0")).succeeded()
    assert compiled(cache.run("work", ("12.0", "12.0"))) <= 2 * WARM_LOADS


@pytest.mark.slow
def test_the_users_own_caches_and_dumps_win(cache):
    own = {
        "XLA_FLAGS": "--xla_dump_to=/home/tf/.cache/dump",
        "TF_JIT_CACHE_DIR": "/home/tf/.cache/jit",
    }
    before = cache.files()
    for _ in range(2):
        cache.run("work", environment=own).succeeded()
        assert any(cache.folder.glob("dump/*after_optimizations*"))
        assert any(cache.folder.glob("jit/*"))
        shutil.rmtree(cache.folder / "dump")
    assert cache.files() == before


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "notice"),
    [
        ({"tmpfs": {"/home/tf/.cache": "size=4k,mode=1777"}}, None),
        ({"tmpfs": {"/tmp": "size=64m,mode=1777"}}, None),
        ({"read_only": True, "tmpfs": {"/tmp": "mode=1777"}}, "Read-only file system"),
        ({"user": 4321, "environment": {"HOME": "/nowhere"}}, "Permission denied"),
        ({"user": 4321}, None),
        ({"environment": {"TF_BLACKWELL_KERNEL_CACHE": "off"}}, None),
    ],
    ids=["full", "small-tmp", "read-only", "no-home", "any-uid", "off"],
)
def test_no_disk_or_user_breaks_a_run(cache, options, notice):
    stderr = cache.run("work", mode=None, **options).succeeded().stderr
    said = [line for line in stderr.splitlines() if line.startswith("tf-blackwell:")]
    assert [notice in line for line in said] == ([True] if notice else [])


@pytest.mark.slow
def test_a_disk_that_others_can_write_is_not_read(cache):
    subprocess.run(["chmod", "-R", "o+w", cache.folder], check=True)
    run = cache.run("work")
    assert compiled(run) > 2 * WARM_LOADS
    assert "other users can write" in run.stderr


@pytest.mark.slow
def test_several_at_once(start, tmp_path):
    cache = Cache(tmp_path, start, TUNED)
    with ThreadPoolExecutor() as pool:
        assert all(pool.map(compiled, pool.map(cache.run, ["work"] * 4)))
    assert compiled(cache.run("work")) == WARM_LOADS
