#!/bin/sh
# Writes what a row adds to the venv under ROOT, so that the venv's own layer can be shared.
# Usage: add-to-venv.sh ROOT CONSTRAINT...
set -eu
root=$1
added=$root/opt/venv
site=$root$(python -c 'import sysconfig; print(sysconfig.get_path("purelib"))')
shift
mkdir -p "$site"

if [ -f /build/added.txt ]; then
    # An official base may have other versions of these. They stay, behind the venv's.
    pip install --quiet --no-deps --require-hashes --no-warn-script-location --no-compile \
        --root "$root" -r /build/added.txt
    # pip would use one core. As with pip, a file that does not compile is no error.
    python -m compileall -qq -j 0 -s "$root" -p / "$site" || true
fi
python /build/protect_tensorflow.py "$root" "$@"
# A retargeted wheel brings the start-up code. Any other TensorFlow gets it here.
if [ -d /build/startup ]; then
    PYTHONPATH=/opt/tf-blackwell/site-packages \
        python /build/startup/install.py "$root" /build/startup/settings.json
fi
# An official row has no summary of TensorFlow, and its base may have conflicts of its own.
if [ -d /opt/tf-blackwell/bin ]; then
    cp -R /opt/tf-blackwell/bin "$added"
    PYTHONPATH=$site:/opt/tf-blackwell/site-packages pip check
fi
find "$added" -type d -exec chmod 777 {} +
