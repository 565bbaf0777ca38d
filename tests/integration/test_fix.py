"""`fix` on real pip, uv and conda environments. Each then trains on the stand-in device."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from uv import find_uv_bin

from support import conda, environments, processes, servers
from support.environments import SITE, snapshot, uv
from support.packages import CODE_LABEL
from support.stand_in import NO_PTX, PROGRAMS, cards
from tf_blackwell.host import pip, resources
from tf_blackwell.host.storage import cache_dir
from tf_blackwell.matrix.catalog import catalog

OURS = f"2.21.0+sm120.cu129{CODE_LABEL}"
FIX = [sys.executable, "-m", "tf_blackwell", "fix"]


class Environment:
    """An activated environment."""

    def __init__(self, prefix, variable="VIRTUAL_ENV"):
        self.prefix, self.python = prefix, prefix / "bin/python"
        others = {k: v for k, v in os.environ.items() if k not in ("VIRTUAL_ENV", "CONDA_PREFIX")}
        path = f"{prefix}/bin:{os.environ['PATH']}"
        self.variables = others | {variable: str(prefix), "PATH": path}

    def run(self, *command, status=0, **options):
        options |= {"env": self.variables, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        result = subprocess.run(command, text=True, **options)
        assert status in (None, result.returncode), result.stdout[-4000:]
        return result.stdout

    def fix(self, *arguments, **options):
        return self.run(*FIX, "--cc=12.0", "--cpu", *arguments, **options)

    def tensorflow(self):
        (info,) = self.prefix.glob("lib/python3.[1-9][0-9]/site-packages/tensorflow-2*")
        return info.name.removeprefix("tensorflow-").removesuffix(".dist-info")

    def on_stand_in(self, device, program, *arguments):
        variables = NO_PTX | {"HOME": str(self.prefix.parent), "PATH": os.defpath}
        command = [self.python, PROGRAMS / program, *arguments]
        return device.on_host(command, cards("12.0"), variables).succeeded()

    def assert_trains(self, device):
        run = self.on_stand_in(device, "train.py", "dense")
        assert (run.stdout, run.loads.keys()) == ("dense GPU XLA float32\n", {"native"})


def test_a_pip_venv_is_fixed_stays_fixed_and_is_restored(device, room, spec, locks):
    subprocess.run([sys.executable, "-m", "venv", room / "my venv"], check=True)
    venv, stock = (
        Environment(room / "my venv"),
        pip.download_wheel(locks.official_wheel(spec), "3.11"),
    )
    links, old_ptxas = f"--find-links={stock.parent}", "nvidia-cuda-nvcc-cu12==12.5.82"
    venv.run("pip", "install", "--no-compile", links, "tensorflow==2.21.0", old_ptxas)
    before, frozen = (
        snapshot(venv.prefix),
        venv.run("pip", "freeze", "--exclude=nvidia-cuda-nvcc-cu12"),
    )

    printed = venv.fix()
    assert "Replaces: nvidia-cuda-nvcc-cu12\n" in printed
    assert re.search(r"\nFixed, but not tested on a GPU.* passed \d+ checks on CPU.\n", printed)
    assert printed.endswith("To undo: tf-blackwell fix --undo\n")
    assert len(printed.splitlines()) <= 25
    venv.run("pip", "check")
    venv.assert_trains(device)
    for name, version in spec.nvidia_packages.items():
        size = pip.download_dependency(name, version, spec.python).stat().st_size / 1e6
        assert catalog().download_megabytes.get(name, 0) == pytest.approx(size, rel=0.1, abs=5)

    fixed = snapshot(venv.prefix)
    assert "no package needs to change" in (again := venv.fix())
    assert ("Nothing has changed since" in again, snapshot(venv.prefix)) == (True, fixed)

    (room / "frozen.txt").write_text(frozen)
    for wanted in (
        f"-r{room}/frozen.txt",
        "tensorflow[and-cuda]",
        "--upgrade tensorflow",
        "scikeras",
    ):
        words = [wanted] if wanted.startswith("-r") else wanted.split()
        would = re.findall(r"Would install .*", venv.run("pip", "install", "--dry-run", *words))
        assert bool(would) == (wanted == "scikeras")
        assert not re.search(r" (keras|nvidia|tensorflow)", str(would))
    offered = venv.run("pip", "install", "--dry-run", "tf-keras", "tensorflow-text", "keras-hub")
    assert re.findall(
        r"\b(tensorflow|tensorflow.text|tf.keras)-(\d+\.\d+)", offered.splitlines()[-1]
    ) == [
        ("tensorflow-text", "2.21"),
        ("tf_keras", "2.21"),
    ]
    assert (venv.tensorflow(), "[ptxas" in venv.run(*FIX[:-1], "doctor", status=None)) == (
        OURS,
        False,
    )

    venv.run(*FIX, "--undo")
    assert snapshot(venv.prefix) == before


@pytest.mark.slow
def test_a_uv_project_keeps_the_fix_with_the_printed_lines(device, room):
    (project := room / "project").mkdir()
    head = '[project]\nname = "mine"\nversion = "1"\n'
    needs = 'requires-python = "==3.11.*"\ndependencies = ["tensorflow[and-cuda]==2.21.0"]'
    (project / "pyproject.toml").write_text(head + needs)
    uv("sync", f"--python={sys._base_executable}", cwd=project)
    venv = Environment(project / ".venv")
    # As the README has it, with no checkout.
    uvx = [find_uv_bin(), "tool", "run", f"--from=git+{resources.MATRIX.parent.as_uri()}"]
    printed = venv.run(*uvx, "tf-blackwell", "fix", "--cc=12.0", "--cpu", "--verbose", cwd=room)
    venv.assert_trains(device)

    uv("sync", "--reinstall-package=tensorflow", cwd=project)
    assert "[fix-replaced]" in venv.run(*FIX[:-1], "doctor", status=None)

    command, requirements, toml = re.search(
        r"(?s)  (tf-blackwell wheel [^\n]*)\n.*# requirements.txt\n(.*?)\n\n"
        r"# pyproject.toml, for uv\n\[project\]\n(.*?find-links[^\n]*\n)",
        printed,
    ).groups()
    assert str(Path.home()) not in requirements + toml
    venv.run(*FIX[:-1], *shlex.split(command)[1:], cwd=project)
    (project / "pyproject.toml").write_text(head + toml)
    uv("add", "tf-keras", cwd=project)
    assert venv.tensorflow() == OURS
    venv.assert_trains(device)

    (project / "requirements.txt").write_text(f"{requirements}\ntf-keras\n")
    other = environments.create(room / "other")
    by_pip = environments.pip(other, "install", "--dry-run", "-r", project / "requirements.txt")
    assert f"tensorflow-{OURS}" in by_pip.stdout.splitlines()[-1], by_pip.stderr

    # The lock holds in another place, as it does in a colleague's checkout.
    shutil.rmtree(project / ".venv")
    uv("sync", "--locked", cwd=(moved := project.rename(room / "elsewhere")))
    assert Environment(moved / ".venv").tensorflow() == OURS


@pytest.mark.slow
def test_a_served_folder_gives_a_tensorflow_that_trains_without_this_tool(device, room):
    with servers.serve_folder(room / "dist") as url:
        wheel = ["wheel", "--cc=12.0", "--python=3.11", f"--output={room}/dist", f"--url={url}"]
        printed = processes.run(*wheel).stderr
        subprocess.run([sys.executable, "-m", "venv", room / "venv"], check=True)
        venv, index = Environment(room / "venv"), f"--extra-index-url={url}"
        venv.run("pip", "install", "--no-compile", "tensorflow[and-cuda]==2.21.0", index)
        venv.assert_trains(device)
        (room / "frozen.txt").write_text(venv.run("pip", "freeze"))
        other = environments.create(room / "other")
        again = environments.pip(other, "install", "--dry-run", index, f"-r{room}/frozen.txt")
        assert f"tensorflow-{OURS}" in again.stdout.splitlines()[-1], again.stderr

        fixed = venv.fix()
        assert ("no package needs to change" in fixed, "Compiling" in fixed) == (True, False)
        shutil.rmtree(venv.prefix)

        toml = re.search(r"(?s)\[project\]\n(.*?\}\n)", printed)[1]
        (room / "pyproject.toml").write_text(f'[project]\nname = "mine"\nversion = "1"\n{toml}')
        uv("sync", f"--python={sys._base_executable}", cwd=room)
        Environment(room / ".venv").assert_trains(device)


@pytest.mark.slow
def test_an_empty_conda_environment_gets_the_default_for_its_own_python(device, room):
    micromamba = conda.install("micromamba") / "bin/micromamba"
    create = [micromamba, "create", "--yes", "--quiet", f"--root-prefix={room}/root"]
    subprocess.run(
        [*create, "-p", room / "env", "-c", "conda-forge", "python=3.12", "pip"], check=True
    )
    env = Environment(room / "env", "CONDA_PREFIX")
    frozen = env.run("pip", "freeze", "--all")
    printed = env.run("make", "-s", "fix", "CC=12.0", "CPU=1", cwd=resources.MATRIX.parent)
    assert len(printed.splitlines()) <= 25
    env.assert_trains(device)
    env.run("pip", "install", "keras-hub", "pandas")
    env.run("python", "-c", "import keras_hub")
    assert env.tensorflow() == OURS
    built = env.run(*FIX[:-1], "wheel", "--cc=12.0", f"--output={room}")
    assert re.search(r"With Python 3.12, run: pip install '.*-cp312-.*\[and-cuda\]'\n$", built)

    assert "tensorflow stays, with all that it needs" in env.run(*FIX, "--undo")
    env.run("pip", "uninstall", "--yes", "keras-hub", "tensorflow-text")
    assert "numpy stays as it is, as pandas needs it" in env.run(*FIX, "--undo")
    env.run("python", "-c", "import pandas")
    after = env.run("pip", "freeze", "--all").splitlines()
    assert set(frozen.splitlines()) < set(after)
    assert not [line for line in after if line.startswith(("tensorflow=", "nvidia-"))]


@pytest.mark.slow
def test_python_3_12_with_no_network_from_the_folder_that_it_asks_for(device, room):
    base = conda.install("python=3.12") / "bin/python"
    subprocess.run([base, "-m", "venv", room / "venv"], check=True)
    venv, wheels = Environment(room / "venv"), room / "wheels"
    uv("pip", "install", f"--python={venv.python}", "tensorflow[and-cuda]==2.21.0", "numpy>=2.6")
    for folder in (wheels, room / "cache"):
        folder.mkdir()
    (room / "cache/cubins").symlink_to(cache_dir("cubins"))
    online = venv.variables
    offline = online | {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(wheels)}
    offline["TF_BLACKWELL_CACHE"] = str(room / "cache")
    fix = ["unshare", "--map-root-user", "--net", *FIX, "--cc=12.0", "--cpu"]

    # It first lacks a NumPy that TensorFlow can import, and then the rest.
    for _ in range(2):
        venv.variables = offline
        download = shlex.split(venv.run(*fix, status=3).splitlines()[-1])
        venv.variables = online
        venv.run(*download, cwd=wheels)
    venv.variables = offline
    assert "Fixed, but not tested on a GPU" in venv.run(*fix)
    venv.assert_trains(device)


@pytest.mark.slow
@pytest.mark.parametrize("torch", ["torch==2.8.0", "torch==2.16.0"])
def test_a_torch_that_is_there_is_not_broken(device, room, torch):
    venv = Environment(environments.create(room / "venv").parents[1])
    uv("pip", "install", f"--python={venv.python}", "tensorflow==2.21.0", torch)
    alone = venv.on_stand_in(device, "steps.py", "torch").stdout
    libraries = snapshot(venv.prefix / SITE / "nvidia")
    assert "for TensorFlow alone" in venv.fix()
    uv("pip", "check", f"--python={venv.python}")
    assert libraries.items() <= snapshot(venv.prefix / SITE / "nvidia").items()
    assert venv.on_stand_in(device, "steps.py", "torch").stdout == alone
    venv.assert_trains(device)
    both = venv.on_stand_in(device, "steps.py", "tensorflow", "torch", "convolve")
    assert both.stdout.endswith("convolved on GPU\n")


@pytest.mark.slow
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stop_while_it_installs_loses_nothing(room, stop):
    venv = Environment(environments.create(room / "venv").parents[1])
    uv("pip", "install", f"--python={venv.python}", "tensorflow[and-cuda]==2.21.0")
    before, info = snapshot(venv.prefix), venv.prefix / SITE / "tensorflow/__init__.py"
    with processes.started("fix", "--cc=12.0", "--cpu", f"--python={venv.python}") as fix:
        # The worst moment: the old one is going, and the new one has not come.
        while info.exists() and fix.poll() is None:
            time.sleep(0.001)
        os.killpg(fix.pid, stop)
        fix.communicate()
    assert fix.returncode == (130 if stop == signal.SIGINT else -stop)
    if stop == signal.SIGKILL:
        assert "interrupted" in venv.run(*FIX, "--undo")
    assert snapshot(venv.prefix) == before


@pytest.mark.slow
def test_a_lost_network_changes_nothing(room, closed_port):
    venv = Environment(environments.create(room / "venv").parents[1])
    uv("pip", "install", f"--python={venv.python}", "tensorflow==2.21.0")
    before = snapshot(venv.prefix)
    venv.variables |= {
        "PIP_INDEX_URL": f"http://127.0.0.1:{closed_port}/simple",
        "PIP_RETRIES": "0",
        "TF_BLACKWELL_CACHE": str(room / "cache"),
    }
    assert "cannot be reached" in venv.fix(status=3)
    assert snapshot(venv.prefix) == before
