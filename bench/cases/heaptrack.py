"""heaptrack's files through `merge` and `push`, beside heaptrack_print."""

from __future__ import annotations

import re
from pathlib import Path

import workloads
from harness import heaptrack
from harness.product import MEMPROFCTL, Daemon
from harness.product import run as run_program
from measure import MB, Bench, Cost, cost_of, medians_in_turn, process_status

RUNS = 5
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
    summary = run_program("heaptrack_print", file).stdout
    allocations = int(re.findall(r"(?m)^calls to allocation functions: (\d+)", summary)[-1])
    work = f"heaptrack's file of {program}, with {allocations / 1e6:.1f} million allocations"
    merge = (MEMPROFCTL, "merge", "--metric", "alloc_objects", "-o", bench.folder / "merged", file, "--format")
    peer, merged, pushed = medians_in_turn(
        lambda: cost_of("heaptrack_print", file),
        lambda: cost_of(*merge, "pprof"),
        lambda: pushing(bench, file, allocations),
        runs=RUNS,
    )
    bench.compare(f"`merge` {work}", merged, "heaptrack_print", peer)
    bench.compare("`push` it", pushed, "heaptrack_print", peer)
    # The summary above shows only the largest stacks. Here both write every stack, as text for a flame graph.
    peer, folded = medians_in_turn(
        lambda: cost_of("heaptrack_print", "-p0", "-a0", "-T0", "-F", bench.folder / "printed", file),
        lambda: cost_of(*merge, "folded"),
        runs=1,
    )
    bench.compare("`merge --format folded` it", folded, "heaptrack_print -F", peer)
    sizes = [f"{(bench.folder / name).stat().st_size / MB:,.0f} MB" for name in ("merged", "printed")]
    bench.report("the file from that", *sizes)


def run(bench: Bench) -> None:
    for rounds in (250, 1000):
        script = PYTHON_JSON.format(rounds=rounds)
        compare(
            bench, "Python", heaptrack.record(Path("/usr/bin/python3"), "-c", script, env={"PYTHONMALLOC": "malloc"})
        )
    compare(bench, "a service of many stacks", heaptrack.record(workloads.plain_service(), workloads.LARGE, 0))
