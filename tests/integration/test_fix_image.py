"""`fix --image` on images as teams make them. Each then trains on the stand-in device."""

import json
import subprocess
import sys

import pytest

from support import conda, docker
from support.docker import WITH_NETWORK, WITH_PIP
from support.packages import CODE_LABEL
from support.stand_in import NO_PTX, cards
from tf_blackwell.host import resources

pytestmark = pytest.mark.slow

KEPT = ("User", "Entrypoint", "Cmd", "WorkingDir", "Env", "ExposedPorts", "Volumes", "OpenStdin")
STOCK = "install --quiet --no-compile tensorflow==2.21.0"
IMAGES = {
    "system": (
        "python3",
        f"RUN python3 -m venv /tmp/pip && {WITH_PIP} /tmp/pip/bin/pip --python /usr/bin/python3 "
        f'{STOCK} --break-system-packages && rm -r /tmp/pip /build\nCMD ["python3"]',
    ),
    "venv": (
        "/opt/my env/bin/python",
        f"RUN python3 -m venv '/opt/my env' && {WITH_PIP} '/opt/my env/bin/python' -m pip {STOCK}"
        " && chown -R 4321:99 '/opt/my env' && rm -r /build\n"
        'ENV MINE="a b"\nLABEL team=vision org.opencontainers.image.version=7\nEXPOSE 80\n'
        'USER 4321:99\nWORKDIR /srv\nENTRYPOINT ["env", "--"]\nCMD ["true"]',
    ),
    "conda": (
        "/opt/conda/envs/tf/bin/python",
        f"COPY conda/ /opt/conda/envs/tf/\nRUN {WITH_PIP} /opt/conda/envs/tf/bin/python -m pip "
        f'{STOCK} && rm -r /build\nUSER nobody\nENTRYPOINT ["/bin/sh", "-c"]',
    ),
}


def tool(*arguments, status=0):
    command = [sys.executable, "-m", "tf_blackwell", *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == status, result.stderr[-4000:]
    return result


@pytest.fixture(params=IMAGES)
def original(request, engine, with_python, repository):
    python, steps = IMAGES[request.param]
    folders = {}
    if request.param == "conda":
        folders["conda"] = conda.install("python=3.11", "pip", prefix="/opt/conda/envs/tf")
    tag = f"{repository}:{request.param}"
    engine.tag(docker.derive(f"FROM {with_python}\n{WITH_NETWORK}\n{steps}", **folders), tag)
    yield tag, python
    for name in filter(engine.has, (f"{tag}-fixed", tag)):
        # By its ID, as `publish` gives it another name.
        engine.client.images.remove(engine.find(name).id, force=True)


def test_it_gains_a_layer_and_nothing_else(device, engine, original, registry, monkeypatch):
    tag, python = original
    before, new = engine.client.images.get(tag).attrs, f"{tag}-fixed"
    fix = ["fix", "--cc=12.0", "--cpu", f"--image={tag}"]
    assert "is the original" in tool(*fix, f"--tag={tag}", status=2).stderr
    assert f"2.21.0+sm120.cu129{CODE_LABEL}" in tool(*fix, f"--tag={new}", "--dry-run").stdout
    assert not engine.has(new)
    assert f"Made {new}" in tool(*fix, f"--tag={new}").stdout

    after = engine.client.images.get(new).attrs
    assert engine.client.images.get(tag).id == before["Id"]
    assert after["RootFS"]["Layers"][:-1] == before["RootFS"]["Layers"]
    assert [after["Config"].get(key) for key in KEPT] == [before["Config"].get(key) for key in KEPT]
    assert (before["Config"]["Labels"] or {}).items() < after["Config"]["Labels"].items()
    assert docker.shell(engine, new, "ls -A /media") == ""
    if "my env" in python:
        assert docker.shell(engine, new, "find '/opt/my env' ! -user 4321") == ""

    command = [python, "/programs/train.py", "dense"]
    run = device.in_image(engine, new, command, cards("12.0"), NO_PTX).succeeded()
    assert (run.stdout, run.loads.keys()) == ("dense GPU XLA float32\n", {"native"})
    assert json.loads(tool("audit", new, "--cc=12.0", "--json").stdout)["passed"]
    assert json.loads(tool("verify", new, "--cpu", "--json").stdout)["verdict"] == "cpu-only"

    publish = ["publish", f"--matrix={resources.MATRIX}", f"--registry={registry}/fixed", new]
    assert "has not passed on a GPU" in tool(*publish, status=1).stderr
    if "my env" in python:
        monkeypatch.setenv("PATH", str(conda.install("syft=1.44", "oras=1.2") / "bin"), prepend=":")
        assert (
            f"Moved {registry}/fixed:venv-fixed-unverified"
            in tool(*publish, "--allow-unverified").stderr
        )
