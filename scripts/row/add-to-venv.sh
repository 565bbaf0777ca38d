#!/bin/sh
# Writes what a row adds to the venv under FOLDER/root, so that the venv's own layer can be shared.
# Usage: add-to-venv.sh FOLDER, which has constraints.txt, and may have added.txt and startup.json
set -eu
root=$1/root
added=$root/opt/venv
site=$root$(python -c 'import sysconfig; print(sysconfig.get_path("purelib"))')
tensorflow=/opt/tf-blackwell/site-packages
mkdir -p "$site"

if [ -f "$1/added.txt" ]; then
    # An official base may have other versions of these. They stay, behind the venv's.
    pip install --quiet --no-deps --require-hashes --no-warn-script-location --no-compile \
        --root "$root" -r "$1/added.txt"
    # pip would use one core. As with pip, a file that does not compile is no error.
    python -m compileall -qq -j 0 -s "$root" -p / "$site" || true
fi
python /build/protect_tensorflow.py "$root" "$1/constraints.txt"
cp /build/tf_blackwell_downloads.py "$site"
chmod 644 "$site/tf_blackwell_downloads.py"
sh /build/compile-python.sh "$site/tf_blackwell_downloads.py"
echo 'import tf_blackwell_downloads' >"$site/tf-blackwell-downloads.pth"
# A retargeted wheel brings the start-up code. Any other TensorFlow gets it here.
if [ -f "$1/startup.json" ]; then
    PYTHONPATH=$tensorflow:$root/opt/tf-blackwell/selftest \
        python -B -m tf_blackwell.runtime.startup.install "$root" "$1/startup.json"
fi
# A TensorFlow that came with the base has its commands there, and may have conflicts of its own.
if [ -d $tensorflow ]; then
    cp -R /out/bin "$added"
    PYTHONPATH=$site:$tensorflow pip check
fi
find "$added" -type d -exec chmod 777 {} +
