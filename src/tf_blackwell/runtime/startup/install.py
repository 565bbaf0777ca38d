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
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from tf_blackwell.core.errors import CheckError
from tf_blackwell.runtime.startup import at_import
from tf_blackwell.runtime.startup.at_import.settings import Settings

PACKAGE_INIT = "tensorflow/__init__.py"
MODULE = "_tf_blackwell"

_ADDED = "# Added by tf-blackwell."
_LOADS_NATIVE_CODE = "from tensorflow.python import pywrap_tensorflow"


def install(original: Path, package: Path, settings: Settings) -> None:
    """Write the package into `package`, with a copy of the `original` __init__.py that calls it.

    Raise if the profile does not fit that TensorFlow.
    """
    # A wheel that was retargeted before has an earlier installation's lines.
    lines = [line for line in original.read_text("utf-8").splitlines() if not line.endswith(_ADDED)]
    before = [f"from tensorflow import {MODULE}", f"_startup = {MODULE}.Startup({settings!r})"]
    start = len(lines)
    if settings["hooks"]:
        start = next((n for n, line in enumerate(lines) if line.startswith(_LOADS_NATIVE_CODE)), -1)
        missing = [_LOADS_NATIVE_CODE] * (start < 0)
        missing += _missing_functions(original.parent, settings)
        if missing := missing + _missing_flags(original.parent, settings):
            raise CheckError(
                f"this TensorFlow lacks what the start-up code needs: {', '.join(missing)}. "
                "Correct its release's profile in compatibility.yaml"
            )
        before.append("_startup.before_import()")
    lines[start:start] = [f"{line}  {_ADDED}" for line in before]
    lines.append(f"_startup.after_import()  {_ADDED}")
    (package / MODULE).mkdir(parents=True, exist_ok=True)
    (package / "__init__.py").write_text("\n".join([*lines, ""]), "utf-8")
    for source in Path(at_import.__file__).parent.glob("*.py"):
        (package / MODULE / source.name).write_bytes(source.read_bytes())


def files_read(settings: Settings) -> set[str]:
    """Return the Python files of a wheel that `install` reads."""
    hooked = (f"tensorflow/{file}" for _, files in _hooked(settings) for file in files)
    return {PACKAGE_INIT, *hooked}


def _hooked(settings: Settings) -> Iterator[tuple[str, list[PurePosixPath]]]:
    """Yield each hooked function, with its module's file and that of the extension behind it."""
    for functions in settings["hooks"].values():
        for function in functions:
            module = PurePosixPath("python", *function.partition(":")[0].split("."))
            yield function, [module.with_suffix(".py"), module.with_name(f"_{module.name}.pyi")]


def _missing_functions(package: Path, settings: Settings) -> Iterator[str]:
    for function, files in _hooked(settings):
        sources = [(package / file).read_bytes() for file in files if (package / file).exists()]
        found: list[ast.Module | ast.ClassDef | ast.FunctionDef] = [*map(ast.parse, sources)]
        for name in function.partition(":")[2].split("."):
            inside = (node for parent in found for node in parent.body)
            definitions = (n for n in inside if isinstance(n, ast.ClassDef | ast.FunctionDef))
            found = [node for node in definitions if node.name == name]
        if not found:
            yield function


def _missing_flags(package: Path, settings: Settings) -> list[str]:
    """Return those of the start-up code's flags that this TensorFlow would abort on."""
    missing = {*at_import.flags.ALL, settings["tuning_flag"]}
    for library in sorted(package.glob("libtensorflow_*.so*"), key=lambda p: p.stat().st_size):
        with library.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
            # A flag's name is a C string. A field of the same name in a protobuf is not.
            missing = {name for name in missing if data.find(f"\0{name}\0".encode()) < 0}
    return sorted(f"--{name}" for name in missing)


def main() -> None:
    root, settings = sys.argv[1:]
    spec = importlib.util.find_spec("tensorflow")
    assert spec
    assert spec.origin
    original = Path(spec.origin).resolve()
    try:
        install(original, Path(f"{root}{original.parent}"), json.loads(Path(settings).read_bytes()))
    except CheckError as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
