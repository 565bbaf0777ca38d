"""Sends downloads to ~/.cache, so that one volume keeps them all. Every Python in the venv runs it.

It is not in the image's ENV, because a usual folder that is mounted or filled must stay in use.
"""

# pathlib would double the time in which Python starts.
# ruff: noqa: PTH111, PTH112, PTH208

import os

for variable, usual, name in (
    ("KERAS_HOME", "~/.keras", "keras"),
    ("TFDS_DATA_DIR", "~/tensorflow_datasets", "tensorflow_datasets"),
):
    folder, cache = os.path.expanduser(usual), os.path.expanduser("~/.cache")
    in_use = os.path.isdir(folder) and (
        os.path.ismount(folder) or not os.access(folder, os.R_OK) or os.listdir(folder)
    )
    if not in_use and os.access(cache, os.W_OK):
        os.environ.setdefault(variable, f"{cache}/{name}")
