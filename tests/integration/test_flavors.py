import json
import os
import re
import shutil
import subprocess
import uuid
from functools import partial

import pytest
import requests
from requests.adapters import HTTPAdapter, Retry

from support import docker, servers
from tf_blackwell.core.logs import diagnose_message
from tf_blackwell.host import resources


def build_flavor(matrix, repository, flavor):
    result = docker.build("--matrix", matrix, "--cc", "12.0", "--flavor", flavor)
    assert f" and {repository}:{flavor}\n" in result.stdout
    return f"{repository}:{flavor}", result


def assert_shares_the_heavy_layers(engine, image, other):
    """All but the last, which holds the row's own packages and the self-test."""
    ours, theirs = (engine.client.images.get(i).attrs["RootFS"]["Layers"] for i in (image, other))
    assert theirs[: len(ours) - 1] == ours[:-1]


@pytest.fixture(scope="module")
def huggingface(image, matrix, repository):
    return build_flavor(matrix, repository, "huggingface")


def test_huggingface_trains_a_t5_and_shares_the_heavy_layers(engine, image, huggingface):
    flavor, result = huggingface
    assert re.search(r"^t5 +passed", result.stderr, re.MULTILINE)
    assert_shares_the_heavy_layers(engine, image, flavor)


def test_tensorflow_keras_may_be_imported_before_transformers(engine, huggingface):
    program = (
        "from tensorflow.keras import mixed_precision, optimizers; import transformers as t;"
        "mixed_precision.set_global_policy('mixed_bfloat16');"
        "model = t.TFBertModel(t.BertConfig(num_hidden_layers=1));"
        "model.compile(optimizers.Adam()); print(model.compute_dtype)"
    )
    run = partial(engine.run, huggingface[0], ["python", "-c", program])
    assert run().stdout == "bfloat16\n"
    without = run(environment={"TF_USE_LEGACY_KERAS": ""}).stderr
    found = [each.id for each in diagnose_message(without)]
    assert found == ["mixed-keras-versions", "no-visible-device"]


@pytest.mark.slow
def test_the_example_fine_tunes_flan_t5(engine, huggingface):
    flavor, _ = huggingface
    with docker.online(engine, flavor, user="4321") as run:
        printed = run("python /opt/tf-blackwell/examples/translate.py")
        before, after = map(float, re.search(r"([\d.]+) before, ([\d.]+) after", printed).groups())
        print(printed[-600:])
        assert after < 0.75 * before
        assert "model.safetensors" in run("ls fine-tuned")
        assert "is not empty" in run("python /opt/tf-blackwell/examples/translate.py", status=1)


@pytest.mark.slow
def test_a_rows_own_packages(engine, image, repository, tmp_path):
    row = {"name": "own", "tensorflow": "2.21", "pip": ["tomli-w"], "apt": ["jq"]}
    (tmp_path / "rows.yaml").write_text(
        json.dumps({"repository": repository, "images": [{"tensorflow": "2.21"}, row]})
    )
    docker.build("--matrix", tmp_path / "rows.yaml", "own")
    assert "tomli-w==" in (tmp_path / "rows.lock").read_text()
    assert docker.shell(engine, f"{repository}:own", "python -c 'import tomli_w'; jq -n 1+1") == "2"
    assert_shares_the_heavy_layers(engine, image, f"{repository}:own")


@pytest.fixture(scope="module")
def dev(image, matrix, repository):
    return build_flavor(matrix, repository, "dev")[0]


@pytest.mark.slow
def test_dev_has_its_tools_and_compiles_against_tensorflow(engine, image, dev):
    assert_shares_the_heavy_layers(engine, image, dev)
    (metadata,) = json.loads(engine.client.images.get(dev).labels["devcontainer.metadata"])
    assert (metadata["remoteUser"], metadata["updateRemoteUserUID"]) == ("tf", True)
    script = """
        git --version >&2; tensorboard --version >&2
        jupyter labextension list 2>&1 | grep jupyterlab-manager >&2
        printf '#include <Python.h>\n#include "tensorflow/core/framework/op.h"\n' >op.cc
        echo 'REGISTER_OP("Mine").Output("y: int32");' >>op.cc
        flags='import tensorflow.sysconfig as s; print(*s.get_compile_flags(), *s.get_link_flags())'
        flags=$(python -c "$flags")
        g++ -shared -fPIC -w -I/usr/include/python3.11 op.cc -o op.so $flags
        python -c 'import tensorflow as tf; print(tf.load_op_library("./op.so").mine.__name__)'
        sudo id -u
    """
    assert docker.shell(engine, dev, script).split() == ["mine", "0"]


@pytest.mark.slow
def test_dev_plots_and_takes_opencv_and_keras_hub(engine, dev):
    draw = "keras.utils.plot_model(keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)]))"
    with docker.online(engine, dev) as run:
        run("pip install opencv-python keras-hub")
        run(f"python -c 'import cv2, keras, keras_hub, matplotlib, pandas, sklearn; {draw}'")
        run("test -s model.png")


@pytest.mark.slow
def test_keras_hub_imports_beside_transformers(engine, huggingface):
    with docker.online(engine, huggingface[0]) as run:
        run("pip install keras-hub && python -c 'import keras_hub, transformers' && pip check")


@pytest.mark.slow
def test_the_derived_dockerfile_builds_and_its_packages_import(engine, image):
    example = (resources.EXAMPLES / "derived.Dockerfile").read_text()
    # Only this network's way to the packages is added.
    online = (
        example.replace("FROM ${BASE}", f"FROM {image}\n{docker.WITH_NETWORK}")
        .replace("RUN apt-get update", f"RUN chmod -R a+rX /build && {docker.WITH_APT} true")
        .replace("RUN pip", f"RUN {docker.WITH_PIP} pip")
    )
    derived = docker.derive(online)
    try:
        assert docker.shell(engine, derived, "python -c 'import cv2, keras_hub'; id -un") == "tf"
    finally:
        engine.client.images.remove(derived)


@pytest.mark.slow
def test_dev_works_after_a_client_gives_its_user_another_uid(cli, engine, dev, tmp_path):
    settings = json.loads(
        (tmp_path / cli("init-devcontainer", tmp_path).stdout.strip()).read_text()
    )
    folders = " ".join(mount["target"] for mount in settings["mounts"])
    work = f"for folder in {folders}; do touch $folder/x; done; touch made; stat -c %u made"
    volumes = [mount["target"] for mount in settings["mounts"]]
    with docker.online(engine, dev, user="root", anonymous=volumes) as run:
        run("sed -i 's/^tf:x:1000:/tf:x:4321:/' /etc/passwd")
        assert run(work, user="tf") == "4321"
        assert run("sudo id -u", user="tf").endswith("0")
        run("pip install tomli-w", user="tf")


@pytest.mark.slow
def test_the_compose_example_serves_jupyter_behind_its_token(dev, tmp_path):
    shutil.copy(resources.EXAMPLES / "compose.yaml", tmp_path)
    tmp_path.chmod(0o777)
    port = servers.free_port()
    variables = {"TF_IMAGE": dev, "HOST_USER": "4321:4321", "LAB_PORT": str(port)}
    variables["TF_BLACKWELL_VOLUME"] = f"tf-blackwell-test-{uuid.uuid4().hex[:8]}"
    program = ["docker-compose"] if shutil.which("docker-compose") else ["docker", "compose"]
    program += ["--profile=cpu", f"--project-name=test{uuid.uuid4().hex[:8]}"]
    options = {"cwd": tmp_path, "env": os.environ | variables, "text": True}
    assert "driver: nvidia" in subprocess.check_output([*program, "config"], **options)
    with subprocess.Popen([*program, "up", "lab-cpu"], stdout=subprocess.PIPE, **options) as up:
        try:
            token = next(m[1] for line in up.stdout if (m := re.search(r"token=(\w+)", line)))
            url, notebook = f"http://127.0.0.1:{port}/api/contents", {"type": "notebook"}
            # Jupyter prints its address just before it listens.
            with requests.Session() as patient:
                patient.mount("http://", HTTPAdapter(max_retries=Retry(10, backoff_factor=0.2)))
                assert patient.get(url).status_code == 403
            assert requests.post(url, json=notebook, headers={"Authorization": f"token {token}"}).ok
            assert (tmp_path / "Untitled.ipynb").stat().st_uid == 4321
        finally:
            subprocess.run([*program, "down", "--volumes"], check=True, **options)
