"""heaptrack's files through `merge` and `push`, beside heaptrack_print."""

from __future__ import annotations

from pathlib import Path

import workloads
from harness import heaptrack
from harness.product import MEMPROFCTL, Daemon
from measure import Bench, Cost, cost_of, median_of, process_status

RUNS = 3
PYTHON_JSON = """import json
document = [{{"number": n, "text": str(n) * 3}} for n in range(2000)]
for _ in range({rounds}): json.loads(json.dumps(document))"""


def pushing(bench: Bench, file: Path, allocations: int) -> Cost:
    """Into a new store. The memory is the client's and the daemon's together."""
    with Daemon(bench.folder / f"daemon{len(list(bench.folder.iterdir()))}") as daemon:
        cost = cost_of(MEMPROFCTL, "--socket", daemon.socket, "push", file)
        peak_bytes = cost.peak_bytes + process_status(daemon.pid, "VmHWM")
        assert daemon.json("top", "--metric", "alloc_objects")["total"] == allocations
        return Cost(cost.seconds, peak_bytes)


def compare(bench: Bench, program: str, file: Path) -> None:
    allocations = heaptrack.printed_total(file, "allocations", bench.folder)
    work = f"heaptrack's file of {program}, with {allocations / 1e6:.1f} million allocations"
    peer = median_of(lambda: cost_of("heaptrack_print", file), RUNS)
    merge = (MEMPROFCTL, "merge", "--format", "pprof", "-o", bench.folder / "merged", file)
    bench.compare(f"`merge` {work}", median_of(lambda: cost_of(*merge), RUNS), "heaptrack_print", peer)
    bench.compare("`push` it", median_of(lambda: pushing(bench, file, allocations), RUNS), "heaptrack_print", peer)


def run(bench: Bench) -> None:
    for rounds in (250, 1000):
        script = PYTHON_JSON.format(rounds=rounds)
        compare(
            bench, "Python", heaptrack.record(Path("/usr/bin/python3"), "-c", script, env={"PYTHONMALLOC": "malloc"})
        )
    compare(bench, "a service of many stacks", heaptrack.record(workloads.plain_service(), workloads.LARGE, 0))
