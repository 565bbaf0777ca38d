"""Makes a retargeted package say what it is."""

import re
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from tf_blackwell import __version__
from tf_blackwell.kernels.retarget import Changes, Forecast
from tf_blackwell.kernels.rewrite import EVICTED

NOTICE = "RETARGETED.txt"
BUILD_INFO = "tensorflow/python/platform/build_info.py"


def update_metadata(
    dist_info: Path, version: str, cuda_extra: Mapping[str, SpecifierSet], added: Sequence[str]
) -> None:
    """Set the version and the named NVIDIA packages' specifiers, and add requirements."""

    def requirement(line: re.Match[str]) -> str:
        old = Requirement(line[1])
        specifier = cuda_extra.get(canonicalize_name(old.name))
        if specifier is None or old.marker is None:
            return line[0]
        return f"Requires-Dist: {old.name}{specifier}; {old.marker}"

    path = dist_info / "METADATA"
    headers, gap, description = path.read_text(encoding="utf-8").partition("\n\n")
    lines = [f"Version: {version}", *(f"Requires-Dist: {limit}" for limit in added)]
    headers = re.sub(r"(?m)^Version: .*", "\n".join(lines), headers)
    headers = re.sub(r"(?m)^Requires-Dist: (nvidia.*)", requirement, headers)
    path.write_text(headers + gap + description, encoding="utf-8")


def note_update(dist_info: Path, version: str, cuda_extra: Mapping[str, SpecifierSet]) -> None:
    """Set the version and extra of a wheel whose start-up code was replaced, and say so."""
    update_metadata(dist_info, version, cuda_extra, [])
    with (dist_info / NOTICE).open("a", encoding="utf-8") as file:
        replaced = "the start-up code, the version and the and-cuda extra"
        file.write(f"\ntf-blackwell {__version__} replaced {replaced}.\n")


def update_build_info(root: Path, expected: Forecast, ptxas_version: str) -> None:
    """Correct `tf.sysconfig.get_build_info()`. Its CUDA version, the compiler's, still holds."""
    path = root / BUILD_INFO
    if not path.exists():
        return
    capabilities = [capability.sm for capability in expected.machine_code]
    capabilities += [f"compute_{capability.arch}" for capability in expected.ptx]
    with path.open("a", encoding="utf-8") as file:
        file.write(
            f"\n# Changed by tf-blackwell: see {NOTICE} in the .dist-info folder.\n"
            f"build_info['cuda_compute_capabilities'] = {capabilities!r}\n"
            f"build_info['retargeted_with_ptxas'] = {ptxas_version!r}\n"
        )


def write_notice(
    dist_info: Path,
    source: str,
    source_sha256: str,
    expected: Forecast,
    changes: Changes,
    ptxas_version: str,
) -> None:
    """Write the file that says which wheel this one was made from, and what was changed."""
    facts = [
        f"{changes.fatbins:,} fatbins were rewritten. They hold machine "
        f"code for {', '.join(c.sm for c in expected.machine_code)}. What is new was assembled "
        f"from the wheel's own PTX by ptxas {ptxas_version}.",
        f"Machine code for {' and '.join(c.sm for c in EVICTED)} was removed. Pascal GPUs no "
        "longer work; Ada GPUs run the sm_80 code.",
        "PTX that was locked to one GPU, such as sm_90a, no longer is.",
        "The warning that kernels must be compiled, in 30 minutes or longer, was reworded.",
        "tensorflow/__init__.py calls the added package tensorflow/_tf_blackwell.",
        "The version, the requirements, the and-cuda extra and the build info were updated.",
    ]
    if changes.moved:
        facts.append(
            f"{changes.moved:,} fatbins outgrew their places, and moved to a new segment at the "
            "end of their library. The one reference to each, and the ELF tables, were updated."
        )
    if changes.left_to_driver:
        facts.append(f"Left without native code: {', '.join(changes.left_to_driver)}.")
    lines = [
        f"This is not an official TensorFlow release. tf-blackwell {__version__} made it from",
        f"  {source}",
        f"  sha256 {source_sha256}",
        "",
        *(textwrap.fill(fact, 90, initial_indent="- ", subsequent_indent="  ") for fact in facts),
        "",
        "Libraries changed:",
        *(f"  {library}" for library in expected.libraries),
        "",
        "Kernels whose registers were capped so that they keep their largest block size:",
        *(f"  {kernel}" for kernel in changes.capped_kernels or ["none"]),
    ]
    (dist_info / NOTICE).write_text("\n".join(lines) + "\n", encoding="utf-8")
