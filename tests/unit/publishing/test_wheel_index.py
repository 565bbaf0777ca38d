"""A folder of wheels as an index, with real pip and uv as its readers."""

import sys
from pathlib import Path

import pytest
import tomli

from support import environments, servers
from support.environments import uv, write_wheel
from support.index import wheel
from tf_blackwell.publishing.project_lines import for_pip_and_uv

OURS = "2.21.0+sm120.cu129"
SERIES = f"3.{sys.version_info.minor}"


@pytest.fixture
def folder(tmp_path, cli, monkeypatch):
    """Two releases and another Python's wheel, added in turn. The default index has stock."""
    folder = tmp_path / "project/my wheels"
    folder.mkdir(parents=True)
    for version, tag in [
        (OURS, "py3-none-any"),
        ("2.20.0+cu129", "py3-none-any"),
        (OURS, "cp39-none-any"),
    ]:
        name, content = wheel("tensorflow", version, tag=tag)
        (folder / name).write_bytes(content)
        assert cli("index", folder).exit_code == 0
    for version in ("2.21.0", "2.22.1"):
        write_wheel(tmp_path / "public", "tensorflow", version)
    cli("index", tmp_path / "public")
    for variable in ("PIP_INDEX_URL", "UV_DEFAULT_INDEX"):
        monkeypatch.setenv(variable, (tmp_path / "public").as_uri())
    monkeypatch.setenv("UV_NO_CACHE", "1")
    return folder


def would_install(*arguments, **options):
    result = environments.pip(
        sys.executable, "install", "--dry-run", "--no-cache-dir", *arguments, **options
    )
    assert result.returncode == 0, result.stderr
    return result.stdout.split()[-1]


@pytest.mark.parametrize("option", ["--extra-index-url", "--find-links"])
def test_pip_and_uv_take_it_from_a_static_server_or_the_disk(folder, option):
    with servers.serve_folder(folder) as url:
        for place in (url, folder.as_uri()):
            assert would_install("tensorflow==2.21.0", option, place) == f"tensorflow-{OURS}"
            pinned = uv("pip", "compile", "-", option, place, input="tensorflow==2.20.0")
            assert "tensorflow==2.20.0+cu129" in pinned


def test_resolving_reads_only_the_metadata_and_a_changed_wheel_is_refused(folder):
    with servers.serve_folder(folder, asked := []) as url:
        uv("pip", "compile", "-", f"--index={url}", input="tensorflow==2.21.0")
        assert [Path(path).suffix for path in asked] == ["", ".metadata"]
        write_wheel(folder, "tensorflow", OURS, ["changed.py"])
        download = ["download", "--no-cache-dir", f"-i{url}", "tensorflow==2.21.0"]
        assert (
            "DO NOT MATCH THE HASHES"
            in environments.pip(sys.executable, *download, cwd=folder.parent).stderr
        )


@pytest.mark.parametrize("is_served", [False, True])
def test_the_printed_lines_work_in_a_project(folder, is_served):
    with servers.serve_folder(folder) as url:
        lines = for_pip_and_uv([f"tensorflow=={OURS}"], SERIES, url if is_served else folder.name)
        requirements, _, toml = lines.partition("[project]")
        (folder.parent / "requirements.txt").write_text(requirements)
        assert would_install(f"-r{folder.parent}/requirements.txt") == f"tensorflow-{OURS}"
        (folder.parent / "pyproject.toml").write_text(f'[project]\nname = "a"\nversion = "1"{toml}')
        uv("lock", f"--python={sys.executable}", cwd=folder.parent)
    lock = (folder.parent / "uv.lock").read_text()
    assert [each["version"] for each in tomli.loads(lock)["package"]] == ["1", OURS]
    assert str(folder.parent) not in lock


def test_a_removed_wheel_goes_and_a_page_of_the_users_stays(folder, cli):
    (folder / "index.html").write_text("mine")
    next(folder.glob("*2.20.0*.whl")).unlink()
    assert "is left as it is" in cli("index", folder).stderr
    assert (folder / "index.html").read_text() == "mine"
    assert "2.20.0" not in (folder / "tensorflow/index.html").read_text()
    (folder / "tensorflow-1-py3-none-any.whl").write_text("cut short")
    assert (cli("index", folder).exit_code, cli("index", folder / "tensorflow").exit_code) == (2, 2)
