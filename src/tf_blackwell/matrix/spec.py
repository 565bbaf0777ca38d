"""One image: what was asked for, and what that resolves to."""

from dataclasses import dataclass, field
from pathlib import Path

from tf_blackwell.core.capability import Capability
from tf_blackwell.matrix import compatibility, flavors, strategies, text, versions
from tf_blackwell.matrix.catalog import Toolkit, catalog
from tf_blackwell.matrix.requirements import Entry
from tf_blackwell.matrix.source import Source, recipe_for, resolve_source
from tf_blackwell.matrix.versions import BadValueError


@dataclass(frozen=True)
class Request:
    """What was asked of one image: a value for each key, as it was typed."""

    repository: str
    tensorflow: str
    capabilities: tuple[Capability, ...]
    strategy: str
    cuda: str | None = None
    cudnn: str | None = None
    base: str | None = None
    python: str | None = None
    name: str | None = None
    source: Source = field(default_factory=Source)
    wheel: Path | None = None
    flavor: str = flavors.DEFAULT
    pip: tuple[Entry, ...] = ()
    apt: tuple[Entry, ...] = ()


@dataclass(frozen=True)
class ImageSpec:
    """One image, with every version resolved and known to work with the others."""

    request: Request
    name: str
    strategy: str
    tensorflow: str
    cuda: str
    cuda_release: str
    cudnn: str
    cudnn_release: str
    capabilities: tuple[Capability, ...]
    base: str
    python: str
    # What to compile. A source row that is given its wheel has none.
    source: Source | None
    flavor: str
    # These hold both the flavor's packages and the row's own.
    pip: tuple[str, ...]
    apt: tuple[str, ...]

    @property
    def repository(self) -> str:
        return self.request.repository

    @property
    def traits(self) -> strategies.Traits:
        return strategies.STRATEGIES[self.strategy]

    @property
    def builder(self) -> str:
        """The image in which a source row compiles."""
        return (self.source and self.source.builder) or self.base

    @property
    def wheel(self) -> Path | None:
        return self.request.wheel

    @property
    def tag(self) -> str:
        return f"{self.repository}:{self.name}"

    @property
    def toolkit(self) -> Toolkit:
        return compatibility.profile_for(self.tensorflow).toolkit

    @property
    def nvidia_packages(self) -> dict[str, str]:
        return compatibility.runtime_packages(
            self.tensorflow, self.cuda_release, self.cudnn_release
        )


def resolve(request: Request) -> ImageSpec:
    """Return the spec that a request stands for, or raise an error that names the key at fault."""
    text.check("repository", request.repository, text.REPOSITORY, "like registry.example/team/tf")
    text.check("base", request.base, text.IMAGE, "like debian:bookworm-slim")
    text.check("name", request.name, text.TAG, "with letters, digits, '_', '.' and '-'")
    if request.name == "latest":
        raise BadValueError("name", "'latest' is kept for the first row. Use another name")
    strategy = strategies.check_strategy(request.strategy)
    flavor = flavors.check_flavor(request.flavor)

    gpus = request.capabilities
    compatibility.check_capabilities(gpus)
    tensorflow = compatibility.resolve_tensorflow(request.tensorflow, gpus)
    source = _source(request, strategy, tensorflow)
    recipe = recipe_for(tensorflow)
    cuda_keys, cudnn_keys = (recipe.cuda, recipe.cudnn) if source else ([], [])
    cuda = _or_default("cuda", request.cuda, catalog().defaults.cuda, cuda_keys)
    cudnn = _or_default("cudnn", request.cudnn, compatibility.default_cudnn(gpus), [])
    cuda_release = compatibility.resolve_cuda(cuda, gpus, cuda_keys)
    cudnn_release = compatibility.resolve_cudnn(cudnn, tensorflow, gpus, cudnn_keys)
    python = request.python and versions.series(versions.clean("python", request.python))
    if strategies.STRATEGIES[strategy].in_base:
        base, python = compatibility.resolve_official_base(request.base, python, tensorflow, gpus)
    else:
        base, python = compatibility.resolve_base(request.base, python, tensorflow)

    parts = [tensorflow, f"cuda{cuda}", f"cudnn{cudnn}", *capability_suffixes(gpus)]
    if python != catalog().defaults.python:
        parts.append(f"py{python}")
    if strategy != strategies.DEFAULT:
        parts.append(strategy)
    if flavor != flavors.DEFAULT:
        parts.append(flavor)
    nvidia = compatibility.runtime_packages(tensorflow, cuda_release, cudnn_release)
    return ImageSpec(
        request=request,
        name=request.name or "-".join(parts),
        strategy=strategy,
        tensorflow=tensorflow,
        cuda=cuda,
        cuda_release=cuda_release,
        cudnn=cudnn,
        cudnn_release=cudnn_release,
        capabilities=gpus,
        base=base,
        python=python,
        source=source,
        flavor=flavor,
        pip=flavors.pip_packages(flavor, request.pip, python, {"tensorflow": tensorflow, **nvidia}),
        apt=flavors.apt_packages(flavor, request.apt),
    )


def version_suffix(key: str, version: str) -> str:
    """Return a suffix, such as `cuda12.8`, that tells apart the images of one named row."""
    return ("tf" if key == "tensorflow" else key) + versions.clean(key, version)


def capability_suffixes(gpus: tuple[Capability, ...]) -> list[str]:
    return [f"sm{gpu.arch}" for gpu in gpus]


def _source(request: Request, strategy: str, tensorflow: str) -> Source | None:
    has_source, allowed = request.source != Source(), strategies.STRATEGIES[strategy].own_wheel
    if request.wheel and has_source:
        raise BadValueError("wheel", "a row with a 'wheel' compiles nothing. Remove 'source'")
    if not allowed and (request.wheel or has_source):
        key = "wheel" if request.wheel else "source"
        raise BadValueError(key, f"strategy {strategy} has no {key!r}. Use strategy source")
    if not allowed or request.wheel:
        return None
    return resolve_source(request.source, tensorflow)


def _or_default(key: str, typed: str | None, default: str, hermetic_keys: list[str]) -> str:
    if typed is not None:
        return versions.clean(key, typed)
    if hermetic_keys and not versions.newest_in_series(default, hermetic_keys):
        return versions.series(max(hermetic_keys, key=versions.numbers))
    return default
