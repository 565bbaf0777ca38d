# Your own image on top of ours, with system and Python packages.
#
#   docker build -t mine -f derived.Dockerfile .
#   tf-blackwell run --image mine python train.py
ARG BASE=tf-blackwell:latest
FROM ${BASE}

# The image's user is not root, and apt needs root.
USER root
RUN apt-get update \
 && apt-get install --yes --no-install-recommends libgl1 libglib2.0-0 libxcb1 \
 && rm -rf /var/lib/apt/lists/*
USER tf

RUN pip install --no-cache-dir opencv-python keras-hub
