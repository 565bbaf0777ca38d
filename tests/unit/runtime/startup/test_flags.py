import os
import subprocess

import pytest

from tf_blackwell.runtime.startup.at_import import flags


def native_code_sees():
    return subprocess.run(["printenv", flags.XLA], capture_output=True).stdout.decode()[:-1]


@pytest.fixture(autouse=True)
def clean(monkeypatch):
    monkeypatch.setenv(flags.XLA, "")


@pytest.mark.parametrize(
    ("own", "seen"),
    [
        ("", ['--a="1"']),
        (" --b=2", ['--a="1"', "--b=2"]),
        ("--a=0", ['--a="1"', "--a=0"]),
        ("absent.txt", ["absent.txt"]),
    ],
)
def test_the_users_flags_come_last_and_ours_are_removed_again(monkeypatch, own, seen):
    monkeypatch.setenv(flags.XLA, own)
    with flags.restoring(flags.XLA):
        flags.add(flags.XLA, {"a": "1"})
        assert (native_code_sees().split(), os.environ[flags.XLA]) == (seen, own)
    assert native_code_sees() == own


def test_a_file_of_flags_is_kept_too(monkeypatch, tmp_path):
    (tmp_path / "flags").write_text("--b=2\n--a=0\n")
    monkeypatch.setenv(flags.XLA, str(tmp_path / "flags"))
    flags.add(flags.XLA, {"c": '/my "own"\\'})
    assert native_code_sees().split() == ['--c="/my', r'\"own\"\\"', "--b=2", "--a=0"]


def test_a_child_does_not_take_its_parents_settings_for_the_users(monkeypatch):
    monkeypatch.setenv(flags.XLA, "--b=2")
    flags.add(flags.XLA, {"a": "parent"})
    monkeypatch.setenv(flags.XLA, native_code_sees())
    monkeypatch.setenv(flags.KERNELS_FOLDER, "ram://ram://tf-blackwell/kernels")
    flags.forget_inherited()
    assert (native_code_sees(), flags.caches_ruled_out()) == ("--b=2", [])


@pytest.mark.parametrize(
    ("variable", "value", "kinds"),
    [
        ("XLA_FLAGS", "--xla_gpu_autotune_level=3", []),
        ("XLA_FLAGS", "--xla_dump_to=/tmp/x", ["tuning", "executables"]),
        ("XLA_FLAGS", "--xla_gpu_load_autotune_results_from=/x", ["tuning", "executables"]),
        ("XLA_FLAGS", "--xla_gpu_per_fusion_autotune_cache_dir=/x", ["tuning"]),
        ("XLA_FLAGS", "--xla_gpu_experimental_autotuner_cache_dir=/x", ["tuning"]),
        ("TF_XLA_FLAGS", "--tf_xla_persistent_cache_directory=/x", ["executables"]),
        ("TF_XLA_FLAGS", "--tf_xla_disable_strict_signature_checks=false", ["executables"]),
        ("TF_JIT_CACHE_DIR", "/x", ["kernels"]),
    ],
)
def test_a_cache_that_the_users_flags_replace_is_left_off(monkeypatch, variable, value, kinds):
    monkeypatch.setenv(variable, value)
    assert flags.caches_ruled_out() == kinds
