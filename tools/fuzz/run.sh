#!/bin/sh
# Runs the named fuzz targets, or all of them, one on each core: run.sh SECONDS [TARGET...]
set -eu
cd "$(dirname "$0")/../.."
seconds=$1
shift

# The product's own versions are the ones to fuzz.
cp Cargo.lock tools/fuzz/Cargo.lock
build=${CARGO_TARGET_DIR:-target}/fuzz
# The parsers are safe code, and the C interfaces write between guards, so there is no sanitizer.
export options="--fuzz-dir tools/fuzz --dev --sanitizer none --target-dir $build"
# Scaling by time keeps inputs that cost much arithmetic from crowding out the rest.
export limits="-max_total_time=$seconds -timeout=60 -entropic_scale_per_exec_time=1 -print_final_stats=1"
export logs="$build/logs"
targets=${*:-$(cargo fuzz list --fuzz-dir tools/fuzz)}
mkdir -p "$logs"
for target in $targets; do
    # shellcheck disable=SC2086
    cargo fuzz build $options "$target"
done

# Some targets write a file for each input, which is far quicker in memory.
scratch=$(mktemp -d -p /dev/shm)
trap 'rm -rf "$scratch"' EXIT
trap 'exit 1' INT TERM
# shellcheck disable=SC2016,SC2086
printf '%s\n' $targets | TMPDIR=$scratch xargs -n 1 -P "$(nproc)" sh -c '
    if cargo fuzz run $options "$1" -- $limits >"$logs/$1.log" 2>&1; then
        echo "$1: $(sed -n "s/^stat::number_of_executed_units: *//p" "$logs/$1.log") inputs"
    else
        echo "$1: failed"
        touch "$TMPDIR/$1.failed"
    fi' sh

failed=
for target in $targets; do
    if [ -e "$scratch/$target.failed" ]; then
        failed="$failed $target"
        tail -v -n 60 "$logs/$target.log" >&2
    fi
done
if [ -n "$failed" ]; then
    echo "error: these targets failed:$failed" >&2
    exit 1
fi
