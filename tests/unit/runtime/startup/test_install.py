import json
import subprocess
import sys

import pytest

from tf_blackwell.core.capability import parse_capabilities
from tf_blackwell.host import resources
from tf_blackwell.runtime.startup import install
from tf_blackwell.wheels.startup_settings import settings_for

SETTINGS = settings_for("2.20.0", "12.9.2", "9.26.1.1")
REPORT = (
    "import tensorflow as tf; print(tf.__doc__, tf.hidden, tf._startup._settings['cudnn'], sep='|')"
)
ORIGINAL = '''\
# A licence.
"""import nothing."""
from __future__ import annotations
import sys
hidden = sys.modules["tensorflow.python.pywrap_dlopen_global_flags"] is None'''


@pytest.fixture
def package(tmp_path):
    (tmp_path / "tensorflow").mkdir()
    (tmp_path / install.PACKAGE_INIT).write_text(ORIGINAL)
    return tmp_path / "tensorflow"


def imported(folder):
    # With no site-packages: the module may need only the standard library.
    return subprocess.check_output([sys.executable, "-S", "-c", REPORT], cwd=folder, text=True)


def test_it_runs_first_and_a_tensorflow_with_other_internals_still_imports(package):
    install.install(package / "__init__.py", package, SETTINGS)
    assert imported(package.parent) == "import nothing.|True|9.26\n"


def test_the_garbage_collector_is_left_as_it_was(package):
    install.install(package / "__init__.py", package, SETTINGS)
    code = "import gc; gc.set_threshold(5, 6, 7); import tensorflow; print(gc.get_threshold()[:2])"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=package.parent) == b"(5, 6)\n"


def test_a_second_installation_replaces_the_first(package):
    for cudnn in ("9.26", "9.20"):
        install.install(package / "__init__.py", package, SETTINGS | {"cudnn": cudnn})
    assert imported(package.parent).endswith("|9.20\n")
    assert (package / "__init__.py").read_text().count("Startup(") == 1


def test_as_a_program_it_writes_only_under_the_layer(package, tmp_path):
    (tmp_path / "settings.json").write_text(json.dumps(SETTINGS))
    arguments = [install.__name__, tmp_path / "layer", tmp_path / "settings.json"]
    variables = {"PYTHONPATH": f"{tmp_path}:{resources.PACKAGE.parent}"}
    subprocess.run([sys.executable, "-S", "-m", *arguments], env=variables, check=True)
    assert (package / "__init__.py").read_text() == ORIGINAL
    assert imported(f"{tmp_path}/layer{tmp_path}") == "import nothing.|True|9.26\n"


@pytest.mark.parametrize(
    ("tensorflow", "majors"), [("2.18.1", [12]), ("2.19.1", [12]), ("2.20.0", [12]), ("2.21.0", [])]
)
def test_nccl_is_avoided_only_where_it_cannot_run(tensorflow, majors):
    assert settings_for(tensorflow, "12.9", "9.26")["nccl_fails_on"] == majors


def test_only_the_flags_that_the_libraries_register_are_known(package):
    field_of_a_protobuf = b"\n%xla_gpu_per_fusion_autotune_cache_dir\x18"
    (package / "libtensorflow_cc.so.2").write_bytes(b"\0tf_xla_persistent_cache_directory\0")
    (package / "libtensorflow_framework.so.2").write_bytes(field_of_a_protobuf)
    assert install.known_flags(package) == ["tf_xla_persistent_cache_directory"]


@pytest.mark.parametrize(
    ("code", "majors"), [(None, []), ("7.0,8.0,12.0", [6, 9]), ("7.0,8.0,9.0,12.0", [6])]
)
def test_cards_that_tensorflow_does_not_warn_about(code, majors):
    machine_code = code and parse_capabilities([code])
    assert settings_for("2.21.0", "12.9", "9.26", machine_code)["not_native"] == majors
