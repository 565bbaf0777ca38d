"""From a row to its Dockerfile and its labels."""

import json
from collections.abc import Sequence
from functools import cache

import jinja2

from tf_blackwell.host.templates import templates
from tf_blackwell.locks.plan import Base
from tf_blackwell.matrix import flavors, versions
from tf_blackwell.matrix.spec import ImageSpec
from tf_blackwell.runtime.selftest.manifest import LABEL_PREFIX
from tf_blackwell.strategies import Claims, strategy_for

# A label cannot ask for a GPU: `init-devcontainer` writes that into the user's own file.
_DEVCONTAINER = {
    "remoteUser": "tf",
    "updateRemoteUserUID": True,
    "customizations": {
        "vscode": {
            "extensions": ["ms-python.python", "ms-toolsai.jupyter"],
            "settings": {"python.defaultInterpreterPath": "/opt/venv/bin/python"},
        }
    },
}


def cuda_layers(spec: ImageSpec) -> dict[str, str]:
    """Return the layer of the image that holds each of NVIDIA's packages, in the layers' order."""
    named = {each.package: each.layer for each in spec.toolkit.libraries.values() if each.layer}
    return named | {name: "rest" for name in spec.nvidia_packages if name not in named}


def labels_for(spec: ImageSpec, claims: Claims | None = None) -> dict[str, str]:
    """Return the labels that the self-test holds the image to, without their prefix."""
    if claims is None and not spec.traits.in_base:
        claims = dict.fromkeys(spec.capabilities, "native")
    kernels = ",".join(f"{gpu}={status}" for gpu, status in (claims or {}).items())
    return {
        "base": spec.base,
        "strategy": spec.strategy,
        "flavor": spec.flavor,
        "tensorflow": spec.tensorflow,
        "cuda": spec.cuda,
        "cuda-release": spec.cuda_release,
        "cudnn": spec.cudnn,
        "cudnn-release": spec.cudnn_release,
        "python": spec.python,
        "compute-capabilities": ",".join(map(str, spec.capabilities)),
        "kernels": kernels or "unaudited",
    }


def render_dockerfile(
    spec: ImageSpec,
    base: Base,
    claims: Claims | None = None,
    *,
    builder: str | None = None,
    refreshed: str | None = None,
    mounts: Sequence[str] = (),
    holds_secret: bool = False,
) -> str:
    """Return the Dockerfile. Without `claims` from a strategy, it gets TensorFlow by itself.

    `builder` is the image that compiles. `refreshed` is when Debian's updates were last asked for.
    `mounts` begins each command that downloads, in place of a copy of the host's settings.
    """
    strategy = strategy_for(spec)
    labels = labels_for(spec, claims) | {"stage": "image"}
    if refreshed:
        labels["refreshed"] = refreshed
    return _template(strategy.blocks).render(
        strategy.variables(),
        spec=spec,
        base=base,
        builder=builder or base.image,
        portable=claims is None,
        mounts=mounts,
        run=" ".join(["RUN", *mounts]),
        builder_label="secret" if holds_secret else "true",
        upgrade=f" :upgrade={refreshed}" if refreshed else "",
        labels={LABEL_PREFIX + key: value for key, value in labels.items()},
        flavor_variables=flavors.variables(spec.flavor),
        devcontainer=json.dumps([_DEVCONTAINER]),
        cuda_layers=dict.fromkeys(cuda_layers(spec).values()),
        cuda_series=versions.series(spec.cuda_release),
    )


@cache
def _template(blocks: str) -> jinja2.Template:
    return templates().from_string('{% extends "Dockerfile.j2" %}' + blocks)
