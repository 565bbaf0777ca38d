"""The real TensorFlow's caches, on the stand-in device. Each run is a new container."""

import os
import shutil
import subprocess
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.stand_in import NO_PTX, cards

EACH_KIND = {"executables": 1, "kernels": 1, "tuning": 1}
# The function and the run-time kernel, and none of the candidates that tuning would try.
WARM_LOADS = 2
UID = os.getuid()


class Cache:
    """A folder that containers have as their ~/.cache."""

    def __init__(self, folder, start):
        self.folder, self._start = folder, start
        folder.mkdir(exist_ok=True)

    def run(self, steps, gpus=("12.0",), mode="rw", environment=None, **options):
        command = ["python", "/programs/compiles.py", *steps.split()]
        volumes = [f"{self.folder}:/home/tf/.cache:{mode}"] if mode else []
        variables = NO_PTX | (environment or {})
        return self._start(command, cards(*gpus), variables, volumes, **{"user": UID} | options)

    def files(self):
        return {path for path in self.folder.glob("*/*/*") if path.is_file()}

    def kinds(self, besides=frozenset()):
        return Counter(path.name.partition(".")[0] for path in self.files() - besides)


def compiled(run):
    return run.succeeded().events("load").count(["native", "cubin"])


@pytest.fixture(scope="module")
def start(device, engine, image):
    return lambda *arguments, **options: device.in_image(engine, image, *arguments, **options)


@pytest.fixture(scope="module")
def filled(start, tmp_path_factory):
    """After a first run, which is killed as a notebook's kernel would be."""
    cache = Cache(tmp_path_factory.mktemp("cache"), start)
    first = cache.run("work killed", init=True)
    assert (first.exit_code, first.stdout) == (137, "worked on Stand-in 12.0\n"), first.stderr
    assert first.events("load").count(["native", "cubin"]) > 2 * WARM_LOADS
    assert cache.kinds() == EACH_KIND
    return cache


@pytest.fixture
def cache(filled, start, tmp_path):
    shutil.copytree(filled.folder, tmp_path / "cache")
    return Cache(tmp_path / "cache", start)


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


@pytest.mark.slow
@pytest.mark.parametrize(
    "steps",
    [
        "deterministic",
        "tensor deterministic",
        "tensor TF_DETERMINISTIC_OPS=1",
        "no_tf32",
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
def test_a_setting_that_changes_after_a_compile_gets_none(cache):
    before = cache.files()
    cache.run("work deterministic work").succeeded()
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
        ({"tmpfs": {"/tmp": "size=64m,mode=1777"}}, "/tmp has less than 500 MB free"),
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
    cache = Cache(tmp_path, start)
    with ThreadPoolExecutor() as pool:
        assert all(pool.map(compiled, pool.map(cache.run, ["work"] * 4)))
    assert compiled(cache.run("work")) == WARM_LOADS
