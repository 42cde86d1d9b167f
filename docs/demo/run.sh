#!/usr/bin/env bash
# The whole loop on an ordinary build, in a temporary folder: profile it, build it with hints, and measure the gain.
# It needs memprofd and memprofctl on PATH, and clang 19 or 22.
set -euo pipefail

cxx=${CXX:-clang++-22}
source_file=$(realpath "$(dirname "$0")/shop.cpp")
work=$(mktemp -d)
daemon=
trap '[ -z "$daemon" ] || { kill "$daemon"; wait "$daemon"; }; rm -rf "$work"' EXIT
cd "$work"
cp "$source_file" .
export MEMPROFD_SOCKET=$work/socket
unset MEMPROFD_SERVER

step() { printf '\n== %s\n' "$1"; }
show() { echo "\$ $*" && "$@"; }
await() {
    for _ in $(seq 300); do
        "$@" >/dev/null 2>&1 && return
        sleep 0.1
    done
    echo "gave up waiting for: $*" >&2
    cat memprofd.log >&2
    return 1
}

# Prints how many KiB of its memory the service touches in one second.
touched_kib() {
    local service
    "$1" >output &
    service=$!
    await grep -q serving output
    echo 1 >"/proc/$service/clear_refs"
    sleep 1
    awk '$1 == "Referenced:" { print $2 }' "/proc/$service/smaps_rollup"
    wait "$service"
    rm output
}

step "Start the daemon (a lifetime of 1 s counts as long here; clang's default is 200 s)"
daemon_command=(memprofd --socket "$MEMPROFD_SOCKET" --state-dir state --snapshot-dir snapshots --snapshot-interval 1s
    --snapshot-cold-lifetime 1s)
echo "\$ ${daemon_command[*]} &"
"${daemon_command[@]}" 2>memprofd.log &
daemon=$!
await memprofctl status

step "Build the service as usual, and run it under the sampler"
show "$cxx" -O2 -g shop.cpp -o shop
show memprofctl run --touch --service shop -- ./shop

step "Ask what is cold, and what clang will do about it"
show memprofctl cold --service shop

step "Build it again with the daemon's snapshot"
memprofctl export --service shop --cold-lifetime 1s -o expected.memprof >/dev/null 2>&1
await cmp expected.memprof snapshots/shop.memprof
version=$("$cxx" -dumpversion)
flags_command=(memprofctl flags --clang "${version%%.*}" --cold-lifetime 1s snapshots/shop.memprof)
echo "\$ $cxx -O2 shop.cpp \$(${flags_command[*]}) -o hinted-shop"
"${flags_command[@]}" | xargs "$cxx" -O2 shop.cpp -o hinted-shop

step "Check that the hints arrive, and that they are right"
show memprofctl run --touch --service shop -- ./hinted-shop
show memprofctl cold --service shop --fail-below 80% --limit 2

step "Measure the memory that each build touches in a second"
before=$(touched_kib ./shop)
after=$(touched_kib ./hinted-shop)
echo "Touched memory fell from $((before / 1024)) MiB to $((after / 1024)) MiB, by a factor of $((before / after))."
[ "$before" -ge $((4 * after)) ]
