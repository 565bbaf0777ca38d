"""Compares a matrix with the releases on the package index."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from tf_blackwell.core.errors import HostError, InputError
from tf_blackwell.host import pip
from tf_blackwell.matrix import versions
from tf_blackwell.matrix.catalog import catalog
from tf_blackwell.matrix.compatibility import is_known, toolkit_of
from tf_blackwell.matrix.spec import ImageSpec, resolve
from tf_blackwell.matrix.versions import numbers


@dataclass(frozen=True)
class Newer:
    """A release on the index that is newer than one in use, and whether the rows would take it."""

    key: str
    current: str
    newer: str
    status: str
    # The strategies of the rows that use the current release. A source row accepts fewer versions.
    strategies: list[str]


def published() -> dict[str, list[str]]:
    """Return the final releases of TensorFlow, CUDA and cuDNN on the index, by matrix key."""
    newest = max((p for r in catalog().tensorflow.values() for p in r.python), key=numbers)
    cudnn = toolkit_of(catalog().defaults.cuda).cudnn_package
    # The matrix key, its package, and how many parts of that package's version name a release.
    products = ("tensorflow", "tensorflow", 3), ("cuda", "cuda-toolkit", 3), ("cudnn", cudnn, 4)
    found = {}
    for key, package, parts in products:
        releases = pip.releases(package, catalog().defaults.python)
        # A new release may have dropped that Python. A mirror may hold none for the newest.
        with suppress(HostError):
            releases += pip.releases(package, newest)
        final = [release for release in releases if re.fullmatch(r"[0-9]+(\.[0-9]+)+", release)]
        found[key] = [versions.series(release, parts) for release in final]
    return found


def newer_releases(
    specs: Sequence[ImageSpec], available: Mapping[str, Sequence[str]]
) -> Iterator[Newer]:
    """Yield the newest patch of each release in use and, past the last, the newest by status."""
    for key, releases in available.items():
        rows: dict[str, list[ImageSpec]] = {}
        for spec in specs:
            release = getattr(spec, key if key == "tensorflow" else f"{key}_release")
            rows.setdefault(release, []).append(spec)
        used = sorted(rows, key=numbers)
        for current in used:
            newest = {}
            strategies = sorted({row.strategy for row in rows[current]})
            for release in sorted(set(releases), key=numbers):
                is_patch = versions.series(release) == versions.series(current)
                if numbers(release) > numbers(current) and (is_patch or current == used[-1]):
                    status = _status(key, release, rows[current])
                    newest[is_patch, status] = Newer(key, current, release, status, strategies)
            yield from sorted(newest.values(), key=lambda found: numbers(found.newer))


def _status(key: str, release: str, rows: Sequence[ImageSpec]) -> str:
    """Return "supported" or "untested" if a row would take that release, or else "unsupported"."""
    change: dict[str, Any] = {key: release}
    for row in rows:
        with suppress(InputError):
            resolve(replace(row.request, **change))
            return "untested" if key == "tensorflow" and not is_known(release) else "supported"
    return "unsupported"
