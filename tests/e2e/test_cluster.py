"""Collectors and aggregators on a three-node JetStream cluster, while parts of it fail."""

import threading

from harness import named, nats
from harness.binaries import shapes
from harness.fleet import Wire, exports, forwarding, noisy_dump, wait_for_forwarding_problem, wait_until_forwarded
from harness.nats import consuming, wait_until_holding
from harness.operate import counter, profiles, status, store
from harness.product import wait_until
from harness.programs import build_memprof, run_memprof

# By their shard of two.
SERVICES = {1: ["search", "mail"], 2: ["shop", "cart"]}
STREAM = "memprofd-profiles"


class Traffic:
    """Sends each profile to a collector and to one plain daemon, from a thread, until it is told to end."""

    def __init__(self, collectors, single):
        self.collectors, self.single = collectors, single
        self.sent = 0
        self.ending = threading.Event()
        self.failure = None
        self.thread = threading.Thread(target=self.run)

    def __enter__(self):
        self.thread.start()
        return self

    def __exit__(self, *_):
        self.ending.set()
        self.thread.join()
        assert not self.failure

    def run(self):
        services = SERVICES[1] + SERVICES[2]
        try:
            while not self.ending.wait(0.02 + self.sent / 2000):
                number = self.sent
                dump = noisy_dump(number, 1500 if number % 11 == 0 else 5)
                envelope = {"service": services[number % 4], "process": f"p{number % 7}", "time_ms": 1000 * number}
                for daemon in (self.collectors[number % len(self.collectors)], self.single):
                    store(daemon, dump, **envelope)
                self.sent += 1
        except Exception as failure:
            self.failure = failure

    def go_on(self, count=15):
        goal = self.sent + count
        wait_until(lambda: self.sent >= goal or self.failure, "more traffic")


def leader(nodes):
    def agreed():
        views = [node.stream(STREAM) for node in nodes if node.process]
        names = {(view or {}).get("cluster", {}).get("leader") for view in views}
        return next((node for node in nodes if node.process and {node.folder.name} == names), None)

    return wait_until(agreed, "a leader")


def test_every_acknowledged_profile_arrives_once_whatever_fails(start_daemon, tmp_path):
    program = build_memprof("containers.cpp")
    with nats.cluster(tmp_path, "max_payload: 16384") as nodes:
        everywhere = ",".join(node.url for node in nodes)

        def start_aggregator(shard):
            return start_daemon("--consume-from", everywhere, "--shard", f"{shard}/2")

        aggregators = [(shard, start_aggregator(shard)) for shard in (1, 1, 2)]
        victim = aggregators[0][1]
        nats.wait_until_current(*(aggregator for _, aggregator in aggregators))
        assert consuming(victim)["stream_replicas"] == 3

        with Wire(next(node for node in nodes if node is not leader(nodes)).port) as link:
            steady = start_daemon("--forward-to", everywhere)
            remote = start_daemon("--forward-to", f"nats://127.0.0.1:{link.port}")
            single = start_daemon()
            with Traffic([steady, remote, steady], single) as traffic:
                traffic.go_on()
                link.cut()
                wait_for_forwarding_problem(remote, str(link.port))
                victim.kill()
                traffic.go_on()
                assert forwarding(remote)["backlog"] > 0
                victim.start()
                link.mend()

                dead = leader(nodes)
                dead.kill()
                held = [profiles(aggregator) for _, aggregator in aggregators]
                traffic.go_on()
                for (_, aggregator), before in zip(aggregators, held):
                    wait_until(lambda: profiles(aggregator) > before + 5, "progress on two nodes")
                dead.start()
                traffic.go_on()

            dump = run_memprof(program, tmp_path / "dumps")
            for daemon in (remote, single):
                daemon.push(dump, "--time", "2026-01-01", service="cart")
                daemon.ctl("symbols", "add", program, shapes())  # late
                named.push(daemon, {"main;keep": 700}, "--process", "a", "--time", "2026-01-01", service="search")
            wait_until_forwarded(steady, remote)

        aggregators.append((2, start_aggregator(2)))
        counts = {row["service"]: row["profiles"] for row in single.json("services")["services"]}
        assert sum(counts.values()) == traffic.sent + 2
        for shard, aggregator in aggregators:
            wait_until_holding(aggregator, sum(counts[service] for service in SERVICES[shard]), build_ids=2)
            assert consuming(aggregator)["set_aside"] == 0 and consuming(aggregator)["missing_before"] is None
            for service in SERVICES[shard]:
                formats = ("pprof", "folded") + ("memprof",) * (service == "cart")
                assert exports(aggregator, service, formats) == exports(single, service, formats)
        assert counter(aggregators[-1][1], "symbol_files") == status(single)["symbols"]["build_ids"] == 2
