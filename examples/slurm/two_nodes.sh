#!/bin/bash
# Trains on two nodes, with one process on each. In the folder that has tf-blackwell.sif and
# train_workers.py, run: sbatch two_nodes.sh
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=1
#SBATCH --cpus-per-task=8
#SBATCH --time=00:15:00
set -euo pipefail

# Two jobs on one node must not choose the same port.
port=$((20000 + SLURM_JOB_ID % 10000))
WORKERS=$(scontrol show hostnames | sed "s/\$/:$port/" | paste -sd,)
export WORKERS

# Compiled kernels are kept in ~/.cache, which the nodes may share.
srun apptainer exec --nv tf-blackwell.sif python train_workers.py
