"""`fix --image` on images as teams make them. Each then trains on the stand-in device."""

import json
import shlex
import subprocess
import sys

import pytest

from support import commits, conda, docker, stand_in
from support.docker import WITH_NETWORK, WITH_PIP
from support.packages import CODE_LABEL
from support.stand_in import NO_PTX, cards
from tf_blackwell.engine import volume
from tf_blackwell.host import resources

KEPT = ("User", "Entrypoint", "Cmd", "WorkingDir", "Env", "ExposedPorts", "Volumes", "OpenStdin")
STEPS = (
    "Copying the packages into a container",
    "Installing",
    "Saving the new layer",
    "Testing on CPU",
)
OUR_FILES = ["LICENSE", "image.json", "selftest"]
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


def assert_run_keeps_kernels(device, engine, image):
    variables = stand_in.variables(device.folder, "/dev/null", cards("12.0"))
    options = [f"--env={name}={value}" for name, value in variables.items()]
    run = tool("run", "--cpu", f"--image={image}", "--print").stdout
    # As a user who is not root, and has no home in the image.
    *line, _ = ["--user=4321" if w.startswith("--user=") else w for w in shlex.split(run)]
    line += [*options, f"--volume={device.folder}:{device.folder}", image]
    try:
        program = "import tensorflow as tf; tf.math.sigmoid(tf.ones(1))"
        subprocess.run([*line, "python3", "-c", program], stdin=subprocess.DEVNULL, check=True)
        find = ["find", f"{volume.TARGET}/tf-blackwell-kernels-4321", "-type", "f"]
        assert subprocess.check_output([*line, *find], stdin=subprocess.DEVNULL)
    finally:
        engine.client.volumes.get(volume.name()).remove()


@pytest.mark.parametrize("settings", commits.SETTINGS)
def test_a_commit_keeps_the_settings_and_gains_no_proxy(debian, settings, monkeypatch, tmp_path):
    # Docker's client gives these to every container.
    proxies = {"default": {"httpProxy": "http://me:secret@localhost:9"}}
    (tmp_path / "config.json").write_text(json.dumps({"proxies": proxies}))
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    commits.assert_settings_are_kept(debian, settings)


@pytest.mark.slow
def test_it_gains_a_layer_and_nothing_else(device, engine, original, registry, monkeypatch):
    tag, python = original
    before, new = engine.client.images.get(tag).attrs, f"{tag}-fixed"
    fix = ["fix", "--cc=12.0", "--cpu", f"--image={tag}"]
    assert "is the original" in tool(*fix, f"--tag={tag}", status=2).stderr
    assert f"2.21.0+sm120.cu129{CODE_LABEL}" in tool(*fix, f"--tag={new}", "--dry-run").stdout
    assert not engine.has(new)
    made = tool(*fix, f"--tag={new}")
    assert made.stdout.endswith(f"Made {new} from {tag}, which is unchanged.\n")
    assert made.stderr.splitlines()[-4:] == [f"==> {step}" for step in STEPS]
    assert len((made.stdout + made.stderr).splitlines()) <= 25

    after = engine.client.images.get(new).attrs
    assert engine.client.images.get(tag).id == before["Id"]
    assert after["RootFS"]["Layers"][:-1] == before["RootFS"]["Layers"]
    assert [after["Config"].get(key) for key in KEPT] == [before["Config"].get(key) for key in KEPT]
    assert (before["Config"]["Labels"] or {}).items() < after["Config"]["Labels"].items()
    assert docker.shell(engine, new, "ls /opt/tf-blackwell").split() == OUR_FILES
    if "my env" in python:
        assert docker.shell(engine, new, "find '/opt/my env' ! -user 4321") == ""

    command = [python, "/programs/train.py", "dense"]
    run = device.in_image(engine, new, command, cards("12.0"), NO_PTX).succeeded()
    assert (run.stdout, run.loads.keys()) == ("dense GPU XLA float32\n", {"native"})
    assert json.loads(tool("audit", new, "--cc=12.0", "--json").stdout)["passed"]
    assert json.loads(tool("verify", new, "--cpu", "--json").stdout)["verdict"] == "cpu-only"

    if python == "python3":
        assert_run_keeps_kernels(device, engine, new)

    publish = ["publish", f"--matrix={resources.MATRIX}", f"--registry={registry}/fixed", new]
    assert "has not passed on a GPU" in tool(*publish, status=1).stderr
    if "my env" in python:
        monkeypatch.setenv("PATH", str(conda.install("syft=1.44", "oras=1.2") / "bin"), prepend=":")
        assert (
            f"Moved {registry}/fixed:venv-fixed-unverified"
            in tool(*publish, "--allow-unverified").stderr
        )
