#!/bin/bash
# usage: bench.sh N SLEEP PAR. Each queued job is a waiting process, so keep N under 900.
set -euo pipefail
jobs=$1 sleep=$2 submitters=$3
slots=$(tsp -S)

gate=$(tsp -N "$slots" "$CLUSTER_DIR/gate.sh")
began=$(date +%s.%N)
seq "$jobs" | xargs -P "$submitters" -I{} tsp sleep "$sleep" >ids
submitted=$(date +%s.%N)

touch "$CLUSTER_DIR/open"
while tsp -l | awk '$2 == "queued" || $2 == "running" { found = 1 } END { exit !found }'; do sleep 0.02; done
ended=$(date +%s.%N)

completed=$(tsp -l | awk -v gate="$gate" '$1 != gate && $2 == "finished" && $4 == 0' | wc -l)
awk -v jobs="$jobs" -v accepted="$(wc -l <ids)" -v completed="$completed" -v slots="$slots" \
    -v began="$began" -v submitted="$submitted" -v ended="$ended" 'BEGIN {
  print "TIER_N=" jobs
  print "ACCEPTED=" accepted
  print "COMPLETED=" completed
  print "FAILED=" jobs - completed
  print "SUBMIT_TPUT_JPS=" accepted / (submitted - began)
  print "E2E_TPUT_JPS=" accepted / (ended - began)
  print "SLOTS=" slots
}'
