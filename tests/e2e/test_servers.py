"""memprofctl --server with several aggregators."""

import http.server
import json
import socket
import threading

import pytest
from harness.binaries import shapes
from harness.fleet import Wire, exports, wait_until_forwarded
from harness.nats import Node, consuming, wait_until_holding
from harness.operate import counter, small_dump, store
from harness.product import ctl, wait_until
from harness.web import LISTEN, Server


class Servers:
    def __init__(self, *urls):
        self.urls = ", ".join(urls)

    def ctl(self, *args, **options):
        return ctl("--server", self.urls, *args, **options)

    def json(self, *args):
        return json.loads(self.ctl("--json", *args).stdout)


@pytest.fixture
def node(tmp_path):
    with Node(tmp_path / "nats") as made:
        yield made.start()


@pytest.fixture
def collector(start_daemon, node):
    made = start_daemon("--forward-to", node.url)
    for size, service in enumerate(["shop", "mail", "cart", "search"], 1):
        store(made, small_dump(size), service=service, time_ms=size * 500)
    wait_until_forwarded(made)
    return made


@pytest.fixture
def start_shard(start_daemon, node, collector):
    def start(shard, url=node.url, count=2):
        aggregator = start_daemon("--consume-from", url, "--shard", shard, *LISTEN)
        wait_until_holding(aggregator, count)
        return Server(aggregator)

    return start


@pytest.mark.threads
def test_a_request_reaches_a_live_replica_of_its_shard(start_shard, collector):
    first, second, spare = start_shard("1/2"), start_shard("2/2"), start_shard("2/2")
    servers = Servers(first.url, second.url, spare.url)
    listing, expected = servers.json("services"), collector.json("services")
    assert [row.pop("shard") for row in listing["services"]] == ["2/2", "1/2", "1/2", "2/2"]
    assert listing == expected | {"missing_shards": []}
    assert "no profile" in Servers(first.url).json("services", "--process", "none")["warnings"][0]
    assert servers.json("services", "--process", "none")["warnings"] == ["no profile was found"]
    for service in ("shop", "mail"):
        assert exports(servers, service, ("pprof", "folded")) == exports(collector, service, ("pprof", "folded"))
    # Once one server has answered, a client waits only briefly for the first in its list.
    wait_until(lambda: servers.json("top")["missing_shards"] == ["2/2"])
    wait_until(lambda: "covers only the services of shard 1/2" in servers.ctl("top").stderr)
    assert "one address" in servers.ctl("delete", "--service", "shop", "--yes", status=2).stderr

    second.daemon.kill()
    assert servers.json("top", "--service", "cart")["total"] == 3
    assert ctl("--server", second.url, "--server", spare.url, "top", "--service", "cart").stderr == ""
    assert len(ctl("services", env={"MEMPROFD_SERVER": servers.urls}).stdout.splitlines()) == 5

    spare.daemon.kill()
    partial = servers.ctl("services")
    assert "mail" in partial.stdout and "shop" not in partial.stdout and "no server of shard 2/2" in partial.stderr
    assert servers.json("services")["missing_shards"] == ["2/2"]
    failure = servers.ctl("top", "--service", "shop", status=1).stderr
    assert "shard 2/2, which owns shop" in failure and second.url in failure and spare.url in failure

    first.daemon.kill()
    assert "none of the servers" in servers.ctl("services", status=1).stderr


def test_a_silent_or_cut_off_replica_is_passed_over(start_shard, collector, node):
    with Wire(node.port) as link, socket.create_server(("127.0.0.1", 0)) as silent:
        stale, fresh = start_shard("1/1", f"nats://127.0.0.1:{link.port}", 4), start_shard("1/1", count=4)
        link.cut()
        store(collector, small_dump(100))
        wait_until_holding(fresh.daemon, 5)
        wait_until(lambda: consuming(stale.daemon)["state"] == "cut_off", "the aggregator to notice")
        both = Servers(stale.url, fresh.url)  # on a busy machine the second can seem silent
        wait_until(lambda: both.json("top", "--service", "shop")["total"] == 101, "the current replica's answer")

        answer = Servers(f"http://127.0.0.1:{silent.getsockname()[1]}", stale.url).json("top", "--service", "shop")
        assert answer["total"] == 1 and any("cannot read the stream" in warning for warning in answer["warnings"])


def test_a_replica_that_fails_after_it_was_chosen(start_shard):
    live = start_shard("1/1", count=4)

    class Failing(http.server.BaseHTTPRequestHandler):
        """It is current, and has only errors to give."""

        def do_POST(self):
            asked.append(self.path)
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(200 if self.path.endswith("/shard") else 502)
            self.end_headers()
            self.wfile.write(b'{"shard": "1/1", "state": "current"}')

    asked = []
    with http.server.HTTPServer(("127.0.0.1", 0), Failing) as failing:
        threading.Thread(target=failing.serve_forever, args=(0.01,)).start()
        try:
            servers = Servers(f"http://127.0.0.1:{failing.server_port}", live.url)
            wait_until(
                lambda: exports(servers, "shop", ["folded"]) == exports(live, "shop", ["folded"]) and len(asked) > 1
            )
        finally:
            failing.shutdown()
    assert "/api/v1/export" in asked


def test_push_goes_to_the_owner_and_symbols_to_all(start_shard, tmp_path):
    first, second = start_shard("1/2"), start_shard("2/2")
    (tmp_path / "dump").write_bytes(small_dump(50))
    Servers(first.url, second.url).ctl("push", "--service", "shop", "--binary", shapes(), tmp_path / "dump")
    wait_until_holding(second.daemon, 3, build_ids=1)
    wait_until_holding(first.daemon, 2, build_ids=1)
    assert counter(first.daemon, "dumps_stored") == 2


def test_old_and_new_shards_side_by_side(start_shard):
    whole, half = start_shard("1/1", count=4), start_shard("2/2")
    listing = Servers(half.url, whole.url).json("services")
    assert len(listing["services"]) == 4 and listing["warnings"] == []


def test_shard_counts_that_do_not_add_up_are_named(start_shard, start_daemon, node):
    half, third = start_shard("1/2"), start_daemon("--consume-from", node.url, "--shard", "1/3", *LISTEN)
    servers = Servers(half.url, Server(third).url)
    cause = f"disagree about the number of shards: {Server(third).url} is shard 1/3, not one of 2"
    assert cause in servers.ctl("services").stderr
    assert cause in servers.ctl("top", "--service", "shop", status=1).stderr


def test_a_daemon_that_is_no_aggregator_does_not_answer_for_them(start_shard, start_daemon):
    stranger, first, second = Server(start_daemon(*LISTEN)), start_shard("1/2"), start_shard("2/2")
    # Until the aggregators have answered, which a client waits for only briefly, nothing tells against it.
    wait_until(lambda: len(Servers(stranger.url, first.url, second.url).json("services")["services"]) == 4)
    lacking = Servers(stranger.url, first.url)
    cause = f"{stranger.url}: it is no aggregator"
    wait_until(lambda: cause in lacking.ctl("top", "--service", "shop", status=None).stderr)
