"""Runs the real Makefile, with a command that prints what it was given."""

import json
import os
import subprocess
import sys

import pytest

from tf_blackwell.host import resources


@pytest.fixture
def make(tmp_path):
    echo = tmp_path / "tf-blackwell"
    echo.write_text(
        f"#!{sys.executable}\nimport json, os, sys\n"
        "flags = os.environ.get('MAKEFLAGS', '')\n"
        "print(json.dumps([sys.argv[1:], os.environ.get('CC'), 'CC=' in flags]))"
    )
    echo.chmod(0o755)

    def run(*arguments, **environment):
        command = ["make", "-s", f"BIN={tmp_path}", "READY=", *arguments]
        environment["PATH"] = os.environ["PATH"]
        return json.loads(
            subprocess.check_output(
                command, cwd=resources.MATRIX.parent, env=environment, stderr=subprocess.STDOUT
            )
        )

    return run


@pytest.mark.parametrize("value", ["12.0", "8.6;12.0", "8.6 12.0", "1'; echo $(HOME) `id`"])
def test_cc_arrives_as_one_argument_and_never_as_a_compiler(make, value):
    assert make("build", f"CC={value}") == [["build", f"--cc={value}"], None, False]


def test_the_environment_gives_a_capability_but_a_compiler_is_left_alone(make):
    assert make("build")[0] == ["build"]
    assert make("build", CC="12.0")[:2] == [["build", "--cc=12.0"], None]
    assert make("build", CC="ccache gcc-12", CUDA="/opt/cuda")[:2] == [["build"], "ccache gcc-12"]


def test_other_variables(make):
    assert make("build", "REQUIREMENTS=my r.txt", "WHEEL=a.whl")[0] == [
        "build",
        "--requirements=my r.txt",
        "--wheel=a.whl",
    ]
    assert make("fix", "VERBOSE=1", "ASSEMBLE=1")[0] == ["fix", "--verbose", "--assemble"]
    assert make("verify", "SPEED=1")[0] == ["verify", "--speed"]
    assert make("run", "TUNE=yes")[0] == ["run", "--tune"]
    assert make("build", "TF=2.20", "CUDA=12.8", "CPU=1", "MATRIX=my rows.yaml")[0] == [
        "build",
        "--matrix=my rows.yaml",
        "--tf=2.20",
        "--cuda=12.8",
        "--cpu",
    ]
    assert make("build", "CC=12.0", "STRATEGY=source", "JOBS=4", "MIN_DISK=9")[0] == [
        "build",
        "--cc=12.0",
        "--strategy=source",
        "--jobs=4",
        "--min-disk=9",
    ]
    assert make("build-all", "STRATEGY=retarget")[0] == ["build", "--all", "--strategy=retarget"]
    assert make("build", "FLAVOR=dev,huggingface")[0] == ["build", "--flavor=dev,huggingface"]
    assert make("run", "CMD=a 'b'; $c", "GPU=1")[0] == ["run", "--gpu=1", "sh", "-c", "a 'b'; $c"]
    assert make("fix", "CC=12.0", "PY=my env")[0] == ["fix", "--cc=12.0", "--python=my env"]
    assert make("fix", "UNDO=1", CC="12.0")[0] == ["fix", "--undo"]
    assert make("lab", "PORT=9000", "PRINT=1")[0] == ["lab", "--print", "--port=9000"]
    assert make("verify", "IMAGE=it's", "GPU=1")[0] == ["verify", "--gpu=1", "--", "it's"]
    assert make("doctor", "LOG=my log.txt")[0] == ["doctor", "--log=my log.txt"]
    assert make("publish", "REGISTRY=host.test/tf", "UNVERIFIED=0", "SIGN=1")[0] == [
        "publish",
        "--registry=host.test/tf",
        "--sign",
    ]
    assert make("lock", "UPGRADE=1")[0] == ["lock", "--upgrade"]
    assert make("wheel", "CC=120", "PY=3.12")[0] == ["wheel", "--cc=120", "--python=3.12"]


SWITCHES = [
    ("publish", "UNVERIFIED"),
    ("publish", "SIGN"),
    ("build", "CPU"),
    ("lock", "UPGRADE"),
    ("build", "REFRESH"),
]


@pytest.mark.parametrize(("target", "name"), SWITCHES)
def test_a_switch_means_what_it_says(make, target, name):
    for word in ("1", "yes", "Y", "TRUE", "On", "true "):
        assert len(make(target, f"{name}={word}")[0]) == 2, word
    for word in ("0", "no", "N", "False", "OFF", ""):
        assert make(target, f"{name}={word}")[0] == [target], word
    for word in ("2", "never", "no yes", "%", "it's"):
        with pytest.raises(subprocess.CalledProcessError) as raised:
            make(target, f"{name}={word}")
        assert f"{name} must be yes or no" in raised.value.output.decode()
