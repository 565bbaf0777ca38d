"""`fix` with a teammate's wheel, which is a real retargeted one of a few kilobytes."""

import shutil
from pathlib import Path

import pytest

from support import environments, nvidia, packages, servers
from support.environments import SITE, add, snapshot
from support.linked import library
from support.packages import CODE_LABEL
from tf_blackwell.matrix import compatibility
from tf_blackwell.publishing import wheel_index
from tf_blackwell.wheels import label

OURS = f"2.21.0+sm120.cu129{CODE_LABEL}"
CUDA = compatibility.runtime_packages("2.21.0", "12.9.1", "9.26.1.1")


@pytest.fixture(scope="module")
def retarget(cli, tmp_path_factory):
    content = library([nvidia.generated()]) + packages.flag_names()
    stock = packages.write_wheel(tmp_path_factory.mktemp("stock"), content, "2.21.0")

    def make(folder, *options):
        made = Path(
            cli("retarget", stock, *(options or ["--cc=12.0"]), "-o", folder).stdout.strip()
        )
        wheel_index.write(folder)
        return made

    make.stock = stock
    for cuda in ("12.8", "12.9"):  # While there is an index to get their tools from.
        make(tmp_path_factory.mktemp("made"), "--cc=12.0", f"--cuda={cuda}")
    return make


@pytest.fixture
def fix(prefix, cli, monkeypatch, tmp_path, retarget):
    add(prefix, {"tensorflow": "2.21.0"} | CUDA)
    # With these in the cache, no test can fall back on the real TensorFlow.
    environments.cache_tools_for_fix(prefix)
    monkeypatch.setenv("PIP_INDEX_URL", (tmp_path / "empty").as_uri())
    monkeypatch.delenv("PIP_FIND_LINKS", raising=False)
    return lambda *options: cli("fix", "--cc=12.0", "--cpu", *options)


def installed(prefix):
    (info,) = (prefix / SITE).glob("tensorflow-*")
    return info.name.removeprefix("tensorflow-").removesuffix(".dist-info")


@pytest.mark.parametrize("way", ["PIP_EXTRA_INDEX_URL", "PIP_FIND_LINKS", "uv", "--wheel"])
def test_it_is_found_and_its_origin_has_no_token(fix, retarget, tmp_path, monkeypatch, way):
    wheel, options = retarget(tmp_path / "served/t0ken-1234"), []
    with servers.serve_folder(tmp_path / "served") as server:
        url = f"{server}/t0ken-1234".replace("//", "//me:pa55word@")
        if way == "--wheel":
            options = [f"--wheel={url}/{wheel.name}"]
        elif way == "uv":
            with (tmp_path / "venv/pyvenv.cfg").open("a") as made_by:
                made_by.write("uv = 0.9\n")
            index = f"[[tool.uv.index]]\nname = 'team'\nurl = '{url}'\nexplicit = true"
            source = "[tool.uv.sources]\ntensorflow = {index = 'team'}"
            (tmp_path / "pyproject.toml").write_text(f"{index}\n{source}")
        else:
            monkeypatch.setenv(way, url)
        printed = fix("--verbose", *options).output
    assert "TensorFlow comes ready-made from 127.0.0.1, and is audited first.\n" in printed
    assert (installed(tmp_path / "venv"), "fatbins" in printed.partition("Testing on")[0]) == (
        OURS,
        False,
    )
    assert ("t0ken" in printed, "pa55word" in printed) == (False, False)
    assert ("tf-blackwell wheel --cc=12.0" in printed) == (way == "--wheel")


def test_only_a_wheel_that_serves_is_taken(fix, retarget, tmp_path, monkeypatch):
    monkeypatch.setenv("PIP_FIND_LINKS", str(folder := tmp_path / "wheels"))
    retarget(folder, "--cc=9.0")
    retarget(folder, "--cc=12.0", "--cuda=12.8")
    assert "ready-made" not in fix("--dry-run").stdout
    retarget(folder, "--cc=9.0,12.0")
    assert "2.21.0+sm90.sm120.cu129" in fix("--dry-run").stdout
    retarget(folder)
    planned = fix("--dry-run").stdout
    assert (OURS in planned, f"ready-made from {folder}" in planned) == (True, True)
    assert "ready-made" not in fix("--dry-run", "--assemble").stdout


def test_an_older_one_keeps_its_kernels_and_gets_this_code(fix, retarget, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(label, "recipe_digest", lambda: "0123456")
        retarget(tmp_path / "wheels")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path / "wheels"))
    printed = fix().output
    assert ("It gets this release's start-up code" in printed, "Compiling" in printed) == (
        True,
        False,
    )
    assert installed(tmp_path / "venv") == OURS


def test_a_wheel_that_is_not_what_its_name_says_changes_nothing(fix, retarget, tmp_path, prefix):
    for_hopper = retarget(tmp_path / "wheels", "--cc=9.0")
    assert "it has no kernels for 12.0" in fix(f"--wheel={for_hopper}").stderr
    before = snapshot(prefix)
    renamed = for_hopper.rename(for_hopper.with_name(for_hopper.name.replace("sm90", "sm120")))
    refused = fix(f"--wheel={renamed}")
    assert (refused.exit_code, "not for 12.0" in refused.stderr, snapshot(prefix)) == (
        2,
        True,
        before,
    )
    for name, words in {
        renamed.name.replace("py3-none", "cp310-cp310"): "not for Python 3.11",
        renamed.name.replace(
            "2.21.0", "2.20.0"
        ): "holds TensorFlow 2.20.0, and 2.21.0 is installed",
        renamed.name.replace("sm120", "mine"): "neither an official",
    }.items():
        assert words in fix(f"--wheel={shutil.copy(renamed, tmp_path / name)}").stderr
    assert "is not a file" in fix("--wheel=absent.whl").stderr


def test_an_official_wheel_that_is_named_is_retargeted(fix, retarget, prefix):
    assert "The official wheel comes from" in fix(f"--wheel={retarget.stock}").stdout
    assert installed(prefix) == OURS


def test_an_installed_one_stays_unless_its_audit_fails(fix, retarget, tmp_path, prefix, cli):
    wheel = retarget(tmp_path / "wheels")
    environments.uv("pip", "install", "-qn", "--no-deps", f"--python={prefix}", wheel)
    before = snapshot(prefix)
    assert "no package needs to change" in fix().stdout
    assert "constraint" in (prefix / "pip.conf").read_text()
    assert (cli("fix", "--undo").exit_code, snapshot(prefix)) == (0, before)
    (prefix / SITE / packages.CC_LIBRARY).write_bytes(library([nvidia.generated()]))
    assert f"ready-made from {wheel}" in fix("--dry-run").stdout
