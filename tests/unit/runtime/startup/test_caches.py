"""Which entries a process is served, on the stand-in driver. It writes as TensorFlow would."""

import json
import os
import shutil
import subprocess
import sys
import tempfile

import pytest

from tf_blackwell.runtime.startup.at_import import desk

KERNEL = b"\x0a\x02in\x12\x82\x01" + bytes(130)
PROGRAM = f"""
import ctypes, json, os, sys
from tf_blackwell.runtime.startup.at_import.caches import open_caches
ctypes.CDLL(os.environ["CUDNN"])
caches = open_caches()
caches.executable_flags()
caches.serve({{}})
exec(sys.argv[1])
folder = caches._desk.path
print(json.dumps(sorted(path.parent.name for path in folder.glob("*/*"))))
for name in ("tuning/a.textproto", "executables/a.pb", "kernels/1"):
    if not (folder / name).exists():
        (folder / name).write_bytes({KERNEL!r})
"""
ALL = ["executables", "kernels", "tuning"]
CARD = "RTX 5090,120,30000"


@pytest.fixture
def served(device, tmp_path):
    shutil.copy(device.folder / "redirect.so", tmp_path / "libcudnn.so.9")
    (tmp_path / "tmp").mkdir()
    usual = {
        "STAND_IN_GPUS": CARD,
        "LD_LIBRARY_PATH": str(device.folder),
        "CUDNN": str(tmp_path / "libcudnn.so.9"),
        "HOME": str(tmp_path),
        "TMPDIR": str(tmp_path / "tmp"),
    }

    def run(then="", **variables):
        command = [sys.executable, "-c", PROGRAM, then]
        printed = subprocess.check_output(command, env=usual | variables, timeout=60)
        assert not [*(tmp_path / "tmp").iterdir()]
        return json.loads(printed)

    assert run() == []
    return run


def test_the_same_conditions_get_every_entry(served):
    assert served(TF_CPP_MIN_LOG_LEVEL="2", CUDA_VISIBLE_DEVICES="0", EDITOR="ed") == ALL
    assert served(STAND_IN_GPUS=f"RTX 3070,86,8000;{CARD}", CUDA_VISIBLE_DEVICES="1") == ALL


@pytest.mark.parametrize(
    "other",
    [
        {"STAND_IN_GPUS": "RTX 5080,120,30000"},
        {"STAND_IN_GPUS": "RTX 5090,120,15000"},
        {"STAND_IN_GPUS": "RTX 5090,86,30000"},
        {"XLA_FLAGS": "--xla_gpu_deterministic_ops=true"},
        {"TF_XLA_FLAGS": "--tf_xla_auto_jit=2"},
        {"TF_DETERMINISTIC_OPS": "1"},
        {"NVIDIA_TF32_OVERRIDE": "0"},
        {"then": "caches.follow({'determinism': True})"},
        {"then": "os.environ['TF_DETERMINISTIC_OPS'] = '1'; caches.may_compile({})"},
    ],
    ids=str,
)
def test_other_conditions_get_their_own(served, other):
    assert [served(**other), served(**other), served()] == [[], ALL, ALL]


@pytest.mark.parametrize("library", ["libcudnn.so.9", "libcuda.so.1"])
def test_another_build_of_a_library_gets_its_own(served, device, tmp_path, library):
    shutil.copy(device.folder / "libcuda.so.1", tmp_path)
    assert served(LD_LIBRARY_PATH=str(tmp_path)) == ALL
    with (tmp_path / library).open("ab") as file:
        file.write(b"newer")
    assert served(LD_LIBRARY_PATH=str(tmp_path)) == []


@pytest.mark.parametrize(
    ("case", "kinds"),
    [
        ({"STAND_IN_GPUS": f"{CARD};RTX 3070,86,8000"}, ["tuning"]),
        ({"XLA_FLAGS": "--xla_dump_to=/tmp/x"}, ["kernels"]),
        ({"XLA_FLAGS": "--xla_gpu_load_autotune_results_from=/x"}, ["kernels"]),
        ({"XLA_FLAGS": "--xla_gpu_per_fusion_autotune_cache_dir=/x"}, ["executables", "kernels"]),
        ({"TF_XLA_FLAGS": "--tf_xla_persistent_cache_directory=/x"}, ["kernels", "tuning"]),
        ({"TF_JIT_CACHE_DIR": "/x", "TF_OTHER": "shelf"}, ["executables", "tuning"]),
        ({"then": "caches.may_compile({}); caches.follow({'tf32': False})"}, []),
    ],
    ids=str,
)
def test_a_cache_that_is_unsafe_or_the_users_own_is_left_off(served, case, kinds):
    served(**case)
    assert served(**case) == kinds


@pytest.fixture
def new_desk(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return desk.Desk


def test_a_kernel_is_taken_only_once_it_is_whole(new_desk):
    own = new_desk()
    for length in range(len(KERNEL)):
        (own.path / "kernels/1").write_bytes(KERNEL[:length])
        assert [*own.new_entries()] == []
    (own.path / "kernels/1").write_bytes(KERNEL)
    assert [*own.new_entries(), *own.new_entries()] == [("kernels", "1", KERNEL)]


def test_some_executables_are_not_taken(new_desk, monkeypatch):
    monkeypatch.setattr(desk, "LARGEST_ENTRY", 20)
    own = new_desk()
    files = {"a.pb.tmp": b"x", "empty.pb": b"", "large.pb": bytes(21), "rng.pb": b"\x12\x03rng"}
    for name, content in (files | {"good.pb": b"\x12\x03dot"}).items():
        (own.path / "executables" / name).write_bytes(content)
    assert [name for _, name, _ in own.new_entries()] == ["good.pb"]


def test_tuning_in_a_subfolder_is_taken_and_laid_out_again(new_desk, tmp_path):
    first, second = new_desk(), new_desk()
    for name in ("d1/a5.pb", "d1/.tmp_a6_1", "tmp/tmp_a.textproto"):
        (first.path / "tuning" / name).parent.mkdir(exist_ok=True)
        (first.path / "tuning" / name).write_bytes(b"result")
    ((kind, name, content),) = first.new_entries()
    (tmp_path / "entry").write_bytes(content)
    second.link(kind, name, tmp_path / "entry")
    assert (second.path / "tuning/d1/a5.pb").read_bytes() == b"result"
    second.empty()
    assert not (second.path / "tuning/d1/a5.pb").exists()


def test_only_a_dead_processs_desk_is_swept(new_desk):
    alive, dead = new_desk(), new_desk()
    os.close(dead.descriptor)
    for each in (alive, dead):
        os.utime(each.path, (0, 0))
    new_desk()
    assert (alive.path.exists(), dead.path.exists()) == (True, False)
