#!/bin/sh
# What the dev flavor has besides packages.
set -eu
echo 'tf ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/tf
chmod 440 /etc/sudoers.d/tf

# A published port does not reach the container's loopback. Jupyter's token stays on.
mkdir -p /etc/jupyter
echo '{"ServerApp": {"ip": "0.0.0.0", "open_browser": false}}' \
    >/etc/jupyter/jupyter_server_config.json
# `%tensorboard` then shows it through Jupyter, so it needs no port of its own and has the token.
cat >/etc/jupyter/jupyter_server_config.py <<'EOF'
import os

os.environ.setdefault("TENSORBOARD_PROXY_URL", "/proxy/%PORT%/")
EOF
