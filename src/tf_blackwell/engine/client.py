"""The engine's images and containers, through Docker's API, which Podman also serves."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from operator import itemgetter
from pathlib import Path
from typing import Any, TextIO

import docker
import requests
import urllib3
from docker import auth
from docker.credentials import StoreError
from docker.errors import APIError, DockerException, NotFound
from docker.models.containers import Container
from docker.types import DeviceRequest
from docker.utils import parse_repository_tag

from tf_blackwell.core import programs
from tf_blackwell.core.console import say, without_secrets
from tf_blackwell.core.errors import HostError
from tf_blackwell.core.programs import NoAnswerError, each_within
from tf_blackwell.engine.connection import API_TIMEOUT, new_client
from tf_blackwell.engine.outcome import Outcome
from tf_blackwell.engine.workshop import Workshop, create_container

# Seconds. A pull or a push reports its progress all the while.
_TRANSFER_SILENCE = 300
# Where NVIDIA's runtime is Docker's default, an image's own "all" would apply.
_NO_GPU = {"NVIDIA_VISIBLE_DEVICES": "void"}


class RefusedError(HostError):
    """The engine would not start a container."""


@dataclass(frozen=True)
class EngineFacts:
    """Which engine this is, and how it is set up."""

    version: str
    # Docker Desktop's own version.
    desktop: str | None
    podman: bool
    rootless: bool
    containerd_store: bool
    # It lists NVIDIA's runtime or CDI devices.
    knows_gpus: bool
    selinux: bool = False


@dataclass(frozen=True)
class Image:
    """A local image."""

    id: str
    labels: Mapping[str, str]
    created: str
    variables: Mapping[str, str] = field(default_factory=dict, repr=False)
    entrypoint: Sequence[str] = field(default=(), repr=False)


@dataclass(frozen=True)
class GpuRequest:
    """GPUs for a container, as `--gpus` or as CDI asks for them. With no UUIDs, all of them."""

    cdi: bool
    uuids: tuple[str, ...] = ()


@contextmanager
def connect() -> Iterator["Engine"]:
    """Yield the engine, and turn its client's errors into ones for the user."""
    try:
        with closing(new_client()) as client:
            yield Engine(client)
    except requests.Timeout as error:
        raise NoAnswerError("the Docker engine", API_TIMEOUT) from error
    except (requests.ConnectionError, urllib3.exceptions.HTTPError) as error:
        lost = "the connection to the Docker engine was lost. Once it is back, run this again"
        raise HostError(f"{lost}.\n{error}") from error
    except (DockerException, StoreError, requests.RequestException) as error:
        raise HostError(f"Docker: {getattr(error, 'explanation', None) or error}") from error


class Engine:
    """Docker or Podman. No type of its client's leaves this package."""

    def __init__(self, client: docker.DockerClient) -> None:
        self._client = client

    @cached_property
    def facts(self) -> EngineFacts:
        version, info = self._client.version(), self._client.info()
        desktop = re.match(r"Docker Desktop ([0-9.]+)", version.get("Platform", {}).get("Name", ""))
        devices = [device["ID"] for device in info.get("DiscoveredDevices") or []]
        return EngineFacts(
            version=version["Version"],
            desktop=desktop[1] if desktop else None,
            podman=any("Podman" in part["Name"] for part in version.get("Components") or []),
            rootless="name=rootless" in (info.get("SecurityOptions") or []),
            containerd_store="io.containerd.snapshotter" in str(info.get("DriverStatus")),
            knows_gpus=any(name.startswith("nvidia") for name in [*info["Runtimes"], *devices]),
            selinux="name=selinux" in (info.get("SecurityOptions") or []),
        )

    def find(self, image: str) -> Image | None:
        """Return the local image of that name or ID."""
        try:
            found = self._client.images.get(image)
        except NotFound:
            return None
        config = found.attrs["Config"]
        variables = dict(line.partition("=")[::2] for line in config.get("Env") or [])
        entrypoint = [word for word in config.get("Entrypoint") or [] if word]
        return Image(str(found.id), found.labels, found.attrs["Created"], variables, entrypoint)

    def has(self, image: str) -> bool:
        return self.find(image) is not None

    def labelled(self, label: str) -> list[Mapping[str, str]]:
        """Return all the labels of each local image that has this one."""
        return [image["Labels"] for image in self._client.api.images(filters={"label": label})]

    def tags(self, label: str) -> list[str]:
        """Return the names of the local images that have this label, the newest first."""
        images = sorted(
            self._client.api.images(filters={"label": label}), key=itemgetter("Created")
        )
        return [name for image in reversed(images) for name in image["RepoTags"] or []]

    def save(self, image: str, archive: Path) -> None:
        """Write an image as `docker save` does."""
        with archive.open("wb") as file:
            file.writelines(self._client.api.get_image(image))

    def newest(self, label: str) -> str | None:
        """Return the ID of the last image to be made with this label."""
        images = self._client.api.images(filters={"label": label})
        return str(max(images, key=lambda image: image["Created"])["Id"]) if images else None

    def has_volume(self, name: str) -> bool:
        return any(found.name == name for found in self._client.volumes.list())

    def size_of_layers(self, label: str) -> int:
        """Return the bytes in the layers that were made under this label."""
        images = self._client.api.images(all=True)
        # Podman names a parent without "sha256:".
        sizes = {image["Id"][-64:]: image["Size"] for image in images}
        ours = (image for image in images if label in (image["Labels"] or {}))
        return sum(image["Size"] - sizes.get(image["ParentId"][-64:], 0) for image in ours)

    def remove_untagged(self, label: str) -> None:
        """Remove the images with this label that no tag, image or container rests on."""
        self._client.images.prune(filters={"dangling": True, "label": label})

    def tag(self, image: str, reference: str) -> None:
        repository, _, tag = reference.rpartition(":")
        self._client.api.tag(image, repository, tag)

    def registry_digest(self, image: str) -> str | None:
        """Return what its registry serves under that name now, if it answers."""

        def ask() -> Iterator[str]:
            yield str(self._client.images.get_registry_data(image, _login_for(image)).id)

        try:
            return next(each_within(ask, programs.QUICK, "the registry"))
        except (APIError, NoAnswerError):
            return None

    def digest(self, image: str) -> str | None:
        """Return the digest of the image that a build would use, which is any local copy."""
        if not self.has(image):
            return self.registry_digest(image)
        repository = _short(parse_repository_tag(image)[0])
        known = (name.split("@") for name in self._client.images.get(image).attrs["RepoDigests"])
        digest = next((digest for origin, digest in known if _short(origin) == repository), None)
        # These stores give every image a digest, also one that no registry has.
        if digest and (self.facts.containerd_store or self.facts.podman):
            return self.registry_digest(f"{repository}@{digest}") and digest
        return digest

    def pull(self, image: str) -> None:
        def events() -> Iterator[dict[str, str]]:
            login = _login_for(image)
            yield from self._client.api.pull(image, stream=True, decode=True, auth_config=login)

        try:
            for event in each_within(events, _TRANSFER_SILENCE, "its registry"):
                if "error" in event:
                    raise HostError(event["error"])
        except APIError as error:
            raise HostError(error.explanation) from error

    def push(self, image: str, reference: str) -> str:
        """Push an image under that name, with Docker's own credentials. Return its digest."""

        def events() -> Iterator[dict[str, str]]:
            yield from self._client.api.push(reference, stream=True, decode=True)

        self.tag(image, reference)
        digest = None
        for event in each_within(events, _TRANSFER_SILENCE, f"the registry of {reference}"):
            if "error" in event:
                raise HostError(f"the push failed: {without_secrets(event['error'])}")
            status = event.get("status", "")
            if status.startswith(("Pushed", "Layer already exists", "Mounted from")):
                say(f"{event.get('id')}: {status}")
            if match := re.search(r"digest: (sha256:[0-9a-f]{64})", status):
                digest = match[1]
        if digest is None:
            raise HostError("the push ended without a digest")
        return digest

    def run(
        self,
        image: str,
        command: Sequence[str],
        *,
        silence: float = 60,
        gpus: GpuRequest | None = None,
        files: bytes = b"",
        echo: TextIO | None = None,
    ) -> Outcome:
        """Run a command offline. It may be silent for that many seconds at a time.

        `files` is a tar to unpack in the container first. `echo` gets standard error as it comes.
        """
        return self._run(image, command, _gpu_options(gpus), silence, files, echo)

    def run_on_volume(self, image: str, command: Sequence[str], volume: str, at: str) -> Outcome:
        """Run a command offline, as root, with a volume mounted."""
        options = {"environment": _NO_GPU, "user": "0", "volumes": [f"{volume}:{at}"]}
        return self._run(image, command, options, 600)

    def read_files(self, image: str, paths: Sequence[str]) -> Iterator[Iterator[bytes]]:
        """Yield a tar of each path in an image, in pieces."""
        # It waits on our input, so it goes even if we are killed.
        command = ["python3", "-S", "-c", "import sys; sys.stdin.read()"]
        options = {"entrypoint": command, "stdin_open": True, "environment": _NO_GPU}
        with (
            self._container(image, options) as idle,
            closing(idle.attach_socket(params={"stdin": 1, "stdout": 1, "stream": 1})),
        ):
            idle.start()
            for path in paths:
                yield idle.get_archive(path)[0]

    @contextmanager
    def workshop(self, image: str, python: str) -> Iterator[Workshop]:
        """Yield an offline container in which to change a copy of an image."""
        config = self._client.images.get(image).attrs["Config"]
        with (
            _removed_afterwards(lambda: create_container(self._client, image, python)) as container,
            Workshop(self._client, container, config).running() as shop,
        ):
            yield shop

    def _run(
        self,
        image: str,
        command: Sequence[str],
        options: Mapping[str, Any],
        silence: float,
        files: bytes = b"",
        echo: TextIO | None = None,
    ) -> Outcome:
        api = self._client.api
        stdout, stderr = bytearray(), bytearray()
        with self._container(image, {"entrypoint": list(command), **options}) as container:
            if files:
                container.put_archive("/", files)
            frames = api.attach(str(container.id), stream=True, demux=True)
            # `container.wait` blocks, and after the start it may be too late to ask.
            url = f"{api.base_url}/v{api.api_version}/containers/{container.id}/wait"
            ending = api.post(
                url, params={"condition": "removed"}, stream=True, timeout=API_TIMEOUT
            )
            with ending, closing(frames):
                container.start()
                for out, err in each_within(lambda: frames, silence, f"{command[0]} in {image}"):
                    stdout += out or b""
                    stderr += err or b""
                    if echo and err:
                        print(err.decode(errors="replace"), end="", file=echo, flush=True)
                status = ending.json()["StatusCode"]
        return Outcome(status, stdout.decode(errors="replace"), stderr.decode(errors="replace"))

    def _container(
        self, image: str, options: Mapping[str, Any]
    ) -> AbstractContextManager[Container]:
        """Return an offline container that removes itself when it ends, even if we are killed."""
        return _removed_afterwards(
            lambda: self._client.containers.create(
                image, network_mode="none", auto_remove=True, **options
            )
        )


@contextmanager
def _removed_afterwards(create: Callable[[], Container]) -> Iterator[Container]:
    container = None
    try:
        yield (container := create())
    except APIError as error:
        raise RefusedError(error.explanation) from error
    finally:
        try:
            if container:
                container.remove(force=True, v=True)
        except APIError as error:
            if error.status_code not in (404, 409):  # It is gone, or going.
                raise


def _gpu_options(gpus: GpuRequest | None) -> dict[str, Any]:
    if not gpus:
        return {"environment": _NO_GPU}
    if gpus.cdi:
        names = [f"nvidia.com/gpu={uuid}" for uuid in gpus.uuids or ["all"]]
        request = DeviceRequest(driver="cdi", device_ids=names)
    else:
        count = 0 if gpus.uuids else -1
        request = DeviceRequest(count=count, device_ids=list(gpus.uuids), capabilities=[["gpu"]])
    return {
        "device_requests": [request],
        # The toolkit reads this, and a base does not have it yet.
        "environment": {"NVIDIA_DRIVER_CAPABILITIES": "compute,utility"},
        # NCCL shares memory between GPUs, and Docker allows only 64 MB.
        "shm_size": "1g",
    }


def _login_for(image: str) -> dict[str, Any]:
    """Return Docker's credentials for an image's registry. Most bases need none."""
    registry = auth.resolve_repository_name(parse_repository_tag(image)[0])[0]
    try:
        return auth.load_config().resolve_authconfig(registry) or {}
    except (DockerException, StoreError, ValueError, OSError) as error:
        say(f"Docker's credential helper failed, so {registry} is asked with no login: {error}")
        return {}


def _short(repository: str) -> str:
    return repository.removeprefix("docker.io/").removeprefix("library/")
