"""The lines with which a project's requirements.txt or pyproject.toml gets a retargeted wheel."""

import json
import shlex
from collections.abc import Sequence


def for_pip_and_uv(requirements: Sequence[str], python: str, address: str | None) -> str:
    """Return the lines for both. `address` is an index's URL or a folder, if one must be named."""
    is_index = "://" in (address or "")
    option = "--extra-index-url" if is_index else "--find-links"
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
    named = json.dumps(address, ensure_ascii=False)
    if address and not is_index:
        # As an index, a folder would leave its full path in uv.lock.
        lines += ["", "[tool.uv]", f"find-links = [{named}]"]
    elif address:
        lines += [
            "",
            "[[tool.uv.index]]",
            'name = "tf-blackwell"',
            f"url = {named}",
            "explicit = true",
            "",
            "[tool.uv.sources]",
            'tensorflow = { index = "tf-blackwell" }',
        ]
    return "\n".join(lines)
