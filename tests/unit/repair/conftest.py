import pytest

from support import environments
from support.environments import add


@pytest.fixture
def prefix(tmp_path, monkeypatch):
    environments.create(tmp_path / "venv")
    monkeypatch.delenv("CONDA_PREFIX", raising=False)
    monkeypatch.setenv("VIRTUAL_ENV", str(tmp_path / "venv"))
    monkeypatch.chdir(tmp_path)
    add(tmp_path / "venv", {"numpy": "2.2.0"})
    return tmp_path / "venv"
