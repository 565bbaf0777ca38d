import html
import io
import json
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tf_blackwell.core import phrases
from tf_blackwell.core.logs import diagnose
from tf_blackwell.core.rules import rules
from tf_blackwell.doctor import page
from tf_blackwell.host import resources

LOCKED = "W wrappers.cc:40] 'cuModuleLoadData(&module, data)' failed with 'CUDA_ERROR_INVALID_PTX'"
NOTICE = "CUDA kernels will be jit-compiled from PTX, which could take 30 minutes or longer."
LINES = {
    "arch-locked-ptx": [
        LOCKED,
        "InternalError: 'cuLaunchKernel(function, gridX, gridY, gridZ, blockX, blockY, blockZ, 0, "
        "reinterpret_cast<CUstream>(stream), params, nullptr)' failed with "
        "'CUDA_ERROR_INVALID_HANDLE' [Op:Mul] name:",
    ],
    "no-kernel-image": ["Status: no kernel image is available for execution on the device"],
    "ptx-version-abort": ["LLVM ERROR: PTX version 8.5 does not support target 'sm_100a'."],
    "ptxas-too-old": [
        "ptxas fatal   : Value 'sm_120' is not defined for option 'gpu-name'",
        "INTERNAL: Autotuner could not compile any configs for HLO: %gemm_fusion_dot.7",
    ],
    "ptxas-missing": ["UNAVAILABLE: No PTX compilation provider is available."],
    "libdevice-missing": [
        "error: libdevice not found at ./libdevice.10.bc",
        "UnknownError: JIT compilation failed. [Op:Rsqrt]",
    ],
    "gpu-libraries-missing": [
        "Could not find cuda drivers on your machine\nSkipping registering GPU devices...",
        "dlerror: libcusolver.so.11: cannot open shared object file: No such file or directory",
    ],
    "cudnn-too-old": [
        "Loaded runtime CuDNN library: 9.1.0 but source was compiled with: 9.3.0.",
        "Autotuner could not find any supported configs for HLO: %cudnn-conv-bw-filter.2 = (f32",
    ],
    "gpu-memory-full": [
        "failed call to cuDevicePrimaryCtxRetain: CUDA_ERROR_OUT_OF_MEMORY: out of memory",
        "device CUDA:1 not supported by XLA service",
    ],
    "no-visible-device": [
        "failed call to cuInit: INTERNAL: CUDA error: Failed call to cuInit: UNKNOWN ERROR (303)",
        "failed call to cuInit: CUDA_ERROR_NO_DEVICE: no CUDA-capable device is detected",
        "Num GPUs Available:  0",
    ],
    "mixed-gpu-models": ['executable is built for device CUDA:0 of type "A"; cannot run it'],
    "container-toolkit-missing": [
        'could not select device driver "nvidia" with capabilities: [[gpu]]',
        "CDI device injection failed: unresolvable CDI devices nvidia.com/gpu=all",
    ],
    "container-lost-gpu": ["CUDA_ERROR_NO_DEVICE\nFailed to initialize NVML: Unknown Error"],
    "driver-mismatch": [
        "CUDA_ERROR_NO_DEVICE\nkernel version 570.86.16 does not match DSO version 575.51.3",
        "NVRM: API mismatch: the client has the version 575.51.03, but",
    ],
    "driver-missing": ["it couldn't communicate with the NVIDIA driver."],
    "driver-hung": ["NVRM: Xid (PCI:0000:01:00): 79, GPU has fallen off the bus."],
    "gpu-unreadable": ["Unable to determine the device handle for GPU1: Unknown Error"],
    "driver-too-old": ["requirement error: unsatisfied condition: cuda>=12.9, please update"],
    "docker-unavailable": ["Cannot connect to the Docker daemon at unix:///run/docker.sock."],
    "open-kernel-module-required": [
        "[  5.1] NVRM: installed in this system requires use of the NVIDIA open kernel modules.",
        "$ nvidia-smi\nNo devices were found",
    ],
    "wsl-toolkit-too-old": ["failed call to cuInit: CUDA_ERROR_NOT_FOUND: named symbol not found"],
    "keras3-with-transformers": ["ModuleNotFoundError: No module named 'tf_keras'"],
    "fix-moved": [
        "ERROR: Could not open requirements file: [Errno 2] No such file or directory: "
        "'/home/me/old/.venv/share/tf-blackwell/constraints.txt'"
    ],
    "mixed-keras-versions": [
        "ValueError: Could not interpret optimizer identifier: <keras.src.optimizers.adam.Adam "
        "object at 0x7f3a2c1d5e10>"
    ],
    "transformers-without-tf": [
        "ImportError: cannot import name 'TFAutoModelForSeq2SeqLM' from 'transformers' (/x.py)",
        "TypeError: 'builtins.safe_open' object is not iterable",
    ],
    "native-windows": [
        "dlerror: cudnn64_8.dll not found\nSkipping registering GPU devices...",
        "TensorFlow GPU support is not available on native Windows for TensorFlow >= 2.11.",
        "ERROR: No matching distribution found for nvidia-nccl-cu12==2.23.4",
        "ImportError: DLL load failed while importing _pywrap_tensorflow_internal",
    ],
    "wsl-no-gpu": [
        "initialization error: WSL environment detected but no adapters were found",
        "CUDA_ERROR_NO_DEVICE\nFailed to initialize NVML: GPU access blocked by the operating "
        "system",
    ],
    "cuda-init-failed": [
        "Failed call to cuInit: CUDA_ERROR_UNKNOWN: unknown error\nNum GPUs Available: 0",
        "operation cuInit(0) failed: CUDA_ERROR_UNKNOWN",
    ],
    "fabric-manager-missing": [
        "failed call to cuInit: CUDA_ERROR_SYSTEM_NOT_READY",
        "Error 802: system not yet initialized",
    ],
    "other-framework": [
        "RuntimeError: CUDA error: no kernel image is available for execution on the device",
        "CUDA capability sm_120 is not compatible with the current PyTorch installation.",
        "jax.errors.JaxRuntimeError: INTERNAL: no kernel image is available for execution",
    ],
    "cudnn-rnn-failed": [
        "Failed to call DoRnnForward with model config: [rnn_mode",
        "Failed to call ThenRnnBackward with model config: [rnn_mode",
    ],
    "llvm-clash": [
        "LLVM ERROR: inconsistency in registered CommandLine options",
        'Fatal Python error: Segmentation fault\n  File "/env/triton/knobs.py", line 9 in <module>',
    ],
    "shared-libraries-clash": ["RuntimeError: tf-blackwell: torch needs cuDNN 9.30, but this"],
    "jit-warning": [NOTICE],
}
HARMLESS = """\
I port.cc:153] oneDNN custom operations are on. You may see slightly different numerical results.
I cudart_stub.cc:31] Could not find cuda drivers on your machine, GPU will not be used.
E cuda_dnn.cc:8579] Unable to register cuDNN factory: Attempting to register factory for cuDNN
I cpu_feature_guard.cc:210] This TensorFlow binary is optimized to use available CPU instructions.
W Could not load dynamic library 'libnvinfer.so.7': cannot open shared object file
I gpu_device.cc:2020] Created device /job:localhost/replica:0/task:0/device:GPU:0 with 9000 MB
E cuda_timer.cc:86] Delay kernel timed out: measured time has sub-optimal accuracy.
ptxas warning : Registers are spilled to local memory in function 'gemm_fusion_dot'
"""
CASES = [(name, line) for name, lines in LINES.items() for line in lines]


def causes(log):
    return [
        found.id for found in diagnose(io.BytesIO(log if isinstance(log, bytes) else log.encode()))
    ]


def wrapped(text, width, prefix):
    pieces = (line[i : i + width] for line in text.splitlines() for i in range(0, len(line), width))
    return "".join(f"{prefix}{piece}\r\n" for piece in pieces)


def test_every_rule_has_a_case_and_refers_to_rules():
    assert LINES.keys() == rules().keys() - {
        "unknown-failure",
        "fix-replaced",
        "fix-hides-constraints",
    }
    assert rules().keys() >= {name for rule in rules().values() for name in rule.explained_by}


@pytest.mark.parametrize(("name", "line"), CASES)
def test_each_kind_as_it_arrives(name, line):
    for mangled in (
        line,
        line.replace("'", "\u2019").replace('"', "\u201d").replace(" ", "\xa0"),
        line.replace("<CUstream>", "").replace("_", "\\_"),
        "".join(f"\x1b[0;31m{word}\x1b[0m " for word in line.split(" ")),
        json.dumps(wrapped(f"\x1b[1m{line}", 500, "")),
        html.escape(line),
        line.encode("utf-16"),
    ):
        assert causes(mangled) == [name], mangled


PREFIXES = [
    "",
    "> ",
    "train-1  | ",
    "#12 3.456 ",
    "2026-01-02T03:04:05.6Z ",
    "[I 10:00:00.000 ServerApp] ",
]


@given(st.sampled_from(CASES), st.integers(20, 90), st.sampled_from(PREFIXES))
def test_wrapping_anywhere_behind_any_prefix(case, width, prefix):
    assert causes(wrapped(case[1], width, prefix)) == [case[0]]


def test_harmless_lines_are_not_blamed():
    assert causes(HARMLESS) == []
    assert causes(f"{HARMLESS}{NOTICE}\n{LOCKED}") == ["arch-locked-ptx"]
    assert causes("CUDA_ERROR_OUT_OF_MEMORY\nOOM when allocating tensor with shape[9,9]") == []


def test_a_symptom_gives_way_to_a_sign_and_the_host_comes_first():
    follows = LINES["arch-locked-ptx"][1]
    assert causes(f"{follows}\nCUDA_ERROR_NO_BINARY_FOR_GPU") == ["no-kernel-image"]
    assert causes(f"{LOCKED}\n{LINES['driver-mismatch'][1]}") == [
        "driver-mismatch",
        "arch-locked-ptx",
    ]


@pytest.mark.parametrize("before", [-9000, -70, -1, 0, 70])
def test_the_line_is_found_across_blocks(before):
    padding = phrases._BLOCK + before
    (found,) = diagnose(io.BytesIO(b"\n" * padding + LOCKED.encode() + b"\nmore"))
    assert found.evidence == f"line {padding + 1}: {LOCKED}"


def test_memory_does_not_grow_with_a_log_that_is_one_line(tmp_path):
    (tmp_path / "log").write_bytes(
        b"\r1/9 \x1b[32m=====>\x1b[0m 4ms/step - loss: 0.1" * 400_000 + LOCKED.encode()
    )
    tracemalloc.start()
    with (tmp_path / "log").open("rb") as log:
        (found,) = diagnose(log)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < (tmp_path / "log").stat().st_size
    assert len(found.evidence) < 400


@given(st.binary(), st.binary())
def test_any_bytes_around_a_sign(before, after):
    # Hypothesis also draws constants from the source, which can be signs themselves.
    findings = diagnose(io.BytesIO(before + b"\n\n: CUDA_ERROR_INVALID_PTX \n" + after))
    assert any("CUDA_ERROR_INVALID_PTX" in found.evidence for found in findings)
    assert all(found.evidence.isprintable() for found in findings)


def test_evidence_hides_a_password():
    (found,) = diagnose(io.BytesIO(f"https://me:secret@host/{'x' * 90} {LOCKED[-40:]}".encode()))
    assert "secret" not in found.evidence


def test_the_command(cli):
    result = cli("doctor", "--log", "-", "--json", input=LOCKED)
    (found,) = json.loads(result.stdout)["findings"]
    assert (result.exit_code, found["id"], found["severity"]) == (1, "arch-locked-ptx", "error")
    assert "make build CC=12.0" in found["fix"]
    for log in (HARMLESS, NOTICE):
        result = cli("doctor", "--log", "-", input=log)
        assert result.exit_code == 0
        assert "No failure that doctor knows" in result.stdout


def test_the_troubleshooting_page_is_up_to_date():
    assert (resources.MATRIX.parent / "docs/using/troubleshooting.md").read_text() == page.page()
