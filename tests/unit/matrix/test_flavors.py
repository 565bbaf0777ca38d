import json

import jsonschema
import pytest
import yaml

from tf_blackwell.core.capability import Capability
from tf_blackwell.core.errors import InputError
from tf_blackwell.host import resources
from tf_blackwell.images.tags import short_tag
from tf_blackwell.matrix import schema
from tf_blackwell.matrix.load import load_matrix
from tf_blackwell.matrix.select import select

SPECS = load_matrix(resources.MATRIX)


@pytest.fixture
def row(tmp_path):
    def load(keys):
        (tmp_path / "rows.yaml").write_text(f"images:\n- tensorflow: 2.20\n  {keys}")
        return load_matrix(tmp_path / "rows.yaml")[0]

    return load


def test_a_row_adds_to_its_flavor_and_overrides_it(row):
    spec = row(
        "flavor: HuggingFace\n  pip: [Transformers==4.52.4, 'pandas[excel]']\n  apt: jq, g++"
    )
    assert spec.name.endswith("-huggingface")
    assert spec.apt == ("g++", "jq")
    assert {"tf-keras==2.20.*", "pandas[excel]"} < set(spec.pip)
    assert [line for line in spec.pip if "ransformers" in line] == ["Transformers==4.52.4"]


@pytest.mark.parametrize(
    ("keys", "complaint"),
    [
        ("flavor: jupyter", "Use runtime, huggingface, dev"),
        ("flavour: dev", "Did you mean 'flavor'"),
        ("pip: pandas scipy", "not one requirement"),
        ("pip: [scipy>=1,<2]", "quotes around"),
        ("pip: --index-url=http://me:secret@host.test", "not one requirement"),
        ("pip: x @ https://me:secret@host.test/x.whl", "given by a URL"),
        ("pip: tensorflow[and-cuda]", "cannot be added"),
        ("pip: TF_Nightly", "cannot be added"),
        ("pip: nvidia-cudnn-cu12==9.1", "cannot be added"),
        *(
            (f"apt: '{name}'", "not a valid package")
            for name in ("git;id", "$(id)", "-o", "git-", "a*")
        ),
        (f"apt: {'jq ' * 501}", "limit of 500"),
    ],
    ids=lambda value: value[:30],
)
def test_refusals_name_the_line(row, keys, complaint):
    with pytest.raises(InputError, match=f"rows.yaml:3: .*{complaint}") as raised:
        row(keys)
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize(
    ("wanted", "ending", "short"),
    [
        ({}, "-sm120", "latest"),
        ({"flavor": "dev"}, "-sm120-dev", "dev"),
        ({"flavor": "dev", "tensorflow": "2.20"}, "-sm120-dev", None),
        ({"flavor": "huggingface", "strategy": "official"}, "-official-huggingface", None),
        ({"cuda": "12.8"}, "-sm120", None),
    ],
)
def test_choosing_a_flavor(wanted, ending, short):
    spec = select(SPECS, capabilities=(Capability(12, 0),), **wanted)
    assert spec.name.endswith(ending)
    assert short_tag(spec, SPECS) == short


def test_the_json_schema_is_up_to_date_and_refuses_an_unknown_key():
    assert resources.MATRIX.with_name(schema.SCHEMA_FILE).read_text() == schema.json_schema()
    top = json.loads(schema.json_schema())
    jsonschema.validate(yaml.safe_load(resources.MATRIX.read_text()), top)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"images": [{"tensorflow": 2.21, "flavour": "dev"}]}, top)


REQUIREMENTS = """\
# The project's
pandas >= 2  # for tables
tensorflow[and-cuda]>=2.18
tensorflow-cpu; sys_platform == "win32"
-r more/base.in

scipy==1.15.0 \\
    --hash=sha256:00
"""


@pytest.mark.parametrize("saved", [{}, {"encoding": "utf-8-sig", "newline": "\r\n"}])
@pytest.mark.parametrize(
    "typed", ["requirements.txt", "[./requirements.txt]", "-r requirements.txt"]
)
def test_a_requirements_file_is_read(row, tmp_path, typed, saved):
    (tmp_path / "requirements.txt").write_text(REQUIREMENTS, **saved)
    (tmp_path / "more").mkdir()
    (tmp_path / "more/base.in").write_text("ruamel.yaml")
    assert row(f"pip: {typed}").pip == ("pandas>=2", "ruamel.yaml", "scipy==1.15.0")


def test_a_file_of_debian_packages_is_read(row, tmp_path):
    (tmp_path / "apt.txt").write_text("jq\n# video\nffmpeg\n")
    assert row("apt: [apt.txt, git]").apt == ("ffmpeg", "git", "jq")


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (None, "r.txt cannot be read"),
        (b"six\ntensorflow==2.15.0", "r.txt:2: tensorflow==2.15.0 cannot be met.*give 2.20.0"),
        (b"-i https://host.test/secret/simple", "r.txt:1: .*pip's own settings"),
        (b"-e .", "r.txt:1: '-e .' is not one requirement"),
        (b"-r r.txt", "includes itself"),
        ("six".encode("utf-16"), "Save it as UTF-8"),
        (b"#" * (2 << 20), "limit of 1 MiB"),
    ],
    ids=range(7),
)
def test_a_bad_requirements_file_is_named(row, tmp_path, content, complaint):
    if content:
        (tmp_path / "r.txt").write_bytes(content)
    with pytest.raises(InputError, match=f"rows.yaml:3: .*{complaint}") as raised:
        row("pip: r.txt")
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize("name", ["pyproject.toml", "environment.yml", "x-1-py3-none-any.whl"])
def test_no_other_file_is_taken_for_a_package(row, tmp_path, name):
    (tmp_path / name).touch()
    with pytest.raises(InputError, match=f"{name} is a file"):
        row(f"pip: {name}")


@pytest.mark.parametrize(
    "typed",
    [
        "[dev, huggingface]",
        "huggingface,dev",
        "Dev + HuggingFace",
        "[runtime, dev-huggingface, dev]",
    ],
)
def test_flavors_combine_under_one_name(tmp_path, typed):
    rows = [f"- tensorflow: 2.21\n  flavor: {each}\n" for each in (typed, "dev", "huggingface")]
    (tmp_path / "rows.yaml").write_text("images:\n" + "".join(rows))
    both, dev, huggingface = load_matrix(tmp_path / "rows.yaml")
    assert both.name.endswith("-sm120-dev-huggingface")
    assert (set(both.pip), both.apt) == ({*dev.pip, *huggingface.pip}, dev.apt)
