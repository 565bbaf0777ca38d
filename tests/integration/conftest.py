"""These tests need a Docker engine and a package index. Without them they fail; none skips."""

import os
import shutil
import socket
import uuid
from contextlib import closing

import pytest

from support import conda, docker, source
from support.registry import running
from tf_blackwell.core.capability import Capability
from tf_blackwell.engine.base import obtain_base
from tf_blackwell.engine.connection import new_client
from tf_blackwell.host import resources
from tf_blackwell.host.network import host_network
from tf_blackwell.host.storage import scratch_dir
from tf_blackwell.locks.store import Locks
from tf_blackwell.matrix.load import load_matrix
from tf_blackwell.matrix.select import select
from tf_blackwell.strategies import strategy_for


def pytest_collection_modifyitems(items):
    """The builders go last: one test removes the builder stages, which others reuse."""
    items.sort(key=lambda item: item.path.name == "test_builders.py")


@pytest.fixture(scope="session")
def engine():
    with closing(new_client()) as client:
        yield docker.OpenEngine(client)


@pytest.fixture(scope="session")
def spec():
    return select(load_matrix(resources.MATRIX), capabilities=(Capability(12, 0),))


@pytest.fixture(scope="session")
def locks():
    return Locks(resources.MATRIX, load_matrix(resources.MATRIX))


@pytest.fixture(scope="session")
def retargeted_wheel(spec, locks):
    return strategy_for(spec).wheel(locks.plan(spec))


@pytest.fixture(scope="session")
def repository(engine):
    """The tests' own, so that they move none of the user's tags."""
    name = f"tf-blackwell-test-{uuid.uuid4().hex[:8]}"
    yield name
    for image in engine.client.images.list(name):
        for tag in image.tags:
            if tag.startswith(f"{name}:"):
                engine.client.images.remove(tag)


@pytest.fixture(scope="session")
def matrix(repository, tmp_path_factory):
    path = tmp_path_factory.mktemp("matrix") / "images.yaml"
    path.write_text(f"repository: {repository}\n{resources.MATRIX.read_text()}")
    shutil.copy(resources.LOCK, path.parent)
    return path


@pytest.fixture(scope="session")
def default_build(matrix):
    return docker.build("--matrix", matrix, "--cc", "12.0")


@pytest.fixture(scope="session")
def image(default_build, repository):
    return f"{repository}:latest"


@pytest.fixture(scope="session")
def start(device, engine, image):
    """Runs a command in the default image, on the stand-in device."""
    return lambda *arguments, **options: device.in_image(engine, image, *arguments, **options)


@pytest.fixture(scope="session")
def debian(engine, spec, locks):
    return obtain_base(engine, spec.base, host_network(), locks.digest(spec.base)).image


@pytest.fixture(scope="session")
def with_python(engine, debian, repository):
    """Debian with Python and the registry."""
    install = "apt-get -qq install --no-install-recommends python3-venv docker-registry >/dev/null"
    steps = [f"FROM {debian}", docker.WITH_NETWORK, f"RUN {docker.WITH_APT} {install}"]
    engine.tag(docker.derive("\n".join([*steps, "RUN rm -r /build"])), f"{repository}:tools")
    return f"{repository}:tools"


@pytest.fixture(scope="session")
def registry(engine, with_python):
    with running(engine, with_python) as server:
        yield server.address


@pytest.fixture(scope="module")
def buildx(engine):
    """Puts buildx on PATH, and afterwards removes what the tests added to BuildKit's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", str(conda.buildx()), prepend=os.pathsep)
        before = source.buildkit_records()
        yield source.buildx
        if added := source.buildkit_records() - before:
            source.buildx("prune", "--force", f"--filter=id=^({'|'.join(added)})$")


@pytest.fixture(scope="session")
def bazel_image(engine, debian, repository):
    """Debian with Bazel, and with nvcc in place of the one that TensorFlow's build downloads."""
    packages = ("bazel=7.7.1", "cuda-nvcc-impl=12.8", "cuda-cudart-dev=12.8")
    # conda's own wrapper splits arguments at spaces. Its tools find their libraries only from here.
    bazel = "/opt/conda/bin/bazel-real --install_base=$(echo /opt/conda/share/bazel/install/*)"
    dockerfile = (
        f"FROM {debian}\nCOPY conda/ /opt/conda/\nENV JAVA_HOME=/opt/conda/lib/jvm\n"
        f"RUN printf '#!/bin/sh\\nexec {bazel} \"$@\"' >/usr/local/bin/bazel"
        " && chmod +x /usr/local/bin/bazel && bazel --batch version\n"
        # So that BuildKit has nothing cached from an earlier run of the tests.
        f"RUN touch /{repository}"
    )
    image = docker.derive(dockerfile, conda=conda.install(*packages, prefix="/opt/conda"))
    engine.tag(image, f"{repository}:bazel")
    return f"{repository}:bazel"


@pytest.fixture(scope="module")
def builder(bazel_image, buildx):
    return bazel_image


@pytest.fixture
def room():
    """For gigabytes, which pytest's own folders would keep."""
    with scratch_dir() as folder:
        yield folder


@pytest.fixture
def closed_port():
    """Bound and not listening, so that a connection is refused and reaches nobody else."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield reserved.getsockname()[1]
