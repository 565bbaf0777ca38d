"""What `fix` prints. The whole command runs with no network, on a TensorFlow of a few kilobytes."""

import re
import shutil
import subprocess

import pytest

from support import environments, nvidia, packages, processes
from support.environments import add, snapshot
from support.linked import library
from tf_blackwell.core.console import details_hidden
from tf_blackwell.core.rules import finding, rules
from tf_blackwell.matrix import compatibility
from tf_blackwell.repair import summary
from tf_blackwell.repair.plan import Change
from tf_blackwell.runtime.selftest.report import CheckResult, Device, Report, Run

CUDA = compatibility.runtime_packages("2.21.0", "12.9.1", "9.26.1.1")
CARD = Device("GPU-1", "RTX 5090", "12.0")
LABELS = {"tensorflow": "2.21.0", "compute-capabilities": "12.0", "kernels": "12.0=native"}


def offline(*arguments):
    command = ["unshare", "--map-root-user", "--net", *processes.COMMAND, *arguments]
    return subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def test_a_whole_fix_with_no_network_and_a_failed_test(prefix, tmp_path, monkeypatch):
    # No lock has this release, as none has Python 3.12.
    add(
        prefix,
        {"tensorflow": "2.31.0"} | compatibility.runtime_packages("2.31.0", "12.9.1", "9.26.1.1"),
    )
    environments.cache_tools_for_fix(prefix)
    kernels = library([nvidia.generated()])
    (wheels := tmp_path / "wheels").mkdir()
    (prefix / "pip.conf").write_text(f"[install]\nno-index = yes\nfind-links = {wheels}\n")
    monkeypatch.delenv("PIP_FIND_LINKS", raising=False)
    before, fix = snapshot(prefix), ["fix", "--cc=12.0", "--cpu"]

    missing = offline(*fix)
    assert (missing.returncode, snapshot(prefix)) == (3, before)
    assert re.search(
        r"pip download --no-deps .* tensorflow==2.31.0 nvidia-cuda-nvcc", missing.stdout
    )

    packages.write_wheel(wheels, kernels, "2.31.0")
    failed = offline(*fix)
    assert failed.returncode == 1, failed.stdout
    assert re.findall(r"(?m)^==> (\w+)", failed.stdout) == ["Downloading", "Installing", "Testing"]
    assert re.search(r"This downloads about \d+ MB, and takes roughly", failed.stdout)
    assert re.search(r"(?m)^Not fixed. The check libraries failed on CPU", failed.stdout)
    assert failed.stdout.endswith("To undo: tf-blackwell fix --undo\n")
    assert len(failed.stdout.splitlines()) <= 25
    verbose = offline(*fix, "--verbose").stdout
    assert re.search(
        r"(?s)# requirements.txt\n--find-links wheels\ntensorflow.*\nlibraries +failed", verbose
    )
    assert not re.search(r"the image|Run `tf-blackwell fix", failed.stdout + verbose)

    shutil.rmtree(wheels)
    assert (offline("fix", "--undo").returncode, snapshot(prefix)) == (0, before)


def test_the_line_is_printed_where_no_pin_is_added(prefix, cli, monkeypatch):
    add(prefix, {"tensorflow": "2.21.0"} | CUDA)
    fix = ["fix", "--cc=12.0", "--cpu", "--dry-run"]
    assert "pip.conf gains the constraint tensorflow==2.21.0." in cli(*fix).stdout
    monkeypatch.setenv("PIP_CONSTRAINT", "mine.txt")
    assert re.search(r"No pin is added, as pip has constr.* tensorflow==2.21.0\n", cli(*fix).stdout)


def test_a_long_plan_names_every_package_in_a_few_lines():
    changes = [Change("tensorflow", None, "2.21.0"), Change("keras-nightly", "3", None)]
    changes += [Change(name, "1", "2") for name in CUDA]
    changes += [Change(f"package-{number}", None, "1") for number in range(35)]
    with details_hidden(True):
        printed = summary.changes(changes)
    assert {change.name for change in changes} < set(printed.split())
    assert len(printed.splitlines()) <= 12
    assert len(summary.changes(changes).splitlines()) == len(changes) + 1


def answer(*runs, has_gpus=True, labels=LABELS):
    with details_hidden(True):
        return summary.answer(Report("now", labels, list(runs)), has_gpus)


def test_the_answer_says_what_was_tested_on_which_card():
    passed = [
        CheckResult("a", "passed", 1),
        CheckResult("b", "passed", 1),
        CheckResult("c", "skipped", 0),
    ]
    assert (
        answer(Run(CARD, passed)) == "Fixed. TensorFlow 2.21.0 passed 2 checks on RTX 5090 (12.0)."
    )
    assert answer(Run(None, passed), has_gpus=False).startswith("Fixed, but not tested on a GPU.")
    assert answer(
        Run(CARD, [CheckResult("memory", "busy", 1, "it is full")]), Run(None, passed)
    ) == (
        "Installed, but no GPU could be used. TensorFlow 2.21.0 passed 2 checks on CPU.\n"
        "RTX 5090 (12.0) was not tested: it is full"
    )
    both = LABELS | {"compute-capabilities": "9.0,12.0", "kernels": "9.0=native,12.0=native"}
    assert "\n9.0: unverified" in answer(Run(CARD, passed), labels=both)


@pytest.mark.parametrize("rule", [name for name in rules() if not name.startswith("fix-")])
def test_no_advice_is_to_run_fix_or_is_about_the_image(rule):
    check = CheckResult("start", "failed", 1, "it broke", findings=[finding(rule, "a line")])
    printed = " ".join(answer(Run(CARD, [check])).split())
    assert f"[{rule}]" in printed
    assert not re.search(r"tf-blackwell fix|make fix|the image", printed)
