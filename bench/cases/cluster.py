"""From a collector to a centre, over HTTP and over JetStream: the rate, the processor time, and the bytes on the wire.

Every process runs on this one machine, so each step is timed alone. First the collector takes the dumps while its
upstream is away, then it sends them, and then an aggregator reads them.
"""

from __future__ import annotations

import time
from typing import Callable

import workloads
from harness import nats
from harness.fleet import Wire, forwarding, wait_until_forwarded
from harness.operate import profiles
from harness.product import Daemon, wait_until
from harness.web import LISTEN, Server
from measure import MB, Bench, cpu_seconds, folder_bytes, process_status

GB = 1000 * MB


class Load:
    def __init__(self, bench: Bench, name: str, fleet: workloads.Workload) -> None:
        self.bench, self.folder, self.fleet = bench, bench.folder / name, fleet
        self.count = len(fleet.dumps)
        self.title = f"{self.count} dumps of {fleet.size / self.count / MB:.1f} MB"

    def step(self, work: str, run: Callable[[], object], **spenders: Callable[[], list[int]]) -> None:
        """`spenders` give the pids whose processor time counts, before and after."""

        def spent() -> list[float]:
            return [sum(map(cpu_seconds, pids())) for pids in spenders.values()]

        before, start = spent(), time.perf_counter()
        run()
        seconds, after = time.perf_counter() - start, spent()
        costs = (f"{who} {(b - a) / self.count * 1000:.1f} ms" for who, a, b in zip(spenders, before, after))
        rate = f"{self.fleet.size / seconds / GB:.2f} GB/s, {self.count / seconds:,.0f} dumps/s"
        self.bench.report(f"{self.title}: {work}", f"{rate}; CPU for each: {', '.join(costs)}", seconds=seconds)

    def size(self, work: str, total: int) -> None:
        share = f"{total / self.fleet.size:.1%} of the dumps"
        self.bench.report(f"{self.title}: {work}", f"{total / self.count / 1000:,.1f} kB each", "", share, bytes=total)


def pids(*daemons: Daemon) -> Callable[[], list[int]]:
    return lambda: [daemon.pid for daemon in daemons if daemon.process]


def send_again(collector: Daemon, url: str) -> Callable[[], None]:
    """Stops the collector and queues its whole spool. The result starts it with this upstream, and waits."""
    collector.stop()
    for sent in (collector.state / "spool").glob("*.sent"):
        sent.rename(sent.with_suffix(""))
    collector.flags = ["--forward-to", url, "--snapshot-interval", "0"]

    def send() -> None:
        wait_until_forwarded(collector.start())

    return send


def over_http(load: Load, collector: Daemon) -> None:
    with Daemon(load.folder / "centre", *LISTEN) as centre:
        send = send_again(collector, Server(centre).url)
        load.step("from the spool into a centre, over HTTP", send, collector=pids(collector), centre=pids(centre))
        assert centre.json("top")["total"] == collector.json("top")["total"]
        with Wire(Server(centre).address[1]) as link:
            send_again(collector, f"http://127.0.0.1:{link.port}")()
            load.size("on the wire, over HTTP", link.sent_bytes)


def over_jetstream(load: Load, collector: Daemon) -> None:
    with nats.cluster(load.folder) as nodes:

        def brokers() -> list[int]:
            return [node.process.pid for node in nodes if node.process]

        url = ",".join(node.url for node in nodes)
        with Daemon(load.folder / "creator", "--consume-from", url, "--stream-replicas", 3) as creator:
            nats.wait_until_current(creator)
        send = send_again(collector, url)
        load.step("from the spool into three replicas of JetStream", send, collector=pids(collector), brokers=brokers)
        load.size("in each replica's stream", max(node.stream("memprofd-profiles")["state"]["bytes"] for node in nodes))

        aggregator = Daemon(load.folder / "aggregator", "--consume-from", url)

        def consume() -> None:
            aggregator.start()
            wait_until(lambda: profiles(aggregator) == load.count)

        try:
            load.step("from JetStream into a new aggregator", consume, aggregator=pids(aggregator), brokers=brokers)
            peak = process_status(aggregator.pid, "VmHWM")
            assert aggregator.json("top")["total"] == collector.json("top")["total"]
        finally:
            aggregator.stop()
        load.bench.report(f"{load.title}: the aggregator's peak memory", f"{peak / MB:.0f} MB")
        load.size("in the aggregator's store", folder_bytes(aggregator.state))
        with Wire(nodes[0].port) as link:
            send_again(collector, f"nats://127.0.0.1:{link.port}")()
            load.size("on the wire, to JetStream", link.sent_bytes)


def measure(bench: Bench, name: str, distinct: workloads.Workload, copies: int) -> None:
    load = Load(bench, name, distinct.from_more_processes(bench.folder / f"{name}-dumps", copies))
    with Daemon(load.folder / "plain") as plain:
        load.step("into a daemon that does not forward", lambda: plain.push(*load.fleet.dumps), daemon=pids(plain))
    with Wire(0) as away:
        away.cut()
        with Daemon(load.folder / "collector", "--forward-to", f"http://127.0.0.1:{away.port}") as collector:
            load.step("into a collector", lambda: collector.push(*load.fleet.dumps), collector=pids(collector))
            assert forwarding(collector)["backlog"] == load.count
            over_http(load, collector)
            over_jetstream(load, collector)


def run(bench: Bench) -> None:
    measure(bench, "tiny", workloads.memprof(workloads.TINY, runs=10), 200)
    measure(bench, "medium", workloads.memprof(workloads.MEDIUM, runs=10), 20)
