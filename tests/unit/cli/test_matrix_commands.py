import json
import re
import socket
import subprocess
import sys

import pytest

from tf_blackwell.core import programs
from tf_blackwell.host import resources
from tf_blackwell.matrix.load import load_matrix

DEFAULT = "2.21.0-cuda12.9-cudnn9.26-sm86-sm120"


def test_the_shipped_matrix(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = json.loads(cli("list", "--json").stdout)
    assert rows[0] == {
        "name": DEFAULT,
        "tag": f"tf-blackwell:{DEFAULT}",
        "strategy": "retarget",
        "tensorflow": "2.21.0",
        "cuda": "12.9",
        "cudnn": "9.26",
        "compute_capabilities": ["8.6", "12.0"],
        "python": "3.11",
        "base": "debian:bookworm-slim",
        "flavor": "runtime",
    }
    assert [row["name"] for row in rows[1:4]] == [
        f"{DEFAULT}-{flavor}" for flavor in ("huggingface", "dev", "dev-huggingface")
    ]
    assert [(row["strategy"], row["tensorflow"], row["cuda"]) for row in rows[4:]] == [
        ("retarget", "2.21.0", "12.9"),
        ("retarget", "2.21.0", "12.8"),
        ("retarget", "2.22.1", "12.9"),
        ("retarget", "2.20.0", "12.9"),
        ("retarget", "2.19.1", "12.9"),
        ("retarget", "2.18.1", "12.9"),
        ("official", "2.21.0", "12.9"),
        ("source", "2.21.0", "12.9"),
        ("source", "2.20.0", "12.8"),
    ]
    table = cli("list").stdout.splitlines()
    assert [line.split()[0] for line in table[1:]] == [row["name"] for row in rows]


@pytest.mark.parametrize("name", [DEFAULT, f"{DEFAULT}-official", f"{DEFAULT}-source"])
def test_render_prints_what_the_context_holds(cli, tmp_path, name):
    printed = cli("render", name).stdout
    assert ("--cuda 12.9.2 --cudnn 9.26 --cc 12.0\n" in printed) == (name == DEFAULT)
    assert ("--mount" in printed) == name.endswith("source")
    for _ in range(2):
        assert cli("render", name, "-o", tmp_path).exit_code == 0
    locked = "".join(path.read_text() for path in tmp_path.glob("locks/cuda/*.txt"))
    assert "CUDA 12.9." in printed
    for pin in ("nvidia-cuda-nvcc-cu12==12.9.86", "nvidia-cudnn-cu12==9.26.1.1"):
        assert f"{pin} --hash=sha256:" in locked
    scripts = "".join(path.read_text() for path in tmp_path.rglob("*.sh")).replace("\\\n", "")
    downloads = [
        line for line in scripts.splitlines() if re.search(r'pip"? (install|download) -', line)
    ]
    assert len(downloads) > 4
    assert all("--require-hashes" in line or "--no-index" in line for line in downloads)
    assert (tmp_path / "Dockerfile").read_text() == printed
    for line in printed.splitlines():
        if line.startswith("COPY") and "--from" not in line:
            assert all((tmp_path / source).exists() for source in line.split()[1:-1])


def test_render_leaves_other_files_alone(cli, tmp_path):
    (tmp_path / "Dockerfile").write_text("mine")
    assert cli("render", DEFAULT, "-o", tmp_path).exit_code == 2
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_render_keeps_a_folder_that_an_earlier_release_did_not_make(cli, tmp_path):
    (tmp_path / ".tf-blackwell-context").write_text("replaces Dockerfile, network, scripts.")
    (tmp_path / "patches").mkdir()
    assert "patches is not from an earlier render" in cli("render", DEFAULT, "-o", tmp_path).stderr
    assert (tmp_path / "patches").exists()


def test_an_official_context_claims_nothing_until_it_is_audited(cli):
    printed = cli("render", f"{DEFAULT}-official").stdout
    assert "BASE_IMAGE=tensorflow/tensorflow:2.21.0-gpu" in printed
    assert 'tf-blackwell.kernels="unaudited"' in printed
    assert "native" not in printed


def test_bake_replaces_only_its_own_file(cli, tmp_path):
    for _ in range(2):
        assert cli("render", "--bake", "--strategy", "source", "-o", tmp_path).exit_code == 0
    assert len(json.loads((tmp_path / "docker-bake.json").read_text())["target"]) == 2
    (tmp_path / "docker-bake.json").write_text("{}")
    assert cli("render", "--bake", "-o", tmp_path).exit_code == 2
    assert (tmp_path / "docker-bake.json").read_text() == "{}"


@pytest.mark.parametrize(
    ("arguments", "also"),
    [
        (["--help"], {"pydantic", "yaml", "jinja2"}),
        (["list"], {"jinja2"}),
        (["render", DEFAULT], set()),
        (["render", "--bake"], set()),
    ],
)
def test_light_commands_import_nothing_heavy(tmp_path, arguments, also):
    command = [sys.executable, "-X", "importtime", "-m", "tf_blackwell", *arguments]
    log = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "click" in imported
    assert not imported & {"docker", "requests", "rich", "elftools", "stream_zip", "numpy", *also}


def test_an_unknown_row_gets_a_suggestion(cli):
    result = cli("render", "2.20", "--matrix", resources.MATRIX)
    assert result.exit_code == 2
    assert "Did you mean 2.20.0-cuda12.9" in result.stderr


def test_a_missing_engine_is_explained(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/absent.sock")
    result = cli("build", "--cc", "12.0", "--cpu")
    assert result.exit_code == 3
    assert "cannot reach the Docker engine" in result.stderr


def test_build_refuses_before_it_needs_an_engine(cli, tmp_path, monkeypatch, nvidia_smi):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/absent.sock")
    nvidia_smi("GPU-a, NVIDIA B200, 10.0, 580.65.06, 9000")
    result = cli("build", "--tf", "2.22")
    assert result.exit_code == 2
    assert "does not work on 10.0" in result.stderr


def test_images_yml_is_read_and_both_are_an_error(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "images.yml").write_text("images: [{name: mine, tensorflow: 2.21}]")
    assert [row["name"] for row in json.loads(cli("list", "--json").stdout)] == ["mine"]
    assert "images.yml already exists" in cli("init").stderr
    (tmp_path / "images.yaml").symlink_to("moved-away.yaml")
    result = cli("list")
    assert (result.exit_code, "both images.yaml and images.yml" in result.stderr) == (2, True)
    (tmp_path / "images.yml").unlink()
    assert "does not exist" in cli("list").stderr


@pytest.mark.parametrize("command", [["wheel", "--cc=12.0"], ["proof"], ["render", DEFAULT]])
def test_an_unwritable_output_is_refused_before_any_work(cli, tmp_path, command):
    (tmp_path / "file").touch()
    result = cli(*command, "-o", tmp_path / "file/dist")
    assert (result.exit_code, result.stderr.startswith("error: cannot write to")) == (3, True)


def test_an_engine_that_accepts_and_never_answers(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/s")
    monkeypatch.setattr(programs, "QUICK", 0.2)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(tmp_path / "s"))
        listener.listen()
        result = cli("verify", "--cpu")
    assert (result.exit_code, "the Docker engine gave no answer" in result.stderr) == (3, True)


def test_the_committed_dockerfile_is_the_default_rows(cli):
    rendered = cli("render", DEFAULT, "--matrix", resources.MATRIX).stdout
    assert resources.MATRIX.with_name("Dockerfile.default").read_text() == rendered, (
        "run `make docs`"
    )
    assert len(rendered.splitlines()) <= 65


@pytest.mark.parametrize("row", load_matrix(resources.MATRIX), ids=lambda row: row.name)
def test_the_image_does_not_descend_from_the_hosts_settings(cli, row):
    stages = cli("render", row.name).stdout.split("\nFROM ")[1:]
    bodies = {stage.split()[2]: stage for stage in stages}
    assert bodies["image"].startswith("dependencies AS")
    assert bodies["dependencies"].startswith("${BASE_IMAGE} AS")
    assert "network" not in bodies["image"] + bodies["dependencies"]
    assert "COPY network/" in bodies["builder"]


def test_a_context_that_does_not_exist_is_not_taken_for_the_default(cli, monkeypatch):
    monkeypatch.delenv("DOCKER_HOST", raising=False)
    monkeypatch.setenv("DOCKER_CONTEXT", "no-such-context")
    result = cli("verify", "--cpu")
    assert (result.exit_code, "context does not exist" in result.stderr) == (3, True)
