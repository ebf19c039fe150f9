#!/bin/bash
# Starts atlasd workers, one for each GPU: sbatch --array=1-8 workers.sbatch /shared/atlasd/cluster.toml
#SBATCH --job-name=atlasd-worker
#SBATCH --gpus=1
#SBATCH --cpus-per-task=16
#SBATCH --mem=16G
#SBATCH --time=02:00:00
#SBATCH --output=atlasd-worker-%A-%a.log
# At SIGTERM a worker gives its unfinished jobs back, so it may be cancelled or preempted at any time.
#SBATCH --signal=B:TERM@30
#SBATCH --requeue

# Slurm shows the worker its one GPU through CUDA_VISIBLE_DEVICES.
exec atlasd worker --config "${1:?give the settings file}"
