"""Decides which combinations work, and which NVIDIA packages they need."""

import re
from collections.abc import Callable, Collection, Sequence
from functools import cache, partial

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from tf_blackwell.core.capability import Capability
from tf_blackwell.matrix import versions
from tf_blackwell.matrix.catalog import (
    CudnnFault,
    GpuNeeds,
    Profile,
    TensorFlowRelease,
    Toolkit,
    catalog,
)
from tf_blackwell.matrix.versions import BadValueError, numbers

_TOO_OLD = "is too old for TensorFlow {tensorflow}, which needs {floor} or later"


def check_capabilities(gpus: Sequence[Capability]) -> None:
    """Raise if one of the capabilities is not supported."""
    for gpu in gpus:
        _needs(gpu)


def targets_to_assemble(gpus: Sequence[Capability]) -> tuple[Capability, ...]:
    """Return the GPUs that neither kept entries nor a lower target serve: 10.0 runs on 10.3."""
    wanted = [gpu for gpu in sorted(gpus) if _needs(gpu).assembled]
    return tuple(g for g in wanted if not any(t != g and t.runs_on(g) for t in wanted))


def is_known(tensorflow: str) -> bool:
    return tensorflow in catalog().tensorflow


def resolve_tensorflow(wanted: str, gpus: Sequence[Capability]) -> str:
    objection = partial(_tensorflow_objection, gpus=gpus)
    releases = list(catalog().tensorflow)
    # Named in full, a release that is not in the catalog is tried, and the audit judges it.
    full = versions.clean("tensorflow", wanted)
    if re.fullmatch(r"2\.[1-9][0-9]+\.(0|[1-9][0-9]*)", full):
        releases.append(full)
    return _resolve("tensorflow", "TensorFlow", wanted, releases, objection)


def resolve_cuda(wanted: str, gpus: Sequence[Capability], hermetic_keys: Sequence[str] = ()) -> str:
    def objection(version: str) -> str | None:
        for gpu in gpus:
            if _older(version, _needs(gpu).cuda):
                return f"cannot target {gpu}, which needs CUDA {_needs(gpu).cuda} or later"
        return None

    return _resolve("cuda", "CUDA", wanted, catalog().cuda, objection, hermetic_keys)


def resolve_cudnn(
    wanted: str, tensorflow: str, gpus: Sequence[Capability], hermetic_keys: Sequence[str] = ()
) -> str:
    """Return the release that the image runs with."""

    def objection(version: str) -> str | None:
        if _older(version, floor := release_like(tensorflow).cudnn):
            return _TOO_OLD.format(tensorflow=tensorflow, floor=floor)
        faults = faults_of(version, tensorflow, gpus)
        return next((fault.reason for fault in faults if fault.crash), None)

    wanted = versions.clean("cudnn", wanted)
    # Of one series, the release that Bazel can compile against.
    hermetic = _in_any_series(catalog().cudnn, hermetic_keys)
    release = versions.newest_in_series(wanted, hermetic)
    if release and not objection(release):
        return release
    return _resolve("cudnn", "cuDNN", wanted, catalog().cudnn, objection, best=default_cudnn(gpus))


def default_cudnn(gpus: Sequence[Capability], preferred: str | None = None) -> str:
    """Return the preferred series, or the last one before a release dropped one of these GPUs."""
    preferred = preferred or catalog().defaults.cudnn
    for dropped in filter(None, (_needs(gpu).cudnn_dropped for gpu in gpus)):
        if not _older(preferred, dropped):
            preferred = _series_before(dropped)
    return preferred


@cache
def cudnn_faults(tensorflow: str) -> list[CudnnFault]:
    """Return all that is known against a cuDNN series under this TensorFlow, on any GPU."""
    floor = versions.series(release_like(tensorflow).cudnn)
    reason = _TOO_OLD.format(tensorflow=tensorflow, floor=floor)
    faults = [CudnnFault(first="9.0", last=_series_before(floor), reason=reason, crash=True)]
    for gpu, needs in catalog().capabilities.items():
        if needs.cudnn != "0":
            reason = f"is too old for {gpu}, which needs cuDNN {needs.cudnn} or later"
            last = _series_before(needs.cudnn)
            faults.append(CudnnFault(first="9.0", last=last, reason=reason, crash=True, gpus=[gpu]))
        if first := needs.cudnn_dropped:
            reason = f"does not support {gpu}, which was dropped in {first}"
            faults.append(CudnnFault(first=first, last="10", reason=reason, crash=True, gpus=[gpu]))
    series = versions.series(tensorflow)
    return faults + [f for f in catalog().cudnn_faults if series in (f.tensorflow or [series])]


def cudnn_doubts(cudnn: str, tensorflow: str, gpus: Sequence[Capability]) -> list[str]:
    """Return a notice for each reported fault of a cuDNN that is still allowed."""
    better = default_cudnn(gpus)
    advice = "" if versions.in_series(cudnn, better) else f" Use cuDNN {better}."
    return [f"cuDNN {cudnn} {f.reason}.{advice}" for f in faults_of(cudnn, tensorflow, gpus)]


def resolve_base(base: str | None, python: str | None, tensorflow: str) -> tuple[str, str]:
    """Return the base image and its Python. Either may be given, or both, or neither."""
    bases, wheels = catalog().bases, release_like(tensorflow).python
    key = "python" if python else "base"
    provided = bases.get((base or "").partition("@")[0])
    if official_python := re.match(r"(?:.*/)?python:(3\.[0-9]{1,2})", base or ""):
        provided = official_python[1]
    if python and provided and python != provided:
        raise BadValueError(key, f"{base} has Python {provided}, not {python}. Use {provided}")
    python = python or provided or catalog().defaults.python
    if python not in wheels and (
        is_known(tensorflow) or not re.fullmatch(r"3\.[1-9][0-9]", python)
    ):
        raise BadValueError(
            key,
            f"TensorFlow {tensorflow} has no wheel for Python {python}. "
            f"Use Python {versions.nearest(python, wheels)}",
        )
    default = next((image for image, has in bases.items() if has == python), None)
    return base or default or f"python:{python}-slim", python


def resolve_official_base(
    base: str | None, python: str | None, tensorflow: str, gpus: Sequence[Capability]
) -> tuple[str, str]:
    """Return the base image that holds TensorFlow, and its Python.

    Refusing an official image that the catalog knows to be unfit saves pulling gigabytes. Of any
    other image, only the audit knows.
    """
    official = catalog().official_image
    if base:
        return resolve_base(base, python or official.python, tensorflow)
    image = f"{official.repository}:{tensorflow}-gpu"
    if python not in (None, official.python):
        has = official.python
        raise BadValueError("python", f"{image} has Python {has}, not {python}. Use {has}")
    locked = is_known(tensorflow) and release_like(tensorflow).ptx_locked_to
    for gpu in gpus:
        if locked and _needs(gpu).assembled and str(gpu) != locked:
            raise BadValueError(
                "strategy",
                f"most kernels of the official TensorFlow {tensorflow} are unloadable on {gpu}: "
                f"their PTX is locked to {locked}. Use strategy retarget",
            )
    return image, official.python


def check_wheel(tensorflow: str, gpus: Sequence[Capability]) -> None:
    """Raise if a user's wheel cannot work on these GPUs. Its release need not be in the catalog."""
    if _tensorflow_objection(tensorflow, gpus):
        resolve_tensorflow(tensorflow, gpus)


def runtime_packages(tensorflow: str, cuda: str, cudnn: str) -> dict[str, str]:
    """Return the version of each of NVIDIA's packages that an image installs."""
    release, toolkit = release_like(tensorflow), toolkit_of(cuda)
    packages = {**catalog().cuda[cuda], **release.packages, toolkit.cudnn_package: cudnn}
    return {name: packages[name] for name in sorted(packages) if name != toolkit.nvfatbin.package}


def toolkit_of(cuda: str) -> Toolkit:
    return catalog().toolkits[numbers(cuda)[0]]


def profile_for(tensorflow: str) -> Profile:
    """Return a release's profile. Any other release gets the nearest one's CUDA, and no hooks."""
    if is_known(tensorflow):
        return catalog().tensorflow[tensorflow].profile
    return Profile(toolkit=release_like(Version(tensorflow).base_version).profile.toolkit)


def toolchain_requirements(cuda: str) -> list[str]:
    packages = toolkit_of(cuda).tools_package, toolkit_of(cuda).nvfatbin.package
    return [f"{name}=={catalog().cuda[cuda][name]}" for name in packages]


def cuda_extra(
    tensorflow: str, cuda: str, cudnn: str, gpus: Sequence[Capability]
) -> dict[str, SpecifierSet]:
    """Return the versions of NVIDIA's packages that work beside these releases, on these GPUs.

    This is a retargeted wheel's and-cuda extra, and what `fix` leaves installed.
    """
    minimums = release_like(tensorflow).packages
    return (
        {name: _of_cuda_series(name, cuda) for name in catalog().cuda[cuda]}
        | {name: _to_next_major(version) for name, version in minimums.items()}
        | {toolkit_of(cuda).cudnn_package: _sound_cudnn(tensorflow, cudnn, gpus)}
    )


def _of_cuda_series(name: str, cuda: str) -> SpecifierSet:
    """Return a package's versions in a release's series. Libraries of two do not load together."""
    series = numbers(cuda)[:2]
    known = [(numbers(release)[:2], pins[name]) for release, pins in catalog().cuda.items()]
    first = min((version for other, version in known if other == series), key=numbers)
    if later := [version for other, version in known if other > series]:
        return SpecifierSet(f">={first},<{min(later, key=numbers)}")
    return _to_next_major(first)


def _sound_cudnn(tensorflow: str, chosen: str, gpus: Sequence[Capability]) -> SpecifierSet:
    """Return the releases with no known fault, and the chosen series even if it has one."""
    major, own = numbers(chosen)[:2]
    # One past the newest, which stands for all that are still to come.
    end = max(numbers(release)[1] for release in catalog().cudnn) + 1
    sound = [
        m for m in range(end + 1) if m == own or not faults_of(f"{major}.{m}", tensorflow, gpus)
    ]
    limit = major + 1 if sound[-1] == end else f"{major}.{sound[-1] + 1}"
    gaps = [f"!={major}.{m}.*" for m in range(sound[0], sound[-1]) if m not in sound]
    floor = max(f"{major}.{sound[0]}", release_like(tensorflow).cudnn, key=numbers)
    return SpecifierSet(",".join([f">={floor}", *gaps, f"<{limit}"]))


def _to_next_major(version: str) -> SpecifierSet:
    return SpecifierSet(f">={version},<{numbers(version)[0] + 1}")


def faults_of(cudnn: str, tensorflow: str, gpus: Sequence[Capability]) -> list[CudnnFault]:
    """Return what is known against this cuDNN, under this TensorFlow and on these GPUs."""
    return [
        fault
        for fault in cudnn_faults(tensorflow)
        if numbers(fault.first) <= numbers(cudnn)[:2] <= numbers(fault.last)
        and (not fault.gpus or any(str(gpu) in fault.gpus for gpu in gpus))
    ]


def _in_any_series(releases: Collection[str], prefixes: Sequence[str]) -> list[str]:
    return [r for r in releases if any(versions.in_series(r, prefix) for prefix in prefixes)]


def _series_before(series: str) -> str:
    major, minor = numbers(series)
    return f"{major}.{minor - 1}"


def release_like(tensorflow: str) -> TensorFlowRelease:
    """Return the catalog's entry for a release or, if it has none, for the nearest one."""
    releases = catalog().tensorflow
    return releases.get(tensorflow) or releases[str(versions.nearest(tensorflow, releases))]


def _needs(gpu: Capability) -> GpuNeeds:
    known = catalog().capabilities
    if str(gpu) in known:
        return known[str(gpu)]
    reason = catalog().refused_capabilities.get(str(gpu), f"the choices are {', '.join(known)}")
    closest = min(known, key=lambda other: abs(Capability.parse(other).arch - gpu.arch))
    raise BadValueError(
        "compute_capabilities",
        f"compute capability {gpu} is not supported: {reason}. The nearest is {closest}",
    )


def _tensorflow_objection(version: str, gpus: Sequence[Capability]) -> str | None:
    releases = catalog().tensorflow
    if known := versions.newest_in_series(versions.series(version), releases):
        for gpu in gpus:
            if reason := releases[known].broken.get(str(gpu)):
                return f"does not work on {gpu}: {reason}"
    elif _older(version, min(releases, key=numbers)):
        return f"is too old: {catalog().too_old_tensorflow}"
    return None


def _older(version: str, floor: str) -> bool:
    return numbers(version) < numbers(floor)[: len(numbers(version))]


def _resolve(
    key: str,
    product: str,
    wanted: str,
    releases: Collection[str],
    objection: Callable[[str], str | None],
    hermetic_keys: Sequence[str] = (),
    best: str | None = None,
) -> str:
    """Return the release. A refusal advises the nearest to `best`, or else to what was wanted."""
    wanted = versions.clean(key, wanted)
    unknown = "is not a release that this project knows"
    if hermetic_keys:
        releases = _in_any_series(releases, hermetic_keys)
        choices = ", ".join(choice for choice in hermetic_keys if not objection(choice))
        unknown = f"is not in this TensorFlow's hermetic tables, whose choices are {choices}"
    release = versions.newest_in_series(wanted, releases)
    reason = objection(release or wanted)
    if release and not reason:
        return release
    working = [other for other in releases if not objection(other)]
    advice = versions.nearest(best or wanted, working)
    otherwise = "Use strategy retarget" if hermetic_keys else "Split the capabilities over two rows"
    raise BadValueError(
        key,
        f"{product} {wanted} {reason or unknown}. "
        + (f"Use {product} {advice}" if advice else otherwise),
    )
