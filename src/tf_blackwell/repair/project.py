"""Keeps a fix's wheel where a project can name it, and writes the lines that name it."""

import json
from pathlib import Path

from tf_blackwell.host.storage import kept_wheels, link_tree, staged
from tf_blackwell.repair.plan import Repair
from tf_blackwell.wheels import requirements


def kept_wheel(repair: Repair) -> Path | None:
    return next(_folder(repair).glob("*.whl"), None)


def keep_wheel(repair: Repair, wheel: Path) -> Path:
    """Keep a wheel from the cache, which may be cleaned. A kept one never changes."""
    folder = _folder(repair)
    with staged(folder) as partial:
        link_tree(wheel.parent, partial)
    return folder / wheel.name


def lines_to_add(repair: Repair, wheel: Path) -> str:
    """Return what a requirements file or a uv project needs, so that it installs this again."""
    usual = {choice.name: choice.version for choice in repair.libraries if not choice.apart}
    extra = requirements.declared(wheel, repair.spec.python, "and-cuda")
    # The extra pins versions that this environment may not have, and that torch may forbid.
    differs = any(usual[need.name] not in need.specifier for need in extra if need.name in usual)
    if len(usual) == len(repair.libraries) and not differs:
        name, pins = "tensorflow[and-cuda]", []
    else:
        name, pins = "tensorflow", [f"{package}=={version}" for package, version in usual.items()]
    series = repair.spec.python
    return "\n".join(
        [
            "pip now keeps this TensorFlow. uv does not, and neither does a new environment.",
            "For those, put these lines in place of your own for tensorflow.",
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
