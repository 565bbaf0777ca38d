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


def _site(prefix: Path) -> Path:
    """Return the folder of packages, without links unless one leads out of the environment."""
    written = Path(sysconfig.get_path("platlib"))
    if prefix not in written.resolve().parents and Path(sys.prefix) in written.parents:
        return prefix / written.relative_to(sys.prefix)
    return written.resolve()


def _named_as(site: Path, folder: Path) -> Path:
    return site if folder.resolve() == site.resolve() else folder.resolve()


def _url(direct_url: str | None) -> str | None:
    try:
        return str(json.loads(direct_url or "")["url"])
    except (ValueError, KeyError, TypeError):
        return None


def _packages(folders: list[str], site: Path) -> list[dict[str, object]]:
    return [
        {
            "name": found.metadata["Name"],
            "version": found.version,
            "folder": str(_named_as(site, Path(str(found.locate_file(""))))),
            "installer": (found.read_text("INSTALLER") or "").strip(),
            "has_record": found.read_text("RECORD") is not None,
            "requires": found.requires or [],
            "url": _url(found.read_text("direct_url.json")),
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
    package = Path(spec.origin).parent if spec and spec.origin else None
    site = _site(prefix := Path(sys.prefix).resolve())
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
        "tensorflow": package and str(_named_as(site, package.parent) / package.name),
        "packages": _packages(sys.path, site),
        "apart": _packages([str(site / "tf_blackwell_cuda")], site),
        "fixed_with": "".join(path.read_text() for path in state.glob("recipe")) or None,
    }
    print("\nfacts:", json.dumps(facts))


if __name__ == "__main__":
    main()
