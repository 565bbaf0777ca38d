"""Real virtual environments, for the tests of `fix`."""

import hashlib
import subprocess
import sys

from uv import find_uv_bin

from support.index import wheel
from tf_blackwell.core.capability import Capability
from tf_blackwell.host import python as pythons
from tf_blackwell.host import resources
from tf_blackwell.locks.store import Locks
from tf_blackwell.matrix.load import load_matrix
from tf_blackwell.repair.plan import plan_repair
from tf_blackwell.repair.supplies import Supplies
from tf_blackwell.wheels.toolchain import CachedToolchain

SITE = f"lib/python3.{sys.version_info.minor}/site-packages"


def create(prefix):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", prefix], check=True)
    return prefix / "bin/python"


def pip(python, *arguments, **options):
    """Runs the real pip in an environment that need not have one."""
    command = [sys.executable, "-m", "pip", "--python", python, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, **options)


def uv(*arguments, **options):
    command = [find_uv_bin(), *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


def write_wheel(folder, name, version, files=(), requires=()):
    """Each file holds its package's version."""
    more = {path: f"# {version}".encode() for path in files}
    file_name, content = wheel(name.replace("-", "_"), version, requires, more=more)
    folder.mkdir(exist_ok=True)
    (folder / file_name).write_bytes(content)
    return str(folder / file_name)


def cache_tools_for_fix(prefix):
    """Downloads all that a fix of an environment with sound CUDA needs, but for TensorFlow."""
    repair = plan_repair(pythons.examine(str(prefix)), [Capability(12, 0)], None, assemble=True)
    Supplies(repair).self_test_packages()
    plan = Locks(resources.MATRIX, load_matrix(resources.MATRIX)).plan_of_wheel(repair.spec)
    CachedToolchain(repair.spec.cuda_release, plan.assembler)


def snapshot(prefix):
    """All that is in an environment but bytecode. A large file is known by its size and start."""

    def content(path):
        with path.open("rb") as file:
            return (
                path.stat().st_size,
                path.stat().st_mode,
                hashlib.md5(file.read(1 << 20)).digest(),
            )

    paths = (path for path in prefix.rglob("*") if "__pycache__" not in path.parts)
    return {str(p.relative_to(prefix)): p.is_file() and content(p) for p in paths}


def add(prefix, packages, requires=(), installer="pip"):
    """Installs packages that are only metadata."""
    for name, version in packages.items():
        info = prefix / SITE / f"{name.replace('-', '_')}-{version}.dist-info"
        info.mkdir()
        lines = [f"Name: {name}", f"Version: {version}", *(f"Requires-Dist: {r}" for r in requires)]
        (info / "METADATA").write_text("\n".join(lines))
        (info / "INSTALLER").write_text(f"{installer}\n")
        own = (f"{info.name}/{file},,\n" for file in ("METADATA", "INSTALLER", "RECORD"))
        (info / "RECORD").write_text("".join(own))
        if name.startswith(("tensorflow", "tf-nightly")):
            (prefix / SITE / "tensorflow").mkdir(exist_ok=True)
            (prefix / SITE / "tensorflow/__init__.py").write_text("import os; os.abort()")
