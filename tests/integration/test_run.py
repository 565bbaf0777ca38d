"""`run` and `lab`, as processes, on the real engine."""

import os
import pty
import re
import signal
import ssl
import subprocess
import sys

import pytest
import requests
import trustme
from requests.adapters import HTTPAdapter, Retry

from support import docker, servers, stand_in
from tf_blackwell.engine import volume
from tf_blackwell.host import resources

TOOL = [sys.executable, "-m", "tf_blackwell"]
# In short sleeps: Python does not wake for a signal that came just before one began.
WAITS = (
    "import time\ntry: print('ready'); [time.sleep(0.1) for _ in range(600)]\n"
    "except KeyboardInterrupt: exit(9)"
)


@pytest.fixture(autouse=True)
def project(engine, tmp_path, monkeypatch):
    folder = tmp_path / 'my "project", a:b'
    folder.mkdir()
    monkeypatch.chdir(folder)
    yield folder
    if engine.has_volume(volume.name()):
        engine.client.volumes.get(volume.name()).remove()


@pytest.fixture
def run(image):
    def start(*words, **options):
        command = [*TOOL, "run", "--cpu", f"--image={image}", *words]
        return subprocess.run(command, capture_output=True, text=True, **{"input": ""} | options)

    return start


def test_it_has_the_folder_the_input_and_the_exit_status(run, project):
    result = run("sh", "-c", "cat >made; df -m /dev/shm; exit 7", input="typed")
    assert (result.returncode, (project / "made").read_text()) == (7, "typed")
    assert (project / "made").stat().st_uid == os.getuid()
    assert " 1024 " in result.stdout
    assert run("--tune", "printenv", "TF_BLACKWELL_TUNE").stdout == "1\n"
    printed = run("--print", "cat", "made").stdout
    assert subprocess.check_output(printed, shell=True, stdin=subprocess.DEVNULL) == b"typed"


def test_make_runs_the_whole_command_in_the_container(image):
    make = ["make", "-s", "-C", resources.MATRIX.parent, "run", "CPU=1", f"IMAGE={image}"]
    printed = subprocess.check_output([*make, "CMD=true && echo $HOME"], stdin=subprocess.DEVNULL)
    assert printed == b"/home/tf\n"


@pytest.mark.parametrize("terminal", [False, True])
def test_ctrl_c_reaches_the_program(image, terminal):
    command = [*TOOL, "run", "--cpu", f"--image={image}", "python", "-c", WAITS]
    ours, theirs = pty.openpty() if terminal else os.pipe()
    stdin = theirs if terminal else subprocess.DEVNULL
    with subprocess.Popen(command, stdin=stdin, stdout=theirs) as process:
        os.close(theirs)
        assert b"ready" in os.read(ours, 100)
        os.write(ours, b"\x03") if terminal else process.send_signal(signal.SIGINT)
        assert process.wait(30) == 9
    os.close(ours)


def test_kernels_and_downloads_outlive_the_container(cli, engine, run, device):
    variables = stand_in.variables(device.folder, "/dev/null", stand_in.cards("12.0"))
    options = [f"--env={name}={value}" for name, value in variables.items()]
    program = (
        "import keras, os, tensorflow as tf; tf.math.sigmoid(tf.ones(1));"
        "print(keras.utils.get_file(origin='file:///etc/hostname'), os.environ['TFDS_DATA_DIR'])"
    )
    first = run(*options, f"--volume={device.folder}:{device.folder}", "python", "-c", program)
    download, data_sets = first.stdout.split()[-2:]
    assert (download, data_sets) == (
        "/home/tf/.cache/keras/datasets/hostname",
        "/home/tf/.cache/tensorflow_datasets",
    )
    assert re.search(r"Kernels that runs compiled +\d+\.\d kB +the volume", cli("cache").stdout)
    assert volume.clear_kernels(engine) > volume.size_of_kernels(engine) == 0
    assert run("test", "-f", download).returncode == 0


def test_a_volume_at_the_usual_keras_folder_stays_in_use(run, project):
    program = "import os; print(os.environ.get('KERAS_HOME'))"
    (mine := project.parent / "keras").mkdir()
    assert run(f"--volume={mine}:/home/tf/.keras", "python", "-c", program).stdout == "None\n"


def test_a_download_goes_through_this_machines_proxy_and_certificates(run, tmp_path):
    authority, certificate, asked = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), []
    authority.issue_cert("127.0.0.1").configure_cert(certificate)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")

    def answer(_method, path, _body):
        asked.append(path)
        return 200, {}, b""

    with servers.serve(answer) as proxy, servers.serve(answer, certificate=certificate) as port:
        variables = {name: v for name, v in os.environ.items() if "_proxy" not in name.lower()}
        variables |= {"HTTP_PROXY": f"http://127.0.0.1:{proxy}", "PIP_CERT": f"{tmp_path}/ca.pem"}
        urls = ["http://data.test/a", f"https://127.0.0.1:{port}/b"]
        program = "import requests, urllib.request as u\n"
        program += f"for url in {urls}: u.urlopen(url), requests.get(url)"
        result = run("python", "-c", program, env=variables)
    assert asked == [urls[0], urls[0], "/b", "/b"], result.stderr


def test_a_command_is_not_given_to_an_images_own_entrypoint(engine, debian, repository, run):
    image = f"{repository}:entrypoint"
    engine.tag(docker.derive(f'FROM {debian}\nENTRYPOINT ["echo", "own"]'), image)
    assert run(f"--image={image}", "echo", "mine").stdout == "mine\n"
    assert run(f"--image={image}", "--keep-entrypoint", "mine").stdout == "own mine\n"
    assert run(f"--image={image}").stdout == "own\n"


def test_a_folders_requirements_are_built_and_then_run_there(engine, image, matrix, project):
    (project / "requirements.txt").write_text("tensorflow[and-cuda]>=2.20\ntomli-w\n")
    latest = engine.find(image).id
    built = docker.build("--matrix", matrix, "--cc=12.0", "-r", project / "requirements.txt")
    assert (built.stderr.endswith(" run python train.py\n"), engine.find(image).id) == (
        True,
        latest,
    )
    command = [*TOOL, "run", "--cpu", "python", "-c", "import tomli_w"]
    subprocess.run(command, stdin=subprocess.DEVNULL, check=True)
    elsewhere = subprocess.run([*command[:-3], "--print"], cwd="/", capture_output=True, text=True)
    assert ":project-" not in elsewhere.stdout


def test_a_closed_input_is_an_empty_one(run):
    result = run("sh", "-c", "cat; echo ran", input=None, preexec_fn=lambda: os.close(0))
    assert (result.returncode, result.stdout, result.stderr) == (0, "ran\n", "")


def test_a_deleted_folder_is_named(run, project):
    project.rmdir()
    result = run("true")
    assert (result.returncode, "the current folder has been deleted" in result.stderr) == (3, True)


def test_a_missing_image_is_named(cli):
    result = cli("run", "--image", "tf-blackwell-test:absent")
    assert (result.exit_code, "is not a local image" in result.stderr) == (2, True)


@pytest.mark.slow
def test_lab_has_transformers_a_token_and_tensorboard_on_loopback(engine, matrix, repository):
    built = docker.build("--matrix", matrix, "--cc", "12.0", "--flavor", "huggingface, dev")
    image = f"{repository}:dev-huggingface"
    assert built.stderr.endswith(f" lab --image {image}\n")
    assert re.search(r"^t5 +passed", built.stderr, re.MULTILINE)
    command = [*TOOL, "lab", "--cpu", f"--image={image}"]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE) as lab:
        try:
            said = lab.stderr.readline().decode()
            url, port, token = re.search(
                r"(http://127.0.0.1:(\d+))/lab\?token=(\w+)", said
            ).groups()
            web, login = requests.Session(), {"Authorization": f"token {token}"}
            retry = Retry(12, backoff_factor=0.2, backoff_max=5, status_forcelist=[500, 599])
            web.mount("http://", HTTPAdapter(max_retries=retry))
            assert web.get(f"{url}/api/contents").status_code == 403
            (container,) = engine.client.containers.list(filters={"ancestor": image})
            assert [*container.ports.values()] == [[{"HostIp": "127.0.0.1", "HostPort": port}]]
            assert web.post(f"{url}/api/kernels", headers=login).ok
            kernel = "cat /proc/$(pgrep -f '[i]pykernel_launcher')/environ"
            assert b"PROXY_URL=/proxy/%PORT%/" in container.exec_run(["sh", "-c", kernel]).output
            container.exec_run(["tensorboard", "--logdir=.", "--port=6006"], detach=True)
            assert "TensorBoard" in web.get(f"{url}/proxy/6006/", headers=login).text
            web.cookies.clear()
            assert web.get(f"{url}/proxy/6006/", allow_redirects=False).status_code in (302, 403)
        finally:
            lab.terminate()
            lab.communicate(timeout=60)
    assert not engine.client.containers.list(filters={"ancestor": image})
