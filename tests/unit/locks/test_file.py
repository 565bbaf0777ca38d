import shutil
from pathlib import Path

import pytest

from tf_blackwell.core.errors import InputError
from tf_blackwell.locks import file
from tf_blackwell.locks.needs import RequirementSet
from tf_blackwell.locks.store import Locks
from tf_blackwell.locks.sync import drift
from tf_blackwell.matrix.load import load_matrix

RELEASED = Path(__file__).with_name("format-1.lock").read_text()


@pytest.mark.parametrize("saved", [{}, {"encoding": "utf-8-sig", "newline": "\r\n"}])
def test_format_1_opens_whole_and_survives_an_edit(tmp_path, saved):
    path = tmp_path / "images.lock"
    path.write_text(RELEASED, **saved)
    with file.editing(path) as lock:
        assert lock.find(RequirementSet.of(["numpy <2.6"], "3.10")).row == "mine"
        lock.images["ubuntu:24.04"] = None
    assert (
        path.read_text().replace("  ubuntu:24.04: null\n", "").splitlines()[1:]
        == (RELEASED.splitlines()[1:])
    )


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (RELEASED.replace("format_version: 1", "format_version: 3"), ":2: .*Upgrade tf-blackwell"),
        (RELEASED.replace("images:", "<<<<<<< HEAD\nimages:"), "version control"),
        (RELEASED.replace("numpy==2.2.6", "--index-url=http://localhost"), ":16: .*damaged"),
        (RELEASED.replace("sha256:1", "sha256:1 AS x"), ":4: .*damaged"),
        (RELEASED[:-20], ":16: .*damaged"),
        ("version = 1", "not a tf-blackwell lock"),
    ],
    ids=range(6),
)
def test_a_bad_lock_is_named_and_left_alone(tmp_path, text, words):
    path = tmp_path / "images.lock"
    path.write_text(text)
    with pytest.raises(InputError, match=words), file.editing(path) as lock:
        lock.images.clear()
    assert path.read_text() == text


def test_the_matrix_and_lock_of_0_3_0_keep_their_pins_and_tags(tmp_path):
    for suffix in ("yaml", "lock"):
        shutil.copy(Path(__file__).with_name(f"released-0.3.0.{suffix}"), tmp_path / f"a.{suffix}")
    specs, before = load_matrix(tmp_path / "a.yaml"), file.read(tmp_path / "a.lock")
    # The dev flavor has gained packages. A build adds their pins, and changes no others.
    assert list(drift(before, specs)) == [
        "not locked: tensorflow===2.21.0 and 10 more for Python 3.11",
        "no row uses: tensorflow===2.21.0 and 4 more for Python 3.11",
    ]
    for spec in specs:
        Locks(tmp_path / "a.yaml", specs).plan(spec)
    after = file.read(tmp_path / "a.lock")
    assert [line for line in drift(after, specs) if line.startswith("not locked")] == []
    assert all(after.find(s.requirement_set).packages == s.packages for s in before.package_sets)
    assert (len(specs), specs[0].name) == (11, "2.21.0-cuda12.9-cudnn9.10-sm86-sm120")
    assert [spec.cudnn_release for spec in specs] == ["9.10.2.21"] * 10 + ["9.8.0.87"]


def test_format_2_opens_whole_and_its_checksums_hold():
    first, second = (file.read(Path(__file__).with_name(f"format-{n}.lock")) for n in (1, 2))
    assert (second.format_version, second.images) == (2, first.images)
    assert second.package_sets == [found.sealed() for found in first.package_sets]
