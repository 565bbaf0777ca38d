import os
import subprocess
import uuid

import pytest
from click.testing import CliRunner
from hypothesis import settings

from support import stand_in
from tf_blackwell.cli import main
from tf_blackwell.host import pip

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def private_folders(tmp_path_factory):
    """So that no test uses the user's reports or kernels, or leaves any from a stand-in driver."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TF_BLACKWELL_REPORTS", str(tmp_path_factory.mktemp("reports")))
        patch.setenv("TF_BLACKWELL_KERNEL_CACHE", str(tmp_path_factory.mktemp("kernels")))
        patch.setenv("XDG_DATA_HOME", str(tmp_path_factory.mktemp("data")))
        patch.setenv("TF_BLACKWELL_VOLUME", f"tf-blackwell-test-{uuid.uuid4().hex[:8]}")
        yield


@pytest.fixture(scope="session")
def cli():
    def run(*arguments, **options):
        return CliRunner().invoke(main, [*map(str, arguments)], catch_exceptions=False, **options)

    return run


@pytest.fixture(scope="session")
def device(tmp_path_factory):
    return stand_in.StandIn(stand_in.build(tmp_path_factory.mktemp("device")))


@pytest.fixture(scope="session")
def old_pip():
    """Runs that release of pip with an environment's Python."""

    def run(release, python, *arguments):
        variables = os.environ | {"PYTHONPATH": str(pip.install_tools([f"pip=={release}"]))}
        command = [python, "-B", "-m", "pip", *map(str, arguments)]
        return subprocess.run(command, env=variables, capture_output=True, text=True)

    return run


@pytest.fixture
def nvidia_smi(tmp_path, monkeypatch):
    """Puts an nvidia-smi with a chosen answer first on PATH. Only the driver is ever faked."""

    def install(output, exit_code=0):
        folder = tmp_path / "driver"
        folder.mkdir(exist_ok=True)
        (folder / "nvidia-smi").write_text(f"#!/bin/sh\necho '{output}'\nexit {exit_code}\n")
        (folder / "nvidia-smi").chmod(0o755)
        monkeypatch.setenv("PATH", str(folder), prepend=os.pathsep)

    return install
