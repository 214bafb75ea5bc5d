#!/bin/bash
# Runs one fuzz target and prints a line about the run, or the finding.
# Usage: run.sh PROGRAM CORPUS [libFuzzer flags]
# The log and any finding are kept beside the program.
set -eu

program=$1 corpus=$2
shift 2
here=$(dirname "$0")
name=$(basename "$program")
dictionary=$here/dictionaries/$name.dict
[ ! -f "$dictionary" ] || set -- -dict="$dictionary" "$@"
mkdir -p "$corpus"

TIMEFORMAT='took %0R s, CPU %1U s user and %1S s system'
export UBSAN_OPTIONS=print_stacktrace=1
if ! { time "$program" -max_len=2048 -len_control=10 -timeout=60 -print_final_stats=1 \
    -artifact_prefix="$program-" "$@" "$corpus" "$here/seeds/$name"; } >"$program.log" 2>&1; then
    grep -v '^#[0-9]' "$program.log" | tail -n 80
    echo "$name: FAILED. Repeat it with $program FILE, and keep the file in $here/seeds/$name." >&2
    exit 1
fi
runs=$(sed -n 's/^stat::number_of_executed_units: *//p' "$program.log")
echo "$name: no finding in $runs runs; $(tail -n 1 "$program.log")"
