"""The whole job for one row: plan, build, audit, self-test, and only then tag."""

import hashlib
import re
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import partial

from filelock import FileLock

from tf_blackwell.core.console import say, step
from tf_blackwell.core.errors import CheckError, InputError
from tf_blackwell.core.gpus import Gpu
from tf_blackwell.engine.base import obtain_base
from tf_blackwell.engine.builder import Builder
from tf_blackwell.engine.client import Engine
from tf_blackwell.engine.gpu_access import gpu_access
from tf_blackwell.engine.job import Job
from tf_blackwell.host import python as pythons
from tf_blackwell.host.network import FILES, IN_BUILDER, WHEELS, Network, host_network
from tf_blackwell.host.storage import cache_dir, folder_digest, scratch_dir, staged
from tf_blackwell.images import context, reports
from tf_blackwell.images.render import render_dockerfile
from tf_blackwell.images.verification import inspect, verify
from tf_blackwell.locks import prebuilt
from tf_blackwell.locks.plan import Base, Plan
from tf_blackwell.locks.prebuilt import Prebuilt
from tf_blackwell.locks.store import Locks
from tf_blackwell.matrix import text, versions
from tf_blackwell.matrix.compatibility import cudnn_doubts, is_known
from tf_blackwell.matrix.spec import ImageSpec
from tf_blackwell.runtime.selftest.formats import as_table
from tf_blackwell.runtime.selftest.manifest import LABEL_PREFIX
from tf_blackwell.runtime.selftest.report import Report
from tf_blackwell.strategies import Supply, strategy_for
from tf_blackwell.strategies.options import SourceBuildOptions
from tf_blackwell.strategies.retarget import Retarget

_SECRET_MOUNTS = [f"--mount=type=secret,id={name},target={IN_BUILDER}/{name}" for name in FILES]
_WHEELS_MOUNT = f"--mount=type=bind,source=network/{WHEELS},target={IN_BUILDER}/{WHEELS}"


def build_image(
    engine: Engine,
    spec: ImageSpec,
    locks: Locks,
    tags: Sequence[str],
    gpus: Sequence[Gpu],
    options: SourceBuildOptions,
    refreshed: str | None = None,
    wheel: Prebuilt | None = None,
    assemble: bool = False,
) -> Report:
    """Build a row and test it on these GPUs. Given a time, it takes Debian's updates again.

    TensorFlow comes from `wheel`, or else from any ready-made one, unless it is to `assemble`.
    """
    if not is_known(spec.tensorflow):
        say(f"TensorFlow {spec.tensorflow} is new to this project. The audit will judge it.")
    for doubt in cudnn_doubts(spec.cudnn_release, spec.tensorflow, spec.capabilities):
        say(doubt)
    # What can fail in seconds comes before the long steps.
    reports.check_folder()
    plan, network = locks.plan(spec, engine.digest), host_network()
    if spec.traits.assembles and (wheel := wheel or (None if assemble else _ready_made(plan))):
        say(wheel.describe())
        plan = replace(plan, prebuilt=wheel)
    base = obtain_base(engine, spec.base, network, plan.digests[spec.base])
    if gpus:
        gpu_access(engine, base.image, gpus)

    supply = strategy_for(spec, options).supply(plan, engine, base)
    if supply.own_wheel:
        plan = locks.with_wheel(plan, supply.own_wheel)
    refreshed = refreshed or _last_refresh(engine, spec)
    return check_and_tag(engine, _build(engine, plan, base, supply, network, refreshed), tags, gpus)


def _ready_made(plan: Plan) -> Prebuilt | None:
    """Return a wheel that would do, unless the cache already has this row's own TensorFlow."""
    spec = plan.spec
    if Retarget(spec, SourceBuildOptions()).has_parts(plan):
        return None
    environment = None
    with suppress(InputError):
        environment = pythons.examine(active) if (active := pythons.active()) else None
    found = prebuilt.find(spec.tensorflow, spec.capabilities, spec.python, environment)
    return next((each for each in found if each.cuda == versions.series(spec.cuda_release)), None)


def check_and_tag(engine: Engine, image: str, tags: Sequence[str], gpus: Sequence[Gpu]) -> Report:
    """Run the self-test on an image, which includes the audit, and tag it if it passes."""
    image, _ = inspect(engine, image)
    try:
        if report := reports.earlier_pass(image, gpus):
            step(f"This very image passed its self-test here at {report.created}")
        else:
            report = verify(engine, image, gpus)
        say(as_table(report))
        if report.verdict == "failed":
            failed = [c for run in report.runs for c in run.checks if c.status == "failed"]
            raise CheckError(f"the self-test failed at {failed[0].name}: {failed[0].detail}")
    except reports.NotStoredError as error:
        say(as_table(error.report))
        raise
    except CheckError as error:
        raise CheckError(f"{error}\nNo tag was moved. To look inside, run {image[:19]}") from error
    for tag in tags:
        engine.tag(image, tag)
    return report


def _last_refresh(engine: Engine, spec: ImageSpec) -> str | None:
    """Return when an image on this base last took updates, so that no later build drops them."""
    images = engine.labelled(f"{LABEL_PREFIX}base={spec.base}")
    times = (labels.get(f"{LABEL_PREFIX}refreshed", "") for labels in images)
    return max((time for time in times if re.fullmatch(r"[0-9TZ:-]+", time)), default=None)


def _build(
    engine: Engine, plan: Plan, base: Base, supply: Supply, network: Network, refreshed: str | None
) -> str:
    """Return the ID of the image for these inputs, which is built unless the engine has it."""
    builder = Builder(engine)
    dockerfile = partial(render_dockerfile, plan.spec, base, supply.claims, refreshed=refreshed)
    with scratch_dir() as work, builder.tidy_afterwards():
        # BuildKit knows a context by its folder's name, and then copies only what has changed.
        folder = work / "tf-blackwell"
        context.write_common(plan, folder, supply.claims)
        # What is downloaded is locked, so the host's way to it makes no difference.
        inputs = [dockerfile(), engine.find(base.image), supply.identity, folder_digest(folder)]
        record = cache_dir("images") / hashlib.sha256(str(inputs).encode()).hexdigest()[:24]
        with FileLock(cache_dir("locks") / f"image-{record.name}"):
            with suppress(FileNotFoundError):
                known = record.read_text(encoding="ascii", errors="replace")
                if re.fullmatch(text.DIGEST, known) and engine.has(known):
                    return known
            step(f"Building {plan.spec.tag}")
            network = network.with_wheels(plan.packages)
            if builder.mounts_secrets:
                network.write_wheels(folder / "network")
                mounts = [*_SECRET_MOUNTS, *([_WHEELS_MOUNT] if network.wheels else [])]
                job = Job(dockerfile(mounts=mounts), folder, network)
            else:
                network.write(folder / "network")
                job = Job(dockerfile(holds_secret=network.may_hold_secrets), folder, network)
            _supply_meanwhile(builder, job, supply)
            step("Finishing the image")
            image = builder.build(job)
            with staged(record) as partial_record:
                partial_record.write_text(image, encoding="ascii")
            return image


def _supply_meanwhile(builder: Builder, job: Job, supply: Supply) -> None:
    """Write TensorFlow into the context. If that is slow, build the stages before it meanwhile.

    A builder reads its context when it starts, so that takes a call of its own.
    """
    early = Job(job.dockerfile, job.context, job.network, "dependencies")
    started: list[Future[str]] = []
    with ThreadPoolExecutor(1) as pool:
        try:
            # In this thread, which is the one that Ctrl-C reaches.
            supply.write(job.context, lambda: started.append(pool.submit(builder.build, early)))
            for build in started:
                build.result()
        finally:
            early.stop.request()
