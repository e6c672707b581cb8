#!/bin/sh
# Segment every image under a folder. Run it again to resume.
#
#     segment_folder.sh INPUT_FOLDER OUTPUT_FOLDER [OPTIONS OF msseg segment]
#
# The exit status is 1 if any image failed. log.jsonl says which, and why.
set -eu
[ $# -ge 2 ] || { echo "usage: $0 INPUT_FOLDER OUTPUT_FOLDER [OPTIONS]" >&2; exit 2; }
input=$1 output=$2
shift 2

mkdir -p -- "$output"
exec msseg segment --recursive --skip-existing --json "$@" \
    --labels "$output/{dir}/{stem}_labels.tif" \
    --overlay "$output/{dir}/{stem}_overlay.jpg" \
    --table "$output/{dir}/{stem}.csv" \
    -- "$input" >>"$output/log.jsonl"
