"""Tells the start-up code what the catalog knows about one TensorFlow."""

from collections.abc import Sequence
from typing import cast

from packaging.version import Version

from tf_blackwell.core.capability import Capability
from tf_blackwell.matrix import compatibility, versions
from tf_blackwell.matrix.catalog import catalog
from tf_blackwell.runtime.startup.at_import.settings import Settings, Toolkit

# TensorFlow was compiled for these, so it never warns that it lacks their kernels.
_MAJORS_THAT_TENSORFLOW_LISTS = (6, 7, 8, 9)


def settings_for(
    tensorflow: str, cuda: str, cudnn: str, machine_code: Sequence[Capability] | None = None
) -> Settings:
    """Return the start-up code's settings. `machine_code` is what a retargeted wheel holds."""
    profile, native = compatibility.profile_for(tensorflow), {c.major for c in machine_code or ()}
    faults = compatibility.cudnn_faults(Version(tensorflow).base_version)
    facts = {
        "hooks": {name: catalog().hooks[name] for name in profile.hooks},
        "cuda": versions.series(cuda),
        "cudnn": versions.series(cudnn),
        "cudnn_faults": [fault.model_dump(exclude={"tensorflow"}) for fault in faults],
        "not_native": [m for m in _MAJORS_THAT_TENSORFLOW_LISTS if native and m not in native],
    }
    return cast(Settings, profile.model_dump() | facts)


def toolkit_for(tensorflow: str) -> Toolkit:
    """Return the names of a release's CUDA, in the form that code without the catalog takes."""
    return cast(Toolkit, compatibility.profile_for(tensorflow).toolkit.model_dump())
