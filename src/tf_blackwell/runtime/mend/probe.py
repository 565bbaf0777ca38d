"""Prints what a Python has, without importing TensorFlow. It is run as text, by 3.8 or later."""

from __future__ import annotations

import importlib.metadata
import importlib.util
import json
import os
import platform
import sys
import sysconfig
from pathlib import Path


def _packages(folders: list[str]) -> list[dict[str, object]]:
    return [
        {
            "name": found.metadata["Name"],
            "version": found.version,
            "folder": os.path.realpath(str(found.locate_file(""))),
            "installer": (found.read_text("INSTALLER") or "").strip(),
            "has_record": found.read_text("RECORD") is not None,
            "requires": found.requires or [],
        }
        for found in importlib.metadata.distributions(path=folders)
        # An interrupted pip leaves folders without metadata, and others that begin with a tilde.
        if (found.read_text("METADATA") or found.read_text("PKG-INFO"))
        and "Name" in found.metadata
        and "Version" in found.metadata
        and not Path(getattr(found, "_path", "")).name.startswith("~")
    ]


def main() -> None:
    spec = importlib.util.find_spec("tensorflow")
    prefix, site = Path(sys.prefix).resolve(), Path(sysconfig.get_path("platlib")).resolve()
    changed = [prefix, site, site / "tensorflow", site / "nvidia", prefix / "bin", prefix / "share"]
    owners = {f"{p.stat().st_uid}:{p.stat().st_gid}" for p in changed if p.exists()}
    state = prefix / "share/tf-blackwell"
    facts = {
        "executable": sys.executable,
        "version": platform.python_version(),
        "platform": f"{sys.implementation.name} {sys.platform} {platform.machine()}",
        "prefix": str(prefix),
        "site": str(site),
        "is_isolated": sys.prefix != sys.base_prefix or (prefix / "conda-meta").is_dir(),
        "owner": owners.pop() if len(owners) == 1 else "0:0",
        "unwritable": [str(p) for p in changed if p.exists() and not os.access(p, os.W_OK)],
        "tensorflow": spec and spec.origin and str(Path(spec.origin).parent.resolve()),
        "packages": _packages(sys.path),
        "apart": _packages([str(site / "tf_blackwell_cuda")]),
        "fixed_with": "".join(path.read_text() for path in state.glob("recipe")) or None,
    }
    print("\nfacts:", json.dumps(facts))


if __name__ == "__main__":
    main()
