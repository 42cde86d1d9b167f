"""How long the web page takes to draw a real profile of over 100,000 stacks."""

from __future__ import annotations

import json
import statistics

import workloads
from harness import product
from harness.web import LISTEN, NODE_TESTS, Server
from measure import Bench, Cost

REQUESTS = 4000


def run(bench: Bench) -> None:
    workload = workloads.memprof(REQUESTS)
    with product.Daemon(bench.folder, *LISTEN) as daemon:
        daemon.push("--binary", workload.binary, *workload.dumps)
        server = Server(daemon)
        answer = server.get("/api/v1/flame?service=shop").json
        assert answer["nodes"][0]["value"] == daemon.json("top")["total"] and answer["stacks"] > 100_000
        for view, title in [("explore", "flame graph"), ("cold", "cold-memory flame graph")]:
            address = f"{server.url}/#view={view}&service=shop"
            runs = json.loads(product.run("node", NODE_TESTS / "time_page.js", address).stdout)
            drawn, loaded = (Cost(statistics.median(column)) for column in zip(*runs))
            work = f"Web page, from the query to the painted {title}, {answer['stacks']:,} stacks"
            bench.report(work, f"{drawn}; the whole page from its address, {loaded}", seconds=drawn.seconds)
