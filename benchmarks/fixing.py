"""`fix` on a venv that has the stock TensorFlow: from nothing, again, and with a ready wheel."""

import os
import subprocess
import sys
from collections.abc import Iterator

from uv import find_uv_bin

from benchmarks.measure import TOOL, Result, profile, seconds
from benchmarks.retargeting import ROW, official_wheel
from tf_blackwell.core.console import step
from tf_blackwell.host.pip import download_dependency
from tf_blackwell.host.storage import cache_dir, scratch_dir


def fix() -> Iterator[Result]:
    stock = official_wheel()
    with scratch_dir() as work:
        subprocess.run([sys.executable, "-m", "venv", work / "venv"], check=True)
        pip = [str(work / "venv/bin/pip"), "install", "--quiet"]
        subprocess.run(
            [*pip, f"{stock}[and-cuda]", f"{ROW.toolkit.cudnn_package}=={ROW.cudnn}.*"], check=True
        )

        def with_cache(name: str) -> dict[str, str]:
            """Return variables for a new cache, which has only the downloads."""
            (work / name).mkdir()
            for section in ("tools", "official"):
                (work / name / section).symlink_to(cache_dir(section))
            return os.environ | {"TF_BLACKWELL_CACHE": str(work / name)}

        step("Retargeting alone, and then fixing, each with no machine code in the cache")
        retarget = [*TOOL, "retarget", stock, "--cc=12.0", f"--output={work}"]
        alone, env = seconds(retarget, env=with_cache("alone")), with_cache("fix")
        command = [*TOOL, "fix", f"--python={work}/venv"]
        mend = [*command, "--cc=12.0", "--cpu"]
        yield Result("Cold fix", seconds(mend, env=env), "A cold retarget", alone, 1.15)
        again = seconds(mend, env=env, repeats=3)
        self_test = seconds([*mend, "--retest"], env=env) - again
        undo = seconds([*command, "--undo"], env=env)
        reinstall = seconds([*pip, "--force-reinstall", "--no-deps", stock])
        baseline = "pip's reinstall and the self-test"
        yield Result("Warm fix", seconds(mend, env=env), baseline, reinstall + self_test, 1)
        yield Result("A second fix", again, "pip's reinstall", reinstall, None)
        yield Result("fix --undo", undo, "pip's reinstall", reinstall, None)


def with_a_teammates_wheel() -> Iterator[Result]:
    with scratch_dir() as work:
        wheel = [*TOOL, "wheel", "--cc=12.0", f"--python={ROW.python}", f"--output={work}/team"]
        made = subprocess.check_output(wheel, text=True).strip()
        subprocess.run([sys.executable, "-m", "venv", work / "venv"], check=True)
        pip = [str(work / "venv/bin/pip"), "install", "--quiet"]
        # From the cache, so that setting up takes seconds.
        cuda = (download_dependency(*pin, ROW.python) for pin in ROW.nvidia_packages.items())
        uv = [find_uv_bin(), "pip", "install", "--quiet", "--compile-bytecode"]
        subprocess.run([*uv, f"--python={work}/venv", official_wheel(), *cuda], check=True)

        step("Fixing with an empty cache, and then installing that wheel with pip")
        env = os.environ | {"TF_BLACKWELL_CACHE": f"{work}/cache", "PIP_FIND_LINKS": f"{work}/team"}
        command = [*TOOL, "fix", f"--python={work}/venv"]
        mend = [*command, "--cc=12.0", "--cpu"]
        whole = profile(mend, env)[-1][0]
        self_test = seconds([*mend, "--retest"], env=env) - seconds(mend, env=env)
        subprocess.run([*command, "--undo"], env=env, check=True)
        by_pip = seconds([*pip, "--no-deps", made]) + self_test
        yield Result("fix with a teammate's wheel", whole, "pip and the self-test", by_pip, 1.2)
