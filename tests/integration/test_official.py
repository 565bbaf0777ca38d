"""Official rows, against stand-ins that a real registry serves."""

import json

import pytest

from support import docker, nvidia, packages
from support.stand_in import cards
from tf_blackwell.engine.base import obtain_base
from tf_blackwell.host import pip
from tf_blackwell.host.network import Network
from tf_blackwell.locks import file
from tf_blackwell.locks.store import Locks
from tf_blackwell.matrix.load import load_matrix

DIST_PACKAGES = "/usr/local/lib/python3.11/dist-packages"
CUDA = "/usr/local/cuda-12.3"
OLD_CUDA = (
    "nvidia-cuda-cupti-cu12==12.3.101 nvidia-cuda-nvcc-cu12==12.3.107 "
    "nvidia-cuda-nvrtc-cu12==12.3.107 nvidia-cuda-runtime-cu12==12.3.101 "
    "nvidia-nvjitlink-cu12==12.3.101 nvidia-cudnn-cu12==8.9.6.50"
)
# TensorFlow in the system's Python, as root, with CUDA 12.3 and cuDNN 8 where NVIDIA's packages
# put them. To save gigabytes, it has only CUDA's smaller libraries and cuDNN's main one.
STAND_IN = f"""
FROM {{base}} AS downloads
{docker.WITH_NETWORK}
COPY locked/ /build/
RUN python3 -m venv /build/venv && export {docker.WITH_PIP} \\
 && /build/venv/bin/pip install -q --no-deps --no-compile --target /tf \\
    -r /build/python.txt /build/*.whl \\
 && /build/venv/bin/pip install -q --no-deps --target /old {OLD_CUDA} \\
 && mkdir -p /cuda/lib64 && mv /old/nvidia/cudnn/lib/libcudnn.so.8 / && rm -r /old/nvidia/cudnn \\
 && mv /old/nvidia/*/lib/*.so* /cuda/lib64 \\
 && mv /old/nvidia/cuda_nvcc/bin /old/nvidia/cuda_nvcc/nvvm /cuda \\
 && rm -r /old /build/*.whl

FROM {{base}}
COPY --from=downloads /cuda/ {CUDA}/
COPY --from=downloads /libcudnn.so.8 /usr/lib/x86_64-linux-gnu/
RUN ln -s {CUDA} /etc/alternatives/cuda && ln -s /etc/alternatives/cuda /usr/local/cuda \\
 && echo /usr/local/cuda/lib64 >/etc/ld.so.conf.d/000_cuda.conf \\
 && echo {CUDA}/lib64 >/etc/ld.so.conf.d/988_cuda-12.conf && ldconfig \\
 && ln -s python3 /usr/bin/python && echo ldconfig >>/etc/bash.bashrc
ENV PATH=/usr/local/nvidia/bin:/usr/local/cuda/bin:$PATH CUDA_VERSION=12.3.0 \\
    LD_LIBRARY_PATH=/usr/local/nvidia/lib:/usr/local/nvidia/lib64 NVIDIA_REQUIRE_CUDA="cuda>=12.3"
COPY --from=downloads /tf/ {DIST_PACKAGES}/
"""


@pytest.fixture
def publish(engine, registry, with_python, tmp_path_factory):
    """Pushes an image whose TensorFlow is one small library."""

    def push(tag, version, kernels):
        root = packages.write_folder(tmp_path_factory.mktemp("site"), packages.library(kernels))
        (root / f"tensorflow-{version}.dist-info").mkdir()
        metadata = f"Metadata-Version: 2.1\nName: tensorflow\nVersion: {version}\n"
        (root / f"tensorflow-{version}.dist-info/METADATA").write_text(metadata)
        image = docker.derive(f"FROM {with_python}\nCOPY site/ {DIST_PACKAGES}/", site=root)
        reference = f"{registry}/tensorflow/tensorflow:{tag}"
        return reference, docker.push(engine, image, reference)

    return push


def write_matrix(folder, repository, *rows):
    rows = [{"strategy": "official", "compute_capabilities": "8.6,12.0", **row} for row in rows]
    (folder / "rows.yaml").write_text(json.dumps({"repository": repository, "images": rows}))
    return folder / "rows.yaml"


def test_the_audit_refuses_rows_and_build_all_carries_on(engine, publish, repository, tmp_path):
    locked, _ = publish("2.20.0-gpu", "2.20.0", [nvidia.generated()])
    cpu_only, _ = publish("2.21.0", "2.21.0", [])
    matrix = write_matrix(
        tmp_path,
        repository,
        {"name": "locked", "tensorflow": "2.20", "base": locked},
        {"name": "mislabelled", "tensorflow": "2.21", "base": locked},
        {"name": "cpu-only", "tensorflow": "2.21", "base": cpu_only},
    )
    result = docker.build("--matrix", matrix, "--all", "--cpu", status=1)
    _, first, second, third = result.stdout.strip().splitlines()
    assert first.split()[:2] == ["locked", "failed"]
    assert first.endswith(
        "unloadable on 12.0, and no change of libraries mends that. Use strategy retarget"
    )
    assert "has TensorFlow 2.20.0 on Python 3.11, and the row says 2.21.0" in second
    assert "Use the tag that ends in -gpu" in third
    assert "Affects Cast" in result.stderr
    assert "==> Building" not in result.stderr
    assert not engine.has(f"{repository}:locked")


def test_a_locked_base_stays_put_when_its_tag_moves(cli, engine, publish, repository, tmp_path):
    def base_in_use():
        locks = Locks(matrix, load_matrix(matrix))
        image = obtain_base(engine, reference, Network(), locks.digest(reference)).image
        return docker.shell(engine, image, f"cd {DIST_PACKAGES}; echo *.dist-info")

    reference, old = publish("moving", "2.21.0", [])
    matrix = write_matrix(
        tmp_path, repository, {"name": "a", "tensorflow": "2.21", "base": reference}
    )
    assert cli("lock", "--matrix", matrix).exit_code == 0
    assert file.read(tmp_path / "rows.lock").images == {reference: old}

    _, new = publish("moving", "2.21.1", [])
    cli("lock", "--matrix", matrix)
    assert f"BASE_IMAGE={reference}@{old}\n" in cli("render", "a", "--matrix", matrix).stdout
    assert base_in_use() == "tensorflow-2.21.0.dist-info"
    cli("lock", "--upgrade", "--matrix", matrix)
    assert file.read(tmp_path / "rows.lock").images == {reference: new}
    assert base_in_use() == "tensorflow-2.21.1.dist-info"


@pytest.mark.slow
def test_from_a_row_to_a_repaired_image(
    device, engine, registry, with_python, repository, spec, locks, tmp_path
):
    locked = tmp_path / "locked"
    locked.mkdir()
    (locked / "python.txt").write_text("\n".join(locks.dependencies(spec)).replace(" --hash", " #"))
    wheel = pip.download_wheel(locks.official_wheel(spec), spec.python)
    (locked / wheel.name).write_bytes(wheel.read_bytes())
    stand_in = docker.derive(STAND_IN.format(base=with_python), locked=locked)
    assert not docker.ask_tensorflow(engine, stand_in)["libraries"]
    assert "V12.3" in docker.shell(engine, stand_in, "ptxas --version")
    reference = f"{registry}/tensorflow/tensorflow:2.21.0-gpu"
    digest = docker.push(engine, stand_in, reference)
    assert not engine.has(stand_in)

    row = {"name": "official", "tensorflow": "2.21", "base": reference}
    result = docker.build("--matrix", write_matrix(tmp_path, repository, row), "--all")
    print(result.stderr.partition("==> Testing on")[2], result.stdout)
    assert "12.0: 1,479 jit" in result.stderr
    assert "not native: the driver compiles them at run time" in result.stdout
    assert "official  built   8.6 native, 12.0 jit; self-test on " in result.stdout
    assert file.read(tmp_path / "rows.lock").images == {reference: digest}

    image = f"{repository}:official"
    config = engine.client.images.get(image).attrs["Config"]
    assert config["Labels"]["tf-blackwell.kernels"] == "8.6=native,12.0=jit"
    assert config["Labels"]["org.opencontainers.image.base.name"] == f"{reference}@{digest}"
    assert {"NVIDIA_REQUIRE_CUDA=cuda>=12.9", "CUDA_VERSION=12.9.2"} <= set(config["Env"])
    assert docker.ask_tensorflow(engine, image) == docker.FINDS_CUDA
    assert docker.shell(engine, image, "id -u; bash -lc 'command -v python ptxas'").split() == [
        "1000",
        "/opt/venv/bin/python",
        "/usr/local/cuda/bin/ptxas",
    ]
    assert "ldconfig" not in docker.shell(engine, image, "bash -ic true 2>&1")
    rehearsal = device.in_image(
        engine, image, ["python", "/programs/train.py", "dense"], cards("12.0")
    )
    assert rehearsal.succeeded().loads.keys() == {"native", "jit"}
    assert "which could take 30 minutes" in rehearsal.stderr
    with docker.online(engine, image, user="4321") as run:
        run("pip install --no-compile triton; python -c 'import tensorflow, triton'")
        assert "12.9.86" in run("tf-selftest --cpu")
        assert "Downloading" not in run("pip install 'tensorflow[and-cuda]'")
        assert "tensorflow==2.21.0" in run("pip install tensorflow==2.20.0", status=1)
    for tag in (image, f"{repository}:latest"):
        engine.client.images.remove(tag)
