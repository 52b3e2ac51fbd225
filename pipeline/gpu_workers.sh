#!/usr/bin/env bash
# Starts one Dask worker for each GPU that this machine or job may use.
# Usage: gpu_workers.sh SCHEDULER_ADDRESS [options for dask worker]
set -euo pipefail

devices="${CUDA_VISIBLE_DEVICES:-$(nvidia-smi --query-gpu=index --format=csv,noheader)}"
if [ -z "$devices" ]; then
  echo "No GPU is visible here." >&2
  exit 1
fi

trap 'kill $(jobs -p) 2>/dev/null; wait' EXIT
for device in ${devices//,/ }; do
  CUDA_VISIBLE_DEVICES="$device" dask worker "$@" --nthreads=1 --memory-limit=0 --resources=GPU=1 --no-dashboard &
done
wait -n
