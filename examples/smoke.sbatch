#!/usr/bin/env bash
# Tests the job's nodes, and trains on the good ones only. Ask for a spare node or two.
# Usage: sbatch --nodes=9 --gpus-per-node=8 smoke.sbatch COMMAND...
#SBATCH --ntasks-per-node=1
#SBATCH --exclusive
#SBATCH --no-kill
set -euo pipefail

good=$PWD/good-hosts-$SLURM_JOB_ID.txt
# A bad node makes it exit 1, and the good ones are still worth using.
srun --no-kill --kill-on-bad-exit=0 ddpdoctor smoke --json "smoke-$SLURM_JOB_ID.json" --good-hosts "$good" || true
if [[ ! -s $good ]]; then
  echo "No node was shown to be fit" >&2
  exit 1
fi

count=$(wc -l <"$good")
srun --nodes="$count" --ntasks="$count" --nodelist="$(paste -sd, "$good")" "$@"
