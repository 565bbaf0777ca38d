"""Real Docker, syft, oras and cosign, and a real registry that demands a password.

Most use a small image with the default one's labels. Its GPU report is written by the test.
"""

import base64
import json
import os
import subprocess
import sys

import pytest

from support import conda, docker, driver, nvidia, packages, registry, servers
from tf_blackwell import resources
from tf_blackwell.images import reports
from tf_blackwell.publishing import attachments

NAME = "2.21.0-cuda12.9-cudnn9.26-sm86-sm120"


@pytest.fixture(scope="module", autouse=True)
def programs():
    folder = conda.install("syft=1.44", "oras=1.2", "cosign=3.0", "actionlint=1.7") / "bin"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", f"{os.environ['PATH']}{os.pathsep}{folder}")
        yield


@pytest.fixture
def server(engine, with_python, tmp_path, monkeypatch):
    with registry.running(engine, with_python, private=True) as running:

        def log_in(password):
            login = {"auth": base64.b64encode(f"me:{password}".encode()).decode()}
            (tmp_path / "config.json").write_text(json.dumps({"auths": {running.address: login}}))

        monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
        monkeypatch.setenv("TF_BLACKWELL_REPORTS", str(tmp_path / "reports"))
        log_in(servers.PASSWORD)
        running.log_in, running.path = log_in, f"{running.address}/team/tf"
        yield running


@pytest.fixture(scope="module")
def small(engine, with_python, repository, tmp_path_factory):
    kernels = [nvidia.container(nvidia.kernel("Cast_GPU_DT_FLOAT"), (80, 120))]
    site = packages.write_folder(tmp_path_factory.mktemp("site"), packages.library(kernels))
    labels = " ".join(f'tf-blackwell.{key}="{value}"' for key, value in driver.LABELS.items())
    dockerfile = (
        f"FROM {with_python}\nCOPY site/ /usr/local/lib/python3.11/dist-packages/\n"
        f"RUN echo {repository} >/unique\nLABEL {labels} org.opencontainers.image.version={NAME}"
    )
    image_id = docker.derive(dockerfile, site=site)
    engine.tag(image_id, f"{repository}:small")
    return image_id


def record(image_id, device, status="passed"):
    reports.store(driver.report((device, status), image_id=image_id, driver="580.65.06"))


def oras(action, *arguments, **options):
    command = ["oras", *action.split(), "--plain-http", *arguments]
    return subprocess.run(command, capture_output=True, text=True, **options).stdout


def tags(server):
    return {tag for tag in oras("repo tags", server.path).split() if not tag.startswith("sha256-")}


def attached(reference):
    found = json.loads(oras("discover", "--format=json", reference))["manifests"]
    return sorted((each["artifactType"], each["reference"]) for each in found)


def documents(reference, folder):
    for _, attachment in attached(reference):
        oras("pull", attachment, cwd=folder)
    names = ("sbom.spdx.json", "audit.json", "verification-1.json")
    return [json.loads((folder / name).read_text()) for name in names]


def test_only_this_images_own_pass_on_blackwell_opens_the_gate(cli, server, small):
    record("sha256:another", driver.RTX_5090)
    record(small, driver.RTX_3070)
    record(small, None)
    result = cli("publish", small, "--registry", server.path)
    assert (result.exit_code, "capability 12.0" in result.stderr, tags(server)) == (1, True, set())

    assert cli("publish", small, "--registry", server.path, "--allow-unverified").exit_code == 0
    short = (f"{NAME}-{small[7:19]}", NAME, "2.21.0", "2.21")
    assert tags(server) == {f"{tag}-unverified" for tag in short}

    record(small, driver.RTX_5090, "failed")
    assert cli("publish", small, "--registry", server.path, "--allow-unverified").exit_code == 1


def test_a_verified_image_goes_with_its_documents_once(cli, server, small, tmp_path):
    record(small, driver.RTX_5090)
    reference = cli("publish", small, "--registry", server.path).stdout.strip()
    assert tags(server) == {f"{NAME}-{small[7:19]}", NAME, "2.21.0", "2.21", "latest"}
    assert reference == f"{server.path}@{oras('resolve', f'{server.path}:latest').strip()}"
    sbom, audit, verification = documents(reference, tmp_path)
    assert "docker-registry" in {package["name"] for package in sbom["packages"]}
    assert audit["capabilities"]["12.0"]["native"] == 1
    assert (verification["image_id"], verification["verified_capabilities"]) == (small, ["12.0"])
    assert driver.RTX_5090.uuid not in json.dumps(verification)

    before = attached(reference)
    assert cli("publish", small, "--registry", server.path).stdout.strip() == reference
    assert attached(reference) == before
    kinds = [attachments.SBOM, attachments.AUDIT, attachments.VERIFICATION]
    assert [kind for kind, _ in before] == kinds

    oras("tag", before[0][1], f"{NAME}-{small[7:19]}")
    assert "is immutable" in cli("publish", small, "--registry", server.path).stderr


def test_a_wrong_password(cli, server, small):
    record(small, driver.RTX_5090)
    server.log_in("not-the-password")
    result = cli("publish", small, "--registry", server.path)
    assert result.exit_code == 3
    assert f"docker login {server.address}" in result.stderr
    assert "not-the-password" not in result.stderr
    server.log_in(servers.PASSWORD)
    assert tags(server) == set()


def test_a_registry_that_dies_mid_push(cli, server, small):
    record(small, driver.RTX_5090)
    command = [sys.executable, "-m", "tf_blackwell", "publish", small, "--registry", server.path]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if "==> Pushing" in line)
        next(line for line in server.container.logs(stream=True) if b"/blobs/uploads/" in line)
        server.container.kill()
        complaint = process.stderr.read()
    assert process.returncode == 3
    assert "the push failed" in complaint
    server.container.start()
    servers.wait_for(server.port)
    assert tags(server) == set()
    assert cli("publish", small, "--registry", server.path).exit_code == 0
    assert "latest" in tags(server)


def test_tags_move_only_once_it_is_signed(cli, server, small, tmp_path, monkeypatch, closed_port):
    # Nothing of a test belongs in Sigstore's public log.
    offline = {
        "COSIGN_TLOG_UPLOAD": "false",
        "COSIGN_USE_SIGNING_CONFIG": "false",
        "COSIGN_PASSWORD": "",
        "TUF_MIRROR": f"http://127.0.0.1:{closed_port}",
        "TUF_ROOT": str(tmp_path / "tuf"),
    }
    for name, value in offline.items():
        monkeypatch.setenv(name, value)
    record(small, driver.RTX_5090)
    command = ["publish", small, "--registry", server.path, "--key", tmp_path / "cosign.key"]
    result = cli(*command)
    assert (result.exit_code, "cosign sign failed" in result.stderr) == (3, True)
    assert tags(server) == {f"{NAME}-{small[7:19]}"}

    subprocess.run(["cosign", "generate-key-pair"], cwd=tmp_path, check=True)
    result = cli(*command)
    assert result.exit_code == 0, result.stderr
    check = ["cosign", "verify", "--key=cosign.pub", "--insecure-ignore-tlog"]
    subprocess.run([*check, f"{server.path}:latest"], cwd=tmp_path, check=True)


def test_the_workflows_pass_actionlint():
    root = resources.MATRIX.parent
    workflows = list(root.glob(".github/workflows/*.yml"))
    assert workflows
    subprocess.run(["actionlint", *workflows], cwd=root, check=True)


@pytest.mark.slow
def test_push_remove_pull_and_self_test(cli, engine, server, image, tmp_path):
    # A copy with an ID of its own, which can be removed while other tests use the original.
    copy = docker.derive(f"FROM {image}\nLABEL copy={server.port}")
    result = cli("publish", copy, "--registry", server.path, "--allow-unverified")
    assert result.exit_code == 0, result.stderr
    sbom, audit, verification = documents(result.stdout.strip(), tmp_path)
    listed = {package["name"] for package in sbom["packages"]}
    assert {"tensorflow", "nvidia-cudnn-cu12", "keras", "libc6"} <= listed
    assert (audit["passed"], verification["verdict"]) == (True, "cpu-only")

    engine.client.images.remove(copy, force=True)
    assert not engine.has(copy)
    run = ["docker", "run", "--rm", f"{server.path}:2.21-unverified", "tf-selftest", "--cpu"]
    assert "Verdict: cpu-only" in subprocess.check_output(run, text=True)
    assert engine.has(copy)
