"""`build` on each builder, with real faults. A row of tiny packages takes them in seconds."""

import io
import json
import os
import shutil
import signal
import socket
import subprocess
import tarfile
import uuid
from contextlib import closing

import pytest

from support import docker, processes, servers, source
from support.relay import relay
from support.small_row import REACHED_THE_SELF_TEST, SmallRow
from tf_blackwell.engine.builder import BUILDER_LABEL, Builder
from tf_blackwell.host.network import host_network
from tf_blackwell.host.storage import cache_dir
from tf_blackwell.wheels.toolchain import CachedToolchain

STEPS = ["install-debs.sh", "install-cuda.sh", "set-up-runtime.sh", "==> Finishing"]
# To apt, tzdata is then out of date, and its update removes a file.
AGED = (
    "sed -i '/^Package: tzdata$/,/^$/s/^Version: .*/Version: 1/' /var/lib/dpkg/status"
    " && touch /usr/share/withdrawn && echo /usr/share/withdrawn >>/var/lib/dpkg/info/tzdata.list"
)
# The classic builder takes a second for each step, and the default row goes through it in CI.
classic_is_slow = pytest.mark.parametrize(
    "small", [pytest.param("classic", marks=pytest.mark.slow), "buildx"], indirect=True
)


@pytest.fixture(scope="module", params=["classic", "buildx"])
def small(request, engine, buildx, with_python, spec, locks, repository, tmp_path_factory):
    CachedToolchain(spec.cuda_release, locks.plan(spec).assembler)
    folder = tmp_path_factory.mktemp("small")
    (folder / "cache").mkdir()
    (folder / "cache/tools").symlink_to(cache_dir("tools"))
    engine.tag(docker.derive(f"FROM {with_python}\nRUN {AGED} # {folder}"), f"{repository}:aged")
    row = SmallRow(folder, f"{repository}-small", f"{repository}:aged")
    row.layers_of_base = len(layers(engine, f"{repository}:aged"))
    row.uses_buildx = request.param == "buildx"
    before = {image.id for image in engine.client.images.list()}
    with servers.serve(row.index) as port, pytest.MonkeyPatch.context() as patch:
        patch.setenv("DOCKER_BUILDKIT", str(int(row.uses_buildx)))
        patch.setenv("PIP_INDEX_URL", f"http://127.0.0.1:{port}/simple")
        patch.setenv("TF_BLACKWELL_CACHE", str(folder / "cache"))
        yield row
    for image in engine.client.images.list(filters={"dangling": True}):
        if image.id not in before:
            engine.client.images.remove(image.id)


@pytest.fixture(autouse=True)
def no_container_is_left(engine):
    def containers():
        return {found["Id"] for found in engine.client.api.containers(all=True)}

    before = containers()
    yield lambda: processes.eventually(lambda: containers() <= before)
    processes.eventually(lambda: containers() <= before)


def stop_at(sign, ending, arguments):
    with processes.started(*arguments) as process:
        log = processes.read_until(process, sign)
        os.killpg(process.pid, ending)
        log += process.stderr.read()
        assert process.wait() == {signal.SIGINT: 130, signal.SIGKILL: -9}[ending], log
    assert ending == signal.SIGKILL or "error: interrupted" in log
    assert "Traceback" not in log
    return log


def finish(small, *options):
    """Returns the log, and the ID of the image."""
    log = processes.run(*small.arguments, *options).stderr
    assert REACHED_THE_SELF_TEST in log, log[-3000:]
    return log, log.split()[-1]


def layers(engine, image):
    return engine.client.images.get(image).attrs["RootFS"]["Layers"]


@classic_is_slow
def test_stopped_at_each_step(engine, small, repository, no_container_is_left):
    for sign, ending in zip(STEPS, [signal.SIGINT, signal.SIGKILL] * 2, strict=True):
        stop_at(sign, ending, small.arguments)
        no_container_is_left()
    log, _ = finish(small)
    assert ("using docker driver" in log) == small.uses_buildx
    assert "Retargeting" not in log
    assert not engine.client.images.list(f"{repository}-small")
    assert not list(cache_dir("").rglob(".partial-*"))


@classic_is_slow
def test_an_unchanged_row_is_the_same_image_and_no_layer_has_a_deb(engine, small):
    (_, first), (log, second) = finish(small), finish(small)
    assert (second, "==> Building" in log) == (first, False)
    names = set()
    with tarfile.open(fileobj=io.BytesIO(b"".join(engine.client.api.get_image(first)))) as export:
        for layer in json.load(export.extractfile("manifest.json"))[0]["Layers"][
            small.layers_of_base :
        ]:
            with tarfile.open(fileobj=export.extractfile(layer)) as files:
                names.update(files.getnames())
    assert "usr/bin/tree" in names
    assert not [name for name in names if name.endswith(".deb")]


@classic_is_slow
def test_a_folder_of_wheels_and_no_index(small, monkeypatch, tmp_path, closed_port):
    small.publish(cudnn=uuid.uuid4().hex)
    for name, content in small.index.files.items():
        (tmp_path / name).write_bytes(content)
    monkeypatch.setenv("PIP_INDEX_URL", f"http://127.0.0.1:{closed_port}/simple")
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))
    assert "install-cuda" in docker.commands_run(finish(small)[0])


@classic_is_slow
def test_a_ready_made_wheel_on_the_index_is_taken(engine, small, monkeypatch, tmp_path):
    made = processes.run("wheel", "small", "--matrix", small.matrix, "-o", tmp_path / "team")
    assert made.returncode == 0, made.stderr
    shutil.rmtree(cache_dir("image-parts"))
    with servers.serve_folder(tmp_path / "team") as url:
        monkeypatch.setenv("PIP_EXTRA_INDEX_URL", url)
        log, image = finish(small)
    assert ("ready-made from 127.0.0.1" in log, "Retargeting" in log) == (True, False)
    assert "+sm120" in docker.shell(engine, image, "pip freeze --all | grep ^tensorflow")
    assert "ready-made" not in finish(small, "--assemble")[0]


def test_a_mirror_that_fails_inside_a_stage(small, monkeypatch, tmp_path):
    # The host's own download comes first, and must not be the one that fails.
    assert processes.run("wheel", "small", "--matrix", small.matrix, "-o", tmp_path).returncode == 0
    small.publish(cudnn="cut")
    monkeypatch.setattr(small.index, "fault", "cut")
    result = processes.run(*small.arguments)
    small.publish(cudnn="first")
    assert result.returncode == 3
    assert "the Docker build failed" in result.stderr
    assert "cut short" in result.stderr


@classic_is_slow
def test_two_builds_at_once_make_the_image_once(small):
    small.publish(cudnn=uuid.uuid4().hex)
    with processes.started(*small.arguments) as one, processes.started(*small.arguments) as two:
        logs = [one.stderr.read(), two.stderr.read()]
    assert all(REACHED_THE_SELF_TEST in log for log in logs), logs
    assert logs[0].split()[-1] == logs[1].split()[-1]
    assert sum("==> Building" in log for log in logs) == 1


def test_ctrl_c_and_a_lost_engine(small, tmp_path, monkeypatch):
    small.publish(cudnn=uuid.uuid4().hex)
    stop_at("install-debs.sh", signal.SIGINT, small.arguments)
    with (
        relay(tmp_path / "s", os.environ.get("DOCKER_HOST")) as cut,
        monkeypatch.context() as patch,
    ):
        patch.setenv("DOCKER_HOST", f"unix://{tmp_path}/s")
        with processes.started(*small.arguments) as process:
            processes.read_until(process, "install-debs.sh")
            cut()
            log = process.stderr.read()
            assert process.wait() == 3, log
    assert "Docker engine" in log
    assert "Traceback" not in log
    small.publish(cudnn="first")


@classic_is_slow
def test_a_damaged_record_is_ignored(small):
    finish(small)
    for record in cache_dir("images").iterdir():
        record.write_bytes(b"\xff" * 20)
    assert "==> Building" in finish(small)[0]


def test_another_context_a_broken_helper_and_nothing_of_the_hosts_settings(
    engine, small, tmp_path, monkeypatch, closed_port
):
    """One build, because each takes the classic builder through every stage."""
    _, earlier = finish(small)
    host = os.environ.get("DOCKER_HOST", "unix:///var/run/docker.sock")
    monkeypatch.delenv("DOCKER_HOST", raising=False)
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    for words in (["create", "desktop", f"--docker=host={host}"], ["use", "desktop"]):
        subprocess.run(["docker", "context", *words], check=True)
    config = json.loads((tmp_path / "config.json").read_text()) | {"credsStore": "absent.exe"}
    (tmp_path / "config.json").write_text(json.dumps(config))

    mark = uuid.uuid4().hex
    bundle = host_network().ca_bundle
    (tmp_path / "ca.pem").write_bytes(f"# {mark}-bundle\n".encode() + bundle.read_bytes())
    monkeypatch.setenv("PIP_CERT", str(tmp_path / "ca.pem"))
    monkeypatch.setenv("https_proxy", f"http://me:{mark}-proxy@127.0.0.1:{closed_port}")
    small.publish(cudnn=uuid.uuid4().hex)
    with servers.serve(small.index, private=True) as port:
        url = f"http://me:{servers.PASSWORD}@127.0.0.1:{port}/{mark}-index/simple"
        monkeypatch.setenv("PIP_INDEX_URL", url)
        log, image = finish(small)
    assert "install-cuda" in docker.commands_run(log)
    secrets = [mark.encode(), servers.PASSWORD.encode(), b"127.0.0.1:%d" % port]
    assert docker.found_in([log.encode()], secrets) == set()
    # The export has every layer, the history and the configuration. The last word shows that a
    # search can hit.
    export = engine.client.api.get_image(image)
    assert docker.found_in(export, [*secrets, b"would.replace"]) == {b"would.replace"}
    # BuildKit was never given a copy, and the classic builder's stages are gone.
    assert ("COPY network/" in log) != small.uses_buildx
    for label in (BUILDER_LABEL, "tf-blackwell.stage"):
        assert not engine.client.images.list(all=True, filters={"label": f"{label}=secret"})
    # The three layers before cuDNN's are still shared.
    shared = small.layers_of_base + 3
    assert layers(engine, image)[:shared] == layers(engine, earlier)[:shared]


@classic_is_slow
def test_refresh_takes_updates_and_later_builds_keep_them(engine, small, monkeypatch, closed_port):
    script = "dpkg-query -W -f '${Version}' tzdata; ls /usr/share/withdrawn 2>&- || true"
    assert docker.shell(engine, finish(small)[1], script) == "1/usr/share/withdrawn"
    with monkeypatch.context() as patch:
        patch.setenv("DEBIAN_SECURITY_MIRROR", f"http://127.0.0.1:{closed_port}")
        assert "no security archive answered" in processes.run(*small.arguments, "--refresh").stderr
    _, refreshed = finish(small, "--refresh")
    assert docker.shell(engine, refreshed, script).startswith("20")
    assert "withdrawn" not in docker.shell(engine, refreshed, script)
    assert finish(small)[1] == refreshed


def test_cache_clean_frees_our_stages_and_no_one_elses(cli, engine, small, debian, tmp_path):
    _, image = finish(small)
    if not small.uses_buildx:  # The index of these tests counts as a secret, so it kept none.
        docker.derive(
            f"FROM {debian}\nLABEL {BUILDER_LABEL}=true\nRUN cp -r /usr/sbin /{tmp_path.name}"
        )
    theirs = (
        f"FROM {debian} AS a\nRUN touch /{tmp_path.name}\nFROM scratch\nCOPY --from=a /etc/group /"
    )
    (tmp_path / "Dockerfile").write_text(theirs)
    before = source.buildkit_records()
    source.buildx("build", tmp_path)
    records, stage = (
        source.buildkit_records() - before,
        docker.derive(theirs.partition("\nFROM")[0]),
    )
    assert (size := Builder(engine).size_of_stages()) > 1_000_000
    assert "Builder stages" in cli("cache").stdout

    assert cli("cache", "clean", "--stages").exit_code == 0
    # BuildKit keeps the little that lies under what a killed build left.
    assert Builder(engine).size_of_stages() < size / 10
    assert records <= source.buildkit_records()
    assert engine.has(stage)
    assert engine.has(image)


def test_an_engine_that_refuses_permission(tmp_path, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/s")
    with closing(socket.socket(socket.AF_UNIX)) as listener:
        listener.bind(str(tmp_path / "s"))
        listener.listen()
        (tmp_path / "s").chmod(0)
        # In a namespace of its own, even root must obey the mode.
        command = ["unshare", "--user", *processes.COMMAND, "build", "--cpu"]
        result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 3
    assert "add yourself to the docker group" in result.stderr


@pytest.mark.slow
def test_the_default_row_stopped_at_each_step_is_built_in_the_end(
    engine, debian, repository, tmp_path, monkeypatch, no_container_is_left
):
    for section in ("tools", "cubins"):
        (tmp_path / section).symlink_to(cache_dir(section))
    engine.tag(docker.derive(f"FROM {debian}\nRUN touch /{repository}"), f"{repository}:unused")
    monkeypatch.setenv("TF_BLACKWELL_CACHE", str(tmp_path))
    (tmp_path / "rows.yaml").write_text(
        f"repository: {repository}\nimages:\n- tensorflow: 2.20\n"
        f"- {{name: stopped, tensorflow: 2.21, base: '{repository}:unused'}}\n"
    )
    arguments = ("build", "--matrix", tmp_path / "rows.yaml", "stopped", "--cpu")
    host_steps = ["==> Downloading the official", "==> Unpacking", "==> Retargeting"]
    for sign in [*host_steps, *STEPS, "==> Testing"]:
        for ending in (signal.SIGINT, signal.SIGKILL):
            stop_at(sign, ending, arguments)
            no_container_is_left()
            assert not engine.has(f"{repository}:stopped")
    result = processes.run(*arguments)
    assert (result.returncode, docker.commands_run(result.stderr)) == (0, set()), result.stderr
    assert engine.has(f"{repository}:stopped")
    assert not list(tmp_path.rglob(".partial-*"))
