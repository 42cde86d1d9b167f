"""The CPU for downsampling as the pods multiply, beside the last release."""

from __future__ import annotations

import shutil

import release
from cases.pods import FLAGS, MINUTES, PEER, PODS, minutes_ago, settle
from harness import pods
from harness.pods import MINUTE_MS
from harness.product import Daemon
from measure import Bench, cpu_seconds


def keep_detail(bench: Bench, kind: type[Daemon], count: int) -> float:
    daemon = kind(bench.folder / "detail", *FLAGS)
    with daemon:
        pods.send(daemon, pods.reports(count, range(MINUTES), minutes_ago(300) // (60 * MINUTE_MS) * 60 * MINUTE_MS))
        settle(daemon)
    daemon.flags += ["--keep-detail", "1h"]
    with daemon:
        settle(daemon)
        assert not daemon.json("processes")["processes"]
        seconds = cpu_seconds(daemon.pid)
    shutil.rmtree(daemon.folder)
    return seconds


def run(bench: Bench) -> None:
    for count in (1_000, 10_000, PODS):
        peer = f"`{PEER}`: {keep_detail(bench, release.Daemon, count):.1f} s" if count < PODS else ""
        bench.report(f"CPU for `keep-detail`, {count:,} pods", f"{keep_detail(bench, Daemon, count):.1f} s", peer)
