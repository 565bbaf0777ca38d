#!/bin/sh
# Fails at once, and names all that is missing, if this machine lacks what the tests cannot fetch.
missing=
lack() { missing="$missing
  $1"; }

for program in cc strip git; do
    command -v $program >/dev/null || lack "$program, from your distribution"
done
docker info >/dev/null 2>&1 || lack "a running Docker engine that this user may use, and its command"
unshare --map-root-user --mount true 2>/dev/null ||
    lack "user namespaces: \`unshare --map-root-user --mount true\` must work.
    On Ubuntu 24.04, run \`sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0\`"
if [ -n "$missing" ]; then
    echo "error: the tests need:$missing" >&2
    exit 1
fi
