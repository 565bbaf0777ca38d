"""installed.json, which says what `fix` installed and what it replaced."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

from tf_blackwell.core.errors import InputError
from tf_blackwell.runtime.mend import files
from tf_blackwell.runtime.mend.packages import APART_KEY, Packages

FORMAT_VERSION = 2
FILE_NAME = "installed.json"


@dataclass(frozen=True)
class Entry:
    """One package's version after the fix and before it. None means that it was absent."""

    installed: str | None
    before: str | None
    # How many files its backup has, besides bytecode. None if what was there is unknown.
    backup_files: int | None

    @classmethod
    def of(cls, packages: Packages, key: str, installed: str | None, backup: Path) -> "Entry":
        """Return the entry that format 1 stands for, which only the backup can tell."""
        before, count = packages.version(key, backup), count_files(backup)
        # The backup of an absent package is an empty folder.
        is_known = before or (backup.is_dir() and not count) or key.startswith(APART_KEY)
        return cls(installed, before, count if is_known else None)


def count_files(backup: Path) -> int:
    return sum(path.suffix != ".pyc" for path in files.under(backup))


def read(packages: Packages) -> dict[str, Entry]:
    """Return the entry for each KEY. Format 1 has only the installed versions."""
    path, backups = packages.state / FILE_NAME, packages.state / "before"
    try:
        stored = json.loads(path.read_bytes())
        if stored["format_version"] == FORMAT_VERSION:
            return {key: Entry(**entry) for key, entry in stored["packages"].items()}
        if stored["format_version"] == 1:
            versions = stored["packages"].items()
            return {key: Entry.of(packages, key, now, backups / key) for key, now in versions}
    except FileNotFoundError:
        return {}
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{path} is damaged. The earlier files are in before/") from error
    raise InputError(f"{path} needs a newer tf-blackwell")


def write(path: Path, entries: Mapping[str, Entry]) -> None:
    listed = {key: asdict(entry) for key, entry in entries.items()}
    stored = {"format_version": FORMAT_VERSION, "packages": listed}
    files.write(path, json.dumps(stored, indent=2).encode())
