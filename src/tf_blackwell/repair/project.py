"""Keeps a fix's wheel where a project can name it, and writes the lines that name it."""

import json
from pathlib import Path

from tf_blackwell.host.storage import kept_wheels, link_tree, staged
from tf_blackwell.matrix.requirements import applies
from tf_blackwell.repair.plan import Repair


def kept_wheel(repair: Repair) -> Path | None:
    return next(_folder(repair).glob("*.whl"), None)


def keep_wheel(repair: Repair, wheel: Path) -> Path:
    """Keep a wheel from the cache, which may be cleaned. A kept one never changes."""
    folder = _folder(repair)
    with staged(folder / wheel.name) as partial:
        link_tree(wheel.parent, partial.parent)
    return folder / wheel.name


def lines_to_add(repair: Repair, wheel: Path) -> str:
    """Return what a requirements file or a uv project needs, so that it installs this again."""
    usual = {choice.name: choice.version for choice in repair.libraries if not choice.apart}
    is_shared = any(
        need.name.startswith(("nvidia-", "cuda-toolkit"))
        for name, package in repair.python.installed.items()
        if not name.startswith(("tensorflow", "nvidia-"))
        for need in package.requirements()
        if applies(need, repair.spec.python)
    )
    # The extra leaves out versions that torch may need.
    if not is_shared:
        name, pins = "tensorflow[and-cuda]", []
    else:
        name, pins = "tensorflow", [f"{package}=={version}" for package, version in usual.items()]
    series, has_apart = repair.spec.python, len(usual) < len(repair.libraries)
    return "\n".join(
        [
            "For uv and new environments, put these lines in place of your own for tensorflow.",
            *(["They leave out the libraries that were added for TensorFlow alone."] * has_apart),
            "",
            "# requirements.txt",
            f"{name} @ {wheel.as_uri()}",
            *pins,
            "",
            "# pyproject.toml, for uv",
            "[project]",
            f'requires-python = "=={series}.*"',
            f"dependencies = {json.dumps([name, *pins])}",
            "",
            "[tool.uv.sources]",
            f"tensorflow = {{ path = {json.dumps(str(wheel), ensure_ascii=False)} }}",
        ]
    )


def _folder(repair: Repair) -> Path:
    return kept_wheels() / f"python{repair.spec.python}-{repair.recipe[:12]}"
