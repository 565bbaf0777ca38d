"""Tells the start-up code what the catalog knows about one TensorFlow."""

from collections.abc import Sequence

from tf_blackwell.core.capability import Capability
from tf_blackwell.matrix import compatibility, versions
from tf_blackwell.runtime.startup.at_import.settings import CudnnFault, Settings

# TensorFlow was compiled for these, so it never warns that it lacks their kernels.
_MAJORS_THAT_TENSORFLOW_LISTS = (6, 7, 8, 9)


def settings_for(
    tensorflow: str, cuda: str, cudnn: str, machine_code: Sequence[Capability] | None = None
) -> Settings:
    """Return the start-up code's settings. `machine_code` is what a retargeted wheel holds."""
    faults = [
        CudnnFault(first=fault.first, last=fault.last, gpus=fault.gpus, reason=fault.reason)
        for fault in compatibility.cudnn_faults(tensorflow)
    ]
    release = compatibility.release_like(tensorflow)
    native = {code.major for code in machine_code or ()}
    return Settings(
        cuda=versions.series(cuda),
        cudnn=versions.series(cudnn),
        cudnn_faults=faults,
        nccl_fails_on=release.nccl_fails_on,
        triton_fails_on=release.triton_fails_on,
        not_native=[m for m in _MAJORS_THAT_TENSORFLOW_LISTS if native and m not in native],
        reads_xla_flags_early=release.reads_xla_flags_early,
        takes_ptxas_from_path=release.takes_ptxas_from_path,
    )
