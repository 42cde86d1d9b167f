"""One dump to an indexed file, symbolizing included, beside llvm-profdata-22 and the last release."""

from __future__ import annotations

import time
from pathlib import Path
from typing import Sequence

import release
import workloads
from harness import indexed, raw
from harness.product import MEMPROFCTL
from harness.product import run as run_program
from measure import MB, Bench, Cost, cost_of, median_of, medians_in_turn

RUNS = 11
# A virtual machine may hand free memory back to its host after two seconds, and is slow to get it again.
IDLE_RUNS, IDLE_SECONDS = 3, 2.5


def after_idling(*argv: object) -> Cost:
    time.sleep(IDLE_SECONDS)
    return cost_of(*argv)


def beside_release(bench: Bench, work: str, arguments: Sequence[object], expected: Path, is_large: bool) -> None:
    out = bench.folder / "out.memprof"
    last, alone, cost = medians_in_turn(
        lambda: cost_of(release.program("memprofctl"), *arguments, out),
        lambda: cost_of(MEMPROFCTL, *arguments, out, "-j", 1),
        lambda: cost_of(MEMPROFCTL, *arguments, out),
        runs=RUNS,
    )
    assert out.read_bytes() == expected.read_bytes()
    rows = [(work, cost, f"release {release.VERSION}", last), (work, cost, "`-j 1`", alone)]
    if is_large:
        last, cost = medians_in_turn(
            lambda: after_idling(release.program("memprofctl"), *arguments, out),
            lambda: after_idling(MEMPROFCTL, *arguments, out),
            runs=IDLE_RUNS,
        )
        rows.append(("the same on an idle machine", cost, f"release {release.VERSION}", last))
        # These runs are too short for anything to be cold by clang's defaults.
        with_cold = median_of(lambda: cost_of(MEMPROFCTL, *arguments, out, "--cold-lifetime=0s", "--cold-density=20"))
        rows.append(("the same with cold contexts", with_cold, f"release {release.VERSION}", rows[0][3]))
    for title, ours, name, other in rows:
        bench.report(title, ours, f"{name}: {other}", f"{other.seconds / ours.seconds:.2f} times the speed")


def compare(bench: Bench, workload: workloads.Workload) -> None:
    ours, theirs = bench.folder / "ours.memprof", bench.folder / "theirs.memprof"
    dump = bench.folder / "dump"
    dump.write_bytes(raw.without_stray_addresses(workload.dumps[0].read_bytes()))
    arguments = ("merge", "--profiled-binary", workload.binary, dump, "-o")
    peer = median_of(lambda: cost_of("llvm-profdata-22", *arguments, theirs), runs=3)
    cost = median_of(lambda: cost_of(MEMPROFCTL, *arguments, ours))
    indexed.assert_same(ours.read_bytes(), [theirs.read_bytes()])
    sections = [line.split() for line in run_program("size", "-A", workload.binary).stdout.splitlines()]
    dwarf = sum(int(words[1]) for words in sections if words and words[0].startswith(".debug_"))
    work = f"`merge` a dump of {workload.size / MB:.0f} MB, with {dwarf / MB:.0f} MB of DWARF"
    bench.compare(work, cost, "llvm-profdata-22", peer)
    size, peer_size = ours.stat().st_size, theirs.stat().st_size
    bench.report("the file from that", f"{size / MB:.2f} MB", f"{peer_size / MB:.2f} MB", f"{size / peer_size:.1%}")
    beside_release(bench, work, arguments, ours, is_large=workload.size > 10 * MB)


def run(bench: Bench) -> None:
    compare(bench, workloads.memprof(workloads.SMALL))
    compare(bench, workloads.memprof(workloads.LARGE))
    compare(bench, workloads.memprof(2400, copies=60))
