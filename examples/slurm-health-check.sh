#!/usr/bin/env bash
# Drains this node if ddpdoctor finds it unfit. In slurm.conf:
#   HealthCheckProgram=/etc/slurm/slurm-health-check.sh
#   HealthCheckInterval=3600
#   HealthCheckNodeState=IDLE
# Slurm ends the program after 60 s. Make the baseline on a sound node of the same kind:
#   ddpdoctor smoke --json /etc/slurm/ddpdoctor-baseline.json
set -uo pipefail
export PATH=${PATH:-/usr/bin:/bin}:/usr/local/bin
baseline=${DDPDOCTOR_BASELINE:-/etc/slurm/ddpdoctor-baseline.json}
node=${SLURMD_NODENAME:-$(hostname -s)}

flags=(--budget 25 --timeout 10)
[[ -e $baseline ]] && flags+=(--baseline "$baseline")
report=$(ddpdoctor smoke "${flags[@]}" 2>&1)

# A node that is busy, or that could not be tested, is not on that list.
if grep -q '^For Slurm: --exclude=' <<<"$report"; then
  cause=$(grep -o -m 1 '^error\[[a-z-]*\]' <<<"$report")
  scontrol update NodeName="$node" State=DRAIN Reason="ddpdoctor: $cause"
fi
