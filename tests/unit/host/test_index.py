"""The index that the user's own installer would use. Real pip and uv are the judges."""

import os
import sys

import pytest

from support import environments, servers
from support.environments import write_wheel
from support.index import Index
from tf_blackwell.core.errors import HostError
from tf_blackwell.host import index, pip
from tf_blackwell.host.network import host_network
from tf_blackwell.locks import resolver


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    for name in list(os.environ):
        if name.startswith(("PIP_", "UV_", "CONDA_")) or name == "VIRTUAL_ENV":
            monkeypatch.delenv(name)
    for name in ("HOME", "XDG_CONFIG_HOME", "XDG_CONFIG_DIRS", "TF_BLACKWELL_CACHE"):
        monkeypatch.setenv(name, str(tmp_path / name))
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")


@pytest.fixture(scope="module")
def urls():
    """Two indexes. Each has one version of `mine`, and the wrong one has the newer."""
    right, wrong = Index(), Index()
    right.add("mine", "1")
    wrong.add("mine", "2")
    with servers.serve(right) as one, servers.serve(wrong) as other:
        yield {
            "RIGHT": f"http://127.0.0.1:{one}/simple",
            "WRONG": f"http://127.0.0.1:{other}/simple",
        }


@pytest.fixture
def configure(tmp_path, monkeypatch, urls):
    write_wheel(tmp_path / "wheels", "mine", "1")

    def write(settings):
        for where, text in settings.items():
            for name, url in urls.items():
                text = text.replace(name, url)
            if where.isupper():
                monkeypatch.setenv(where, text)
            else:
                (tmp_path / where).parent.mkdir(parents=True, exist_ok=True)
                (tmp_path / where).write_text(text)

    return write


def assert_we_get_the_right_one():
    assert resolver.nearest(["mine"], [], {}, "3.12", host_network()) == {"mine": "1"}
    assert pip.download_dependency("mine", "1", "3.12").name.startswith("mine-1-")


USER, SITE = "XDG_CONFIG_HOME/pip/pip.conf", "project/.venv/pip.conf"
WRONG = "[global]\nindex-url = WRONG"


@pytest.mark.parametrize(
    "settings",
    [
        {SITE: "[global]\nindex-url = RIGHT", USER: WRONG},
        {USER: "[install]\nindex_url = RIGHT\ntrusted-host = localhost", SITE: WRONG},
        {"HOME/.pip/pip.conf": "[global]\nindex-url: RIGHT", "XDG_CONFIG_DIRS/pip/pip.conf": WRONG},
        {"PIP_INDEX_URL": "RIGHT", SITE: "[install]\nindex-url = WRONG"},
        {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": "../wheels /absent", USER: WRONG},
        {"PIP_NO_INDEX": "off", "PIP_INDEX_URL": "RIGHT", "UV_DEFAULT_INDEX": "WRONG"},
        {"PIP_CONFIG_FILE": "../mine.conf", "mine.conf": "[global]\nindex-url=RIGHT", SITE: WRONG},
    ],
)
def test_as_the_environments_pip(configure, tmp_path, settings):
    python = environments.create(tmp_path / "project/.venv")
    configure(settings)
    assert "Would install mine-1" in environments.pip(python, "install", "--dry-run", "mine").stdout
    assert_we_get_the_right_one()


@pytest.mark.parametrize(
    "settings",
    [
        {"UV_DEFAULT_INDEX": "RIGHT", "PIP_INDEX_URL": "WRONG"},
        {"UV_INDEX": "ours=RIGHT", "UV_INDEX_URL": "WRONG"},
        {"XDG_CONFIG_HOME/uv/uv.toml": "[[index]]\nurl = 'RIGHT'\ndefault = true"},
        {"XDG_CONFIG_DIRS/uv/uv.toml": "[pip]\nindex-url = 'RIGHT'"},
        {
            "project/pyproject.toml": "[tool.uv]\nindex = "
            "[{url = 'WRONG', name = 'a', explicit = true}, {url = 'RIGHT'}]",
            "XDG_CONFIG_HOME/uv/uv.toml": "index-url = 'WRONG'",
        },
        {
            "project/pyproject.toml": "[tool.other]",
            "uv.toml": "no-index = true\nfind-links = ['wheels']",
        },
    ],
)
def test_as_uv_in_an_environment_that_it_made(configure, settings):
    environments.uv("venv", f"--python={sys._base_executable}")
    configure(settings)
    assert "mine==1" in environments.uv("pip", "compile", "-", input="mine")
    assert_we_get_the_right_one()


def test_a_teams_index_need_not_have_every_tensorflow_and_keeps_its_own_names(configure):
    team, public = Index(), Index()
    for index_, tensorflow, mine in [(team, "2.21.0+sm120", "1"), (public, "2.21.0", "2")]:
        index_.add("tensorflow", tensorflow)
        index_.add("mine", mine)
    with servers.serve(team) as one, servers.serve(public) as other:
        urls = [f"http://127.0.0.1:{port}/simple" for port in (one, other)]
        configure(dict(zip(["UV_INDEX", "UV_DEFAULT_INDEX"], urls, strict=True)))
        wanted = ["tensorflow===2.21.0", "mine"]
        assert resolver.nearest(wanted, [], {}, "3.12", host_network()) == {"mine": "1"}


def test_uvs_login_for_a_named_index(configure):
    (private := Index()).add("mine", "1")
    with servers.serve(private, private=True) as port:
        table = f"[[index]]\nname = 'my-team'\nurl = 'http://127.0.0.1:{port}/s'\ndefault = true"
        login = {"UV_INDEX_MY_TEAM_USERNAME": "me", "UV_INDEX_MY_TEAM_PASSWORD": servers.PASSWORD}
        configure({"project/uv.toml": table} | login)
        assert_we_get_the_right_one()


def test_a_named_environment_wins_and_its_other_settings_do_not_apply(configure, tmp_path):
    environments.create(tmp_path / "project/.venv")
    own = "[global]\nindex-url = RIGHT\nconstraint = /absent\nrequire-hashes = 1\nuser = 1"
    configure({SITE: WRONG, "other/pip.conf": own, "PIP_CONSTRAINT": "/absent"})
    with index.of_environment(tmp_path / "other"):
        assert_we_get_the_right_one()


def test_a_builder_gets_the_pinned_files_in_place_of_a_folder(configure, tmp_path):
    write_wheel(tmp_path / "wheels", "mine", "0.9")
    configure({"PIP_INDEX_URL": "../wheels", USER: "[install]\ntrusted-host = mirror.test"})
    pin = f"Mine==1 --hash=sha256:{Index().add('mine', '1')}"
    network = host_network().with_wheels([pin, "other==1"])
    network.write(tmp_path / "network")
    assert [path.name for path in (tmp_path / "network/wheels").iterdir()] == [
        "mine-1-py3-none-any.whl"
    ]
    lines = (tmp_path / "network/pip.conf").read_text().splitlines()
    assert {
        "no-index = true",
        "find-links = /build/network/wheels",
        "trusted-host = mirror.test",
    } < {*lines}
    assert str(tmp_path) not in str(lines)


@pytest.mark.parametrize("where", [USER, "project/uv.toml"])
def test_a_file_that_cannot_be_read_is_named_and_not_quoted(configure, where):
    configure({where: "index-url = https://me:t0ken@localhost"})
    with pytest.raises(HostError, match=where) as raised:
        index.settings()
    assert "t0ken" not in str(raised.value)
