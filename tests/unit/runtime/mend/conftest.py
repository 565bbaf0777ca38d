import pytest

from support import fixed


@pytest.fixture(scope="session")
def original(tmp_path_factory):
    return fixed.create_original(tmp_path_factory.mktemp("original"))


@pytest.fixture
def environment(original, tmp_path, monkeypatch):
    for name in ("PIP_CONSTRAINT", "PIP_CONFIG_FILE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    (tmp_path / "config/pip").mkdir(parents=True)
    return fixed.Environment(original, tmp_path)


@pytest.fixture
def undo(environment, cli):
    """Runs the command, and returns what it printed."""

    def run(*options, status=0):
        result = cli("fix", "--undo", f"--python={environment.prefix}", *options)
        assert result.exit_code == status, result.output
        return result.output

    return run
