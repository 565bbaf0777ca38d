import zipfile

import pytest

from tf_blackwell.doctor.libraries import unsearched_libraries
from tf_blackwell.host import pip
from tf_blackwell.matrix.load import load_matrix
from tf_blackwell.matrix.select import select


@pytest.mark.parametrize(("release", "missed"), [("2.20", []), ("2.21", ["libcusolver.so.99"])])
def test_which_official_wheel_misses_a_library(
    matrix, locks, tmp_path, monkeypatch, release, missed
):
    row = select(load_matrix(matrix), tensorflow=release)
    with zipfile.ZipFile(pip.download_wheel(locks.official_wheel(row), row.python)) as wheel:
        wheel.extract("tensorflow/libtensorflow_framework.so.2", tmp_path)
    # Of a version that this machine's own CUDA cannot supply.
    libraries = {
        name: row.toolkit.libraries[name].model_copy(update={"file": f"lib{name}.so.99"})
        for name in ("cusolver", "cudnn", "cublas")
    }
    toolkit = row.toolkit.model_copy(update={"libraries": libraries})
    for name in libraries:
        (tmp_path / "nvidia" / name / "lib").mkdir(parents=True)
        (tmp_path / "nvidia" / name / f"lib/lib{name}.so.99").touch()
    monkeypatch.setenv("LD_LIBRARY_PATH", "")
    assert [path.name for path in unsearched_libraries(tmp_path / "tensorflow", toolkit)] == missed
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path / "nvidia/cusolver/lib"))
    assert not list(unsearched_libraries(tmp_path / "tensorflow", toolkit))
