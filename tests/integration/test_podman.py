"""The default row on Podman from conda-forge, with a store of its own."""

import json
import os
import shutil
import subprocess

import pytest

from support import commits, conda, docker, driver, processes
from tf_blackwell.engine.base import obtain_base
from tf_blackwell.engine.builder import Builder
from tf_blackwell.engine.client import connect
from tf_blackwell.host.network import host_network
from tf_blackwell.host.storage import scratch_dir

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def podman(tmp_path_factory):
    """Yields a way to run its command. The tool finds it through DOCKER_HOST."""
    prefix, state = conda.install("podman=5.8"), tmp_path_factory.mktemp("podman")
    (state / "containers.conf").write_text(
        f'[engine]\nhelper_binaries_dir = ["{prefix}/lib/podman", "{prefix}/libexec/podman"]\n'
        # Its defaults are above some machines' own limits.
        '[containers]\ndefault_ulimits = ["nofile=4096:4096", "nproc=4096:4096"]\n'
    )
    # conda-forge's Podman looks for its policy only in the home folder and /etc.
    shutil.copytree(prefix / "etc/containers", state / ".config/containers")
    with scratch_dir() as store, pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", str(prefix / "bin"), prepend=os.pathsep)
        patch.setenv("CONTAINERS_CONF", str(state / "containers.conf"))
        patch.setenv("DOCKER_HOST", f"unix://{state}/s")
        command = ["env", f"HOME={state}", "podman", f"--root={store}"]
        command += [f"--runroot={state}/run", f"--tmpdir={state}/tmp"]
        command += ["--storage-driver=overlay", "--storage-opt=overlay.skip_mount_home=true"]
        serve = ["system", "service", "--time=0", os.environ["DOCKER_HOST"]]
        with subprocess.Popen([*command, *serve]) as service:
            try:
                processes.eventually(lambda: service.poll() is not None or (state / "s").exists())
                yield lambda *words: subprocess.check_output([*command, *words], text=True)
            finally:
                service.terminate()
        subprocess.run([*command, "rmi", "--all", "--force"], check=True, capture_output=True)


@pytest.mark.parametrize("settings", commits.SETTINGS)
def test_a_commit_keeps_the_settings(podman, spec, settings):
    with connect() as engine:
        commits.assert_settings_are_kept(
            obtain_base(engine, spec.base, host_network()).image, settings
        )


def test_build_run_and_verify(cli, podman, matrix, repository, nvidia_smi):
    image = f"{repository}:latest"
    first = docker.build("--matrix", matrix, "--cc", "12.0", "--cpu")
    assert "==> Building" not in docker.build("--matrix", matrix, "--cc", "12.0", "--cpu").stderr
    assert f" and {image}" in first.stdout

    script = "import tensorflow as tf; print(int(tf.add(1, 2)))"
    assert podman("run", "--rm", "--network=none", image, "python", "-c", script) == "3\n"
    result = cli("verify", image, "--cpu", "--json")
    assert (result.exit_code, json.loads(result.stdout)["verdict"]) == (0, "cpu-only")
    assert cli("audit", image, "--cc=12.0").exit_code == 0
    with connect() as engine:
        assert engine.facts.podman
        assert 4e9 < Builder(engine).size_of_stages() < 7e9

    nvidia_smi(f"{driver.uuid(1)}, NVIDIA GeForce RTX 5090, 12.0, 580.65.06, 30000")
    result = cli("build", "--matrix", matrix)
    assert (result.exit_code, "ignored the request" in result.stderr) == (3, True)
