"""What every image must do on the stand-in device, whichever its row."""

import json
from pathlib import Path

from support.stand_in import NO_PTX, cards

HOME = "/opt/tf-blackwell"
WITHOUT_NUMBERS = [
    "memory",
    "audit",
    "kernel-load",
    "libraries",
    "ptxas",
    "libdevice",
    "tensorflow",
]
WRONG_NUMBER = (
    "differs from the reference",
    "the loss went from",
    "did not change",
    "the weights changed",
    "the accuracy on",
)


def assert_trains(device, engine, image, capability, helpers=()):
    """Train with XLA_FLAGS overwritten, as users do.

    PTX compilation is off, unless XLA has `helpers`: kernels that it holds only as PTX text.
    """
    command = ["python", "/programs/train.py", "dense", "attention"]
    variables = ({} if helpers else NO_PTX) | {"XLA_FLAGS": ""}
    run = device.in_image(engine, image, command, cards(capability), variables).succeeded()
    assert run.stdout.splitlines() == ["dense GPU XLA float32", "attention GPU XLA float16"]
    assert run.events("ptx") == [[name] for name in helpers]
    assert run.loads.total() == run.loads["native"] + len(helpers)
    assert run.native_origins == {"fatbin", "cuda-c++", "cubin"}
    assert all(Path(path).is_relative_to(f"{HOME}/cuda") for _, path in run.events("call"))
    assert {"cudaLaunchKernel", "cublasCreate_v2"} <= {name for name, _ in run.events("call")}
    assert "30 minutes" not in run.stderr
    assert not any(name.startswith("gemm_fusion") for name in run.kernels)
    assert "tf-blackwell:" not in run.stderr
    return run


def assert_self_test_fails_on_numbers_alone(device, engine, image, capability):
    """The device computes nothing, so each check must get as far as comparing, and fail there."""
    run = device.in_image(engine, image, ["tf-selftest", "--json"], cards(capability), NO_PTX)
    report = json.loads(run.stdout)
    assert (run.exit_code, report["verdict"], report["verified_capabilities"]) == (1, "failed", [])
    (checks,) = ({c["name"]: c for c in each["checks"]} for each in report["runs"])
    assert [name for name, c in checks.items() if c["status"] != "failed"] == WITHOUT_NUMBERS
    assert {checks[name]["status"] for name in WITHOUT_NUMBERS} == {"passed"}
    failed = [c for c in checks.values() if c["status"] == "failed"]
    unexpected = [check for check in failed if not _got_a_wrong_number(check)]
    assert not unexpected, "\n".join(f"{c['name']}: {c['detail']}\n{c['log']}" for c in unexpected)
    assert run.loads.keys() == {"native"}
    called = {name for name, _ in run.events("call")}
    assert {"cudnnBackendExecute", "cudnnRNNForward", "cusolverDnDpotrfBatched"} - called == set()
    return checks


def _got_a_wrong_number(check):
    # T5's graph has the GPU compute shapes and bounds, so a wrong number can stop it.
    wrong_shape = check["detail"].startswith(("InvalidArgumentError", "ResourceExhaustedError"))
    stopped = check["name"] == "t5" and wrong_shape
    return stopped or any(words in check["detail"] for words in WRONG_NUMBER)
