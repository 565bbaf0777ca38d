"""What `build --requirements` makes of a project's files."""

import re
from contextlib import nullcontext
from pathlib import Path

import pytest

from tf_blackwell.cli import build_command
from tf_blackwell.core.errors import InputError
from tf_blackwell.host import index
from tf_blackwell.images.project import tag_of
from tf_blackwell.matrix.text import TAG


@pytest.fixture
def build(cli, tmp_path, monkeypatch):
    """Returns the row, the tags and the index with which the engine would be asked to build."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PIP_FIND_LINKS", raising=False)
    seen = []

    def stop(_engine, spec, _locks, tags, *_):
        seen.append((spec, tags, index.settings()))
        raise InputError("stopped")

    monkeypatch.setattr(build_command, "connect", nullcontext)
    monkeypatch.setattr(build_command, "build_image", stop)

    def run(text, *options, file="requirements.txt"):
        Path(file).parent.mkdir(exist_ok=True)
        Path(file).write_text(text)
        result = cli("build", "--cc=12.0", "--cpu", "-r", file, *options)
        return seen.pop() if seen else result.stderr

    return run


@pytest.mark.parametrize(
    ("line", "release"),
    [
        ("", "2.21.0"),
        ("tensorflow", "2.21.0"),
        ("TensorFlow>=2.16", "2.21.0"),
        ("tensorflow[and-cuda]==2.19.0", "2.19.0"),
        ("tensorflow~=2.19.0  # mine", "2.19.1"),
        ("tensorflow<2.21", "2.20.0"),
        ("tensorflow==2.20.0+sm120.cu129.tfb.0.7.0.h1234567", "2.20.0"),
        (
            "tensorflow==2.18.*; python_version<'3.11'\ntensorflow>2.21; python_version>='3.11'",
            "2.22.1",
        ),
    ],
)
def test_it_follows_the_release_that_the_file_names(build, tmp_path, line, release):
    spec, tags, _ = build(f"pandas\n{line}\n")
    assert (spec.tensorflow, spec.pip) == (release, ("pandas",))
    assert tags == [f"tf-blackwell:{tag_of(tmp_path)}"]


@pytest.mark.parametrize(
    ("text", "options", "words"),
    [
        ("tensorflow==2.15.0", [], "TensorFlow 2.15.0 is too old"),
        ("\ntensorflow<2.10", [], "requirements.txt:2: no release that can be built is <2.10"),
        (
            "tensorflow==2.19.1",
            ["--tf=2.20"],
            "requirements.txt:1: it does not allow TensorFlow 2.20.0",
        ),
        ("tensorflow-cpu", [], "tensorflow-cpu cannot be added"),
        ("-e .", [], "requirements.txt:1: '-e .' is not one requirement"),
    ],
)
def test_what_cannot_be_built_is_named(build, text, options, words):
    assert words in build(text, *options)


def test_a_file_that_adds_nothing_moves_no_other_tag(build, tmp_path):
    assert build("tensorflow")[1] == [f"tf-blackwell:{tag_of(tmp_path)}"]


def test_a_freeze_keeps_the_flavor_and_loses_only_its_cuda(build):
    spec, *_ = build(
        "nvidia-cudnn-cu12==9.3.0.75\nnvidia-ml-py==12.0\ndatasets==3.1", "--flavor=huggingface"
    )
    assert {"nvidia-ml-py==12.0", "datasets==3.1", "transformers==4.53.3"} < set(spec.pip)
    assert "cudnn" not in str(spec.pip)


def test_its_options_say_where_packages_are(build, tmp_path, monkeypatch):
    monkeypatch.setenv("TOKEN", "t0ken")
    (tmp_path / "deps/my wheels").mkdir(parents=True)
    text = "-i https://localhost/a\n--extra-index-url=https://${TOKEN}@localhost/b\n"
    text += "-f 'my wheels'\nsix"
    spec, tags, settings = build(text, file="deps/dev.txt")
    assert (spec.pip, settings["index-url"]) == (("six",), "https://localhost/a")
    assert settings["extra-index-url"].endswith("https://t0ken@localhost/b")
    assert settings["find-links"] == (tmp_path / "deps/my wheels").as_uri()
    assert tags == [f"tf-blackwell:{tag_of(folder)}" for folder in (tmp_path, tmp_path / "deps")]


def test_folders_of_one_name_and_of_any_letters_get_valid_tags_of_their_own():
    tags = {
        tag_of(Path(name)) for name in ("/a/app", "/b/app", "/", "/a/é x:$(y)", "/" + "n" * 200)
    }
    assert len(tags) == 5
    assert all(re.fullmatch(TAG, tag) for tag in tags)
