"""The default image under conda-forge's Apptainer, as an ordinary user of a cluster runs it."""

import os
import pwd
import re
import shutil
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support import conda, processes, servers, stand_in
from support.stand_in import NO_PTX, PROGRAMS, cards
from tf_blackwell.host import resources

pytestmark = pytest.mark.slow

USER = pwd.getpwnam("nobody") if os.getuid() == 0 else pwd.getpwuid(os.getuid())


class Cluster:
    """A home folder in which modules and `pip install --user` have left what would break Python."""

    def __init__(self, folder, device):
        self.folder, self.home = folder, folder / "home"
        shutil.copytree(device.folder, self.home / "device", symlinks=True)
        shutil.copy(PROGRAMS / "train.py", self.home)
        shutil.copy(resources.EXAMPLES / "slurm/train_workers.py", self.home)
        module = self.home / "module"
        for path in (
            module / "numpy.py",
            self.home / ".local/lib/python3.11/site-packages/keras.py",
        ):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text("raise SystemExit('this came from the host')")
        for name in ("bin/ptxas", "lib/libcudnn.so.9", "nvvm/libdevice/libdevice.10.bc"):
            (module / name).parent.mkdir(parents=True)
            (module / name).write_text("#!/bin/sh\nexit 1")
            (module / name).chmod(0o755)
        self.variables = dict.fromkeys(
            ["PYTHONPATH", "PYTHONHOME", "CUDA_HOME", "CUDA_PATH"], str(module)
        ) | {
            "PATH": f"{module}/bin:{folder}/apptainer/bin:{os.defpath}",
            "LD_LIBRARY_PATH": f"{module}/lib",
            "XLA_FLAGS": f"--xla_gpu_cuda_data_dir={module}",
            "HOME": str(self.home),
            "APPTAINER_TMPDIR": str(self.home),
        }
        for path in (self.home, *self.home.rglob("*")):
            os.lchown(path, USER.pw_uid, USER.pw_gid)

    def apptainer(self, *words, **variables):
        ids = (
            {"user": USER.pw_uid, "group": USER.pw_gid, "extra_groups": []}
            if os.getuid() == 0
            else {}
        )
        options = {"env": self.variables | variables, "cwd": self.home, "text": True} | ids
        command = [self.folder / "apptainer/bin/apptainer", *map(str, words)]
        result = subprocess.run(command, capture_output=True, **options)
        assert result.returncode == 0, (result.stdout + result.stderr)[-4000:]
        return result

    def run(self, *command, on_stand_in=None, **variables):
        """Runs in the unpacked file, which is read-only too. `on_stand_in` names the log."""
        if on_stand_in:
            device = stand_in.variables(
                self.home / "device", self.home / on_stand_in, cards("12.0")
            )
            variables |= {
                f"APPTAINERENV_{name}": value for name, value in (device | NO_PTX).items()
            }
        return self.apptainer(
            "exec", "--home", self.home, self.home / "root", *command, **variables
        )


@pytest.fixture(scope="module")
def cluster(image, device):
    # Not in the cache, which another user cannot reach.
    folder = Path(tempfile.gettempdir(), "tf-blackwell-test-cluster")
    folder.mkdir(0o755)
    try:
        programs = conda.install("apptainer=1.4.5", prefix=str(folder / "apptainer"))
        shutil.copytree(programs, folder / "apptainer", symlinks=True)
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("PATH", str(folder / "apptainer/bin"), prepend=os.pathsep)
            made = processes.run("sif", image, "-o", folder / "image.sif")
        assert made.returncode == 0, made.stderr
        cluster = Cluster(folder, device)
        cluster.apptainer("build", "--sandbox", "root", folder / "image.sif")
        yield cluster
    finally:
        shutil.rmtree(folder)


def test_the_self_test_passes_in_the_file_as_the_user(cluster):
    script = "id -u; ! touch /opt/venv/x 2>/dev/null && echo $HOME && tf-selftest --cpu"
    options = ["--unsquash", "--home", cluster.home, cluster.folder / "image.sif"]
    printed = cluster.apptainer("exec", *options, "sh", "-c", script).stdout
    assert printed.startswith(f"{USER.pw_uid}\n{cluster.home}\n")
    assert "Verdict: cpu-only" in printed


def test_a_model_trains_on_native_kernels_and_a_path_that_is_asked_for_arrives(cluster):
    assert (
        cluster.run("python", "train.py", "dense", on_stand_in="log").stdout
        == "dense GPU XLA float32\n"
    )
    assert set(re.findall(r"(?m)^load (\w+)", (cluster.home / "log").read_text())) == {"native"}
    assert (
        cluster.run("printenv", "PYTHONPATH", APPTAINERENV_PYTHONPATH="/mine").stdout == "/mine\n"
    )


def two_workers(cluster, on_stand_in):
    job = {"WORKERS": ",".join(f"localhost:{servers.free_port()}" for _ in range(2))}

    def worker(number):
        log = on_stand_in and f"log-{number}"
        command = ["timeout", "240", "python", "train_workers.py"]
        return cluster.run(*command, on_stand_in=log, SLURM_PROCID=number, **job)

    with ThreadPoolExecutor() as pool:
        return list(pool.map(worker, "01"))


def test_the_slurm_example_learns_alike_on_two_workers(cluster):
    lines = [result.stdout for result in two_workers(cluster, False)]
    (first, last), other = (
        re.search(r"2 replicas.* loss (\S+) to (\S+)", x).groups() for x in lines
    )
    assert ((first, last), float(last) < float(first) / 4) == (other, True)


def test_two_workers_on_gpus_share_one_cache(cluster):
    cache = cluster.home / f".cache/tf-blackwell-kernels-{USER.pw_uid}"
    shutil.rmtree(cache, ignore_errors=True)
    listings = []
    for _ in range(2):
        for result in two_workers(cluster, True):
            assert re.search(r"2 replicas, on \S+GPU:0", result.stdout)
            assert "tf-blackwell:" not in result.stderr
        listings.append({path: path.stat().st_ino for path in cache.rglob("*") if path.is_file()})
    # The second job compiled nothing anew.
    assert listings[0] == listings[1] != {}


def test_another_file_is_not_overwritten(cluster, image, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(cluster.folder / "apptainer/bin"), prepend=os.pathsep)
    (tmp_path / "mine").write_text("mine")
    refused = processes.run("sif", image, "-o", tmp_path / "mine")
    assert (refused.returncode, (tmp_path / "mine").read_text()) == (2, "mine")
