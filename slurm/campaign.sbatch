#!/bin/bash
#SBATCH --job-name=rdmasim
#SBATCH --cpus-per-task=1
#SBATCH --requeue
#
# One campaign as a Slurm job array: each task runs a shard. Give the number of shards, then the
# arguments of `rdmasim run`, from a directory that all nodes share:
#
#   sbatch --wait --array=1-8 --cpus-per-task=16 campaign.sbatch 8 --seeds 1000000 cluster.ron
#   rdmasim report
#
# A task that is requeued, or submitted again with --array=3,5, resumes where it stopped.
# Set RDMASIM if the command is not in PATH.
set -eu

shards=${1:?give the number of shards, then the arguments of rdmasim run}
shift
exec "${RDMASIM:-rdmasim}" run --jobs "${SLURM_CPUS_PER_TASK:-1}" \
    --shard "${SLURM_ARRAY_TASK_ID:?submit this with sbatch --array}/$shards" "$@"
