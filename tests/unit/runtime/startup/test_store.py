import os
import shutil
from pathlib import Path

import pytest

from tf_blackwell.runtime.startup.at_import import store

NAME = f"tf-blackwell-kernels-{os.geteuid()}"


@pytest.fixture
def group(tmp_path):
    return store.make_private(tmp_path / "store") / "fingerprint/kernels"


def contents(group):
    return dict(store.read(group))


@pytest.mark.parametrize(
    ("typed", "xdg", "parent"),
    [
        ("", "", "/home/me/.cache"),
        (" On ", "relative", "/home/me/.cache"),
        ("1", "/fast", "/fast"),
        ("~/my kernels", "/fast", "/home/me/my kernels"),
        ("OFF", "", None),
        ("0", "", None),
    ],
)
def test_one_variable_moves_it_or_turns_it_off(monkeypatch, typed, xdg, parent):
    for name, value in {store.VARIABLE: typed, "XDG_CACHE_HOME": xdg, "HOME": "/home/me"}.items():
        monkeypatch.setenv(name, value)
    assert store.location() == (parent and Path(parent, NAME))


@pytest.mark.parametrize("mode", [0o770, 0o707, 0o1777])
def test_a_folder_that_others_can_write_is_refused(tmp_path, mode):
    tmp_path.chmod(mode)
    with pytest.raises(PermissionError, match="other users can write"):
        store.make_private(tmp_path)


def test_another_users_folder_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: tmp_path.stat().st_uid + 1)
    with pytest.raises(PermissionError):
        store.make_private(tmp_path)


def test_a_name_may_hold_a_folder(group):
    store.write(group, "d1/a5.pb", b"result")
    assert contents(group) == {"d1/a5.pb": b"result"}


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.write_bytes(path.read_bytes()[:-1]),
        lambda path: path.write_bytes(path.read_bytes()[:-4] + b"edoc"),
        lambda path: path.write_bytes(b""),
        lambda path: path.chmod(0o666),
        lambda path: path.rename(path.with_name("3")),
    ],
    ids=["cut", "same size", "empty", "writable", "misnamed"],
)
def test_a_damaged_entry_is_dropped_and_the_others_stay(group, damage):
    store.write(group, "1", b"good")
    store.write(group, "2", b"code")
    damage(group / "2")
    assert contents(group) == {"1": b"good"}
    assert len([*group.iterdir()]) == 1


def test_a_copy_of_the_store_is_read_but_not_another_fingerprints_entries(group, tmp_path):
    store.write(group, "1", b"good")
    for copy in ("copy/fingerprint", "store/other"):
        shutil.copytree(group.parent, tmp_path / copy, copy_function=shutil.copy)
    assert contents(tmp_path / "copy/fingerprint/kernels") == {"1": b"good"}
    assert contents(tmp_path / "store/other/kernels") == {}


def write_four(group):
    """Each takes 42 bytes."""
    for name, when in {"old": 10, "newest": 40, "oldest": 1, "new": 30}.items():
        store.write(group, name, bytes(10))
        os.utime(group / name, (when, when))


@pytest.mark.parametrize(("bound", "value"), [("MOST_BYTES", 100), ("MOST_ENTRIES", 2)])
def test_what_was_read_longest_ago_goes_first(group, tmp_path, monkeypatch, bound, value):
    monkeypatch.setattr(store, bound, value)
    write_four(group)
    store.write(tmp_path / "store/unused/tuning", "a", b"")
    os.utime(tmp_path / "store/unused/tuning/a", (0, 0))
    store.prune(tmp_path / "store")
    assert contents(group).keys() == {"new", "newest"}
    assert not (tmp_path / "store/unused").exists()


@pytest.mark.parametrize(("bound", "value"), [("GROUP_BYTES", 100), ("GROUP_ENTRIES", 2)])
def test_only_the_newest_of_a_large_group_are_read(group, monkeypatch, bound, value):
    monkeypatch.setattr(store, bound, value)
    write_four(group)
    assert contents(group).keys() == {"new", "newest"}


def test_another_writers_unfinished_file_is_neither_read_nor_removed(group):
    group.mkdir(parents=True)
    (group / ".partial-x").write_bytes(b"half")
    assert (contents(group), (group / ".partial-x").exists()) == ({}, True)
