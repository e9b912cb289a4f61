#!/bin/bash
# One worker for each SLURM task. The arguments are llc-dask's. From a folder that all nodes share:
#   sbatch --ntasks 32 deploy/slurm.sh run IMAGES --out OUT --train-per-class 30
#SBATCH --job-name=llc-dask
#SBATCH --cpus-per-task=1
#SBATCH --mem-per-cpu=2G
#SBATCH --requeue
set -euo pipefail
export DASK_LOGGING__DISTRIBUTED=error

scheduler_file=$PWD/scheduler-$SLURM_JOB_ID.json
rm -f "$scheduler_file" # a requeued job may have left one
trap 'kill $(jobs -p); wait; rm -f "$scheduler_file"' EXIT

dask scheduler --scheduler-file "$scheduler_file" --host "$SLURMD_NODENAME" --port 0 \
    --dashboard-address 127.0.0.1:0 --no-dashboard &
until [[ -s $scheduler_file ]]; do
    kill -0 $! # ends the job if the scheduler could not start
    sleep 1
done

# In single quotes, so that each node puts in its own name.
srun bash -c 'exec dask worker --scheduler-file "$0" --host "$SLURMD_NODENAME" --nthreads 1 \
    --memory-limit 0 --dashboard-address 127.0.0.1:0 --no-dashboard' "$scheduler_file" &

llc-dask "$@" --scheduler "$scheduler_file"
