"""Real faults in the steps that run on the host, with a small wheel."""

import os
import signal
import subprocess
from functools import cache

import pytest

from support import nvidia, packages, processes, servers
from support.index import Index
from tf_blackwell.core.errors import HostError
from tf_blackwell.host import pip
from tf_blackwell.host.storage import cache_dir


@cache
def slow_to_assemble():
    kernels = "".join(nvidia.kernel(f"k{n}", live_values=50) for n in range(100))
    return nvidia.fatbin(kernels, (60, 70, 80, 89))


@pytest.fixture
def private_cache(tmp_path, monkeypatch):
    nvidia.toolchain()
    (tmp_path / "cache").mkdir()
    (tmp_path / "cache/tools").symlink_to(cache_dir("tools"))
    monkeypatch.setenv("TF_BLACKWELL_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.mark.parametrize(
    ("victim", "ending", "status", "message"),
    [
        ("ptxas", signal.SIGKILL, 3, "ptxas was killed by signal 9"),
        ("group", signal.SIGINT, 130, "error: interrupted"),
        ("group", signal.SIGTERM, 130, "error: interrupted"),
        ("group", signal.SIGKILL, -9, ""),
    ],
)
def test_stopped_while_assembling(private_cache, tmp_path, victim, ending, status, message):
    content = packages.library(compiled=[slow_to_assemble()])
    wheel = packages.write_wheel(tmp_path, content + packages.flag_names())
    arguments = ("retarget", wheel, "--cc", "10.0,12.0", "-o", tmp_path / "out")
    with processes.started(*arguments) as process:
        # Not "-arch=sm_120": ptxas splits that word in place, moments after it starts.
        ptxas = processes.eventually(lambda: processes.child(process, "sm_120"), 0.002)
        os.kill(ptxas if victim == "ptxas" else -process.pid, ending)
        log = process.stderr.read()
        assert process.wait() == status
    assert message in log
    assert "Traceback" not in log
    assert not (tmp_path / "out").exists()
    (finished,) = private_cache.glob("cubins/*/*.zst")
    inode = finished.stat().st_ino

    assert processes.run(*arguments).returncode == 0
    assert finished.stat().st_ino == inode
    assert not list(private_cache.rglob(".partial-*"))


def test_a_disk_that_is_full_at_any_point(private_cache, tmp_path):
    """The cache and the output share a file system, which grows until the work fits."""
    content = packages.library([nvidia.generated()], [nvidia.compiled()])
    wheel = packages.write_wheel(tmp_path, content + packages.flag_names())
    processes.run("retarget", wheel, "--cc=12.0", "-o", tmp_path / "expected")
    script = """
        mkdir disk && mount -t tmpfs -o size=4k none disk && ln -s "$PWD/cache/tools" disk/tools
        for size in $(seq 8 4 400); do
            mount -o remount,size=${size}k disk
            TF_BLACKWELL_CACHE=disk "$@" -o disk/out >log 2>&1 && break
            echo "$? $(grep -c 'disk is full' log) $(find disk -name '*.whl' -o -name '.partial*')"
        done
        diff -r expected disk/out
    """
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh"]
    command += [*processes.COMMAND, "retarget", wheel, "--cc=12.0"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    failures = result.stdout.splitlines()
    assert len(failures) > 10
    assert set(failures) == {"3 1 "}


@pytest.mark.parametrize("fault", ["cut", "wrong"])
def test_a_bad_download_is_not_kept(private_cache, monkeypatch, fault):
    index = Index()
    locked = f"tensorflow==2.30.0 --hash=sha256:{index.add('tensorflow', '2.30.0')}"
    with servers.serve(index, private=True) as port:
        url = f"127.0.0.1:{port}/a-token/simple"
        monkeypatch.setenv("PIP_INDEX_URL", f"http://me:{servers.PASSWORD}@{url}")
        index.fault = fault
        with pytest.raises(HostError, match="cut short") as failure:
            pip.download_wheel(locked, "3.11")
        assert not any(word in str(failure.value) for word in (servers.PASSWORD, "a-token"))
        assert not list(private_cache.glob("official/*"))
        index.fault = None
        assert pip.download_wheel(locked, "3.11").is_file()
