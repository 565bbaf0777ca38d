#!/bin/sh
# Installs the wheel in FOLDER, without its dependencies. A rendered context of a retarget row
# holds tf-blackwell's source and its locks there instead, and makes the wheel here.
# Usage: install-tensorflow.sh FOLDER DESTINATION RETARGET_OPTION...
set -eu
folder=$1
destination=$2
shift 2
work=$(mktemp -d)

if ! ls "$folder"/*.whl >/dev/null 2>&1; then
    python -m venv "$work/venv"
    "$work/venv/bin/pip" install --quiet --no-deps --require-hashes -r "$folder/locks/tool.txt"
    pip download --quiet --no-deps --require-hashes -r "$folder/locks/retarget.txt" --dest "$work"
    PYTHONPATH=$folder TF_BLACKWELL_CACHE=$work/cache PIP_NO_INDEX=1 PIP_FIND_LINKS=$work \
        "$work/venv/bin/python" -m tf_blackwell retarget "$work"/tensorflow-*.whl -o "$folder" "$@"
fi

# By name: given the file, pip would send `pip freeze` to a path that only this stage has.
site=$destination/site-packages
pip install --quiet --no-deps --no-compile --no-index --find-links "$folder" --target "$site" tensorflow

# Only the dev flavor gets the headers. The stage that makes the venv needs only the summary.
mkdir -p "$destination/include" "$destination/summary/bin" "$destination/summary/site-packages"
[ ! -d "$site/tensorflow/include" ] || mv -T "$site/tensorflow/include" "$destination/include"
[ ! -d "$site/bin" ] || mv -T "$site/bin" "$destination/summary/bin"
cp -R "$site"/*.dist-info "$destination/summary/site-packages"
install -D -t "$destination/summary/site-packages/tensorflow" "$site/tensorflow/__init__.py"
rm -rf "$work" "$folder"/*.whl

# As with pip, a file that does not compile is no error.
python -m compileall -qq -j 0 -s "$destination" -p /opt/tf-blackwell "$site" &
# The official libraries hold 250 MB of local symbols, outside the segments that are loaded.
# A wheel of the user's own, which has no retarget options, keeps them for debugging.
if [ $# -gt 0 ]; then
    find "$site/tensorflow" -maxdepth 1 -type f -name 'libtensorflow_*.so.*' -exec strip {} +
fi
wait
