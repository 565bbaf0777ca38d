"""pip inside the image, as its user, against the real index."""

import pytest

from support import docker
from support.packages import CODE_LABEL

# Not one byte of these may change, whatever pip is asked for.
PROTECTED = "find /opt/tf-blackwell -type f -printf '%p %s %T@\\n' | sort | sha256sum"
STILL_OURS = (
    "python -c 'import tensorflow as tf; "
    'print(tf.__file__, *tf.sysconfig.get_build_info()["cuda_compute_capabilities"])\''
)
OURS = "/opt/tf-blackwell/site-packages/tensorflow/__init__.py sm_70 sm_80 sm_120 compute_90"


def test_what_users_install_works_or_stops(engine, image):
    with docker.online(engine, image, user="4321") as run:
        before = run(PROTECTED)
        assert "Downloading" not in run("pip install 'tensorflow[and-cuda]'")
        assert "tf_keras-2.21." in run("pip install tf_keras").replace("tf-keras", "tf_keras")
        run("pip install --upgrade tensorflow 'h5py<3.14' fonttools; pip check")
        assert run("ls /opt/venv/share") == "man"
        for request, reason in {
            "tensorflow==2.20.0": f"tensorflow==2.21.0+sm120.cu129{CODE_LABEL}",
            "tf_keras==2.20.1": f"tensorflow==2.21.0+sm120.cu129{CODE_LABEL}",
            "--force-reinstall tensorflow": f"tensorflow==2.21.0+sm120.cu129{CODE_LABEL}",
            "tensorflow-cpu": "would.replace.tf.blackwells.tensorflow",
            "protobuf==4.25.8": "protobuf<8.0.0,>=6.31.1",
        }.items():
            assert reason in run(f"pip install {request}", status=1)
        assert "outside environment" in run("pip uninstall --yes tensorflow nvidia-cudnn-cu12")
        assert run(STILL_OURS).endswith(OURS)
        assert run(PROTECTED) == before
        # These refuse a version that is not valid with a traceback.
        for release in ("24.1", "25.3"):
            run(f"pip install --quiet pip=={release}")
            refusal = run("pip install tensorflow-cpu", status=1)
            assert ("would.replace.tf" in refusal, "Traceback" in refusal) == (True, False)


@pytest.mark.slow
@pytest.mark.parametrize(("torch", "cuda"), [("torch", "13."), ("torch==2.8.0", "12.8")])
def test_torch_lives_beside_tensorflow(engine, image, torch, cuda):
    with docker.online(engine, image) as run:
        before = run(PROTECTED)
        print(run(f"pip install --no-cache-dir --no-compile {torch}")[-1500:])
        # This call raises if torch has loaded a cuDNN other than the one that it was built for.
        report = "import torch; print(torch.backends.cudnn.version(), torch.version.cuda)"
        assert run(f"python -c '{report}'").split()[-1].startswith(cuda)
        assert "Verdict: cpu-only" in run("tf-selftest --cpu")
        assert run(STILL_OURS).endswith(OURS)
        assert run(PROTECTED) == before
