"""A container in which an image is changed, and which then becomes a new image."""

import tarfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path, PurePosixPath
from typing import Any

import docker
from docker.models.containers import Container

from tf_blackwell.core.errors import HostError
from tf_blackwell.engine.outcome import Outcome
from tf_blackwell.host.storage import scratch_dir

# Each with the value that means the same as none.
_KEPT: dict[str, object] = {
    **dict.fromkeys(("User", "Entrypoint", "Cmd", "ExposedPorts", "Volumes", "Healthcheck")),
    "WorkingDir": "/",
}


def create_container(client: docker.DockerClient, image: str, python: str) -> Container:
    """Create an offline container that waits on our input, so that it goes even if we are killed.

    A commit takes the container's variables, and whatever the image leaves empty, so it has no more
    settings than it needs.
    """
    config = client.images.get(image).attrs["Config"]
    waits = [python, "-I", "-S", "-B", "-c", "import sys; sys.stdin.read()"]
    as_command = config.get("Cmd") and not config.get("Entrypoint")
    request = client.api.create_container_config(
        image,
        waits if as_command else [],
        entrypoint=None if as_command else waits,
        environment=config.get("Env"),
        stdin_open=True,
        host_config=client.api.create_host_config(network_mode="none", auto_remove=True),
    )
    # Podman would add variables of its own. Docker ignores this field.
    request["UnsetEnvAll"] = True
    made = client.api.create_container_from_config(request)  # type: ignore[no-untyped-call]
    return client.containers.get(made["Id"])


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

    def add(self, root: Path, more: Mapping[PurePosixPath, Path]) -> None:
        """Add the files under `root`, and more. The image's folders keep their owners and modes."""

        def plain(member: tarfile.TarInfo) -> tarfile.TarInfo:
            member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
            member.mode = 0o755 if member.mode & 0o100 else 0o644
            return member

        files = {PurePosixPath(p.relative_to(root)): p for p in root.rglob("*") if p.is_file()}
        with scratch_dir() as work, (work / "files.tar").open("w+b") as content:
            with tarfile.open(fileobj=content, mode="w", dereference=True) as tar:
                for name, path in sorted({**files, **more}.items()):
                    tar.add(path, str(name), filter=plain)
            content.seek(0)
            self._container.put_archive("/", content)

    def run(self, command: Sequence[str], user: str) -> Outcome:
        result: Any = self._container.exec_run(list(command), user=user, workdir="/", demux=True)
        stdout, stderr = ((part or b"").decode(errors="replace") for part in result.output)
        return Outcome(result.exit_code, stdout, stderr)

    def commit(self, labels: Mapping[str, str]) -> str:
        """Return the ID of an image with the original's configuration, and these labels too."""
        config = self._config | {"Labels": {**(self._config.get("Labels") or {}), **labels}}
        if not config.get("Entrypoint") and not config.get("Cmd"):
            # An absent one would be taken from the container. Every engine reads this as none.
            config["Entrypoint"] = [""]
        made = self._client.api.commit(
            str(self._container.id), message="tf-blackwell fix", conf=config
        )
        got = self._client.images.get(made["Id"]).attrs
        if lost := _differences(config, got["Config"]):
            self._client.api.remove_image(made["Id"])
            raise HostError(f"this engine did not keep the image's {', '.join(lost)}")
        return str(got["Id"])


def _differences(wanted: Mapping[str, Any], got: Mapping[str, Any]) -> list[str]:
    lost = [k for k, empty in _KEPT.items() if (got.get(k) or empty) != (wanted.get(k) or empty)]
    if set(got.get("Env") or ()) != set(wanted.get("Env") or ()):
        lost.append("Env")
    # Podman writes its own version into this one.
    labels = {key: value for key, value in wanted["Labels"].items() if key != "io.buildah.version"}
    return lost if labels.items() <= (got.get("Labels") or {}).items() else [*lost, "labels"]
