import json
from contextlib import closing
from pathlib import Path

import pytest

from support.driver import LABELS
from tf_blackwell.core.capability import Capability
from tf_blackwell.runtime.selftest.check import Target
from tf_blackwell.runtime.selftest.manifest import Manifest
from tf_blackwell.runtime.selftest.supervisor import Check, Supervisor


def run(*names, timeout=120):
    with closing(Supervisor(Target(Manifest(LABELS, {}, {}), None), [], timeout)) as supervisor:
        return [supervisor.run(Check(name, f"support.checks:{name}", "one")) for name in names]


@pytest.mark.parametrize(
    ("name", "detail", "causes"),
    [
        ("aborts", "the process died: Aborted", ["ptx-version-abort"]),
        ("segfaults", "the process died: Segmentation fault", []),
        ("exits", "the process exited with 0", []),
        ("raises", "RuntimeError: 'cuModuleLoadData", ["arch-locked-ptx"]),
    ],
)
def test_a_failure_costs_one_check(name, detail, causes):
    before, failed, after = run("passes", name, "passes")
    assert [before.status, failed.status, after.status] == ["passed", "failed", "passed"]
    assert failed.detail.startswith(detail)
    assert [found.id for found in failed.findings] == causes
    assert "chatter" not in failed.log
    assert name == "exits" or f"in {name}" in failed.log
    assert before.detail != after.detail


def test_a_wrong_number_does_not_cost_the_worker():
    before, failed, after = run("passes", "miscalculates", "passes")
    assert (failed.status, failed.detail) == ("failed", "the sum is wrong")
    assert before.detail == after.detail


@pytest.mark.parametrize(
    ("gpu", "name", "status"),
    [
        (None, "passes", "skipped"),
        (None, "miscalculates", "failed"),
        (Capability(12, 0), "passes", "passed"),
    ],
)
def test_a_check_of_a_gpu_library_cannot_pass_on_cpu(gpu, name, status):
    with closing(Supervisor(Target(Manifest(LABELS, {}, {}), gpu), [], 120)) as supervisor:
        result = supervisor.run(Check(name, f"support.checks:{name}", "one", gpu_subject="cuBLAS"))
    assert result.status == status


def test_a_hang_is_ended():
    (hung,) = run("hangs", timeout=0.5)
    assert (hung.status, hung.detail) == ("failed", "it hung for 0.5 seconds")


def test_checks_share_a_worker_which_does_not_outlive_them():
    first, second = run("passes", "passes")
    assert first.detail == second.detail
    assert not Path("/proc", first.detail.split()[0]).exists()


def test_no_check_sees_what_an_earlier_run_compiled(monkeypatch):
    users = {
        "TF_BLACKWELL_KERNEL_CACHE": "/earlier",
        "TF_JIT_CACHE_DIR": "/earlier",
        "CUDA_CACHE_PATH": "/earlier",
        "XLA_FLAGS": "--xla_gpu_per_fusion_autotune_cache_dir='/earlier x' --xla_kept=1",
        "TF_XLA_FLAGS": "--tf_xla_persistent_cache_directory=/earlier",
    }
    for name, value in users.items():
        monkeypatch.setenv(name, value)

    def folders():
        with closing(Supervisor(Target(Manifest({}, {}, {}), None), None, 60)) as supervisor:
            for process in ("cold", "warm"):
                check = Check(process, "support.checks:shows_variables", process)
                seen = json.loads(supervisor.run(check).detail)
                assert "/earlier" not in str(seen)
                assert seen["XLA_FLAGS"] == "--xla_kept=1"
                yield seen["TF_BLACKWELL_KERNEL_CACHE"]

    (cold, warm), (next_run, _) = folders(), folders()
    assert cold == warm != next_run
