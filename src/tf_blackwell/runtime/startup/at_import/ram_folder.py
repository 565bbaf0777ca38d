"""The folders that TensorFlow takes for its caches. They are in its own in-memory file system.

TensorFlow fails a step if it cannot write an entry, and crashes on a torn one, so it never sees a
disk. It also must not find what it has just written: a second GPU would load the first one's
executable, with the same random key. `RamFileSystem::FileExists` removes the prefix ram:// twice,
and every other call removes it once. So under a path with two prefixes, TensorFlow finds only the
files for which there is also a marker under one prefix, and only `show` makes those.
"""

from collections.abc import Iterator

from tensorflow.python.lib.io import _pywrap_file_io, file_io

from .store import GROUP_BYTES

_MARKERS = "ram://tf-blackwell"
ROOT = f"ram://{_MARKERS}"


def hides_new_files() -> bool:
    """Return whether this TensorFlow's file system behaves as described above."""
    file_io.write_string_to_file(f"{ROOT}/probe", b"")
    is_hidden = not file_io.file_exists(f"{ROOT}/probe")
    file_io.delete_file(f"{ROOT}/probe")
    return is_hidden


class RamFolder:
    """One of TensorFlow's caches, whose finished files match `pattern`."""

    def __init__(self, kind: str, pattern: str) -> None:
        self.path, self._markers, self._pattern = f"{ROOT}/{kind}", f"{_MARKERS}/{kind}", pattern
        self.shown: set[str] = set()

    def show(self, name: str, content: bytes) -> None:
        """Have TensorFlow find an entry."""
        if name not in self.shown:
            file_io.atomic_write_string_to_file(f"{self.path}/{name}", content)
            self.shown.add(name)
            file_io.write_string_to_file(f"{self._markers}/{name}", b"")

    def hide_all(self) -> None:
        """Remove the markers. The entries stay, as another thread may be about to read one."""
        for marker in file_io.get_matching_files(f"{self._markers}/{self._pattern}"):
            file_io.delete_file(marker)

    def has_new(self) -> bool:
        """Return whether TensorFlow has written here. Unlike a search, this takes microseconds."""
        return not self.shown.issuperset(_pywrap_file_io.GetChildren(self.path))

    def take_new(self) -> Iterator[tuple[str, bytes]]:
        """Remove what TensorFlow has written, and yield each file that could be stored."""
        for path in file_io.get_matching_files(f"{self.path}/{self._pattern}"):
            name = path.removeprefix(f"{self.path}/")
            if name not in self.shown:
                fits = file_io.stat(path).length <= GROUP_BYTES
                content = fits and file_io.read_file_to_string(path, binary_mode=True)
                file_io.delete_file(path)
                if content:
                    yield name, content
