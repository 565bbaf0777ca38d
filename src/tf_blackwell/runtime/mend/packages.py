"""An environment's packages and their backups, by KEY.

A KEY is a package's name, after "apart." for one in TensorFlow's own folder of NVIDIA's packages.
"""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from tf_blackwell.runtime.mend import files
from tf_blackwell.runtime.startup.at_import.libraries import APART

APART_KEY = "apart."
# Under the prefix: all that `fix` stores.
STATE = "share/tf-blackwell"


@dataclass(frozen=True)
class Packages:
    """The packages in `site`, which is under `prefix`. A backup has the layout of the prefix."""

    prefix: Path
    site: Path

    @property
    def state(self) -> Path:
        return self.prefix / STATE

    def folder_for(self, key: str) -> Path:
        return self.site / APART if key.startswith(APART_KEY) else self.site

    def versions(self, key: str, backup: Path | None = None) -> set[str]:
        """Return a package's versions here or in a backup. A killed installer can leave two."""
        folder = (backup or self.prefix) / self.folder_for(key).relative_to(self.prefix)
        return files.versions_of(folder, key.removeprefix(APART_KEY))

    def version(self, key: str, backup: Path | None = None) -> str | None:
        return max(self.versions(key, backup), default=None)

    def files_of(self, key: str) -> set[Path]:
        return files.of_package(self.folder_for(key), key.removeprefix(APART_KEY))

    def files_of_others(self, keys: Collection[str]) -> set[Path]:
        """Return the files of all the packages but these."""
        apart = [key.removeprefix(APART_KEY) for key in keys if key.startswith(APART_KEY)]
        return files.of_others(self.site, keys) | files.of_others(self.site / APART, apart)

    def files_in(self, backup: Path) -> set[Path]:
        """Return where a backup's files belong."""
        return {self.prefix / path.relative_to(backup) for path in files.under(backup)}

    def restore(self, backup: Path, paths: Collection[Path]) -> None:
        """Put these files back from a backup."""
        copies = (backup / path.relative_to(self.prefix) for path in paths)
        files.link(copies, backup, self.prefix)


def is_overwritten(paths: Collection[Path], others: Collection[Path]) -> bool:
    """Return whether most of a package's files are others', as tensorflow-cpu takes TensorFlow's.

    Unrelated packages can share a few, such as `nvidia/__init__.py`.
    """
    own = [path for path in paths if path.suffix != ".pyc" and ".dist-info/" not in str(path)]
    return 2 * sum(path in others for path in own) > len(own)
