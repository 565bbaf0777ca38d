"""What runs when TensorFlow is imported, beside real Triton, tensorflow-text, cuDNN and torch."""

import os
import subprocess
import sys

import pytest

from support import docker
from support.stand_in import NO_PTX, PROGRAMS, cards
from tf_blackwell.host import pip

STEPS = ["python", "/programs/steps.py"]
ORDER = "Begin the program with `import tensorflow` and then `import torch`"


def test_triton_and_tensorflow_text_load_in_either_order(engine, image):
    with docker.online(engine, image, volumes=[f"{PROGRAMS}:/programs:ro"]) as run:
        run("pip install --no-compile triton tensorflow-text")
        for steps in ("tensorflow triton text convolve", "triton text convolve"):
            printed = run(f"python /programs/steps.py {steps}")
            assert "[[b'a', b'b']]" in printed
            assert "convolved on CPU" in printed


def test_a_custom_op_that_is_not_linked_to_tensorflow_loads_as_on_stock(engine, image, tmp_path):
    source = "const char *TF_Version(void); const char *(*version)(void) = TF_Version;"
    compiler = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "op.so"]
    subprocess.run(compiler, input=source, text=True, check=True)
    script = """python -c 'import ctypes, tensorflow as tf
for _ in range(2):
    print(hasattr(ctypes.CDLL(None), "TF_Version"))
    tf.load_library("/op.so")'"""
    mounted = [f"{tmp_path / 'op.so'}:/op.so:ro"]
    assert docker.shell(engine, image, script, volumes=mounted, user="root") == "False\nTrue"


@pytest.fixture(scope="module")
def beside_old_cudnn(device, engine, image):
    old = pip.install_tools(["nvidia-cuda-nvcc-cu12==12.5.82", "nvidia-cudnn-cu12==9.1.0.70"])

    def run(*steps, **variables):
        options = {"volumes": [f"{old}:/other:ro"], "user": "root"}
        return device.in_image(engine, image, [*STEPS, *steps], cards("12.0"), variables, **options)

    return run


def test_a_bad_cudnn_stops_the_first_use_of_a_gpu(beside_old_cudnn):
    run = beside_old_cudnn("tensorflow", "other_cudnn", "convolve")
    complaint = run.stderr.splitlines()[-1]
    assert "own cuDNN is 9.26 for CUDA 12, but this process has cuDNN 9.1.0" in complaint
    assert "from /other/nvidia/cudnn/lib. 9.1 is too old for TensorFlow 2.21.0" in complaint
    assert (run.exit_code, run.kernels) == (1, set())


@pytest.mark.slow
def test_a_bad_cudnn_stops_a_session_but_not_work_on_the_cpu(beside_old_cudnn):
    assert "RuntimeError: tf-blackwell" in beside_old_cudnn("other_cudnn", "session").stderr
    on_cpu = beside_old_cudnn("other_cudnn", "hide_gpus", "convolve").succeeded()
    assert (on_cpu.stdout, "tf-blackwell:" in on_cpu.stderr) == ("convolved on CPU\n", False)
    allowed = beside_old_cudnn("other_cudnn", "session", TF_BLACKWELL_ANY_LIBRARIES="1")
    assert allowed.succeeded().stderr.count("tf-blackwell: TensorFlow's own cuDNN") == 1


@pytest.mark.slow
def test_a_card_with_no_native_code_is_told_so(device, engine, image):
    run = device.in_image(engine, image, [*STEPS, "convolve"], cards("10.0", "9.0")).succeeded()
    assert "capability 10.0a. Kernels are native on 7.x, 8.x, 12.x; others compile" in run.stderr
    assert "lacks native kernels for compute capability 9.0" in run.stderr
    assert run.loads["jit"]


# For each torch and each order of steps: what it prints, and the words of our notice, if any.
BESIDE_TORCH = {
    "torch==2.8.0": {
        "tensorflow torch convolve": ("torch has cuDNN 92601\nconvolved on GPU\n", []),
        "convolve torch": ("convolved on GPU\ntorch has cuDNN 92601\n", []),
        # This torch also makes the real cuBLAS and cuDNN global, and they cannot use the stand-in.
        "torch_first add": (
            "added on GPU\n",
            ["cuDNN is 9.26", "cuDNN 9.10.2", "3D convolutions", ORDER],
        ),
        "torch hide_gpus convolve": ("torch has cuDNN 91002\nconvolved on CPU\n", []),
    },
    "torch==2.16.0": {
        "tensorflow torch convolve": ("torch has cuDNN 92801\nconvolved on GPU\n", []),
        "convolve torch_on_cpu": ("convolved on GPU\ntorch ran\n", []),
        "torch_first convolve train": ("convolved on GPU\ntrained on GPU\n", []),
        "torch hide_gpus convolve": ("torch has cuDNN 92801\nconvolved on CPU\n", []),
    },
}


@pytest.fixture
def volume(engine):
    made = engine.client.volumes.create()
    yield made.name
    made.remove()


@pytest.mark.slow
@pytest.mark.parametrize("torch", BESIDE_TORCH)
def test_either_order_with_torch_works(device, engine, image, volume, torch, tmp_path):
    venv = [f"{volume}:/opt/venv/torch"]
    with docker.online(engine, image, volumes=venv, user="root") as run:
        run(f"pip install --no-cache-dir --no-compile --target /opt/venv/torch {torch}")
    variables = NO_PTX | {"PYTHONPATH": "/opt/venv/torch"}
    version = 12080 if torch == "torch==2.8.0" else 13000
    venv.append(f"{device.global_runtime(tmp_path, version)}:/runtime.so:ro")
    preloaded = {"LD_PRELOAD": "/device/redirect.so /runtime.so /device/libcuda.so.1"}
    for steps, (printed, words) in BESIDE_TORCH[torch].items():
        chosen = variables | (preloaded if steps.startswith("torch_first") else {})
        run = device.in_image(engine, image, [*STEPS, *steps.split()], cards("12.0"), chosen, venv)
        notices = [line for line in run.stderr.splitlines() if line.startswith("tf-blackwell:")]
        assert (run.succeeded().stdout, len(notices)) == (printed, bool(words))
        assert all(each in notices[0] for each in words), notices


@pytest.mark.slow
def test_the_wheel_in_a_venv(cli, device, room):
    """As the docs have it. Then torch replaces its cuDNN, and the message mends that."""
    wheel = cli("wheel", "--cc", "12.0", "-o", room).stdout.strip()
    subprocess.run([sys.executable, "-m", "venv", room / "venv"], check=True)
    python = room / "venv/bin/python"
    # The host's own, which must change nothing.
    others = pip.install_tools(
        [
            "nvidia-cuda-nvcc-cu12==12.5.82",
            "nvidia-cudnn-cu12==9.1.0.70",
            "nvidia-cusparse==12.6.3.3",
        ]
    )

    def install(*arguments):
        subprocess.run(
            [python, "-m", "pip", "install", "--quiet", "--no-cache-dir", *arguments], check=True
        )

    def run(*command):
        libraries = os.pathsep.join(map(str, [device.folder, *others.glob("nvidia/*/lib")]))
        tools = str(others / "nvidia/cuda_nvcc/bin")
        variables = {"LD_LIBRARY_PATH": libraries, "PATH": tools, "HOME": str(room)}
        return device.on_host([python, *command], cards("12.0"), NO_PTX | variables)

    install(f"{wheel}[and-cuda]", "triton")
    assert run(PROGRAMS / "train.py", "dense").succeeded().loads.keys() == {"native"}
    for steps in (("tensorflow", "triton", "convolve"), ("triton", "convolve")):
        done = run(PROGRAMS / "steps.py", *steps).succeeded()
        assert (done.stdout, "cuDNN version 926" in done.stderr) == ("convolved on GPU\n", True)

    # torch's own cuDNN would take its parts from there.
    others = room / "none"
    install("--no-compile", "torch==2.8.0")
    fix = ["--force-reinstall", "--no-deps", "nvidia-cudnn-cu12==9.26.*"]
    both = (PROGRAMS / "steps.py", "tensorflow", "torch", "convolve")
    complaint = run(*both).succeeded().stderr
    assert f"Run `pip install {fix[0]} {fix[1]} '{fix[2]}'`" in complaint, complaint
    install(*fix)
    assert run(*both).succeeded().stdout == "torch has cuDNN 92601\nconvolved on GPU\n"
