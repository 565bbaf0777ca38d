"""Expands a matrix file into image specs."""

import itertools
import math
import os
from collections.abc import Iterator
from pathlib import Path

from tf_blackwell.core.capability import parse_capabilities
from tf_blackwell.core.errors import InputError
from tf_blackwell.matrix import strategies
from tf_blackwell.matrix.document import Document, Location
from tf_blackwell.matrix.requirements import expand
from tf_blackwell.matrix.schema import Row, validate
from tf_blackwell.matrix.source import Source
from tf_blackwell.matrix.spec import ImageSpec, Request, resolve, version_suffix
from tf_blackwell.matrix.versions import BadValueError

MAX_IMAGES = 2000


def load_matrix(path: Path) -> list[ImageSpec]:
    """Return a spec for each image of a matrix file. The first is the default image."""
    document = Document(path)
    matrix = validate(document)
    specs: list[ImageSpec] = []
    row_of_name: dict[str, int] = {}
    for index, row in enumerate(matrix.images):
        here, lengths = ("images", index), _list_lengths(row)
        if len(specs) + math.prod(lengths.values()) > MAX_IMAGES:
            raise document.error(here, f"the matrix expands past the limit of {MAX_IMAGES} images")
        for positions in _combinations(lengths):
            try:
                spec = resolve(_request(matrix.repository, row, positions, path.absolute().parent))
            except BadValueError as error:
                location: Location = (*here, *error.key.split("."), positions.get(error.key, -1))
                raise document.error(
                    ("repository",) if error.key == "repository" else location, str(error)
                ) from error
            if spec.name in row_of_name:
                first = document.line(("images", row_of_name[spec.name]))
                raise document.error(
                    here,
                    f"the image {spec.name} is already made by the row on line {first}. "
                    "Remove one, or give one a 'name'",
                )
            row_of_name[spec.name] = index
            specs.append(spec)
    return specs


def _list_lengths(row: Row) -> dict[str, int]:
    lists = {"tensorflow": row.tensorflow, "cuda": row.cuda, "cudnn": row.cudnn}
    return {key: len(values) for key, values in lists.items() if values}


def _combinations(lengths: dict[str, int]) -> Iterator[dict[str, int]]:
    for positions in itertools.product(*map(range, lengths.values())):
        yield dict(zip(lengths, positions, strict=True))


def _request(repository: str, row: Row, positions: dict[str, int], folder: Path) -> Request:
    def located(name: str) -> Path:
        return folder / os.path.expanduser(name)  # noqa: PTH111 (Path's raises on an unknown ~user)

    try:
        capabilities = parse_capabilities(row.compute_capabilities)
    except InputError as error:
        raise BadValueError("compute_capabilities", str(error)) from error
    chosen = {key: getattr(row, key)[position] for key, position in positions.items()}
    suffixes = [version_suffix(k, v) for k, v in chosen.items() if len(getattr(row, k)) > 1]
    source = Source(
        repository=row.source.repository,
        commit=row.source.commit,
        checkout=located(row.source.checkout) if row.source.checkout else None,
        patches=tuple(map(located, row.source.patches)),
        bazel_flags=tuple(row.source.bazel_flags),
        builder=row.source.builder,
    )
    implied = strategies.FOR_OWN_WHEELS if row.wheel or source != Source() else strategies.DEFAULT
    return Request(
        repository=repository,
        capabilities=capabilities,
        strategy=row.strategy or implied,
        source=source,
        wheel=located(row.wheel) if row.wheel else None,
        flavor=",".join(row.flavor),
        pip=expand("pip", row.pip, folder),
        apt=expand("apt", row.apt, folder),
        base=row.base,
        python=row.python,
        name=row.name and "-".join([row.name, *suffixes]),
        **chosen,
    )
