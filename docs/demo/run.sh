#!/usr/bin/env bash
# The main job from end to end, in a temporary folder. It needs memprofd and memprofctl on PATH, and clang 19 or 22.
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

debug=(-std=c++20 -O2 -gmlt -fdebug-info-for-profiling)
frames=(-fno-omit-frame-pointer -mno-omit-leaf-frame-pointer -fno-optimize-sibling-calls)

step "Build the service with MemProf, and run it three times"
show "$cxx" "${debug[@]}" "${frames[@]}" -Wl,--build-id -fmemory-profile=dumps shop.cpp -o shop
for orders in 1000 2000 3000; do show ./shop "$orders"; done

step "Start the daemon, and push the dumps"
daemon_command=(memprofd --socket "$MEMPROFD_SOCKET" --state-dir state --snapshot-dir snapshots --snapshot-interval 1s)
echo "\$ ${daemon_command[*]} &"
"${daemon_command[@]}" 2>memprofd.log &
daemon=$!
await memprofctl status
show memprofctl push --service shop --binary shop dumps

step "Ask what allocates, and what clang will do (a lifetime of 1 s counts as long here; clang's default is 200 s)"
show memprofctl top --service shop --skip-std --limit 3
show memprofctl cold --service shop --cold-lifetime 1

step "Compile with the scheduled snapshot"
memprofctl export --service shop -o expected.memprof >/dev/null
await cmp expected.memprof snapshots/shop.memprof
show "$cxx" "${debug[@]}" -fmemory-profile-use=snapshots/shop.memprof -mllvm -memprof-ave-lifetime-cold-threshold=1 \
    -S -emit-llvm shop.cpp -o shop.ll

cold=$(sed -n 's/^attributes \(#[0-9]*\) .*"memprof"="cold".*/\1/p' shop.ll)
[ -n "$cold" ] || { echo "clang marked nothing cold" >&2 && exit 1; }
step "clang marked this allocation cold"
awk -v cold="$cold," '/^define/ { inside = $0 } index($0, cold) { print inside; print }' shop.ll | c++filt
grep '"memprof"="cold"' shop.ll
