"""Queries over 30 days of 20 processes, beside the last release, as their reports grow twelve times as frequent."""

from __future__ import annotations

import time
from typing import Iterator

import release
from cases.pods import FLAGS, PEER, settle, timer
from harness import pods, raw, wire
from harness.operate import request
from harness.product import Daemon
from harness.small_library import build_library, symbol_file
from measure import Bench, medians_in_turn

DAYS = 30
DAY_MS = 86_400_000
PROCESSES = 10  # with jemalloc, and as many with MemProf under the agent
QUERIES = (
    "processes --service shop",
    "leaks --service shop",
    "doctor",
    "top --service shop --process host-3/1 --metric alloc_bytes",
    "export --service hinted -o /dev/null",
    "series --service shop --since 31d",
    "series --service shop --since 31d --by zone",
)


def reports(interval_ms: int, now_ms: int, leaf: int, caller: int) -> Iterator[bytes]:
    rounds = DAYS * DAY_MS // interval_ms
    stacks = [(leaf, *[caller] * depth) for depth in range(pods.STACKS)]
    live = raw.dump(*(raw.Site(stack) for stack in stacks))
    for step in range(rounds):
        pair = raw.dump(*(raw.Site(stack, count=step + 1, size=100 * (step + 1)) for stack in stacks)) + live
        for process in range(PROCESSES):
            time_ms = now_ms - (rounds - step) * interval_ms + process * interval_ms // PROCESSES
            about = {"process": f"agent-{process}/1", "sequence": step, "time_ms": time_ms, "interval_ms": interval_ms}
            yield wire.upload(pair, service="hinted", paired=True, **about)
            yield pods.report(process, step, time_ms, interval_ms=interval_ms)


def month(bench: Bench, reports_a_day: int) -> None:
    library, leaf, caller = build_library(bench.folder)
    now_ms = int(time.time() * 1000)
    folder = bench.folder / str(reports_a_day)
    with Daemon(folder / "new", *FLAGS) as ours, release.Daemon(folder / "old", *FLAGS) as theirs:
        for daemon in (ours, theirs):
            assert request(daemon, symbol_file(library)).error is None
            pods.send(daemon, reports(DAY_MS // reports_a_day, now_ms, leaf, caller))
        for daemon in (ours, theirs):
            settle(daemon)
        assert ours.total("alloc_bytes", "--service=shop") == theirs.total("alloc_bytes", "--service=shop")
        for query in QUERIES:
            costs = medians_in_turn(timer(ours, query), timer(theirs, query))
            bench.compare(f"`{query}`, {2 * PROCESSES * DAYS * reports_a_day:,} profiles", costs[0], PEER, costs[1])


def run(bench: Bench) -> None:
    for reports_a_day in (24, 288):
        month(bench, reports_a_day)
