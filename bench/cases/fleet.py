"""Many runs of one program into an empty store and out again, beside each format's own tool."""

from __future__ import annotations

import json
import re
import tempfile
from pathlib import Path

import workloads
from harness import indexed
from harness.product import MEMPROFCTL, Daemon
from harness.product import run as run_program
from measure import MB, Bench, Cost, cost_of, median_of, process_status


def push_and_ask(bench: Bench, push: list[object], ask: list[object]) -> Cost:
    """Leaves the answer in answer.json. The peak is the daemon's plus the larger of the two clients'."""
    with tempfile.TemporaryDirectory(dir=bench.folder) as folder, Daemon(Path(folder)) as daemon:
        client = (MEMPROFCTL, "--socket", daemon.socket, "--json")
        with open(bench.folder / "answer.json", "wb") as out:
            costs = cost_of(*client, "push", *push), cost_of(*client, *ask, stdout=out)
        peak = process_status(daemon.pid, "VmHWM") + max(cost.peak_bytes for cost in costs)
        return Cost(sum(cost.seconds for cost in costs), peak)


def answered(bench: Bench, key: str) -> int:
    return int(json.loads((bench.folder / "answer.json").read_text())[key])


def memprof(bench: Bench, requests: int, peer_runs: int) -> None:
    """The peer needs about thirty times its input in memory, so it may get the dumps in shares, left unjoined."""
    fleet, ours, theirs = workloads.memprof(requests, runs=100), bench.folder / "ours", bench.folder / "theirs"
    cost = median_of(lambda: push_and_ask(bench, ["--binary", fleet.binary, *fleet.dumps], ["export", "-o", ours]))
    written = sum(size for _, size, _, _ in indexed.content(ours.read_bytes()).sums.values())
    assert written + answered(bench, "bytes_left_out") == fleet.allocated_bytes
    merge = ("llvm-profdata-19", "merge", "--profiled-binary", fleet.binary, "-o", theirs)
    shares = [cost_of(*merge, *fleet.dumps[first::peer_runs]) for first in range(peer_runs)]
    peer = Cost(sum(share.seconds for share in shares), max(share.peak_bytes for share in shares))
    theirs.unlink()
    name = "llvm-profdata-19" + (f" in {peer_runs} runs" if peer_runs > 1 else "")
    bench.compare(f"`push` and `export` 100 dumps of {fleet.size / 100 / MB:.1f} MB", cost, name, peer)


def pprof_totals(path: Path) -> list[str]:
    top = ("go", "tool", "pprof", "-symbolize=none", "-top", "-unit=B", "-nodecount=1")
    reports = (run_program(*top, f"-sample_index={kind}", path).stdout for kind in ("alloc_space", "inuse_space"))
    return [re.findall(r"of (\d+)B total", report)[0] for report in reports]


def go(bench: Bench) -> None:
    fleet, ours, theirs = workloads.go(1000), bench.folder / "ours.pb.gz", bench.folder / "theirs.pb.gz"
    # With this interval the in-use values of all processes stand at once, which is how pprof takes them.
    push: list[object] = ["--interval", "1d", *fleet.dumps]
    cost = median_of(lambda: push_and_ask(bench, push, ["export", "--format", "pprof", "-o", ours]))
    peer = cost_of("go", "tool", "pprof", "-symbolize=none", "-proto", f"-output={theirs}", *fleet.dumps)
    assert pprof_totals(ours) == pprof_totals(theirs)
    bench.compare("`push` and `export` 1,000 Go profiles of 5,000 stacks", cost, "pprof -proto", peer)


def jemalloc(bench: Bench) -> None:
    fleet, theirs = workloads.jemalloc(bench.folder / "jemalloc", 100), bench.folder / "jeprof.txt"
    cost = median_of(lambda: push_and_ask(bench, [*fleet.dumps], ["top", "--metric", "alloc_bytes"]))
    with open(theirs, "w") as out:
        peer = cost_of("jeprof", "--text", "--show_bytes", "--alloc_space", fleet.binary, *fleet.dumps, stdout=out)
    records = sum(dump.read_bytes().count(b"\n@ ") for dump in fleet.dumps)
    assert abs(answered(bench, "total") - int(re.findall(r"Total: (\d+) B", theirs.read_text())[0])) <= records
    bench.compare(f"`push` and `top` 100 jemalloc dumps of {fleet.size / 100 / MB:.1f} MB", cost, "jeprof", peer)


def run(bench: Bench) -> None:
    memprof(bench, workloads.TENTH, peer_runs=1)
    memprof(bench, workloads.MEDIUM, peer_runs=2)
    go(bench)
    jemalloc(bench)
