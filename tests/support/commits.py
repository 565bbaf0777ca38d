"""Checks that an engine's commit, as `fix --image` makes it, keeps an image's settings."""

from support import docker
from tf_blackwell.engine.client import connect

# In place of Python, it only waits on its input.
WAITS = "RUN printf '#!/bin/sh\\nexec cat' >/waits && chmod +x /waits"
SETTINGS = [
    'CMD ["a"]',
    "CMD []",
    'ENTRYPOINT ["a"]',
    'ENV MINE="a b"\nUSER 4321:99\nWORKDIR /srv\nEXPOSE 80\nVOLUME /data\n'
    'ENTRYPOINT ["env", "--"]\nCMD ["true"]',
]


def assert_settings_are_kept(base, settings):
    original = docker.derive(f"FROM {base}\n{WAITS}\n{settings}")
    with connect() as engine:
        with engine.workshop(original, "/waits") as shop:
            assert shop.run(["touch", "/made"], "0:0").exit_code == 0
            made = shop.commit({"ours": "1"})
        images = engine._client.images
        before, after = (images.get(image).attrs["Config"] for image in (original, made))
        found = engine.run(made, ["ls", "/made"])
        images.remove(made)
    assert (found.stdout, after["Labels"]["ours"]) == ("/made\n", "1")
    assert sorted(after["Env"]) == sorted(before["Env"])
    if settings == "CMD []":
        before["Entrypoint"] = [""]
    for key in ("User", "Entrypoint", "Cmd", "ExposedPorts", "Volumes"):
        assert (after.get(key) or None) == (before.get(key) or None), key
