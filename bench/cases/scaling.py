"""Time and memory against the number of distinct stacks, and what a daemon costs when it has nothing to do."""

from __future__ import annotations

import re
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import workloads
from harness.product import Daemon
from measure import MB, Bench, Cost, process_status

# The daemon gives memory back once, five seconds after its last work.
START_SECONDS, SETTLE_SECONDS, WATCH_SECONDS = 7, 15, 10
CROWD = 6


def grow(bench: Bench, requests: int) -> None:
    workload = workloads.memprof(requests)
    with Daemon(bench.folder / str(requests)) as daemon:
        start = time.perf_counter()
        stacks = daemon.push("--binary", workload.binary, *workload.dumps)["receipts"][0]["stacks"]
        answer = daemon.json("export", "-o", bench.folder / "out")
        cost = Cost(time.perf_counter() - start, process_status(daemon.pid, "VmHWM"))
        assert answer["bytes_total"] == workload.allocated_bytes
    each = f"{cost.seconds / stacks * 1e6:.1f} µs and {cost.peak_bytes / stacks:,.0f} bytes a stack"
    work = f"`push` and `export` {stacks:,} new stacks"
    bench.report(work, cost, "", each, stacks=stacks, seconds=cost.seconds, peak_bytes=cost.peak_bytes)


def crowd(bench: Bench) -> None:
    workload = workloads.memprof(30_000)
    with Daemon(bench.folder / "crowd") as daemon:
        stacks = daemon.push("--binary", workload.binary, *workload.dumps)["receipts"][0]["stacks"]
        start = time.perf_counter()
        with ThreadPoolExecutor(CROWD) as pool:
            exports = [pool.submit(daemon.json, "export", "-o", bench.folder / f"out{i}") for i in range(CROWD)]
        cost = Cost(time.perf_counter() - start, process_status(daemon.pid, "VmHWM"))
    assert all(export.result()["bytes_total"] == workload.allocated_bytes for export in exports)
    bench.report(f"{CROWD} exports at once of {stacks:,} stacks, with a `memory-budget` of 1 GiB", cost)


def wakeups(pid: int) -> int:
    statuses = "".join(path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/status"))
    return sum(map(int, re.findall(r"ctxt_switches:\s+(\d+)", statuses)))


def report_idle(bench: Bench, work: str, daemon: Daemon) -> None:
    before = wakeups(daemon.pid)
    time.sleep(WATCH_SECONDS)
    woke = wakeups(daemon.pid) - before
    bench.report(work, f"{process_status(daemon.pid, 'VmRSS') / MB:.1f} MB, {woke} wake-ups in {WATCH_SECONDS} s")


def idle(bench: Bench) -> None:
    workload = workloads.memprof(workloads.LARGE)
    with Daemon(bench.folder / "idle") as daemon:
        time.sleep(START_SECONDS)
        report_idle(bench, "an idle daemon with an empty store", daemon)
        daemon.push("--binary", workload.binary, *workload.dumps)
        daemon.export()
        time.sleep(SETTLE_SECONDS)
        report_idle(bench, f"the same, {SETTLE_SECONDS} s after a large dump and an export", daemon)


def run(bench: Bench) -> None:
    for requests in (workloads.MEDIUM, workloads.LARGE, 30_000, 110_000):
        grow(bench, requests)
    crowd(bench)
    idle(bench)
