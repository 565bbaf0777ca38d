"""The lines with which a project's requirements.txt or pyproject.toml gets a retargeted wheel."""

import json
import shlex
from collections.abc import Sequence


def for_pip_and_uv(requirements: Sequence[str], python: str, address: str | None) -> str:
    """Return the lines for both. `address` is an index's URL or a folder, if one must be named."""
    option = "--extra-index-url" if "://" in (address or "") else "--find-links"
    lines = [
        "# requirements.txt",
        *([f"{option} {shlex.quote(address)}"] if address else []),
        *requirements,
        "",
        "# pyproject.toml, for uv",
        "[project]",
        f'requires-python = "=={python}.*"',
        f"dependencies = {json.dumps(requirements)}",
    ]
    if address:
        url = address if "://" in address or address.startswith((".", "/")) else f"./{address}"
        lines += [
            "",
            "[[tool.uv.index]]",
            'name = "tf-blackwell"',
            f"url = {json.dumps(url, ensure_ascii=False)}",
            "explicit = true",
            "",
            "[tool.uv.sources]",
            'tensorflow = { index = "tf-blackwell" }',
        ]
    return "\n".join(lines)
