"""The one search for ptxas and libdevice, which start-up, the self-test and doctor share."""

import pytest

from tf_blackwell.runtime.startup.at_import import libraries
from tf_blackwell.wheels.startup_settings import toolkit_for

FOLDERS = {
    "chosen": "my cuda",
    "apart": "site/tf_blackwell_cuda/nvidia/cuda_nvcc",
    "pip": "site/nvidia/cuda_nvcc",
    "path": "usr",
    "home": "toolkit",
}


@pytest.mark.parametrize(
    ("stock", "order"),
    [(False, "chosen apart pip path home"), (True, "chosen path home apart pip")],
)
def test_the_order_of_the_search(tmp_path, monkeypatch, stock, order):
    names = {tmp_path / folder / "bin/ptxas": name for name, folder in FOLDERS.items()}
    for ptxas in names:
        ptxas.parent.mkdir(parents=True)
        ptxas.touch(0o755)
    flag = "--xla_gpu_cuda_data_dir"
    monkeypatch.setenv("XLA_FLAGS", f"{flag}={tmp_path}/usr {flag}='{tmp_path}/my cuda' --other")
    monkeypatch.setenv("PATH", str(tmp_path / "usr/bin"))
    monkeypatch.setenv("CUDA_HOME", str(tmp_path / "toolkit"))
    found = libraries.find_tool("ptxas", toolkit_for("2.21.0"), tmp_path / "site", stock=stock)
    assert [names[path] for path in found if path in names] == order.split()
