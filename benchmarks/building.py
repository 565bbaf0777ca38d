"""Building the default row on each builder: from nothing, again, and with a project's packages."""

import os
import re
import shutil
import subprocess
import sys
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager

from benchmarks.measure import TOOL, Result, machine_time, profile, seconds
from benchmarks.retargeting import ROW, ptxas_seconds
from tf_blackwell.core.console import step
from tf_blackwell.core.errors import HostError
from tf_blackwell.engine.base import obtain_base
from tf_blackwell.engine.builder import Builder
from tf_blackwell.engine.buildx import find_buildx, own_builder
from tf_blackwell.engine.client import Engine, connect
from tf_blackwell.engine.job import Job
from tf_blackwell.host import resources
from tf_blackwell.host.network import Network, host_network
from tf_blackwell.host.storage import scratch_dir
from tf_blackwell.images.project import tag_of

_PLAIN = """\
FROM {base}
COPY . /build/
RUN . /build/use-apt.sh && DEBIAN_FRONTEND=noninteractive \\
    apt-get -qq install --no-install-recommends python3-venv >/dev/null 2>&1 && apt-get clean
RUN python3 -m venv /opt/venv && PIP_CONFIG_FILE=/build/network/pip.conf \\
    /opt/venv/bin/pip install --quiet --no-cache-dir 'tensorflow[and-cuda]=={tensorflow}'
"""
_AUDIT_INSIDE = (
    "import pathlib; from tf_blackwell.core.capability import Capability;"
    "from tf_blackwell.kernels.audit import audit_folder;"
    "folder = pathlib.Path('/opt/tf-blackwell/site-packages/tensorflow');"
    "assert audit_folder(folder, [Capability(12, 0)], name_native=False).passes()"
)


def with_buildx() -> Iterator[Result]:
    return _build("buildx", 1)


def classic() -> Iterator[Result]:
    return _build("classic", 1.25)


def with_requirements() -> Iterator[Result]:
    build = [*TOOL, "build", "--cc=12.0", "--cpu"]
    subprocess.run(build, check=True)
    with scratch_dir() as project:
        subprocess.run([sys.executable, "-m", "venv", project / "venv"], check=True)
        pip = [str(project / "venv/bin/pip"), "install", "--quiet", "--no-cache-dir"]
        subprocess.run([*pip, "numpy"], check=True)
        alone = seconds([*pip, "pandas"])
        (project / "requirements.txt").write_text("pandas\n", encoding="utf-8")
        log = profile([*build, f"--requirements={project}/requirements.txt"], os.environ)
        _docker("rmi", f"{ROW.repository}:{tag_of(project)}")
    if re.search(r"add-to-venv.*\n.*(Using cache|CACHED)", "\n".join(line for _, line in log)):
        raise HostError("the builder had pandas cached. Run `make clean`, and this again")
    yield Result("build -r, with pandas", log[-1][0], "pip's time and 20 s", alone + 20, 1)


def _build(kind: str, goal: float) -> Iterator[Result]:
    os.environ["DOCKER_BUILDKIT"] = str(int(kind == "buildx"))
    with connect() as engine:
        if Builder(engine).mounts_secrets != (kind == "buildx"):
            raise HostError("this benchmark needs `docker buildx` or `docker-buildx`")
        with _unused_base(engine) as base:
            yield from _jobs(engine, base, kind, goal)


def _jobs(engine: Engine, base: str, kind: str, goal: float) -> Iterator[Result]:
    ptxas, (plain_seconds, plain_size) = ptxas_seconds(), _plain(engine, base)
    with scratch_dir() as work:
        repository = base.partition(":")[0]
        image, matrix = f"{repository}:latest", work / "images.yaml"
        row = f"repository: {repository}\nimages:\n- tensorflow: {ROW.tensorflow}\n  base: {base}\n"
        matrix.write_text(row, encoding="utf-8")
        shutil.copy(resources.LOCK, work)
        env = os.environ | {"TF_BLACKWELL_CACHE": str(work), "TF_BLACKWELL_REPORTS": str(work)}
        make = ["make", "-sC", str(resources.MATRIX.parent), "build", "CC=12.0", "CPU=1"]
        make.append(f"MATRIX={matrix}")

        step("Building with nothing cached")
        with machine_time("The cold build"):
            log = profile(make, env)
        cold, baseline = log[-1][0], plain_seconds + ptxas
        yield Result(f"Cold build, {kind}", cold, "Plain Dockerfile + ptxas", baseline, goal)
        assembled, testing, tested = (
            next(at for at, line in log if sign in line)
            for sign in ("fatbins: 100%", "==> Testing on", "Verdict:")
        )
        tail = cold - assembled - (tested - testing)
        yield Result(f"After the last kernel, {kind}", tail, "Cold build", cold, 0.1)
        size = _gigabytes(image)
        yield Result("Image size", size, "Plain Dockerfile", plain_size, 0.88, "GB")
        yield Result("Image size", size, "The limit", 5.85, 1, "GB")

        run = ["docker", "run", "--rm", "--network=none", "-w/opt/tf-blackwell/selftest", image]
        imported = seconds([*run, "python", "-c", "import tensorflow"], repeats=3)
        unchanged = seconds(make, repeats=3, env=env)
        yield Result(f"Unchanged build, {kind}", unchanged, "import tensorflow", imported, 2)
        self_test = seconds([*run, "tf-selftest", "--cpu"])
        yield Result("tf-selftest --cpu", self_test, "import tensorflow", imported, None)
        inside = seconds([*run, "python", "-c", _AUDIT_INSIDE], repeats=5)
        audit = seconds([*TOOL, "audit", image, "--cc=12.0"], repeats=5)
        yield Result("audit of an image", audit, "The same audit inside it", inside, 1.5)
        subprocess.run([*TOOL, "cache", "clean", "--stages"], env=env, check=True)


def _plain(engine: Engine, base: str) -> tuple[float, float]:
    """Return the plain Dockerfile's seconds and gigabytes."""
    step("Building the plain Dockerfile")
    network = host_network()
    with scratch_dir() as context, machine_time("The plain Dockerfile"):
        network.write(context / "network")
        shutil.copy(resources.SCRIPTS / "builder/use-apt.sh", context)
        dockerfile = _PLAIN.format(base=base, tensorflow=ROW.tensorflow)
        if Builder(engine).mounts_secrets:
            # As a user would call it, with none of our own book-keeping.
            (context / "Dockerfile").write_text(dockerfile, encoding="utf-8")
            options = ["--network=host", own_builder(), "--load", f"--iidfile={context}/id"]
            options += [f"--build-arg={name}" for name in network.proxies]
            elapsed = seconds([*(find_buildx() or []), "build", *options, context])
            image = (context / "id").read_text(encoding="ascii")
        else:
            started = time.perf_counter()
            image = Builder(engine).build(Job(dockerfile, context, network))
            elapsed = time.perf_counter() - started
    size = _gigabytes(image)
    _docker("rmi", image)
    return elapsed, size


@contextmanager
def _unused_base(engine: Engine) -> Iterator[str]:
    """Yield the row's base with one more file, so that the engine has no layer cached on it."""
    name = f"tf-blackwell-bench-{uuid.uuid4().hex[:8]}"
    base = obtain_base(engine, ROW.base, host_network()).image
    with scratch_dir() as context:
        job = Job(f"FROM {base}\nLABEL {name}=true\nRUN touch /{name}\n", context, Network())
        engine.tag(Builder(engine).build(job), f"{name}:base")
    try:
        yield f"{name}:base"
    finally:
        _docker("image", "prune", "--all", "--force", f"--filter=label={name}")


def _gigabytes(image: str) -> float:
    return int(_docker("image", "inspect", "--format={{.Size}}", image)) / 1e9


def _docker(*arguments: str) -> str:
    return subprocess.check_output(["docker", *arguments], text=True)
