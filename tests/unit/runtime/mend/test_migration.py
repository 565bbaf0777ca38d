"""Environments that release 0.6.0 fixed. The sample holds the files that its own code wrote."""

import itertools
import json
import shutil
from dataclasses import asdict
from pathlib import Path

import pytest

from support import environments
from support.environments import SITE, snapshot
from support.fixed import OURS, dies_at_change

SAMPLE = json.loads(Path(__file__).with_name("released-0.6.0.json").read_bytes())


def unpack(state, prefix):
    environments.create(prefix)
    for name, text in SAMPLE[state].items():
        path = prefix / name.replace("SITE", SITE)
        path.parent.mkdir(parents=True, exist_ok=True)
        if text is None:
            path.mkdir()
        else:
            path.write_bytes(text.replace("PREFIX", str(prefix)).encode())
    return prefix


@pytest.fixture
def before(environment, tmp_path):
    """Moves `environment` to the sample, and returns what that held before the fix."""
    found = snapshot(unpack("before", tmp_path / "old"))
    shutil.rmtree(tmp_path / "old")
    environment.is_now_at(unpack("fixed", tmp_path / "old"))
    return found


def test_undo_restores_every_byte(environment, before, undo):
    fixed = snapshot(environment.prefix)
    assert "nvidia-cufft-cu12" in undo("--dry-run")
    assert snapshot(environment.prefix) == fixed
    undo()
    assert snapshot(environment.prefix) == before


def test_fix_leaves_one_line_and_no_guard_or_token(environment, before, undo):
    environment.fix()
    assert environment.transaction.pin.holds("tensorflow==2.21.0")
    assert not list(environment.site.rglob("*guard*"))
    stored = [path for path in environment.transaction.state.rglob("*") if path.is_file()]
    assert not [path for path in stored if b"t0ken" in path.read_bytes()]
    assert environment.pip("install", "tensorflow==2.21.0").returncode == 0
    undo()
    environments.pip(environment.python, "uninstall", "--yes", "keras")
    assert snapshot(environment.prefix) == before


def test_a_moved_one_is_undone(environment, before, undo, tmp_path):
    environment.is_now_at(environment.prefix.rename(tmp_path / "moved"))
    undo()
    assert snapshot(environment.prefix) == before


@pytest.mark.parametrize("own", ["constraint =\n  /mine.txt\n", "constraint: /mine.txt\n"])
def test_constraints_that_it_merged_with_ours_are_the_users_again(environment, before, own):
    state, name = environment.transaction.state, own[: own.index("=" if "=" in own else ":") + 1]
    (state / "pip.conf.before").write_text(f"[install]\n{own}")
    environment.conf.write_text(f"[install]\n{name} {state}/constraints.txt {own[len(name) :]}")
    environment.transaction.recover()
    assert environment.conf.read_text() == f"[install]\n{own}"
    assert not (state / "constraints.txt").exists()


@pytest.mark.filterwarnings("ignore:.*multi-threaded")
def test_a_kill_at_any_moment_loses_nothing(environment, before, tmp_path):
    shutil.copytree(environment.prefix, tmp_path / "copy", symlinks=True)
    for number in itertools.count(1):
        was_killed = dies_at_change(number, environment.transaction.recover)
        environment.transaction.recover()
        environment.undo()
        assert snapshot(environment.prefix) == before, number
        if not was_killed:
            break
        shutil.rmtree(environment.prefix)
        shutil.copytree(tmp_path / "copy", environment.prefix, symlinks=True)
    assert number > 10


def interrupt(environment, journal):
    """Turns the sample into what 0.6.0 had on the disk once uv had ended."""
    state, stored = environment.transaction.state, asdict(environment.installation)
    del stored["removed"], stored["wheels"]["keras"]
    stored["brings"] = {key: [] for key in stored["wheels"]}
    (state / journal).write_text(json.dumps(stored | {"constraints": []}))
    (state / "installed.json").unlink()
    (state / "before").rename(state / "last")


@pytest.mark.parametrize("journal", ["pending.json", "done.json"])
def test_an_interrupted_one_is_undone(environment, before, undo, journal):
    interrupt(environment, journal)
    undo()
    assert snapshot(environment.prefix) == before


def test_without_its_backup_undo_refuses_and_then_leaves_what_it_cannot_know(
    environment, before, undo
):
    shutil.rmtree(environment.transaction.backups)
    assert undo(status=2).endswith("--no-deps tensorflow===2.21.0\n")
    environment.add("tensorflow", "2.21.0")
    assert "nvidia-cudnn-cu12 stays as it is, as what it replaced is not known" in undo()
    assert environment.version("nvidia-cudnn-cu12") == "9.26"


def test_one_with_a_linked_lib_has_no_backup_and_keeps_its_packages(
    environment, before, undo, tmp_path
):
    interrupt(environment, "done.json")
    for backup in environment.transaction.state.glob("last/*/lib"):
        shutil.rmtree(backup)
    (environment.prefix / "lib").rename(tmp_path / "lib")
    (environment.prefix / "lib").symlink_to(tmp_path / "lib")
    assert "tensorflow===2.21.0" in undo(status=2)
    assert (environment.version(), environment.transaction.was_interrupted) == (OURS, False)


def test_format_2_is_read_and_a_later_one_is_left_alone(environment, before, undo):
    entries = {
        "tensorflow": {"installed": OURS, "before": "2.21.0", "backup_files": 7},
        "nvidia-cudnn-cu12": {"installed": "9.26", "before": "9.3", "backup_files": 6},
        "nvidia-cufft-cu12": {"installed": "11.4", "before": None, "backup_files": 0},
    }
    path = environment.transaction.state / "installed.json"
    path.write_text(json.dumps({"format_version": 3, "packages": entries}))
    assert "newer tf-blackwell" in undo(status=2)
    path.write_text(json.dumps({"format_version": 2, "packages": entries}))
    undo()
    assert snapshot(environment.prefix) == before
