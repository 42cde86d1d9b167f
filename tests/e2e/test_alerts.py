"""The services' metrics for Prometheus, and the alert rules on them."""

import re
import time

from harness import named
from harness.operate import store
from harness.product import ROOT, run, wait_until
from harness.web import LISTEN, Server

RULES = ROOT / "prometheus" / "memprofd.rules.yml"


def test_the_rules_pass_their_tests():
    run("promtool", "test", "rules", RULES.with_suffix(".test.yml"))


def test_the_metrics_sum_the_running_processes_and_are_those_that_the_rules_use(start_daemon):
    daemon = start_daemon(*LISTEN)
    server, now_ms, service = Server(daemon), int(time.time() * 1000), 'a "b" \\c'

    def report(process, minutes_ago, size, **more):
        memory = [{"kind": "RESIDENT", "bytes": 2 * size}, {"kind": "LIMIT", "bytes": 100_000}]
        when = {"time_ms": now_ms - minutes_ago * 60_000, "interval_ms": 600_000}
        store(daemon, named.profile({"main;f": size}), service=service, process=process, memory=memory, **when, **more)

    def figures():
        text = server.get("/metrics").body.decode()
        return dict(re.findall(r'^memprofd_service_(\w+)\{service="a \\"b\\" \\\\c"\} (.*)', text, re.M))

    for step in range(10):
        report("leaks", 9 - step, 1000 * (step + 1))
        report("leaked long ago", 900 - step, 7000 * (step + 1))
    report("steady", 0, 500)
    report("killed", 1, 40_000, vanished=True, out_of_memory=True)
    report("crashed", 1, 40_000, vanished=True)
    expected = {"inuse_bytes": 10_500, "resident_bytes": 21_000, "limit_ratio": 0.2, "processes": 2}
    expected |= {"vanished_total": 2, "out_of_memory_total": 1, "leak_bytes_per_hour": 60_000}
    wait_until(lambda: {name: round(float(value), 3) for name, value in figures().items()} == expected, "the figures")

    text = server.get("/metrics").body.decode()
    run("promtool", "check", "metrics", input=text)
    of_clusters = (ROOT / "docs" / "cluster.md").read_text()
    for name in set(re.findall(r"memprofd_(\w+)", RULES.read_text())):
        assert f"# TYPE memprofd_{name} " in text or f"`{name}`" in of_clusters, name
