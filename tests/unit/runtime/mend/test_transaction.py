"""Real environments and the real uv, with small packages."""

import itertools
import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from subprocess import PIPE, STDOUT

import pytest
from uv import find_uv_bin

from support import environments
from support.environments import SITE, pip, snapshot, write_wheel
from tf_blackwell.core.errors import HostError, InputError
from tf_blackwell.runtime.mend.transaction import Order, Transaction

OURS = "2.21.0+sm120.cu129"
SHARED = "nvidia/__init__.py"


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("original")
    python, wheels = environments.create(folder / "venv"), folder / "wheels"
    stock = [
        write_wheel(
            wheels, "tensorflow", "2.21.0", ["tensorflow/__init__.py", "tensorflow/old.py"]
        ),
        write_wheel(wheels, "nvidia-cudnn-cu12", "9.3", [SHARED, "nvidia/cudnn/lib.so"]),
        write_wheel(wheels, "nvidia-cublas-cu12", "12.8", [SHARED, "nvidia/cublas/lib.so"]),
    ]
    assert pip(python, "install", "--no-index", *stock).returncode == 0
    return folder / "venv"


class Environment:
    def __init__(self, original, folder):
        self.prefix, self.wheels = folder / "my venv", folder / "my wheels"
        shutil.copytree(original, self.prefix, symlinks=True)
        self.site, self.python = self.prefix / SITE, self.prefix / "bin/python"
        self.transaction = Transaction(self.prefix, self.site)
        wheels = {
            "tensorflow": (OURS, ["tensorflow/__init__.py", "tensorflow/new/added.py"]),
            "nvidia-cudnn-cu12": ("9.26", ["nvidia/cudnn/lib.so"]),
            "nvidia-cufft-cu12": ("11.4", ["nvidia/cufft/lib.so"]),
            "apart.nvidia-nccl-cu12": ("2.27", ["nvidia/nccl/lib.so"]),
        }
        written = {
            key: write_wheel(self.wheels, key.removeprefix("apart."), *rest)
            for key, rest in wheels.items()
        }
        self.order = Order(str(self.python), find_uv_bin(), written, [f"tensorflow=={OURS}"], "1")

    def fix(self):
        self.transaction.install(self.order)

    def undo(self):
        self.transaction.undo(self.transaction.installed())

    def pip(self, *arguments):
        return pip(self.python, *arguments, "--no-index", f"--find-links={self.wheels}")


@pytest.fixture
def environment(original, tmp_path):
    return Environment(original, tmp_path)


def test_the_records_stay_true_and_undo_restores_every_byte(environment):
    before = snapshot(environment.prefix)
    environment.fix()
    assert pip(environment.python, "freeze").stdout.splitlines()[1:] == [
        "nvidia_cudnn_cu12==9.26",
        "nvidia_cufft_cu12==11.4",
        f"tensorflow=={OURS}",
    ]
    present = [SHARED, "tensorflow/new/added.py", "tf_blackwell_cuda/nvidia/nccl/lib.so"]
    assert all((environment.site / name).exists() for name in present)
    assert not (environment.site / "tensorflow/old.py").exists()
    environment.fix()
    shutil.rmtree(environment.wheels)
    environment.undo()
    assert snapshot(environment.prefix) == before


def test_a_failed_installation_changes_nothing(environment):
    before = snapshot(environment.prefix)
    wheel = Path(environment.order.wheels["tensorflow"])
    wheel.write_bytes(wheel.read_bytes().replace(b"# 2.21", b"# 0.00"))
    with pytest.raises(HostError, match="nothing was changed"):
        environment.fix()
    assert snapshot(environment.prefix) == before


def test_an_installer_that_dies_halfway_is_taken_back(environment, tmp_path):
    before, site = snapshot(environment.prefix), environment.site
    (tmp_path / "uv").write_text(
        f"#!/bin/sh\ncd '{site}'; rm -r tensorflow-*/RECORD tensorflow/old.py\n"
        "mkdir tensorflow/new; touch tensorflow/new/added.py; kill -9 $$"
    )
    (tmp_path / "uv").chmod(0o755)
    with pytest.raises(HostError):
        environment.transaction.install(replace(environment.order, uv=str(tmp_path / "uv")))
    assert snapshot(environment.prefix) == before


def test_a_full_disk_leaves_what_undo_completes(environment, tmp_path):
    """On a disk that grows by a block at a time, until the fix fits."""
    script = f"""
import pathlib, shutil, subprocess
from support.environments import SITE, snapshot
from tf_blackwell.core.errors import HostError
from tf_blackwell.runtime.mend.transaction import Order, Transaction
prefix = pathlib.Path({str(environment.prefix)!r})
shutil.copytree(prefix, "copy", symlinks=True)
subprocess.run(["mount", "-t", "tmpfs", "disk", prefix], check=True)
shutil.copytree("copy", prefix, symlinks=True, dirs_exist_ok=True)
before, used = snapshot(prefix), shutil.disk_usage(prefix).used
transaction = Transaction(prefix, prefix / SITE)
for room in range(0, 1 << 20, 8192):
    subprocess.run(["mount", "-o", f"remount,size={{used + room}}", prefix], check=True)
    try:
        transaction.install({environment.order!r})
        break
    except (OSError, HostError):
        print("full")
        assert (prefix / SITE / "tensorflow/__init__.py").exists()
        subprocess.run(["mount", "-o", "remount,size=9m", prefix], check=True)
        transaction.recover()
        if transaction.installed():
            transaction.undo(transaction.installed())
        assert snapshot(prefix) == before
print(transaction.version_now("tensorflow"))
"""
    command = ["unshare", "--map-root-user", "--mount", sys.executable, "-c", script]
    variables = os.environ | {"PYTHONPATH": str(Path(environments.__file__).parents[1])}
    printed = subprocess.check_output(command, cwd=tmp_path, env=variables, text=True).split()
    assert (printed[:5], printed[-1]) == (["full"] * 5, OURS)


def dies_at_change(number, action):
    """Run an action in a process that dies before that change to the disk. Return if it did."""
    if not (child := os.fork()):
        changes = itertools.count(1)

        def count(event, _):
            if event in ("os.rename", "os.link", "os.remove") and next(changes) == number:
                os._exit(9)

        sys.addaudithook(count)
        try:
            action()
            os._exit(0)
        finally:
            os._exit(1)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status in (0, 9)
    return status == 9


@pytest.mark.filterwarnings("ignore:.*multi-threaded")
def test_after_a_kill_at_any_moment_undo_restores_all(environment):
    before = snapshot(environment.prefix)
    for number in itertools.count(1):
        was_killed = dies_at_change(number, lambda: (environment.fix(), environment.undo()))
        environment.transaction.recover()
        if environment.transaction.installed():
            assert environment.transaction.version_now("tensorflow") == OURS
            assert environment.transaction.settings.holds()
            environment.undo()
        assert snapshot(environment.prefix) == before, number
        if not was_killed:
            break
    assert number > 50


def test_undo_restores_what_the_user_installed_over_an_earlier_fix(environment, tmp_path):
    environment.fix()
    newer = write_wheel(tmp_path / "other", "tensorflow", "2.22.1", ["tensorflow/__init__.py"])
    environments.uv("pip", "install", "--no-cache", f"--python={environment.python}", newer)
    environment.fix()
    environment.undo()
    assert (environment.site / "tensorflow/__init__.py").read_text() == "# 2.22.1"


def test_pip_keeps_this_tensorflow_and_says_why(environment):
    environment.fix()
    write_wheel(environment.wheels, "tensorflow", "2.22.1")
    for series in ("2.21", "2.22"):
        write_wheel(environment.wheels, "tf-keras", series, requires=[f"tensorflow=={series}.*"])
    assert "tf_keras-2.21" in environment.pip("install", "tf-keras").stdout
    assert "(constraint)" in environment.pip("install", "tensorflow==2.22.1").stdout
    # As `pip` in the environment is run: by its own Python.
    program = environment.prefix / "bin/pip"
    program.write_text("print('pip ran')")
    for words, stops in {
        "install -U tensorflow": True,
        "install pandas --upgrade TensorFlow[and-cuda]>=2": True,
        "install --force-reinstall tensorflow": True,
        "install -U tensorflow-text tensorflow_hub": False,
        "install -i mirror tensorflow": False,
        "install -U tensorflow --target elsewhere": False,
    }.items():
        command = [environment.python, program, *words.split()]
        said = subprocess.run(command, stdout=PIPE, stderr=STDOUT, text=True).stdout
        assert ("tf-blackwell fix --undo" in said, "pip ran" in said) == (stops, not stops), words
    assert environment.transaction.version_now("tensorflow") == OURS


@pytest.mark.parametrize(
    "text",
    [
        "# Mine.\n[global]\ntimeout = 9",
        "[install]\r\nno-compile = true\r\n[freeze]\r\nconstraint = other\r\n",
        "[install]\n; Mine.\nconstraint =\n    MINE\n",
        "[install]\nconstraint: MINE\n",
        "[global]\nconstraint = MINE\n",
        "[install]\r  no-compile = true\r",
        "",
    ],
)
def test_the_users_pip_settings_hold_meanwhile_and_come_back(environment, tmp_path, text):
    conf, mine = environment.prefix / "pip.conf", tmp_path / "mine.txt"
    mine.write_text("extra<2")
    conf.write_bytes(content := text.replace("MINE", str(mine)).encode())
    conf.chmod(0o600)
    environment.fix()
    assert (environment.transaction.state / "pip.conf.before").stat().st_mode & 0o077 == 0
    for version in ("1", "2"):
        write_wheel(environment.wheels, "extra", version)
    write_wheel(environment.wheels, "tensorflow", "2.22.1")
    installed = environment.pip("install", "--dry-run", "extra").stdout
    assert ("extra-1" if "MINE" in text else "extra-2") in installed.splitlines()[-1]
    assert environment.pip("install", "tensorflow==2.22.1").returncode
    environment.undo()
    assert (conf.read_bytes(), conf.stat().st_mode & 0o777) == (content, 0o600)


def test_a_later_edit_of_pips_settings_outlives_undo(environment):
    environment.fix()
    assert (
        pip(environment.python, "config", "--site", "set", "install.timeout", "9").returncode == 0
    )
    environment.undo()
    assert (environment.prefix / "pip.conf").read_text().split() == [
        "[install]",
        "timeout",
        "=",
        "9",
    ]


def test_format_1_is_undone_and_a_later_one_is_left_alone(environment):
    state, site = environment.transaction.state, environment.site
    earlier = state / "before/tensorflow" / SITE
    (earlier / "tensorflow-2.20.0.dist-info").mkdir(parents=True)
    (earlier / "tensorflow-2.20.0.dist-info/RECORD").touch()
    stored = {"format_version": 2, "packages": {"tensorflow": "2.21.0"}}
    (state / "installed.json").write_text(json.dumps(stored))
    with pytest.raises(InputError, match="newer tf-blackwell"):
        environment.undo()
    (state / "installed.json").write_text(json.dumps(stored | {"format_version": 1}))
    environment.undo()
    assert [path.name for path in site.glob("tensorflow*")] == ["tensorflow-2.20.0.dist-info"]
