#!/bin/bash
# A trial with no harness: the same daemons, config, job and client calls as sweeper's.
# Run in a folder laid out by benchmarks/trial_cost.py. Prints the seconds that submitting took.
set -eu
jobs=$1

bash munged.command 2>munged.log & munged=$!
until [ -S munge.socket ]; do sleep 0.01; done
bash slurmctld.command 2>slurmctld.log & slurmctld=$!
until sdiag >/dev/null 2>&1; do sleep 0.02; done
bash slurmd.command 2>slurmd.log & slurmd=$!
trap 'kill $slurmd $slurmctld; wait $slurmd $slurmctld; kill $munged; wait' EXIT
sync -f .  # As sweeper does, so that neither side submits while the disk writes out the other's trial.
until [ "$(sinfo -h -o %T)" = idle ] && ! sdiag | grep -m1 'Total cycles' | grep -qw 0; do sleep 0.1; done

began=$EPOCHREALTIME
seq "$jobs" | xargs -P32 -I{} sbatch --parsable -J bare -o /dev/null -e /dev/null -D /tmp -c 1 -H job.sh >ids
submitted=$EPOCHREALTIME
awk "BEGIN { print $submitted - $began }"
[ "${2-}" != submit-only ] || exit 0
xargs -P32 -n1 scontrol release <ids
until sdiag | grep -q "Jobs completed: $jobs\$"; do sleep 0.25; done
[ "$(squeue -h -t all -o %T | grep -c COMPLET)" = "$jobs" ]
