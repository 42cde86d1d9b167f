"""100,000 pods with labels of their own, beside the last release: ingest, queries and a large delete."""

from __future__ import annotations

import contextlib
import threading
import time
from typing import Callable, Iterator

import release
from cases.ingest import is_quiet
from harness import pods
from harness.operate import client, status
from harness.pods import MINUTE_MS
from harness.product import Daemon, Refusal
from measure import MB, Bench, Cost, cpu_seconds, median_of, medians_in_turn, process_status, seconds_of

PODS = 100_000
MINUTES = 5
FLAGS = ("--snapshot-interval", "0")
PEER = f"memprofd {release.VERSION}"
QUERIES = (
    "top --where pod=pod-77",
    "top --where pod!=pod-77",
    "top --where zone=z1 --where version=2",
    "top",
    "top --metric alloc_bytes",
    "top --since 1d",
    "series",
    "series --by pod",
    "services",
    "processes",
    "doctor",
    "status",
)


def minutes_ago(minutes: int) -> int:
    return (int(time.time() * 1000) // MINUTE_MS - minutes) * MINUTE_MS


def settle(daemon: Daemon) -> None:
    """Upkeep pauses between its levels, for some seconds at this size."""
    while not is_quiet(daemon, 12):
        pass


def compare_cpu(bench: Bench, work: str, ours: float, theirs: float, count: int) -> None:
    shown = [f"{1000 * seconds / count:.3f} ms" for seconds in (ours, theirs)]
    bench.report(work, shown[0], f"`{PEER}`: {shown[1]}", f"{ours / theirs:.0%} of the CPU")


def fill(daemon: Daemon, start_ms: int) -> float:
    pods.send(daemon, pods.reports(PODS, range(MINUTES), start_ms))
    settle(daemon)
    assert daemon.json("top")["total"] == sum(pods.in_use(pod, MINUTES - 1) for pod in range(PODS))
    return cpu_seconds(daemon.pid)


def timer(daemon: Daemon, query: str) -> Callable[[], Cost]:
    return lambda: Cost(seconds_of(lambda: daemon.ctl("--json", *query.split())))


def ask(bench: Bench, ours: Daemon, theirs: Daemon) -> None:
    for query in QUERIES:
        if query.startswith("top"):
            assert ours.json(*query.split())["total"] == theirs.json(*query.split())["total"], query
        work = f"`{query}`, {PODS:,} pods"
        try:
            costs = medians_in_turn(timer(ours, query), timer(theirs, query))
            bench.compare(work, costs[0], PEER, costs[1])
        except Refusal:
            bench.report(work, median_of(timer(ours, query)), f"`{PEER}`: refused")
    peaks = [f"{process_status(daemon.pid, 'VmHWM') / MB:,.0f} MB" for daemon in (ours, theirs)]
    bench.report("The daemon's peak memory in all of that", peaks[0], f"`{PEER}`: {peaks[1]}")


@contextlib.contextmanager
def longest_wait(daemon: Daemon) -> Iterator[list[float]]:
    """Of uploads that go on meanwhile, one after the other."""
    waits, done = [0.0], threading.Event()

    def upload() -> None:
        with client(daemon) as sender:
            while not done.wait(0.02):
                report = pods.report(len(waits), 0, int(time.time() * 1000), service="other")
                waits.append(seconds_of(lambda: sender.ask(report)))

    thread = threading.Thread(target=upload)
    thread.start()
    try:
        yield waits
    finally:
        done.set()
        thread.join()


def delete(daemon: Daemon) -> str:
    """Nine pods in ten."""
    with longest_wait(daemon) as waits:
        start = time.time()
        assert (
            daemon.json("delete", "--yes", "--service", "shop", "--where", "pod!~.*7")["deleted"]
            == PODS * MINUTES * 0.9
        )
        answered = time.time() - start
        while status(daemon)["store"]["series"] > PODS // 10 + len(waits):
            time.sleep(1)
    return f"{answered:.2f} s, gone after {time.time() - start:.0f} s; longest wait of an upload {max(waits):.2f} s"


def run(bench: Bench) -> None:
    start_ms = minutes_ago(MINUTES)
    with Daemon(bench.folder / "new", *FLAGS) as ours, release.Daemon(bench.folder / "old", *FLAGS) as theirs:
        used = [fill(daemon, start_ms) for daemon in (ours, theirs)]
        compare_cpu(bench, "CPU for a report of 50 stacks, in bulk", used[0], used[1], PODS * MINUTES)
        ask(bench, ours, theirs)
        bench.report(f"`delete` of {PODS * MINUTES * 9 // 10:,} profiles", delete(ours), f"`{PEER}`: {delete(theirs)}")
