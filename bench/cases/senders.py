"""A thousand senders at once, while the daemon exports a large profile."""

from __future__ import annotations

import resource
import selectors
import socket
import statistics
import subprocess
import time

import workloads
from harness import wire
from harness.product import MEMPROFCTL, Daemon
from measure import Bench

SENDERS, ROUNDS = 1000, 5


def burst(daemon: Daemon, requests: list[bytes]) -> list[float]:
    """Each sender's wait, from before it connects until its receipt. All connect and send without a pause."""
    starts: dict[socket.socket, float] = {}
    greeted: set[socket.socket] = set()
    waits = []
    with selectors.DefaultSelector() as selector:

        def collect(timeout: float | None) -> None:
            for key, _ in selector.select(timeout):
                if key.data in greeted:
                    waits.append(time.perf_counter() - starts[key.data])
                    selector.unregister(key.data)
                else:  # the daemon's Hello comes at once, and the rest after the commit
                    key.data.recv(4 + int.from_bytes(key.data.recv(4, socket.MSG_PEEK), "little"))
                    greeted.add(key.data)

        for request in requests:
            start = time.perf_counter()
            connection = daemon.connect()
            starts[connection] = start
            connection.sendall(request)
            selector.register(connection, selectors.EVENT_READ, connection)
            collect(0)
        while selector.get_map():
            collect(None)
    for connection in starts:
        with wire.Client(connection) as client:
            reply = client.reply()
            assert not reply.error and len(reply.receipts) == 1 and not reply.receipts[0].repeat
    return waits


def run(bench: Bench) -> None:
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (limit, limit))
    large, small = workloads.memprof(workloads.LARGE), workloads.memprof(workloads.TINY)
    dump = small.dumps[0].read_bytes()
    waits = []
    with Daemon(bench.folder) as daemon:
        daemon.push("--binary", large.binary, *large.dumps, service="large")
        export = [str(word) for word in (MEMPROFCTL, "--socket", daemon.socket, "export", "--service", "large")]
        for turn in range(ROUNDS):
            requests = [wire.hello() + wire.upload(dump, process=f"{turn}/{i}") for i in range(SENDERS)]
            with subprocess.Popen([*export, "-o", "-"], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as other:
                waits += burst(daemon, requests)
            assert other.returncode == 0
        assert daemon.json("top", "--service", "shop")["total"] == ROUNDS * SENDERS * small.allocated_bytes
    median, slow = statistics.median(waits), statistics.quantiles(waits, n=100)[-1]
    bench.report(
        f"{SENDERS:,} senders of {len(dump) // 1000} KB at once, during an export",
        f"all acknowledged; median wait {median * 1000:.0f} ms, 99th percentile {slow * 1000:.0f} ms",
    )
