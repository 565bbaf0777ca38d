"""`fix --undo`, after the user has gone on working in the environment."""

import re
import shlex
import shutil

from support import environments
from support.environments import snapshot, write_wheel
from support.fixed import OURS

CUDNN = "nvidia-cudnn-cu12"


def test_it_lists_its_changes_and_a_dry_run_makes_none(environment, undo):
    before = snapshot(environment.prefix)
    environment.fix()
    fixed, planned = snapshot(environment.prefix), undo("--dry-run")
    assert re.search(rf"{CUDNN} +9.26 +9.3\n", planned)
    assert re.search(r"keras-nightly +- +3.0\n", planned)
    assert snapshot(environment.prefix) == fixed
    assert undo() == f"{planned}Restored {environment.prefix}.\n"
    assert snapshot(environment.prefix) == before


def test_it_restores_what_the_user_installed_over_an_earlier_fix(environment, undo):
    environment.fix()
    environment.add("tensorflow", "2.22.1", ["tensorflow/__init__.py"])
    environment.fix()
    undo()
    assert (environment.site / "tensorflow/__init__.py").read_text() == "# 2.22.1"


def test_without_its_backup_it_refuses_with_the_command_that_restores(environment, undo):
    environment.fix()
    shutil.rmtree(environment.transaction.backups)
    # A later fix must not pass off our own wheel as what was there before.
    environment.fix()
    fixed, refusal = snapshot(environment.prefix), undo(status=2)
    assert snapshot(environment.prefix) == fixed
    _, *command = shlex.split(refusal.splitlines()[-1])
    assert command[-3:] == ["keras-nightly===3.0", "tensorflow===2.21.0", f"{CUDNN}===9.3"]
    for name, version in (word.split("===") for word in command[-3:]):
        write_wheel(environment.wheels, name, version)
    environments.uv(*command, "--no-cache", "--no-index", f"--find-links={environment.wheels}")
    undo()
    assert [*map(environment.version, ["tensorflow", CUDNN, "nvidia-cufft-cu12"])] == [
        "2.21.0",
        "9.3",
        None,
    ]


def test_a_backup_that_lacks_a_file_is_not_restored(environment, undo):
    environment.fix()
    for cache in list(environment.transaction.backups.rglob("__pycache__")):
        shutil.rmtree(cache)
    undo("--dry-run")
    next(environment.transaction.backups.rglob("lib.so")).unlink()
    assert undo(status=2).endswith(f"--no-deps {CUDNN}===9.3\n")


def test_what_a_later_package_needs_stays_and_is_named(environment, undo):
    environment.fix()
    environment.add("toolkit", "1", requires=[f"{CUDNN}>=9.20; extra == 'dnn'"])
    environment.add("mine", "1", requires=["toolkit[dnn]", "keras", "tensorflow"])
    printed = undo()
    assert f"{CUDNN} stays as it is, as toolkit needs {CUDNN}>=9.20." in printed
    assert "keras stays as it is, as mine needs it." in printed
    assert [*map(environment.version, ["tensorflow", CUDNN, "keras"])] == ["2.21.0", "9.26", "3.15"]
    assert (environment.site / "keras/__init__.py").read_text() == "# 3.15"


def test_cuda_stays_for_a_tensorflow_that_the_user_has_installed_since(environment, undo):
    environment.fix()
    environment.add("tensorflow", "2.22.1", requires=[f"{CUDNN}>=9.10; extra == 'and-cuda'"])
    assert "tensorflow stays as it is, as it has been replaced" in undo()
    assert [*map(environment.version, ["tensorflow", CUDNN])] == ["2.22.1", "9.26"]


def test_a_cudnn_that_torch_has_overwritten_is_left_to_torch(environment, undo):
    environment.fix()
    environment.add("nvidia-cudnn-cu13", "9.28", ["nvidia/cudnn/lib.so"])
    assert f"{CUDNN} stays" in undo()
    assert (environment.site / "nvidia/cudnn/lib.so").read_text() == "# 9.28"


def test_an_added_tensorflow_stays_until_nothing_needs_it(environment, undo):
    environments.pip(environment.python, "uninstall", "--yes", "tensorflow")
    before = snapshot(environment.prefix)
    environment.fix()
    environment.add("tf-keras", "2.21", requires=["tensorflow"])
    assert "tensorflow stays, with all that it needs, as tf_keras needs it" in undo()
    assert (environment.version(), environment.conf.exists()) == (OURS, False)
    environments.pip(environment.python, "uninstall", "--yes", "tf-keras")
    undo()
    (environment.prefix / ".lock").unlink(missing_ok=True)  # The user's uv left it.
    assert snapshot(environment.prefix) == before
