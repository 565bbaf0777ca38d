"""The proxies and certificates that `run` and `lab` pass on. tests/integration uses them."""

import os
from dataclasses import replace
from pathlib import Path
from unittest import mock

import pytest

from tf_blackwell.engine.client import EngineFacts
from tf_blackwell.images import downloads

DOCKER = EngineFacts("28", None, False, False, False, True)


@pytest.fixture(autouse=True)
def no_proxies():
    kept = {
        name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")
    }
    with mock.patch.dict(os.environ, kept, clear=True):
        yield


def test_a_proxy_goes_by_name_and_an_images_own_variables_stay(tmp_path):
    (tmp_path / "ca.pem").write_text("the company's")
    os.environ |= {"HTTPS_PROXY": "http://me:secret@proxy.test:3128", "no_proxy": "localhost"}
    os.environ["PIP_CERT"] = str(tmp_path / "ca.pem")
    mount, *options = downloads.options(DOCKER, ["SSL_CERT_FILE"], publishes=False)
    assert {"--env=https_proxy", "--env=HTTPS_PROXY", "--env=NO_PROXY"} < set(options)
    assert os.environ["https_proxy"] == os.environ["HTTPS_PROXY"]
    assert not [
        word for word in options if "secret" in word or "SSL_CERT" in word or "network" in word
    ]
    bundle = Path(mount.split(",")[1].removeprefix("source=")).read_text()
    assert (bundle.startswith("the company's"), "ISRG Root X1" in bundle) == (True, True)


@pytest.mark.parametrize(
    "proxy", ["http://127.0.0.1:7890", "localhost:7890", "socks5://a:b@[::1]:7890/"]
)
def test_a_proxy_on_loopback_is_reached_or_left_out(proxy):
    os.environ["https_proxy"] = proxy
    assert downloads.HOST_NETWORK in downloads.options(DOCKER, [], publishes=False)
    for facts, publishes in [(DOCKER, True), (replace(DOCKER, rootless=True), False)]:
        assert not {"--env=https_proxy", downloads.HOST_NETWORK} & {
            *downloads.options(facts, [], publishes)
        }
    assert downloads.HOST_NETWORK not in downloads.options(replace(DOCKER, desktop="4"), [], False)
    assert "host.docker.internal:7890" in os.environ["https_proxy"]
