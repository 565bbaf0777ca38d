"""A container in which an image is changed, and which then becomes a new image."""

import tarfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path, PurePosixPath
from typing import Any

import docker
from docker.models.containers import Container
from docker.types import Mount

from tf_blackwell.core.errors import HostError
from tf_blackwell.engine.outcome import Outcome
from tf_blackwell.host.storage import scratch_dir

# A volume, which no layer keeps. Nearly every image has this folder, so none is left behind.
SUPPLIES = "/media"

_KEPT = ("User", "Entrypoint", "Cmd", "WorkingDir", "Env", "ExposedPorts", "Volumes", "Healthcheck")


def container_options(config: Mapping[str, Any], python: str) -> dict[str, Any]:
    """Return the options of a container that waits on our input, so it goes even if we are killed.

    A commit takes whatever the image leaves empty from the container, so that is left empty too.
    """
    waits = [python, "-I", "-S", "-B", "-c", "import sys; sys.stdin.read()"]
    as_command = config.get("Cmd") and not config.get("Entrypoint")
    return {
        "command" if as_command else "entrypoint": waits,
        "stdin_open": True,
        "mounts": [Mount(SUPPLIES, None, no_copy=True)],
    }


class Workshop:
    """A running container, and the configuration of the image that it came from."""

    def __init__(self, client: docker.DockerClient, container: Container, config: dict[str, Any]):
        self._client, self._container, self._config = client, container, config

    @contextmanager
    def running(self) -> Iterator["Workshop"]:
        attached = self._container.attach_socket(params={"stdin": 1, "stdout": 1, "stream": 1})
        with closing(attached):
            self._container.start()
            yield self

    def add(self, root: Path) -> None:
        """Add the files under `root`. Folders that the image has keep their owners and modes."""
        files = (path for path in sorted(root.rglob("*")) if path.is_file())
        self._send("/", {PurePosixPath(path.relative_to(root)): path for path in files})

    def supply(self, files: Mapping[PurePosixPath, Path]) -> None:
        """Put files under SUPPLIES."""
        self._send(SUPPLIES, files)

    def run(self, command: Sequence[str], user: str) -> Outcome:
        result: Any = self._container.exec_run(list(command), user=user, workdir="/", demux=True)
        stdout, stderr = ((part or b"").decode(errors="replace") for part in result.output)
        return Outcome(result.exit_code, stdout, stderr)

    def commit(self, labels: Mapping[str, str]) -> str:
        """Return the ID of an image with the original's configuration, and these labels too."""
        config = self._config | {"Labels": {**(self._config.get("Labels") or {}), **labels}}
        if not config.get("Entrypoint") and not config.get("Cmd"):
            config["Entrypoint"] = []  # An absent one would be taken from the container.
        made = self._client.api.commit(
            str(self._container.id), message="tf-blackwell fix", conf=config
        )
        got = self._client.images.get(made["Id"]).attrs
        lost = [
            key for key in _KEPT if (got["Config"].get(key) or None) != (config.get(key) or None)
        ]
        if lost or not config["Labels"].items() <= (got["Config"].get("Labels") or {}).items():
            self._client.api.remove_image(made["Id"])
            raise HostError(f"this engine did not keep the image's {', '.join(lost) or 'labels'}")
        return str(got["Id"])

    def _send(self, folder: str, files: Mapping[PurePosixPath, Path]) -> None:
        def plain(member: tarfile.TarInfo) -> tarfile.TarInfo:
            member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
            member.mode = 0o755 if member.mode & 0o100 else 0o644
            return member

        with scratch_dir() as work, (work / "files.tar").open("w+b") as content:
            with tarfile.open(fileobj=content, mode="w", dereference=True) as tar:
                for name, path in files.items():
                    tar.add(path, str(name), filter=plain)
            content.seek(0)
            self._container.put_archive(folder, content)
