"""Publishes an image. Each step can be repeated, and the moving tags come last."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tf_blackwell.core.console import say, step
from tf_blackwell.core.errors import CheckError, HostError
from tf_blackwell.core.programs import NoAnswerError
from tf_blackwell.engine.client import Engine
from tf_blackwell.host.storage import scratch_dir
from tf_blackwell.images import reports
from tf_blackwell.images.tags import UNVERIFIED, published_tags
from tf_blackwell.images.verification import NAME_LABEL, inspect, local_image, verify
from tf_blackwell.matrix.spec import ImageSpec
from tf_blackwell.publishing import attachments, gate, runner, tools
from tf_blackwell.publishing.registry import Repository
from tf_blackwell.runtime.selftest.manifest import claims

_NAME = "org.opencontainers.image.version"


@dataclass(frozen=True)
class PublishOptions:
    """What the user chose. Without a `key`, cosign signs with the caller's OIDC identity."""

    allow_unverified: bool = False
    sign: bool = False
    key: str | None = None


def verify_and_publish(
    engine: Engine,
    image: str,
    repository: Repository,
    specs: Sequence[ImageSpec],
    options: PublishOptions,
    summary: Path | None,
) -> str | None:
    """Verify the image here and publish it. Return None if this machine cannot give the proof."""

    def summarize(markdown: str) -> None:
        if summary:
            with summary.open("a", encoding="utf-8") as file:
                file.write(f"{markdown}\n\n")

    image_id, labels = inspect(engine, image)
    name = labels.get(NAME_LABEL) or local_image(engine, image_id).labels[_NAME]
    summarize(f"## {name}")
    if not (lack := runner.driver_shortfall(labels)):
        _check_ready(repository, options)
        runner.run_on_gpus(engine, image_id, summarize)
        proof = gate.latest_reports(reports.stored(image_id))
        if missing := gate.missing_proof(list(claims(labels)), proof):
            lack = f"it has not passed on a GPU of capability {missing}"
    if lack:
        say(f"{name} stays unverified, and nothing was pushed: {lack}")
        summarize(f"**It stays `{UNVERIFIED}`:** {lack}.")
        return None
    reference = publish(engine, image_id, repository, specs, options)
    summarize(f"Published as `{reference}`.")
    return reference


def publish(
    engine: Engine,
    image: str,
    repository: Repository,
    specs: Sequence[ImageSpec],
    options: PublishOptions,
) -> str:
    """Push an image with its attachments and tags, and return its reference by digest."""
    image_id, labels = inspect(engine, image)
    claimed = list(claims(labels))
    if options.allow_unverified and not reports.stored(image_id):
        _check_ready(repository, options)
        verify(engine, image_id, [])
    proof = gate.latest_reports(reports.stored(image_id))
    missing = gate.missing_proof(claimed, proof)
    if missing and not options.allow_unverified:
        raise CheckError(
            f"{image} has not passed on a GPU of capability {missing}, so nothing was pushed. Run "
            f"`tf-blackwell verify {image}` with one, or use --allow-unverified for tags that end "
            f"in {UNVERIFIED}"
        )
    details = local_image(engine, image_id)
    name = labels.get(NAME_LABEL) or details.labels[_NAME]
    tags = published_tags(name, image_id, labels, specs, verified=not options.allow_unverified)
    _check_ready(repository, options)
    if labels.get("base-origin") == "debian-mirror":
        say(
            f"warning: the base of {name} is not the official Debian image. It was made from a "
            "Debian mirror, because that image could not be pulled. To publish on the official "
            "one, stop now and build again where it can be."
        )

    try:
        if not (digest := repository.digest_of(tags.immutable, image_id)):
            step(f"Pushing {repository.name}:{tags.immutable}")
            digest = engine.push(image_id, f"{repository.name}:{tags.immutable}")
        files = attachments.describe_image(engine, image_id, claimed)
        step("Attaching the SBOM, the audit and the verification reports")
        with scratch_dir() as work:
            files |= dict.fromkeys(attachments.write_reports(proof, work), attachments.VERIFICATION)
            for file, media_type in files.items():
                repository.attach(digest, file, media_type, details.created)
        if options.sign:
            step("Signing with cosign")
            repository.sign(digest, options.key)
        say(f"Published {repository.name}:{tags.immutable}")
        for tag in tags.moving:
            repository.move(tag, digest)
            say(f"Moved {repository.name}:{tag}")
    except HostError as error:
        login = f"If the registry refused you, run `docker login {repository.host}`. "
        raise HostError(
            f"{error}\n{'' if isinstance(error, NoAnswerError) else login}"
            "Run the same command again, and it carries on from here."
        ) from error
    return f"{repository.name}@{digest}"


def _check_ready(repository: Repository, options: PublishOptions) -> None:
    """Raise if a program is missing or the registry does not answer, ahead of long work."""
    tools.require(["syft", "oras", *(["cosign"] if options.sign else [])])
    repository.resolve("latest")
