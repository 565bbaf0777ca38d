"""The keys of a matrix file, and plain words for what is wrong with them."""

import difflib
import json
from collections.abc import Iterable
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, WithJsonSchema
from pydantic_core import ErrorDetails

from tf_blackwell.matrix import flavors, versions
from tf_blackwell.matrix.catalog import catalog
from tf_blackwell.matrix.document import Document
from tf_blackwell.matrix.strategies import STRATEGIES

SCHEMA_FILE = "images.schema.json"

# An editor reads 12.9 as a number.
_PLAIN = {"type": ["string", "number"]}
One = Annotated[str | None, WithJsonSchema(_PLAIN)]
Several = Annotated[
    list[str],
    BeforeValidator(lambda value: [value] if isinstance(value, str) else value),
    WithJsonSchema({"type": ["string", "number", "array"], "items": _PLAIN}),
]
OneOrMore = Annotated[Several, Field(min_length=1)]

_NICKNAMES = {"cc": "compute_capabilities", "tf": "tensorflow", "fork": "repository"}
_MULTIPLIES = "A list multiplies the row."


def _key(
    description: str, default: object = None, examples: Iterable[str] = (), **more: Any
) -> Any:
    """Describe a key for editors. They suggest values; loading is what judges them."""
    suggested = list(dict.fromkeys(examples)) or None
    return Field(default, description=description, examples=suggested, **more)


class _Keys(BaseModel):
    model_config = ConfigDict(extra="forbid")


class SourceKeys(_Keys):
    """What a source row compiles."""

    repository: One = _key("The public URL of a fork.")
    commit: One = _key("All 40 digits.")
    checkout: One = _key("A local folder, built as it stands.")
    patches: Several = _key("Files to apply, in order.", [])
    bazel_flags: Several = _key("One flag for each item.", [])
    builder: One = _key("The image that compiles.")


class Row(_Keys):
    """One image, or one for each combination of the versions that it lists."""

    tensorflow: OneOrMore = _key(_MULTIPLIES, ..., catalog().tensorflow)
    # Empty when left out: the default depends on the strategy.
    cuda: OneOrMore = _key(_MULTIPLIES, [], map(versions.series, catalog().cuda))
    cudnn: OneOrMore = _key(_MULTIPLIES, [], map(versions.series, catalog().cudnn))
    compute_capabilities: OneOrMore = _key(
        "RTX 50 cards are 12.0.", catalog().defaults.compute_capabilities, catalog().capabilities
    )
    strategy: str = _key(
        "Where TensorFlow comes from.", "", min_length=1, json_schema_extra={"enum": [*STRATEGIES]}
    )
    flavor: OneOrMore = _key(
        "What comes with it. A list combines flavors.", [flavors.DEFAULT], flavors.flavors()
    )
    pip: Several = _key("More Python packages, or files of them.", [])
    apt: Several = _key("More system packages, or files of them.", [])
    base: One = _key("An image with apt and glibc.", None, catalog().bases)
    python: One = _key("Default: the base's.", None, catalog().bases.values())
    name: One = _key("The row's name, and its image's tag.")
    source: SourceKeys = Field(default_factory=SourceKeys)
    wheel: One = _key("A wheel that is already compiled.")


class MatrixFile(_Keys):
    """A tf-blackwell matrix."""

    repository: str = _key("The part of each tag before the colon.", "tf-blackwell")
    images: list[Row] = _key("The first row is the default.", ..., min_length=1)


def json_schema() -> str:
    """Return the JSON schema from which editors complete a matrix."""
    return json.dumps(MatrixFile.model_json_schema(), indent=2) + "\n"


def validate(document: Document) -> MatrixFile:
    try:
        return MatrixFile.model_validate(document.data)
    except ValidationError as error:
        # A misspelt key is also a missing one, and the spelling is the cause.
        first = min(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
        raise document.error(first["loc"], _explain(first)) from error


def _explain(problem: ErrorDetails) -> str:
    keys = [part for part in problem["loc"] if isinstance(part, str)]
    if not keys:
        return "the file must have the key 'images', with a list of rows under it"
    key = keys[-1]
    if problem["type"] == "extra_forbidden":
        known = list((MatrixFile, Row, SourceKeys)[len(keys) - 1].model_fields)
        word = key.lower()
        if len(keys) == 2 and word in SourceKeys.model_fields.keys() - {"repository"}:
            return f"the key {key!r} belongs under 'source'"
        if close := difflib.get_close_matches(_NICKNAMES.get(word, word), known, n=1):
            return f"unknown key {key!r}. Did you mean {close[0]!r}?"
        return f"unknown key {key!r}. The keys here are {', '.join(known)}"
    if problem["type"] == "missing":
        return f"the key {key!r} is missing"
    if key == "images":
        return "'images' must be a list of rows, each starting like '- tensorflow: 2.21.0'"
    if problem["input"] in (None, [], ""):
        return f"{key!r} is empty. Give it a value"
    if key == "source":
        return f"'source' must have keys under it: {', '.join(SourceKeys.model_fields)}"
    return f"{key!r} must be a plain value here, not a list or a mapping"
