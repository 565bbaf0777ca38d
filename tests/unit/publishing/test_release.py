"""The release workflow's own shell steps. The tests carry the artifacts between its jobs."""

import json
import os
import re
import shutil
import ssl
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import trustme
import yaml

from support import environments, servers
from support.environments import write_wheel
from tf_blackwell import __version__
from tf_blackwell.host import resources
from tf_blackwell.host.network import host_network
from tf_blackwell.matrix.load import load_matrix

ROOT = resources.MATRIX.parent
JOBS = yaml.safe_load((ROOT / ".github/workflows/release.yml").read_text())["jobs"]
ROWS = [spec.name for spec in load_matrix(resources.MATRIX) if spec.strategy == "retarget"]
(EVERY_CARD,) = [name for name in ROWS if "sm100" in name]
(FOR_570,) = [name for name in ROWS if "cuda12.8" in name]


def write_program(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)


def run_step(job, words, folder, **variables):
    (script,) = [step["run"] for step in JOBS[job]["steps"] if words in step.get("run", "")]
    outputs = [folder / "summary", folder / "tags", folder / "gh"]
    for path in outputs:
        path.touch()
    variables |= {"GITHUB_STEP_SUMMARY": str(outputs[0]), "GITHUB_REPOSITORY": "You/TF"}
    options = {"cwd": folder, "env": os.environ | variables, "capture_output": True, "text": True}
    done = subprocess.run(["bash", "-e", "-c", script], **options)
    words = {path.name: path.read_text() for path in outputs}
    return SimpleNamespace(status=done.returncode, log=done.stderr, **words)


def upload(job, kind, name, folder, artifacts):
    given = [step.get("with", {}) for step in JOBS[job]["steps"]]
    (path,) = [each["path"] for each in given if each.get("name") == kind + "-${{ matrix.name }}"]
    (artifacts / f"{kind}-{name}").mkdir(parents=True)
    for file in folder.glob(path):
        shutil.copy(file, artifacts / f"{kind}-{name}")


@pytest.fixture
def row(tmp_path):
    def run(name, driver="580.65.06", runs=((True, "passed"),)):
        folder = tmp_path / name
        stand_in = Path(__file__).with_name("runner_stand_in.py")
        write_program(folder / ".venv/bin/tf-blackwell", f"'{sys.executable}' '{stand_in}' \"$@\"")
        (folder / "reference").write_text(name)
        (folder / "dist").mkdir()
        write_wheel(folder / "dist", "tensorflow", f"1+{ROWS.index(name)}")
        upload("build", "wheel", name, folder, tmp_path / "artifacts")
        result = run_step(
            "verify",
            "tf-blackwell publish",
            folder,
            RUNNER=json.dumps({"driver": driver, "runs": runs}),
            PYTHONPATH=str(ROOT / "tests"),
            TF_BLACKWELL_REPORTS=str(tmp_path / "reports"),
        )
        upload("verify", "published", name, folder, tmp_path / "artifacts")
        return result

    return run


@pytest.fixture
def wheels(tmp_path):
    """Runs the step that releases wheels, with a local server for GitHub's releases and Pages."""
    served, work = tmp_path / "served", tmp_path / "artifacts"
    folder = f"{served}/You/TF/releases/download/$3"
    upload = f'mkdir -p "{folder}"; for word; do [ ! -f "$word" ] || cp "$word" "{folder}"; done'
    write_program(tmp_path / "bin/gh", f'printf "%s\\n" "$@" >>gh; {upload}')
    served.mkdir()

    def run(tag="v1"):
        (work / ".venv").symlink_to(sys.prefix)
        variables = {"GITHUB_REF_NAME": tag, "GITHUB_SERVER_URL": url, "INDEX_URL": f"{url}/pages"}
        path = f"{tmp_path}/bin:{os.environ['PATH']}"
        result = run_step("wheels", "gh release", work, PATH=path, **variables)
        if not result.status:
            shutil.rmtree(served / "pages", ignore_errors=True)
            (work / "dist").rename(served / "pages")
        shutil.rmtree(work)
        result.index = variables["INDEX_URL"]
        return result

    with servers.serve_folder(served) as url:
        yield run


def released(result):
    return {ROWS[int(number)] for number in re.findall(r"\+(\d+)-py3-none-any.whl\n", result.gh)}


def test_the_index_installs_this_release_and_the_earlier_ones(row, wheels, tmp_path):
    for tag, name in [("v1", ROWS[0]), ("v2", FOR_570)]:
        row(name)
        release = wheels(tag)
        assert release.status == 0, release.log
    assert not list((tmp_path / "served/pages").glob("*.whl*"))
    for name in (ROWS[0], FOR_570):
        wanted = [f"tensorflow==1+{ROWS.index(name)}", f"--index-url={release.index}"]
        got = environments.pip(sys.executable, "download", *wanted, cwd=tmp_path)
        assert (got.returncode, ".whl.metadata" in got.stdout) == (0, True), got.stderr
    (script,) = [step["run"] for step in JOBS["build"]["steps"] if " wheel " in step.get("run", "")]
    assert "--python all" in script


@pytest.mark.parametrize("tag", [f"v{__version__}", "v0.0.1"])
def test_the_tool_goes_to_pypi_with_the_workflows_own_identity(tmp_path, tag):
    shutil.copytree(
        ROOT, tmp_path / "checkout", ignore=shutil.ignore_patterns(".*", "dist", "tests")
    )
    (tmp_path / "checkout/.venv").symlink_to(sys.prefix)
    authority, certificate, uploads = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), []
    authority.issue_cert("127.0.0.1").configure_cert(certificate)
    trusted = host_network().ca_bundle.read_bytes() + authority.cert_pem.bytes()
    (tmp_path / "ca.pem").write_bytes(trusted)

    def github_and_pypi(_method, path, body):
        if path.startswith("/legacy"):
            uploads.append(re.search(rb'filename="(.*?)"', body)[1].decode())
        minted = {"token": "short-lived"} if b"identity" in body else {}
        answer = {"audience": "pypi", "value": "identity"} | minted
        return 200, {"Content-Type": "application/json"}, json.dumps(answer).encode()

    with servers.serve(github_and_pypi, certificate=certificate) as port:
        result = run_step(
            "pypi",
            "uv publish",
            tmp_path / "checkout",
            GITHUB_ACTIONS="true",
            GITHUB_REF_NAME=tag,
            ACTIONS_ID_TOKEN_REQUEST_URL=f"https://127.0.0.1:{port}/token",
            ACTIONS_ID_TOKEN_REQUEST_TOKEN="job",
            UV_PUBLISH_URL=f"https://127.0.0.1:{port}/legacy/",
            SSL_CERT_FILE=str(tmp_path / "ca.pem"),
        )
    both = [f"tf_blackwell-{__version__}{end}" for end in ("-py3-none-any.whl", ".tar.gz")]
    assert (result.status, sorted(uploads)) == ((1, []) if tag == "v0.0.1" else (0, both)), (
        result.log
    )
    assert JOBS["pypi"]["permissions"]["id-token"] == "write"


def test_one_rtx_5090_releases_all_that_it_can_verify(row, wheels):
    results = {name: row(name) for name in ROWS}
    for name, result in results.items():
        assert result.status == 0, result.log
        assert "| NVIDIA GeForce RTX 5090 (12.0) |" in result.summary
        assert (name in result.tags.split()) == (name != EVERY_CARD)
    assert "latest" in results[ROWS[0]].tags.split()
    assert "Published as `ghcr.io/you/tf@sha256:pushed`" in results[ROWS[0]].summary
    assert "stays `-unverified`" in results[EVERY_CARD].summary
    assert "capability 10.0, 10.3" in results[EVERY_CARD].summary

    release = wheels()
    assert (release.status, released(release)) == (0, set(ROWS) - {EVERY_CARD})
    assert f"{EVERY_CARD} is unverified" in release.summary


def test_a_570_driver_releases_only_the_row_that_it_can_run(row, wheels):
    # Had it been run, it would have failed for the driver's sake.
    newer = row(ROWS[0], "570.86.10", [(True, "failed")])
    assert (newer.status, newer.tags) == (0, "")
    assert "needs driver 575, and this one is 570.86.10" in newer.summary
    assert row(FOR_570, "570.86.10").status == 0
    assert released(wheels()) == {FOR_570}


def test_no_release_is_made_without_a_verified_row(row, wheels):
    assert row(ROWS[0], runs=[(True, "unsupported"), (False, "passed")]).status == 0
    release = wheels()
    assert (release.status, release.gh, "verified no row" in release.log) == (1, "", True)


@pytest.mark.parametrize(
    ("runs", "status"),
    [([(True, "failed")], 1), ([(True, "busy"), (False, "passed")], 3), ([(False, "passed")], 3)],
)
def test_a_failure_or_a_broken_runner_holds_back_the_wheels(row, runs, status):
    # Even on the row that this card could never have published.
    result = row(EVERY_CARD, runs=runs)
    assert (result.status, result.tags, "hardware report" in result.summary) == (status, "", True)
    assert JOBS["wheels"]["needs"] == "verify"
    assert JOBS["wheels"]["if"] == "startsWith(github.ref, 'refs/tags/')"
    assert "continue-on-error" not in json.dumps(JOBS["verify"])
