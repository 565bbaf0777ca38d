# JupyterLab on the dev flavor, with this folder as its workspace. Copy this file to your project.
#
#   export HOST_USER="$(id -u):$(id -g)"
#   docker compose up lab        # or lab-cpu, on a machine without a GPU
#
# The log has the address to open, with its token.

x-lab: &lab
  image: ${TF_IMAGE:-tf-blackwell:dev}
  command: jupyter lab
  user: ${HOST_USER:?set it to your UID and GID, as the top of compose.yaml shows}
  ports:
    - 127.0.0.1:${LAB_PORT:-8888}:8888
  shm_size: 1g
  volumes:
    - .:/workspace
    - cache:/home/tf/.cache

services:
  lab:
    <<: *lab
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: all
              capabilities: [gpu]

  lab-cpu:
    <<: *lab
    profiles: [cpu]

volumes:
  # Compiled kernels and downloads. `tf-blackwell run` and devcontainers use the same volume.
  cache:
    name: ${TF_BLACKWELL_VOLUME:-tf-blackwell-cache}
