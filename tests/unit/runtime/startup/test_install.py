import json
import re
import shutil
import subprocess
import sys

import pytest

from support import packages
from tf_blackwell.core.capability import parse_capabilities
from tf_blackwell.core.errors import CheckError
from tf_blackwell.host import resources
from tf_blackwell.matrix.catalog import catalog
from tf_blackwell.runtime.startup import install
from tf_blackwell.runtime.startup.at_import import Startup
from tf_blackwell.wheels.startup_settings import settings_for

SETTINGS = settings_for("2.20.0", "12.9.2", "9.26.1.1")
HIDDEN = "tensorflow.python.pywrap_dlopen_global_flags"
REPORT = """
import tensorflow as tf
from tensorflow.python import pywrap_tfe, pywrap_tensorflow
is_hooked = hasattr(pywrap_tfe.TF_ListPhysicalDevices, "__wrapped__")
print(tf.__doc__, pywrap_tensorflow.hidden, is_hooked, tf._startup.settings["cudnn"], sep="|")
"""
ORIGINAL = f'''\
"""import nothing."""
from __future__ import annotations
{packages.LOADS_NATIVE_CODE}'''


@pytest.fixture
def package(tmp_path):
    package = packages.write_folder(tmp_path, packages.flag_names()) / "tensorflow"
    (package / "__init__.py").write_text(ORIGINAL)
    loader = f"import sys; hidden = {HIDDEN!r} in sys.modules"
    (package / "python/pywrap_tensorflow.py").write_text(loader)
    return package


def run(folder, program=REPORT, **variables):
    # With no site-packages: the import may need only the standard library.
    command = [sys.executable, "-S", "-c", program]
    return subprocess.check_output(command, cwd=folder, env=variables, text=True)


def test_it_runs_around_the_import_unless_it_is_turned_off(package):
    install.install(package / "__init__.py", package, SETTINGS)
    assert run(package.parent) == "import nothing.|True|True|9.26\n"
    assert run(package.parent, TF_BLACKWELL_STARTUP=" Off") == "import nothing.|False|False|9.26\n"


@pytest.mark.parametrize("release", ["2.30.0", "2.21.0rc1", "2.21.0.dev20260101"])
def test_a_release_with_no_profile_gets_no_hook(package, release):
    (package / "libtensorflow_cc.so.2").write_bytes(b"no flags")
    install.install(package / "__init__.py", package, settings_for(release, "12.9", "9.26"))
    assert run(package.parent) == "import nothing.|False|False|9.26\n"


def test_a_release_with_no_profile_gets_its_libraries(package, device):
    install.install(package / "__init__.py", package, settings_for("2.30.0", "12.9", "9.26"))
    library = package.parent / "nvidia/cusolver/lib/libcusolver.so.11"
    library.parent.mkdir(parents=True)
    shutil.copy(device.folder / "redirect.so", library)
    program = "import tensorflow; print(open('/proc/self/maps').read())"
    assert str(library) in run(package.parent, program, LD_LIBRARY_PATH=str(device.folder))


@pytest.mark.parametrize(
    ("file", "old", "named"),
    [
        ("python/pywrap_tfe.py", b"TFE_NewContext", "pywrap_tfe:TFE_NewContext"),
        ("python/client/session.py", b"BaseSession", "client.session:BaseSession.__init__, "),
        ("libtensorflow_cc.so.2", b"xla_gpu_enable_triton_gemm", "--xla_gpu_enable_triton_gemm"),
        ("__init__.py", b"from tensorflow", "from tensorflow.python import pywrap_tensorflow"),
    ],
)
def test_a_hook_or_flag_that_does_not_apply_is_named(package, file, old, named):
    (package / file).write_bytes((package / file).read_bytes().replace(old, old + b"2"))
    with pytest.raises(CheckError, match=f"the start-up code needs: {named}"):
        install.install(package / "__init__.py", package, SETTINGS)
    assert not (package / install.MODULE).exists()


@pytest.mark.parametrize("failing", ["python/pywrap_tensorflow.py", "__init__.py"])
def test_a_failed_import_leaves_the_interpreter_as_it_was(package, failing):
    with (package / failing).open("a") as file:
        file.write("\nraise ImportError")
    install.install(package / "__init__.py", package, SETTINGS)
    program = f"""
import gc, sys
def state(): return gc.get_threshold(), [*sys.meta_path], {HIDDEN!r} in sys.modules
before = state()
try: import tensorflow
except ImportError: print(state() == before)"""
    assert run(package.parent, program) == "True\n"


def test_a_second_installation_replaces_the_first(package):
    for cudnn in ("9.26", "9.20"):
        install.install(package / "__init__.py", package, SETTINGS | {"cudnn": cudnn})
    assert run(package.parent).endswith("|9.20\n")
    assert (package / "__init__.py").read_text().count("Startup(") == 1


def test_as_a_program_it_writes_only_under_the_layer(package, tmp_path):
    (tmp_path / "settings.json").write_text(json.dumps(SETTINGS))
    arguments = [install.__name__, tmp_path / "layer", tmp_path / "settings.json"]
    variables = {"PYTHONPATH": f"{tmp_path}:{resources.PACKAGE.parent}"}
    subprocess.run([sys.executable, "-S", "-m", *arguments], env=variables, check=True)
    assert (package / "__init__.py").read_text() == ORIGINAL
    shutil.copytree(f"{tmp_path}/layer{package}", package, dirs_exist_ok=True)
    assert run(tmp_path) == "import nothing.|True|True|9.26\n"


def test_each_hook_of_the_catalog_is_a_method_and_in_a_profile():
    used = {hook for release in catalog().tensorflow.values() for hook in release.profile.hooks}
    public = {name for name in vars(Startup) if not name.startswith("_")}
    assert used == catalog().hooks.keys() == public - {"before_import", "after_import"}


def test_no_module_names_a_package_or_library_of_one_cuda():
    names = re.compile(r"-cu12|lib(cu[a-zA-Z]{3,}|nv\w+|nccl)\.so\.\d|cuda_nvcc")
    assert [p.name for p in resources.PACKAGE.rglob("*.py") if names.search(p.read_text())] == []


@pytest.mark.parametrize(
    ("tensorflow", "majors"), [("2.18.1", [12]), ("2.19.1", [12]), ("2.20.0", [12]), ("2.21.0", [])]
)
def test_nccl_is_avoided_only_where_it_cannot_run(tensorflow, majors):
    assert settings_for(tensorflow, "12.9", "9.26")["nccl_fails_on"] == majors


@pytest.mark.parametrize(
    ("code", "majors"), [(None, []), ("7.0,8.0,12.0", [6, 9]), ("7.0,8.0,9.0,12.0", [6])]
)
def test_cards_that_tensorflow_does_not_warn_about(code, majors):
    machine_code = code and parse_capabilities([code])
    assert settings_for("2.21.0", "12.9", "9.26", machine_code)["not_native"] == majors
