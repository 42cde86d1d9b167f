"""100,000 pods divided between two peers, beside one daemon that holds them all."""

from __future__ import annotations

import contextlib

from cases.pods import FLAGS, PODS, QUERIES, minutes_ago, settle, timer
from harness import pods
from harness.product import Daemon, reserved_port
from measure import Bench, medians_in_turn

MINUTES = 2


def run(bench: Bench) -> None:
    start_ms = minutes_ago(MINUTES)
    with contextlib.ExitStack() as stack:
        addresses = [f"127.0.0.1:{stack.enter_context(reserved_port())}" for _ in range(2)]
        peers = ",".join(f"http://{address}" for address in addresses)
        whole = stack.enter_context(Daemon(bench.folder / "whole", *FLAGS))
        halves = [
            stack.enter_context(Daemon(bench.folder / str(i), *FLAGS, "--listen", address, "--peers", peers))
            for i, address in enumerate(addresses)
        ]
        for i, half in enumerate(halves):
            for daemon in (whole, half):
                pods.send(daemon, pods.reports(PODS // 2, range(MINUTES), start_ms, first_pod=i * PODS // 2))
        for daemon in (whole, *halves):
            settle(daemon)
        for query in QUERIES:
            if query.startswith("top"):
                assert halves[0].json(*query.split())["total"] == whole.json(*query.split())["total"], query
            if query != "status":
                together, alone = medians_in_turn(timer(halves[0], query), timer(whole, query), runs=3)
                bench.compare(f"`{query}`, {PODS:,} pods on two peers", together, "one daemon", alone)
