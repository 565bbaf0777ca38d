"""Real uv and pip, against an index that the test fills."""

import json
import os
import re

import pytest

from support import servers
from support.index import Index, wheel
from tf_blackwell.core.errors import CheckError, HostError, InputError
from tf_blackwell.host import pip, resources
from tf_blackwell.locks import file, needs
from tf_blackwell.locks.resolver import versions
from tf_blackwell.locks.store import Locks
from tf_blackwell.matrix.load import load_matrix
from tf_blackwell.matrix.select import select
from tf_blackwell.wheels import requirements

LINUX = "cp311-cp311-manylinux_2_27_x86_64"


@pytest.fixture
def index(monkeypatch, tmp_path):
    served = Index()
    served.add("tensorflow", "2.30.0", ["numpy", "old; python_version < '3.11'"], tag=LINUX)
    served.add("numpy", "2.6.0")
    served.add("numpy", "2.5.0", tag="cp311-cp311-win_amd64")
    served.numpy = served.add("numpy", "2.5.0", tag=LINUX)
    with servers.serve(served, private=True) as port:
        monkeypatch.setenv("PIP_INDEX_URL", f"http://me:{servers.PASSWORD}@127.0.0.1:{port}/simple")
        monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/absent.sock")
        yield served


@pytest.fixture
def matrix(tmp_path):
    (tmp_path / "rows.yaml").write_text("images:\n- {name: new, tensorflow: 2.30.0}\n")
    return tmp_path / "rows.yaml"


def locks_and_row(matrix):
    specs = load_matrix(matrix)
    return Locks(matrix, specs), specs[0]


def test_the_shipped_lock_matches_the_shipped_matrix_and_holds_no_address(cli):
    assert cli("lock", "--check", "--matrix", resources.MATRIX).exit_code == 0
    assert "://" not in resources.LOCK.read_text()


@pytest.mark.parametrize(
    ("own", "locked"), [("extra", "3.15.1"), ("keras", "3.16.0"), ("newest", "3.16.0")]
)
def test_an_avoided_release_is_passed_over_unless_it_is_wanted(cli, index, matrix, own, locked):
    for version in ("3.15.1", "3.16.0"):
        index.add("keras", version)
    index.add("extra", "1.0", ["keras"])
    index.add("newest", "1.0", ["keras>=3.16"])
    matrix.write_text(f"images:\n- {{tensorflow: 2.30.0, pip: {own}}}\n")
    assert cli("lock", "--matrix", matrix).exit_code == 0
    assert f"- keras=={locked} " in matrix.with_suffix(".lock").read_text()


def test_lock_pins_the_platforms_files_and_no_address(cli, index, matrix):
    assert cli("lock", "--matrix", matrix).exit_code == 0
    text = matrix.with_suffix(".lock").read_text()
    assert f"- numpy==2.5.0 --hash=sha256:{index.numpy}\n" in text
    assert not any(word in text for word in ("127.0.0.1", servers.PASSWORD, "old=="))

    index.add("numpy", "2.5.1")
    assert cli("lock", "--matrix", matrix).exit_code == 0
    assert matrix.with_suffix(".lock").read_text() == text


@pytest.mark.parametrize(("needs_numpy", "locked"), [("numpy", "2.5.0"), ("numpy>2.5.0", "2.5.1")])
def test_an_added_package_keeps_the_shared_pins_if_it_can(cli, index, matrix, needs_numpy, locked):
    cli("lock", "--matrix", matrix)
    index.add("numpy", "2.5.1")
    index.add("extra", "1.0")
    index.add("extra", "2.0", [needs_numpy])
    matrix.write_text("images:\n- {tensorflow: 2.30.0, pip: extra}\n")
    locks, row = locks_and_row(matrix)
    assert versions(locks.dependencies(row, added=row.pip)) == {"extra": "2.0", "numpy": locked}


def test_upgrade_resolves_afresh(cli, index, matrix):
    matrix.write_text("images:\n- {tensorflow: 2.30.0, strategy: official}\n")
    _, row = locks_and_row(matrix)
    hashes = [index.add(n.replace("-", "_"), v) for n, v in row.nvidia_packages.items()]
    for name in needs.selftest(row).requires:
        index.add(name, "1.0")
    cli("lock", "--matrix", matrix)
    assert hashes[0] not in matrix.with_suffix(".lock").read_text()
    assert cli("lock", "--upgrade", "--matrix", matrix).exit_code == 0
    assert hashes[0] in matrix.with_suffix(".lock").read_text()


def test_drift_fails_the_check_in_both_directions(cli, index, matrix):
    assert cli("lock", "--check", "--matrix", matrix).exit_code == 1
    cli("lock", "--matrix", matrix)
    assert cli("lock", "--check", "--matrix", matrix).exit_code == 0
    matrix.write_text("images:\n- {tensorflow: 2.22.1, base: 'debian:bookworm'}\n")
    result = cli("lock", "--check", "--matrix", matrix)
    assert result.exit_code == 1
    for line in ("not locked: tensorflow===2.22.1", "no row uses: tensorflow===2.30.0"):
        assert line in result.stderr
    assert "not locked: debian:bookworm\n" in result.stderr
    cli("lock", "--matrix", matrix)
    assert cli("lock", "--check", "--matrix", matrix).exit_code == 0


def test_a_release_that_does_not_exist_leaves_the_lock_alone(cli, index, matrix):
    cli("lock", "--matrix", matrix)
    before = matrix.with_suffix(".lock").read_text()
    matrix.write_text("images:\n- {tensorflow: 2.31.0}\n")
    result = cli("lock", "--matrix", matrix)
    assert "cannot lock tensorflow===2.31.0" in result.stderr
    assert servers.PASSWORD not in result.stderr
    assert matrix.with_suffix(".lock").read_text() == before


def test_a_new_row_locks_itself_and_a_command_line_does_not_touch_the_file(index, matrix):
    locks, row = locks_and_row(matrix)
    assert versions(locks.dependencies(row)) == {"numpy": "2.5.0"}
    assert file.read(locks.path).find(needs.tensorflow_release(row))

    before = locks.path.read_text()
    index.add("tensorflow", "2.30.1", tag=LINUX)
    other = select([row], tensorflow="2.30.1")
    assert locks.official_wheel(other).startswith("tensorflow==2.30.1 --hash=")
    assert locks.path.read_text() == before


def test_a_wheel_that_changed_on_the_index_is_refused(index, matrix):
    locks, row = locks_and_row(matrix)
    locked = locks.official_wheel(row)
    index.add("tensorflow", "2.30.0", ["something-else"], tag=LINUX)
    with pytest.raises(HostError, match="DO NOT MATCH THE HASHES"):
        pip.download_wheel(locked, row.python)


def test_a_rows_own_wheel_is_locked_by_what_it_asks_for(cli, index, matrix, tmp_path):
    matrix.write_text("images:\n- {name: fork, tensorflow: 2.21, wheel: any.whl}\n")
    locks, row = locks_and_row(matrix)

    def dependencies(*requires):
        name, content = wheel("tensorflow", "2.21.0+fork", requires)
        (tmp_path / name).write_bytes(content)
        return versions(locks.dependencies(row, tmp_path / name))

    assert "keras" in dependencies("numpy>=1.26", "absent; extra == 'and-cuda'")
    index.add("keras_nightly", "4.0")
    assert dependencies("keras-nightly") == {"keras-nightly": "4.0", "numpy": "2.5.0"}
    cli("lock", "--matrix", matrix)
    assert cli("lock", "--check", "--matrix", matrix).exit_code == 0
    assert "keras-nightly" in versions(locks.dependencies(row))


def test_outdated_reads_the_hosts_index(cli, index, matrix):
    index.add("tensorflow", "2.31.0", tag=LINUX)
    index.add("tensorflow", "2.32.0rc0", tag=LINUX)
    index.add("tensorflow", "2.33.0", tag="cp311-cp311-win_amd64")
    index.add("cuda_toolkit", "12.9.2.0")
    index.add("nvidia_cudnn_cu12", "9.29.0.40")
    found = json.loads(cli("outdated", "--json", "--matrix", matrix).stdout)
    assert [(release["key"], release["newer"], release["status"]) for release in found] == [
        ("tensorflow", "2.31.0", "untested"),
        ("cudnn", "9.29.0.40", "supported"),
    ]


@pytest.mark.parametrize(
    ("requirement", "has"),
    [("nvidia-cudnn-cu12>=9.30,<10", "9.26.1.1"), ("nvidia-cublas", "none")],
)
def test_an_unknown_release_that_needs_other_libraries_is_refused(matrix, requirement, has):
    name, content = wheel("tensorflow", "2.30.0", [f"{requirement}; extra == 'and-cuda'"])
    (matrix.parent / name).write_bytes(content)
    with pytest.raises(CheckError, match=f"the row has {has}"):
        requirements.check_cuda_needs(matrix.parent / name, load_matrix(matrix)[0])


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("tensorflow-2.21.0-cp311-cp311-linux_x86_64.whl", "the row says 2.30.0"),
        ("tensorflow-2.30.0-cp312-cp312-linux_x86_64.whl", "not for Python 3.11"),
        ("tensorflow-2.30.0-cp311-cp311-linux_aarch64.whl", "not for x86_64 Linux"),
    ],
)
def test_a_wheel_for_another_row_is_refused(matrix, name, words):
    with pytest.raises(InputError, match=words):
        requirements.check_made_for(matrix.parent / name, load_matrix(matrix)[0])


def without_checksums(text):
    return re.sub(r"checksum: .*\n  ", "", text).replace("format_version: 2", "format_version: 1")


DAMAGE = {
    "last lines": lambda text: "".join(text.splitlines(True)[:-3]),
    "mid-line": lambda text: text[:-30],
    "mid-key": lambda text: text[: text.rindex("packages:") + 4],
    "empty": lambda _: "",
    "header": lambda text: text[:90],
    "dependency": lambda text: re.sub(r"  - wrapt==.*\n", "", text),
    "tensorflow": lambda text: re.sub(r"  - tensorflow==2.21.0 .*\n", "", text),
    "another": lambda text: text.replace("tensorflow==2.21.0 ", "tensorflow==2.20.0 "),
}


@pytest.mark.parametrize("age", [str, without_checksums])
@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_lock_fails_the_check_and_is_mended(cli, index, matrix, damage, age):
    matrix.write_text("images:\n- tensorflow: 2.21\n")
    cli("lock", "--matrix", matrix)
    whole = (lock := matrix.with_suffix(".lock")).read_text()
    lock.write_text(DAMAGE[damage](age(whole)))
    assert cli("lock", "--check", "--matrix", matrix).exit_code == 1
    refusal = cli(
        "render", "2.21.0-cuda12.9-cudnn9.26-sm120", "--matrix", matrix, "-o", matrix.parent / "c"
    )
    assert (refusal.exit_code, "tf-blackwell lock" in refusal.stderr) == (2, True)
    assert cli("lock", "--matrix", matrix).exit_code == 0
    assert lock.read_text() == whole


@pytest.mark.parametrize("age", [str, without_checksums])
def test_mending_adds_the_lost_pin_and_moves_no_other(cli, index, matrix, age):
    index.add("tensorflow", "2.30.0", ["numpy", "six"], tag=LINUX)
    index.add("six", "1.0")
    cli("lock", "--matrix", matrix)
    whole = (lock := matrix.with_suffix(".lock")).read_text()
    index.add("numpy", "2.5.1")
    lock.write_text(re.sub(r"  - six==.*\n", "", age(whole)))
    assert cli("lock", "--matrix", matrix).exit_code == 0
    assert lock.read_text() == whole


@pytest.mark.parametrize("age", [str, without_checksums])
@pytest.mark.parametrize(
    "damage",
    [lambda text: re.sub(r"  - six==.*\n", "", text), lambda text: text[:-30]],
    ids=["an indirect pin deleted", "cut short"],
)
def test_a_checkouts_lock_is_not_mended_from_itself(cli, index, matrix, monkeypatch, damage, age):
    index.add("tensorflow", "2.30.0", ["numpy", "six"], tag=LINUX)
    index.add("six", "1.0")
    cli("lock", "--matrix", matrix)
    lock = matrix.with_suffix(".lock")
    whole, last = lock.read_text(), file.read(lock).package_sets[-1]
    assert "six" in versions(last.packages)
    lock.write_text(damage(age(whole)))
    monkeypatch.setattr(resources, "LOCK", lock)
    assert cli("lock", "--matrix", matrix).exit_code == 0
    assert file.read(lock).package_sets[-1] == last


@pytest.mark.parametrize("login", ["", "me:wrong@"])
def test_a_refused_login_is_not_called_a_missing_package(cli, index, matrix, monkeypatch, login):
    url = re.sub(r"(?<=//).*@", login, os.environ["PIP_INDEX_URL"])
    monkeypatch.setenv("PIP_INDEX_URL", url)
    for command in ("lock", "outdated"):
        assert "refused the login: it answers 401" in cli(command, "--matrix", matrix).stderr
    with pytest.raises(HostError, match="it answers 401") as raised:
        pip.download_wheel("tensorflow==2.30.0", "3.11")
    assert not any(word in str(raised.value) for word in ("wrong", "Traceback"))
