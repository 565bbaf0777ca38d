import json
import zipfile
from pathlib import Path

import pytest
from packaging.utils import canonicalize_name

from support import docker, loaded_bytes
from support.docker import FINDS_CUDA, ask_tensorflow, shell
from support.packages import CODE_LABEL
from tf_blackwell.core.gpus import host_gpus
from tf_blackwell.engine.base import obtain_base
from tf_blackwell.engine.builder import BUILDER_LABEL
from tf_blackwell.host.network import host_network
from tf_blackwell.host.storage import scratch_dir
from tf_blackwell.locks.resolver import versions


def test_the_last_lines_claim_only_what_was_seen(default_build, repository, spec):
    lines = default_build.stdout.strip().splitlines()
    assert lines[0] == f"Built {repository}:{spec.name} and {repository}:latest"
    has_blackwell = any(str(gpu.capability) == "12.0" for gpu in host_gpus())
    assert lines[-1].startswith("12.0: verified on" if has_blackwell else "12.0: unverified")


def test_every_container_is_native_for_blackwell_and_older_cards(cli, image):
    result = cli("audit", image, "--cc", "7.0,7.5,8.6,8.9,12.0", "--json")
    assert result.exit_code == 0
    report = json.loads(result.stdout)["capabilities"]
    assert [(r["native"], r["jit"], r["unloadable"]) for r in report.values()] == [(1479, 0, 0)] * 5
    assert {c["reason"] for c in report["12.0"]["containers"]} == {"holds sm_120 machine code"}
    assert "tensorflow/libtensorflow_cc.so.2" in {
        c["library"] for c in report["12.0"]["containers"]
    }
    assert "Copying" not in result.stderr


def test_labels_and_environment(engine, image, default_build):
    config = engine.client.images.get(image).attrs["Config"]
    labels = config["Labels"]
    keys = ("tensorflow", "cuda", "cudnn", "compute-capabilities", "strategy", "kernels")
    values = [labels[f"tf-blackwell.{key}"] for key in keys]
    assert values == ["2.21.0", "12.9", "9.26", "12.0", "retarget", "12.0=native"]
    base = labels["org.opencontainers.image.base.name"].partition("@")[0]
    assert (labels["tf-blackwell.base-origin"], base) == (
        ("debian-mirror", "tf-blackwell-base:bookworm")
        if "cannot be pulled" in default_build.stderr
        else ("image", "debian:bookworm-slim")
    )
    assert (BUILDER_LABEL in labels, labels["tf-blackwell.stage"]) == (False, "image")
    assert {
        "TF_FORCE_GPU_ALLOW_GROWTH=true",
        "NVIDIA_VISIBLE_DEVICES=all",
        "NVIDIA_DRIVER_CAPABILITIES=compute,utility",
        "NVIDIA_REQUIRE_CUDA=cuda>=12.9",
    } <= set(config["Env"])


def test_the_packages_are_the_locked_ones_and_no_others(engine, image, spec, locks):
    frozen = shell(engine, image, "pip check >&2; pip freeze --all --exclude pip").split()
    installed = {canonicalize_name(name): version for name, version in versions(frozen).items()}
    assert installed.pop("tensorflow") == f"2.21.0+sm120.cu129{CODE_LABEL}"
    assert installed == spec.nvidia_packages | versions(locks.dependencies(spec))


def test_the_user_is_not_root_even_in_a_login_shell(engine, image):
    found = shell(engine, image, "id -u; bash -lc 'command -v python ptxas'").split()
    assert found == ["1000", "/opt/venv/bin/python", "/usr/local/cuda/bin/ptxas"]


def test_a_users_script_runs_under_any_uid(engine, image, tmp_path):
    (tmp_path / "train.py").write_text(
        "import getpass, pathlib, keras, numpy, tensorflow as tf\n"
        "model = keras.Sequential([keras.layers.Dense(1)])\n"
        "model.compile('sgd', 'mse')\n"
        "model.fit(numpy.ones((4, 2)), numpy.ones(4), verbose=0)\n"
        "model.save('model.keras')\n"
        "assert (pathlib.Path.home() / '.keras').is_dir() and getpass.getuser()\n"
        "print(*tf.sysconfig.get_build_info()['cuda_compute_capabilities'])\n"
    )
    tmp_path.chmod(0o777)
    printed = engine.client.containers.run(
        image,
        ["python", "train.py"],
        user="4321",
        volumes=[f"{tmp_path}:/workspace"],
        network_mode="none",
        remove=True,
    )
    assert printed == b"sm_70 sm_80 sm_120 compute_90\n"
    assert (tmp_path / "model.keras").exists()


def test_cuda_is_found_with_no_help_from_the_environment(engine, image):
    script = (
        "from tf_blackwell.runtime.selftest import check, installation, manifest;"
        "print(installation.libraries(check.Target(manifest.Manifest.read(), None)).detail)"
    )
    command = f"env -i /opt/venv/bin/python -c '{script}'"
    found = shell(engine, image, command, working_dir="/opt/tf-blackwell/selftest")
    assert found == "12 libraries, with cuDNN 9.26.1.1"


def test_nothing_names_the_libraries_that_were_left_out(engine, image):
    def naming(name):
        search = f"grep -rlF --include='*.so*' --include='*.py' {name} cuda site-packages || true"
        return shell(engine, image, search, working_dir="/opt/tf-blackwell")

    assert naming("-e cusolverMg -e libnvrtc.alt -e builtins.alt") == ""
    assert "libtensorflow_cc" in naming("cusolverDn")


def test_licences_are_included(engine, image, spec):
    names = shell(engine, image, "find /opt/tf-blackwell -iname 'licen[sc]e*' -o -name 'THIRD*'")
    owners = ["tf-blackwell/LICENSE", "tensorflow/THIRD", *spec.nvidia_packages]
    assert [owner for owner in owners if owner not in names.replace("_", "-")] == []


def test_an_unchanged_image_is_not_tested_again(default_build, matrix):
    again = docker.build("--matrix", matrix, "--cc", "12.0")
    assert "Testing on" in default_build.stderr
    assert "Testing on" not in again.stderr
    assert "==> Building" not in again.stderr
    assert again.stdout == default_build.stdout


def test_a_pip_package_rebuilds_only_the_last_layer(engine, image, repository, tmp_path):
    (tmp_path / "rows.yaml").write_text(
        f"repository: {repository}\nimages:\n- tensorflow: 2.20\n"
        "- {name: more, tensorflow: 2.21, pip: [tabulate]}"
    )
    result = docker.build("--matrix", tmp_path / "rows.yaml", "more")
    assert docker.commands_run(result.stderr) == {"add-to-venv"}
    more = f"{repository}:more"
    plain, added = (engine.client.images.get(name).attrs for name in (image, more))
    assert plain["RootFS"]["Layers"][:-1] == added["RootFS"]["Layers"][:-1]
    assert added["Size"] - plain["Size"] < 2_000_000
    script = "echo 1 2 | tabulate; pip uninstall -q -y tabulate; test ! -e /opt/venv/bin/tabulate"
    assert "1  2" in shell(engine, more, script, user="4321")


def test_the_size_and_the_layers(engine, image):
    assert engine.client.images.get(image).attrs["Size"] <= 5_850_000_000
    assert max(layer["Size"] for layer in engine.client.api.history(image)) < 1_500_000_000


def test_stripping_changed_nothing_that_is_loaded(engine, image, retargeted_wheel):
    script = Path(loaded_bytes.__file__).read_text()
    names = ["tensorflow/libtensorflow_cc.so.2", "tensorflow/libtensorflow_framework.so.2"]
    outcome = engine.run(
        image,
        ["python", "-c", script, *names],
        working_dir="/opt/tf-blackwell/site-packages",
        environment={"PYTHONPATH": "/opt/tf-blackwell/selftest"},
    )
    with zipfile.ZipFile(retargeted_wheel) as wheel, scratch_dir() as root:
        expected = [loaded_bytes.digest(wheel.extract(name, root)) for name in names]
    assert outcome.stdout.split() == expected, outcome.stderr


def test_tensorflows_own_searches_find_cuda(engine, image):
    assert ask_tensorflow(engine, image) == FINDS_CUDA


def test_nothing_of_the_builder_or_the_host_is_inside(engine, image):
    leftovers = "find / -xdev -path /build -o -name pip.conf -o -name ca-bundle.crt"
    own = "[install]\nconstraint = /opt/venv/constraints.txt"
    assert shell(engine, image, f"cat $({leftovers})", user="root") == own
    history = json.dumps(engine.client.api.history(image))
    assert "network/" not in history
    assert "PIP_" not in history + shell(engine, image, "env")


def test_a_proxy_reaches_build_steps_and_stays_out_of_history(engine, spec, monkeypatch):
    base = obtain_base(engine, spec.base, host_network())
    monkeypatch.setenv("https_proxy", "http://me:secret@localhost:3128")
    built = docker.derive(f'FROM {base.image}\nRUN test -n "$https_proxy"\n')
    recorded = [engine.client.api.history(built), engine.client.api.inspect_image(built)]
    engine.client.images.remove(built)
    assert "secret" not in json.dumps(recorded)


@pytest.mark.parametrize("target", ["tf-blackwell-no-such-image", "absent.whl"])
def test_audit_of_something_that_is_not_there(cli, target):
    result = cli("audit", target, "--cc", "12.0")
    assert result.exit_code == 2
    assert target in result.stderr


def test_debians_packages_are_whole_and_tensorflow_is_compiled(engine, image):
    script = """
        dpkg --audit; dpkg --verify python3.11-minimal ca-certificates | grep -v /usr/share/ || true
        python -v -c 'import tensorflow' 2>&1 | grep -c "code object from /opt/.*py$" || true
        saved_model_cli --help 2>&1 | grep -c USAGE:
    """
    assert shell(engine, image, script).split() == ["0", "1"]
