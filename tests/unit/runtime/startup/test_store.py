import os
import shutil
import time
from pathlib import Path

import pytest

from tf_blackwell.runtime.startup.at_import import store

NAME = f"tf-blackwell-kernels-{os.geteuid()}"


@pytest.fixture
def shelf(tmp_path):
    return store.open_private(store.open_private(tmp_path / "store") / "shelf")


def contents(shelf):
    return {name: path.read_bytes() for _, name, path in store.entries(shelf)}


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
        store.open_private(tmp_path)


def test_another_users_folder_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: tmp_path.stat().st_uid + 1)
    with pytest.raises(PermissionError):
        store.open_private(tmp_path)


def test_a_folder_that_takes_its_place_later_is_not_read(shelf, tmp_path):
    store.add(shelf, "tuning", "a.textproto", b"mine")
    (tmp_path / "store").rename(tmp_path / "aside")
    store.add(store.open_private(tmp_path / "store/shelf"), "tuning", "a.textproto", b"other")
    assert contents(shelf) == {"a.textproto": b"mine"}


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.write_bytes(b"cod"),
        lambda path: path.write_bytes(b"edoc"),
        lambda path: path.write_bytes(b""),
        lambda path: path.chmod(0o666),
        lambda path: path.rename(path.with_name("stray")),
    ],
    ids=["cut", "same size", "empty", "writable", "misnamed"],
)
def test_a_damaged_entry_is_dropped_and_the_others_stay(shelf, damage):
    store.add(shelf, "kernels", "1", b"good")
    damage(store.add(shelf, "kernels", "2", b"code"))
    assert contents(shelf) == {"1": b"good"}
    assert len([*shelf.iterdir()]) == 1


def test_a_copy_that_lost_its_times_is_still_served(shelf, tmp_path):
    store.add(shelf, "kernels", "1", b"good")
    shutil.copytree(shelf, tmp_path / "copy", copy_function=shutil.copy)
    assert contents(tmp_path / "copy") == {"1": b"good"}


@pytest.mark.parametrize(("bound", "value"), [("MOST_BYTES", 25), ("MOST_ENTRIES", 2)])
def test_what_was_read_longest_ago_goes_first(shelf, tmp_path, monkeypatch, bound, value):
    monkeypatch.setattr(store, bound, value)
    for name, read_at in {"old": 10, "newest": 40, "oldest": 1, "new": 30}.items():
        entry = store.add(shelf, "kernels", name, bytes(10))
        os.utime(entry, (read_at, entry.stat().st_mtime))
    store.prune(tmp_path / "store")
    assert contents(shelf).keys() == {"new", "newest"}


def test_a_killed_writers_file_is_never_served_and_goes_in_time(shelf, tmp_path, monkeypatch):
    (shelf / "partial-x").write_bytes(b"half")
    store.prune(tmp_path / "store")
    assert (contents(shelf), (shelf / "partial-x").exists()) == ({}, True)
    later = time.time() + 7200
    monkeypatch.setattr(time, "time", lambda: later)
    store.prune(tmp_path / "store")
    assert not (shelf / "partial-x").exists()
