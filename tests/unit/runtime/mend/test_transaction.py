"""Real environments and the real uv, with small packages."""

import itertools
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from support import environments
from support.environments import pip, snapshot
from support.fixed import OURS, SHARED, dies_at_change
from tf_blackwell.core.errors import HostError


def test_the_records_stay_true_and_undo_restores_every_byte(environment):
    before = snapshot(environment.prefix)
    environment.fix()
    assert pip(environment.python, "freeze").stdout.splitlines()[2:] == [
        "nvidia_cudnn_cu12==9.26",
        "nvidia_cufft_cu12==11.4",
        f"tensorflow=={OURS}",
    ]
    present = [SHARED, "tensorflow/new/added.py", "tf_blackwell_cuda/nvidia/nccl/lib.so"]
    assert all((environment.site / name).exists() for name in present)
    assert not any(
        (environment.site / n).exists() for n in ("tensorflow/old.py", "keras/nightly.py")
    )
    environment.fix()
    shutil.rmtree(environment.wheels)
    environment.undo()
    assert snapshot(environment.prefix) == before


def test_a_failed_installation_changes_nothing(environment):
    before = snapshot(environment.prefix)
    wheel = Path(environment.installation.wheels["tensorflow"])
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
        environment.transaction.install(replace(environment.installation, uv=str(tmp_path / "uv")))
    assert snapshot(environment.prefix) == before


def test_a_full_disk_leaves_what_undo_completes(environment, tmp_path):
    """On a disk that grows by a block at a time, until the fix fits."""
    script = f"""
import pathlib, shutil, subprocess
from support.environments import SITE, snapshot
from tf_blackwell.core.errors import HostError
from tf_blackwell.runtime.mend.installer import Installation
from tf_blackwell.runtime.mend.transaction import Transaction
prefix = pathlib.Path({str(environment.prefix)!r})
shutil.copytree(prefix, "copy", symlinks=True)
subprocess.run(["mount", "-t", "tmpfs", "disk", prefix], check=True)
shutil.copytree("copy", prefix, symlinks=True, dirs_exist_ok=True)
before, used = snapshot(prefix), shutil.disk_usage(prefix).used
transaction = Transaction(prefix, prefix / SITE)
for room in range(0, 1 << 20, 8192):
    subprocess.run(["mount", "-o", f"remount,size={{used + room}}", prefix], check=True)
    try:
        transaction.install({environment.installation!r})
        break
    except (OSError, HostError):
        print("full")
        assert (prefix / SITE / "tensorflow/__init__.py").exists()
        subprocess.run(["mount", "-o", "remount,size=9m", prefix], check=True)
        transaction.recover()
        if transaction.entries():
            transaction.undo(transaction.entries())
        assert snapshot(prefix) == before
print(transaction.packages.version("tensorflow"))
"""
    command = ["unshare", "--map-root-user", "--mount", sys.executable, "-c", script]
    variables = os.environ | {"PYTHONPATH": str(Path(environments.__file__).parents[1])}
    printed = subprocess.check_output(command, cwd=tmp_path, env=variables, text=True).split()
    assert (printed[:5], printed[-1]) == (["full"] * 5, OURS)


@pytest.mark.filterwarnings("ignore:.*multi-threaded")
def test_after_a_kill_at_any_moment_undo_restores_all(environment):
    before = snapshot(environment.prefix)
    for number in itertools.count(1):
        was_killed = dies_at_change(number, lambda: (environment.fix(), environment.undo()))
        environment.transaction.recover()
        if environment.transaction.entries():
            assert environment.version() == OURS
            assert environment.transaction.pin.holds("tensorflow==2.21.0")
            environment.undo()
        assert snapshot(environment.prefix) == before, number
        if not was_killed:
            break
    assert number > 50


@pytest.mark.filterwarnings("ignore:.*multi-threaded")
@pytest.mark.parametrize("name", ["tensorflow", "tensorflow-cpu"])
@pytest.mark.parametrize("journal", ["pending", "done", "next", "undoing"])
def test_a_tensorflow_that_the_user_installs_after_a_kill_stays(environment, undo, name, journal):
    def dies_with_journal():
        def watch(event, _):
            if (
                event == "os.rename"
                and (environment.transaction.state / f"{journal}.json").exists()
            ):
                os._exit(9)

        sys.addaudithook(watch)
        environment.fix()
        environment.undo()

    def dies_while_undoing():
        environment.fix()
        sys.addaudithook(lambda event, _: event == "os.link" and os._exit(9))
        environment.undo()

    assert dies_at_change(0, dies_while_undoing if journal == "undoing" else dies_with_journal)
    assert (environment.transaction.state / f"{journal}.json").exists()
    environment.add(
        name, "2.20.0", [f"tensorflow/{n}.py" for n in ("__init__", "old", "new/added")]
    )
    undo()
    assert (environment.site / "tensorflow/__init__.py").read_text() == "# 2.20.0"
    assert (environment.version(name), environment.version("nvidia-cudnn-cu12")) == (
        "2.20.0",
        "9.3",
    )


@pytest.mark.parametrize("folder", ["lib", environments.SITE, f"{environments.SITE}/nvidia"])
def test_a_folder_may_be_a_link_to_another_disk(environment, undo, tmp_path, folder):
    (elsewhere := tmp_path / "disk/a/b").parent.mkdir(parents=True)
    (environment.prefix / folder).rename(elsewhere)
    (environment.prefix / folder).symlink_to(elsewhere)
    before = snapshot(environment.prefix), snapshot(tmp_path / "disk")
    environment.fix()
    assert (environment.version(), (environment.prefix / "bin/keras").exists()) == (OURS, True)
    undo()
    assert (snapshot(environment.prefix), snapshot(tmp_path / "disk")) == before


def test_in_an_image_nothing_is_kept_for_undo(environment):
    environment.transaction.install(environment.installation, undoable=False)
    assert (environment.version(), (environment.site / SHARED).exists()) == (OURS, True)
    assert (environment.transaction.entries(), environment.transaction.backups.exists()) == (
        {},
        False,
    )
    assert environment.transaction.pin.holds("tensorflow==2.21.0")
