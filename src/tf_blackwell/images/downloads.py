"""Gives a user's container the proxies and certificates with which this machine downloads."""

import hashlib
import ipaddress
import os
import re
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from requests.utils import DEFAULT_CA_BUNDLE_PATH

from tf_blackwell.core.console import say
from tf_blackwell.core.errors import HostError
from tf_blackwell.engine.client import EngineFacts
from tf_blackwell.engine.command_line import bind
from tf_blackwell.host import index, network
from tf_blackwell.host.storage import cache_dir, staged

HOST_NETWORK = "--network=host"

_BUNDLE = "/etc/tf-blackwell/ca-bundle.crt"
_BUNDLE_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO")


def options(facts: EngineFacts, own: Collection[str], publishes: bool) -> list[str]:
    """Return the options for `docker run`. The variables that the image sets are its `own`.

    Proxies go by name, as they may hold a password, so this sets them in our environment.
    """
    try:
        settings = index.settings()
        certificates = _certificates(settings, own)
    except HostError as error:
        say(f"The container gets none of this machine's certificates: {error}")
        settings, certificates = {}, []
    proxies = network.proxies() | ({"PIP_PROXY": settings["proxy"]} if "proxy" in settings else {})
    proxies = {name: url for name, url in proxies.items() if name not in own}
    local = {name for name, url in proxies.items() if "no_" not in name.lower() and _is_local(url)}
    if local and facts.desktop:
        proxies |= {name: _through_desktop(proxies[name]) for name in local}
    elif local and (publishes or (facts.rootless and not facts.podman)):
        say("The proxy is on this machine's loopback, which this container cannot reach.")
        return certificates
    elif local:
        say("The proxy is on this machine's loopback, so the container shares its network.")
        certificates.append(HOST_NETWORK)
    os.environ.update(proxies)
    return [*certificates, *(f"--env={name}" for name in proxies)]


def _certificates(settings: dict[str, str], own: Collection[str]) -> list[str]:
    if not (bundle := network.ca_bundle(settings)):
        return []
    # pip's may hold only a company's authority, and other programs need the public ones too.
    content = b"\n".join([bundle.read_bytes(), Path(DEFAULT_CA_BUNDLE_PATH).read_bytes()])
    copy = cache_dir("certificates") / f"{hashlib.sha256(content).hexdigest()[:24]}.crt"
    if not copy.exists():
        with staged(copy) as partial:
            partial.write_bytes(content)
            partial.chmod(0o644)
    variables = (f"--env={name}={_BUNDLE}" for name in _BUNDLE_VARIABLES if name not in own)
    return [bind(copy, _BUNDLE, "readonly"), *variables]


def _is_local(proxy: str) -> bool:
    with suppress(ValueError):
        host = urlsplit(proxy if "://" in proxy else f"//{proxy}").hostname or ""
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    return False


def _through_desktop(proxy: str) -> str:
    loopback = r"(localhost|127[0-9.]+|\[::1\])(?=(:[0-9]+)?/?$)"
    return re.sub(loopback, "host.docker.internal", proxy, flags=re.IGNORECASE)
