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
    ("own", "offered"),
    [
        ("", ['--a="1"']),
        (" --b=2", ['--a="1"', "--b=2"]),
        ("--a=0", ["--a=0"]),
        ("--ab=0", ['--a="1"', "--ab=0"]),
        ("absent.txt", ["absent.txt"]),
    ],
)
def test_the_users_flags_win_and_ours_are_known_and_withdrawn(monkeypatch, own, offered):
    monkeypatch.setenv(flags.XLA, own)
    with flags.withdrawing(flags.XLA):
        flags.offer(flags.XLA, {"a": "1", "unknown": "1"}, ["a"])
        assert native_code_sees().split() == offered
    assert native_code_sees() == os.environ[flags.XLA] == own


def test_a_file_of_flags_is_kept_too(monkeypatch, tmp_path):
    (tmp_path / "flags").write_text("--b=2\n--a=0\n")
    monkeypatch.setenv(flags.XLA, str(tmp_path / "flags"))
    flags.offer(flags.XLA, {"a": "1", "c": '/my "own"\\'}, ["a", "c"])
    assert native_code_sees().split() == ['--c="/my', r'\"own\"\\"', "--b=2", "--a=0"]


def test_a_child_does_not_take_its_parents_offer_for_the_users(monkeypatch):
    monkeypatch.setenv(flags.XLA, "--b=2")
    flags.offer(flags.XLA, {"a": "parent"}, ["a"])
    monkeypatch.setenv(flags.XLA, native_code_sees())
    assert flags.of_user(flags.XLA) == "--b=2"
    flags.offer(flags.XLA, {}, ["a"])
    assert native_code_sees() == "--b=2"
