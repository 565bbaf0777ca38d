"""What doctor makes of a whole run: whether it crashed, whose it was, and whether it is text."""

import bz2
import gzip
import io
import json
import lzma
import random
import subprocess
import sys
import zipfile

import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st

from tf_blackwell.core.logs import diagnose, diagnose_run
from tf_blackwell.core.rules import rules
from tf_blackwell.runtime.startup.at_import import cudnn

NOTICE = "CUDA kernels will be jit-compiled from PTX, which could take 30 minutes or longer."
IMPORTED = "I tensorflow/core/util/port.cc:153] oneDNN custom operations are on."
CREATED = "Created device /job:localhost/replica:0/task:0/device:GPU:0 with 9000 MB memory"
STEP = "10/10 1s 4ms/step - loss: 0.1"
NO_LIBRARIES = "W gpu_device.cc:2344] Cannot dlopen some GPU libraries."
NO_IMAGE = "no kernel image is available for execution on the device"
TORCH_WARNS = "sm_120 is not compatible with the current PyTorch installation."
TORCH_FRAME = '  File "/env/lib/python3.12/site-packages/torch/nn/linear.py", line 3, in forward'
JAX_FRAME = '  File "/env/lib/python3.12/site-packages/jax/_src/compiler.py", line 3, in compile'
WINDOWS_FRAME = r'  File "D:\work\env\Lib\site-packages\keras\layer.py", line 3, in call'
CRASHES = [
    "Segmentation fault (core dumped)",
    "zsh: abort      python train.py",
    "Aborted",
    "Killed",
    "Illegal instruction",
    "Traceback (most recent call last):",
    "ValueError: shapes differ",
    "[rank0]: torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2 GiB",
    "E   AssertionError",
    "F0000 00:00:1.5      7 gemm.cc:12] No such layout",
    "2026-01-02 03:04:05.6: F tensorflow/core/x.cc:12] No such layout",
    "Check failed: a == b",
    "LLVM ERROR: Cannot select",
    "failed to synchronize: CUDA_ERROR_ILLEGAL_ADDRESS",
    "failed to create cublas handle: CUBLAS_STATUS_NOT_INITIALIZED",
    "Autotuner could not find any supported configs for HLO: %gemm_fusion_dot",
    "The kernel appears to have died. It will restart automatically.",
    "train-1 exited with code 139",
    "Process finished with exit code -1073740791 (0xC0000409)",
]


def findings(*lines):
    return diagnose_run(io.BytesIO("\n".join(lines).encode()))


def errors(*lines):
    return [found.id for found in findings(*lines) if found.severity == "error"]


@pytest.mark.parametrize("crash", CRASHES)
@pytest.mark.parametrize("before", ["", NOTICE, f"{CREATED}\n{STEP}"])
def test_a_crash_that_no_rule_explains_is_an_error_for_the_command_only(before, crash):
    (found,) = findings(before, crash)
    assert (found.id, found.severity) == ("unknown-failure", "error")
    assert crash.split()[-1] in found.evidence
    assert all(f.id == "jit-warning" for f in diagnose(io.BytesIO(f"{before}\n{crash}".encode())))


def test_the_most_telling_line_is_quoted():
    log = ["Traceback (most recent call last):", "KeyError: 1", "TypeError: bad", "Aborted"]
    assert findings(*log)[0].evidence == "line 3: TypeError: bad"
    assert findings("Check failed: ok", *log)[0].evidence == "line 1: Check failed: ok"


def test_running_on_cpu_explains_only_a_crash_for_lack_of_a_gpu():
    assert errors(NO_LIBRARIES, "IndexError: list index out of range") == ["gpu-libraries-missing"]
    assert errors(NO_LIBRARIES, CRASHES[0]) == ["gpu-libraries-missing", "unknown-failure"]
    assert errors("Could not find cuda drivers on your machine", CRASHES[0]) == ["unknown-failure"]


@pytest.mark.parametrize(
    "lines",
    [
        ["Cannot dlopen some TensorRT libraries. Please make sure the missing libraries "
         "mentioned above are installed properly."],
        ["E0000 00:00:1.5 7 cuda_dnn.cc:8310] Unable to register cuDNN factory"],
        ["AttributeError: 'MessageFactory' object has no attribute 'GetPrototype'"],
        ["Local rendezvous is aborting with status: OUT_OF_RANGE: End of sequence"],
        ["Mean Squared Error: 0.25", "multi_GPU: False", "GPUs: 0", "0 jobs killed"],
        ["Could not find cuda drivers on your machine", "Num GPUs Available:  1"],
        ["libcudnn.so.9: cannot open shared object file", "name='/physical_device:GPU:0'"],
        [CREATED, "failed call to cuInit: CUDA_ERROR_NO_DEVICE"],
        [CREATED, "failed to allocate 9GiB: CUDA_ERROR_OUT_OF_MEMORY: out of memory", STEP],
        [CREATED, "Can't find libdevice directory", STEP],
        [TORCH_WARNS, CREATED, STEP],
        [NOTICE, CREATED, STEP, "Process finished with exit code 0"],
    ],
)  # fmt: skip
def test_a_run_that_works_has_no_error(lines):
    assert errors(*lines) == []


@pytest.mark.parametrize(
    "none",
    ["Num GPUs Available: 0", "GPUs: []", ">>> tf.config.list_physical_devices('GPU')\n[]"],
)
def test_a_specific_cause_outranks_an_empty_list(none):
    assert errors(none) == ["no-visible-device"]
    assert errors(none, "libcusolver.so.11: cannot open shared object file") == [
        "gpu-libraries-missing"
    ]
    assert errors(none, "No devices were found") == ["open-kernel-module-required"]
    assert errors(r"PS C:\work> python gpus.py", none) == ["native-windows"]


@pytest.mark.parametrize(
    "linux",
    [
        r"PS C:\Users\me> wsl",
        r"C:\Users\me>docker run --rm tf",
        "C:\\Users\\me>run.bat\n/mnt/c/Users/me/train.py",
        "C:\\Users\\me>run.bat\nme@pc:~$ python train.py",
    ],
)
def test_linux_inside_windows_is_not_native_windows(linux):
    assert errors(linux, "Num GPUs Available: 0") == ["no-visible-device"]
    assert errors(linux, "CUDA_ERROR_INVALID_PTX") == ["arch-locked-ptx"]


def test_a_package_that_pip_lacks_on_another_system_is_not_blamed_on_windows():
    missing = "No matching distribution found for nvidia-nccl-cu12"
    assert errors("Using cached six-1.0-py3-none-macosx_12_0_arm64.whl", missing) == [
        "unknown-failure"
    ]


@pytest.mark.parametrize("frame", [TORCH_FRAME, JAX_FRAME, WINDOWS_FRAME])
def test_nobody_else_is_sent_to_build_an_image(frame):
    for rule in rules().values():
        for phrase in (*rule.signs, *rule.symptoms):
            if frame == WINDOWS_FRAME and ".so" in phrase:  # Only Linux prints that.
                continue
            for found in findings(IMPORTED, frame, phrase):
                for ours in ("make build", "make wheel", "make doctor", "from this project"):
                    assert ours not in found.fix, phrase


def test_a_log_with_both_frameworks_blames_the_one_that_failed():
    torch_fails = f"RuntimeError: CUDA error: {NO_IMAGE}"
    tensorflow_fails = f"InternalError: {NO_IMAGE} [Op:Mul]"
    assert errors(IMPORTED, NO_LIBRARIES, NOTICE, TORCH_FRAME, torch_fails) == ["other-framework"]
    assert errors(TORCH_WARNS, tensorflow_fails) == ["no-kernel-image", "other-framework"]
    assert errors("(torch) $ python train.py", IMPORTED, NO_IMAGE) == ["no-kernel-image"]
    assert errors(f"CUDA error (xformers/launch.h:1): {NO_IMAGE}") == ["other-framework"]
    assert errors(JAX_FRAME, "ptxas does not support CC 12.0") == ["ptxas-too-old"]


def test_a_bad_handle_is_not_blamed_on_locked_ptx_in_a_release_that_has_none():
    notice = "not built with CUDA kernel binaries compatible with compute capability 12.0"
    assert errors(f"{notice}. {NOTICE}", "CUDA_ERROR_INVALID_HANDLE") == ["arch-locked-ptx"]
    assert errors(f"{notice}a. {NOTICE}", "CUDA_ERROR_INVALID_HANDLE") == ["unknown-failure"]


def test_the_start_up_codes_own_stop_is_known(monkeypatch, capfd):
    monkeypatch.delenv("TF_BLACKWELL_ANY_LIBRARIES", raising=False)
    with pytest.raises(RuntimeError) as stop:
        cudnn._complain("Any complaint", stop=True)
    assert errors(str(stop.value)) == ["shared-libraries-clash"]
    monkeypatch.setenv("TF_BLACKWELL_ANY_LIBRARIES", "1")
    cudnn._complain("Any complaint", stop=True)
    notice = capfd.readouterr().err
    assert (notice, errors(notice)) == ("tf-blackwell: Any complaint.\n", [])


@given(st.lists(st.sampled_from([*CRASHES, NOTICE, CREATED, STEP, TORCH_FRAME, WINDOWS_FRAME])))
def test_no_other_line_hides_a_crash(lines):
    assert errors(*lines, CRASHES[0])


def test_the_command_fails_on_an_unknown_crash(cli):
    result = cli("doctor", "--log", "-", "--json", input=f"{NOTICE}\n{CRASHES[0]}")
    (found,) = json.loads(result.stdout)["findings"]
    assert (result.exit_code, found["id"]) == (1, "unknown-failure")


def zipped(data):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        archive.writestr("log", data)
    return packed.getvalue()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "2>&1"),
        (b" \r\n\t\n", "is empty"),
        ("\r\n".encode("utf-16"), "is empty"),
        (gzip.compress(b"Aborted", mtime=0), "gzip -dc"),
        (bz2.compress(b"Aborted"), "bzip2 -dc"),
        (lzma.compress(b"Aborted"), "xz -dc"),
        (zstandard.compress(b"Aborted"), "zstd -dc"),
        (zipped(b"Aborted"), "unzip -p"),
        (b"\x89PNG\r\n\x1a\n", "a picture"),
        (random.Random(0).randbytes(5000), "binary data"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_holds_no_text_is_refused(cli, tmp_path, content, cause):
    (tmp_path / "log").write_bytes(content)
    for result in (
        cli("doctor", "--log", tmp_path / "log"),
        cli("doctor", "--log=-", input=content),
    ):
        assert (result.exit_code, cause in result.stderr) == (2, True)


def test_a_progress_bar_that_powershell_saved_is_text(cli):
    assert cli("doctor", "--log=-", input=("\u2501" * 40 + STEP).encode("utf-16")).exit_code == 0


def test_a_closed_standard_input_is_refused():
    command = ["sh", "-c", '"$0" -m tf_blackwell doctor --log - <&-', sys.executable]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)
    assert (result.returncode, "Standard input is closed" in result.stderr) == (2, True)
