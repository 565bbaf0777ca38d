import json
import os
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest
import yaml


def test_the_starter_matrix_loads_with_its_examples_too(cli, tmp_path):
    assert cli("init", tmp_path / "new").exit_code == 0
    matrix = tmp_path / "new/images.yaml"
    matrix.write_text(matrix.read_text().replace("# pip", "pip").replace("# apt", "apt"))
    assert "2.21.0-cuda12.9-cudnn9.26-sm120" in cli("list", "--matrix", matrix).stdout
    schema = json.loads(matrix.with_name("images.schema.json").read_text())
    jsonschema.validate(yaml.safe_load(matrix.read_text()), schema)


def test_the_devcontainer_asks_for_a_gpu_and_does_not_need_one(cli, tmp_path):
    printed = cli("init-devcontainer", tmp_path, "--image", "host.test/tf:dev").stdout
    settings = json.loads(Path(printed.strip()).read_text())
    assert (settings["image"], settings["hostRequirements"]) == (
        "host.test/tf:dev",
        {"gpu": "optional"},
    )
    assert not any("gpu" in argument for argument in settings["runArgs"])
    assert cli("init-devcontainer", tmp_path / "other", "--image", "a b").exit_code == 2


@pytest.mark.parametrize(
    ("command", "existing"),
    [
        ("init", "images.yaml"),
        ("init-devcontainer", ".devcontainer.json"),
        ("init-devcontainer", ".devcontainer/devcontainer.json"),
    ],
)
def test_nothing_is_overwritten(cli, tmp_path, command, existing):
    (tmp_path / existing).parent.mkdir(exist_ok=True)
    (tmp_path / existing).write_text("mine")
    assert cli(command, tmp_path).exit_code == 2
    assert [path.read_text() for path in tmp_path.rglob("*") if path.is_file()] == ["mine"]


def test_the_shell_completes_commands():
    words = {
        "_TF_BLACKWELL_COMPLETE": "bash_complete",
        "COMP_WORDS": "tf-blackwell init-",
        "COMP_CWORD": "1",
    }
    tool = Path(sys.executable).with_name("tf-blackwell")
    assert subprocess.check_output([tool], env=os.environ | words) == b"plain,init-devcontainer\n"
