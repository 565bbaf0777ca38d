"""The pin, as the real pip sees it."""

import os
import shutil
import tarfile

import pytest

from support.environments import pip, snapshot, write_wheel
from support.fixed import OURS

PIN = "tensorflow==2.21.0"


def test_pip_keeps_this_release_and_is_otherwise_free(environment, tmp_path):
    environment.fix()
    assert (environment.transaction.state / "constraints.txt").read_text() == f"{PIN}\n"
    assert not list(environment.site.glob("*.pth"))
    write_wheel(environment.wheels, "tensorflow", "2.21.0")
    write_wheel(environment.wheels, "tensorflow", "2.22.1")
    for series in ("2.21", "2.22"):
        write_wheel(environment.wheels, "tf-keras", series, requires=[f"tensorflow=={series}.*"])
    assert "tf_keras-2.21" in environment.pip("install", "tf-keras").stdout
    assert "(constraint)" in environment.pip("install", "tensorflow==2.22.1").stdout
    write_wheel(environment.wheels, "keras", "3.16.0")
    assert environment.pip("install", "--upgrade", "tensorflow", "keras==3.16.0").returncode == 0
    assert environment.version() == OURS


def test_an_sdist_that_pins_an_old_numpy_builds_with_an_old_pip(environment, tmp_path, old_pip):
    environment.fix()
    write_wheel(environment.wheels, "numpy", "1.19.0")
    built = write_wheel(tmp_path / "built", "mine", "1")
    (source := tmp_path / "mine-1").mkdir()
    (source / "pyproject.toml").write_text(
        '[build-system]\nrequires = ["numpy==1.19.0"]\nbuild-backend = "b"\nbackend-path = ["."]'
    )
    (source / "b.py").write_text(
        "import os, shutil\ndef build_wheel(folder, *_, **__):\n"
        f"    return os.path.basename(shutil.copy({built!r}, folder))"
    )
    with tarfile.open(environment.wheels / "mine-1.tar.gz", "w:gz") as sdist:
        sdist.add(source, source.name)
    links = f"--find-links={environment.wheels.as_uri()}"
    result = old_pip(
        "25.3", environment.python, "install", "--no-index", "--no-cache-dir", links, "mine"
    )
    assert environment.version("mine") == "1", result.stderr


@pytest.mark.parametrize(
    "text",
    [
        "# Mine.\n[global]\ntimeout = 9",
        "[install]\r\nno-compile = true\r\n[freeze]\r\nconstraint = other\r\n",
        "[install]\r  no-compile = true\r",
        "[global]\ntimeout = 9\n\n[install]\n",
        "[install]\n# constraint = old.txt\n\n\ttrusted-host =\n\t\tlocalhost\n",
        "",
    ],
)
def test_the_users_pip_conf_comes_back_byte_for_byte(environment, text):
    environment.conf.write_bytes(text.encode())
    environment.conf.chmod(0o600)
    environment.fix()
    write_wheel(environment.wheels, "tensorflow", "2.22.1")
    assert "(constraint)" in environment.pip("install", "tensorflow==2.22.1").stdout
    environment.undo()
    conf = environment.conf
    assert (conf.read_bytes(), conf.stat().st_mode & 0o777) == (text.encode(), 0o600)


@pytest.mark.parametrize(
    ("where", "text"),
    [
        ("my venv/pip.conf", "[install]\nconstraint =\n    MINE\n"),
        ("my venv/pip.conf", "[global]\nConstraint: MINE\n"),
        ("my venv/pip.conf", "[install]\nconstraint =\n"),
        ("my venv/pip.conf", "\ufeff[global]\n"),
        ("config/pip/pip.conf", "[install]\nconstraint = MINE\n"),
        ("shared/pip/pip.conf", "[global]\nconstraint = MINE\n"),
        ("named.conf", "[global]\nconstraint = MINE\n"),
        ("PIP_CONSTRAINT", "MINE"),
        ("symlink", "[global]\n"),
        ("link", "[global]\n"),
    ],
)
def test_no_pin_is_added_over_what_is_the_users(environment, tmp_path, monkeypatch, where, text):
    text = text.replace("MINE", "https://me:t0ken@localhost/constraints.txt")
    monkeypatch.setenv("XDG_CONFIG_DIRS", str(tmp_path / "shared"))
    monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "named.conf"))
    (path := tmp_path / where).parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    if where == "PIP_CONSTRAINT":
        monkeypatch.setenv(where, text)
    elif where.endswith("link"):
        getattr(os, where)(path, environment.conf)
    environment.fix()
    assert (environment.version(), path.read_text()) == (OURS, text)
    assert environment.transaction.pin.obstacle()
    assert not environment.conf.exists() or environment.conf.samefile(path)
    stored = [path for path in environment.transaction.state.rglob("*") if path.is_file()]
    assert not [path for path in stored if b"t0ken" in path.read_bytes()]


def test_a_later_edit_of_pips_settings_outlives_undo(environment):
    environment.fix()
    assert (
        pip(environment.python, "config", "--site", "set", "install.timeout", "9").returncode == 0
    )
    environment.undo()
    assert environment.conf.read_text().split() == ["[install]", "timeout", "=", "9"]


@pytest.mark.parametrize("added", [" a.txt", "\n    a.txt"])
def test_a_constraint_that_the_user_adds_to_ours_outlives_undo(environment, added):
    environment.fix()
    environment.conf.write_text(environment.conf.read_text().rstrip() + added)
    environment.undo()
    listed = pip(environment.python, "config", "--site", "get", "install.constraint")
    assert listed.stdout.split() == ["a.txt"]


def test_doctor_names_a_pin_that_hides_later_constraints(environment, tmp_path, cli):
    environment.fix()
    assert "[fix-hides" not in cli("doctor", f"--python={environment.prefix}").stdout
    (tmp_path / "config/pip/pip.conf").write_text("[install]\nconstraint = /mine.txt")
    assert "[fix-hides-constraints]" in cli("doctor", f"--python={environment.prefix}").stdout
    environment.transaction.pin_tensorflow()
    assert not environment.conf.exists()


@pytest.mark.parametrize("is_copy", [False, True])
def test_a_moved_or_copied_project_is_named_and_repaired(environment, tmp_path, cli, undo, is_copy):
    before, first = snapshot(environment.prefix), environment.prefix
    environment.fix()
    fixed = snapshot(first)
    for name in ("for fix", "for undo"):
        shutil.copytree(first, tmp_path / name, symlinks=True)
    if not is_copy:
        shutil.rmtree(first)

    environment.is_now_at(tmp_path / "for fix")
    assert environment.pip("install", "keras").returncode == (0 if is_copy else 1)
    assert "[fix-moved]" in cli("doctor", f"--python={environment.prefix}").stdout
    environment.transaction.recover()
    assert environment.transaction.pin.holds(PIN)
    assert environment.pip("install", "keras").returncode == 0
    assert "[fix-moved]" not in cli("doctor", f"--python={environment.prefix}").stdout

    environment.is_now_at(tmp_path / "for undo")
    assert "Repairing pip.conf" in undo()
    assert snapshot(environment.prefix) == before
    assert not is_copy or snapshot(first) == fixed


def test_pip_works_again_after_our_whole_folder_was_deleted(environment, undo):
    environment.fix()
    shutil.rmtree(environment.transaction.state)
    assert "has no fix to undo" in undo()
    assert environment.pip("install", "keras").returncode == 0
