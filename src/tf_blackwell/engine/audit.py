"""Audits the TensorFlow in an image: inside it if it can, which saves copying a gigabyte."""

import io
import json
import shutil
import tarfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

from tf_blackwell.core.capability import Capability
from tf_blackwell.core.console import progress, step
from tf_blackwell.core.errors import CheckError
from tf_blackwell.engine.client import Engine, RefusedError
from tf_blackwell.host import resources
from tf_blackwell.host.storage import scratch_dir
from tf_blackwell.kernels.audit import Audit, Finding, Status, audit_folder
from tf_blackwell.kernels.library import is_library

# It finds the package without importing it, which could be the very thing that crashes. It runs
# this release's audit, on the packages that our images have for their self-test. In any other
# image, or if the audit objects, it lists the files for the host to read.
_SCRIPT = """
import glob, importlib.util, json, os, sys
folder = os.path.realpath(importlib.util.find_spec("tensorflow").submodule_search_locations[0])
sys.path[:0] = ["/tf-blackwell-audit", "/opt/tf-blackwell/selftest"]
try:
    import pathlib
    from tf_blackwell.core.capability import parse_capabilities
    from tf_blackwell.kernels.audit import audit_folder
    gpus = parse_capabilities(sys.argv[2:])
    audit = audit_folder(pathlib.Path(folder), gpus, name_native=sys.argv[1] == "True")
    answer = {"findings": {str(gpu): list(map(vars, audit.findings[gpu])) for gpu in gpus}}
except Exception:
    paths = glob.glob(glob.escape(folder) + "/**/*.so*", recursive=True)
    answer = {"sizes": {p: os.path.getsize(p) for p in paths if not os.path.islink(p)}}
print("\\n" + json.dumps(dict(answer, folder=folder), default=lambda status: status.value))
"""


def audit_image(
    engine: Engine, image: str, gpus: Sequence[Capability], *, name_native: bool = True
) -> Audit:
    """Return the audit of the TensorFlow that the image's `python3` would import."""
    step(f"Auditing {image}")
    absent = f"no GPU kernels were found: python3 in {image} has no TensorFlow"
    found = engine.find(image)
    # `fix` notes which of an image's Pythons it mended.
    python = found.labels.get("tf-blackwell.interpreter", "python3") if found else "python3"
    command = [python, "-c", _SCRIPT, str(name_native), *map(str, gpus)]
    try:
        outcome = engine.run(image, command, silence=600, files=_own_code())
    except RefusedError as error:
        raise CheckError(f"{absent} ({error})") from error
    if outcome.exit_code:
        raise CheckError(absent)
    answer = json.loads(outcome.stdout.splitlines()[-1])
    folder = PurePosixPath(answer["folder"])
    if "sizes" in answer:
        with scratch_dir() as root:
            _copy_libraries(engine, image, answer["sizes"], folder.parent, root)
            return audit_folder(root, gpus, name_native=name_native)

    def restored(found: Finding) -> Finding:
        library = f"{folder.name}/{found.library}"
        return replace(found, library=library, ops=tuple(found.ops), status=Status(found.status))

    findings = answer["findings"]
    return Audit({gpu: [restored(Finding(**f)) for f in findings[str(gpu)]] for gpu in gpus})


def _own_code() -> bytes:
    content = io.BytesIO()
    with scratch_dir() as code, tarfile.open(fileobj=content, mode="w") as tar:
        resources.copy_runtime(code)
        resources.make_readable(code)
        tar.add(code, "tf-blackwell-audit")
    return content.getvalue()


def _copy_libraries(
    engine: Engine, image: str, sizes: Mapping[str, int], start: PurePosixPath, root: Path
) -> None:
    names = {path: PurePosixPath(path).relative_to(start) for path in sizes if is_library(path)}
    names = {path: name for path, name in names.items() if ".." not in name.parts}
    total = max(1, sum(sizes[path] for path in names))
    with progress("Copying its libraries", total) as advance, scratch_dir() as work:
        for pieces, path in zip(engine.read_files(image, list(names)), names, strict=True):
            with (work / "file.tar").open("w+b") as file:
                file.writelines(pieces)
                file.seek(0)
                with tarfile.open(fileobj=file) as tar:
                    if (member := tar.next()) and (source := tar.extractfile(member)):
                        (root / names[path]).parent.mkdir(parents=True, exist_ok=True)
                        with (root / names[path]).open("wb") as library:
                            shutil.copyfileobj(source, library, 1 << 20)
            advance(sizes[path])
