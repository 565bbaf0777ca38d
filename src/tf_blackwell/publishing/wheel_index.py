"""Makes a folder of wheels a package index (PEP 503, with PEP 658's metadata) for any server."""

import hashlib
import html
import re
import zipfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from email.parser import BytesHeaderParser
from pathlib import Path
from urllib.parse import quote, unquote

from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from tf_blackwell.core.console import say
from tf_blackwell.core.errors import InputError
from tf_blackwell.host.storage import file_sha256, staged

_PAGE = "index.html"
_HEAD = '<!DOCTYPE html>\n<meta name="generator" content="tf-blackwell">\n<title>Wheels</title>\n'


def write(folder: Path, wheels_url: str | None = None) -> None:
    """List the folder's wheels. With `wheels_url`, they and their metadata are served from there.

    The links that an earlier page had to such an address stay, so old pins still install.
    """
    projects = defaultdict(list)
    for wheel in sorted(folder.glob("*.whl")):
        try:
            projects[parse_wheel_filename(wheel.name)[0]].append(wheel)
        except InvalidWheelFilename:
            say(f"{wheel.name} is left out of the index: pip cannot read its name.")
    if not projects:
        raise InputError(f"{folder} has no wheel")
    base = f"{wheels_url.rstrip('/')}/" if wheels_url else ""
    on_top = [f'<a href="{project}/">{project}</a>' for project in projects]
    for project, wheels in projects.items():
        with ThreadPoolExecutor() as pool:
            attributes = dict(zip(wheels, pool.map(_attributes, wheels), strict=True))
        page = folder / project / _PAGE
        links = {w.name: _link(base or "../", w, attributes[w]) for w in wheels}
        _write_page(page, list((_links_elsewhere(page) | links).values()))
        # So that the same address also serves --find-links.
        on_top += [_link(base, wheel, attributes[wheel]) for wheel in wheels]
    _write_page(folder / _PAGE, on_top)


def _attributes(wheel: Path) -> str:
    """Write the wheel's metadata beside it. Return the rest of its link, from its hash on."""
    try:
        with zipfile.ZipFile(wheel) as archive:
            (name,) = (n for n in archive.namelist() if re.fullmatch(r"[^/]+-info/METADATA", n))
            metadata = archive.read(name)
    except (zipfile.BadZipFile, ValueError) as error:
        raise InputError(f"{wheel} is damaged, so no index was written. Remove it") from error
    _write(wheel.with_name(f"{wheel.name}.metadata"), metadata)
    digest = f"sha256={hashlib.sha256(metadata).hexdigest()}"
    python = BytesHeaderParser().parsebytes(metadata)["Requires-Python"]
    return (
        f'#sha256={file_sha256(wheel).hex()}"'
        + (f' data-requires-python="{html.escape(python)}"' if python else "")
        + f' data-core-metadata="{digest}" data-dist-info-metadata="{digest}"'
    )


def _link(base: str, wheel: Path, attributes: str) -> str:
    return f'<a href="{html.escape(base)}{quote(wheel.name)}{attributes}>{wheel.name}</a>'


def _links_elsewhere(page: Path) -> dict[str, str]:
    text = page.read_text(encoding="utf-8", errors="replace") if page.exists() else ""
    links = re.finditer(r'<a href="\w+://[^"#]*/([^"#/]+)#.*?</a>', text)
    return {unquote(link[1]): link[0] for link in links}


def _write_page(page: Path, links: list[str]) -> None:
    if page.exists() and not page.read_bytes().startswith(_HEAD.encode()):
        say(f"{page} is not from tf-blackwell, and is left as it is.")
    else:
        _write(page, "".join([_HEAD, *(f"{link}<br>\n" for link in links)]).encode())


def _write(path: Path, content: bytes) -> None:
    with staged(path) as partial:
        partial.write_bytes(content)
