"""Makes a TensorFlow package run the `at_import` package.

Retargeting calls it on a wheel. For other strategies the Dockerfile runs it as a program, so it
uses only the standard library:

    python -m tf_blackwell.runtime.startup.install ROOT SETTINGS_FILE

That writes the changed files under ROOT, which becomes a layer.
"""

import ast
import importlib.util
import json
import mmap
import sys
from collections.abc import Mapping
from pathlib import Path

from tf_blackwell.runtime.startup import at_import

PACKAGE_INIT = "tensorflow/__init__.py"
MODULE = "_tf_blackwell"

_ADDED = "# Added by tf-blackwell."


def install(original: Path, package: Path, settings: Mapping[str, object]) -> None:
    """Write the package into `package`, with a copy of the `original` __init__.py that calls it."""
    # A wheel that was retargeted before may be given to a source row, which has other settings.
    lines = [line for line in original.read_text("utf-8").splitlines() if not line.endswith(_ADDED)]
    start = _end_of_preamble("\n".join(lines))
    arguments = f"{settings!r}, {known_flags(original.parent)!r}"
    before = [f"from tensorflow import {MODULE}", f"_startup = {MODULE}.Startup({arguments})"]
    lines[start:start] = [f"{line}  {_ADDED}" for line in before]
    lines.append(f"_startup.finish()  {_ADDED}")
    (package / MODULE).mkdir(parents=True, exist_ok=True)
    (package / "__init__.py").write_text("\n".join([*lines, ""]), "utf-8")
    for source in Path(at_import.__file__).parent.glob("*.py"):
        (package / MODULE / source.name).write_bytes(source.read_bytes())


def known_flags(package: Path) -> list[str]:
    """Return the start-up code's flags that this TensorFlow has. It aborts on any other."""
    known: set[str] = set()
    for library in sorted(package.glob("libtensorflow_*.so*"), key=lambda p: p.stat().st_size):
        with library.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
            for name in set(at_import.flags.ALL) - known:
                # A flag's name is a C string. A field of the same name in a protobuf is not.
                if data.find(f"\0{name}\0".encode()) >= 0:
                    known.add(name)
    return sorted(known)


def _end_of_preamble(source: str) -> int:
    """Count the lines that must stay first: the docstring and any imports from __future__."""
    end = 0
    for statement in ast.parse(source).body:
        is_text = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
        if not is_text and getattr(statement, "module", None) != "__future__":
            break
        end = statement.end_lineno or end
    return end


def main() -> None:
    root, settings = sys.argv[1:]
    spec = importlib.util.find_spec("tensorflow")
    assert spec
    assert spec.origin
    original = Path(spec.origin).resolve()
    install(original, Path(f"{root}{original.parent}"), json.loads(Path(settings).read_bytes()))


if __name__ == "__main__":
    main()
