"""Daemons that answer together, against one daemon that holds everything."""

import concurrent.futures
import contextlib
import http.server
import json
import threading
import time
import urllib.request

import pytest
from harness import named, nats, showcase
from harness.connect import QUERIER
from harness.fleet import exports, wait_until_forwarded
from harness.nats import wait_until_current, wait_until_holding
from harness.operate import NO_SNAPSHOTS, counter, frozen, profiles, small_dump, status, store, wait_for_snapshots
from harness.product import MEMPROFD, PATIENCE, Daemon, ctl, reserved_port, run, wait_until
from harness.programs import build_memprof, run_memprof
from harness.web import LISTEN, Server, make_certificate

START = 1_767_225_600
# Of two shards, the first has mail and search, and the second has shop and cart.
SHARDS = ("1/2", "1/2", "2/2", "2/2")
# What is each daemon's own, or tells how the answer was made.
OWN = {"id", "profile", "last_profile", "text", "peers", "missing_shards", "stored_bytes", "disk_bytes", "added_time"}


def comparable(value):
    if isinstance(value, dict):
        return {key: comparable(item) for key, item in value.items() if key not in OWN}
    if isinstance(value, list):
        return [comparable(item) for item in value]
    return float(f"{value:.9g}") if isinstance(value, float) else value


def ask(daemon, query):
    """The answer or the refusal."""
    result = daemon.ctl("--json", *query.split(), status=None)
    return comparable(json.loads(result.stdout)) if result.stdout else result.stderr


@contextlib.contextmanager
def addresses(count):
    with contextlib.ExitStack() as stack:
        yield [f"127.0.0.1:{stack.enter_context(reserved_port())}" for _ in range(count)]


def peer_flags(listened, own, scheme="http"):
    """Every daemon gets the same list, which so names itself."""
    return ("--listen", listened[own], "--peers", ",".join(f"{scheme}://{address}" for address in listened))


def report(daemon, service, second, size, process="a", *labels):
    heap = named.profile({f"main;{service}": size, "main;shared": 100})
    flags = ("--time", START + second, "--process", process, "--interval", "1m", *(f"--label={it}" for it in labels))
    daemon.ctl("push", "--service", service, *flags, "-", input=heap, text=False)


def services(daemon, *flags):
    return {row["service"]: row["profiles"] for row in daemon.json("services", *flags)["services"]}


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    """A collector that keeps everything, and two replicas of each of two shards."""
    folder = tmp_path_factory.mktemp("p")
    with contextlib.ExitStack() as stack:
        node = stack.enter_context(nats.Node(folder / "nats")).start()
        listened = stack.enter_context(addresses(len(SHARDS)))
        whole = stack.enter_context(Daemon(folder / "whole", "--forward-to", node.url, *LISTEN, *showcase.FLAGS))
        showcase.fill(whole)
        # The shards peak at different times, and one of them has the newest report.
        for second in range(0, 600, 20):
            report(whole, "mail", second, 1000 + 70 * (second % 140), f"m{second % 3}", f"zone=z{second % 3}")
            report(whole, "cart", second + 7, 9000 - 50 * (second % 100), f"c{second % 7}", f"zone=z{second % 7}")
        wait_until_forwarded(whole)
        parts = []
        for i, shard in enumerate(SHARDS):
            flags = ("--consume-from", node.url, "--shard", shard, *peer_flags(listened, i), *showcase.FLAGS)
            parts.append(stack.enter_context(Daemon(folder / str(i), *flags)))
        wait_until_current(*parts)
        wait_until(lambda: sum(profiles(part) for part in parts) == 2 * profiles(whole), "all profiles")
        assert all(profiles(part) for part in parts)
        for part in parts:
            wait_until(lambda: status(part)["symbols"]["build_ids"] == status(whole)["symbols"]["build_ids"], "symbols")
            wait_for_snapshots(part)
        yield whole, parts


EARLY = f"--since {START} --until {START + 900}"
QUERIES = [
    "top",
    "top --by label:zone --where zone=~z.*",
    "top --where zone=~z.*",
    f"top {EARLY} --by stack",
    "top --metric alloc_bytes --by line",
    "top --by process",
    "top --by host --metric resident_bytes",
    "top --profile peak",
    "top --profile last~3 --where zone=z1",
    "top --service cart",
    "top --service mail",
    "top --service nobody",
    "top --where zone=none",
    "diff --service cart --base-service mail",
    "diff --where zone=z1 --base-where zone=z2",
    "diff --where version=2 --base-where version=1",
    "diff --service cart --profile last",
    f"series {EARLY} --step 2m",
    f"series {EARLY} --by zone -n 2 --step 3m",
    f"series {EARLY} --by process -n 4 --focus shared",
    f"series {EARLY} --focus cart --step 5m",
    "series --metric resident_bytes --by host",
    "series --service cart --by process -n 2",
    "cold --service idle",
    "source main",
    "leaks",
    "leaks --max-processes 6",
    "memory",
    "memory --service checkout",
    "processes",
    "processes --sort memory -n 5",
    "profiles -n 70",
    f"profiles {EARLY} -n 0",
    "services",
    "labels",
    "doctor",
    "symbols list",
]


@pytest.mark.parametrize("query", QUERIES)
def test_each_shard_answers_as_a_daemon_that_holds_everything(fleet, query):
    whole, parts = fleet
    before, first, second, after = (ask(daemon, query) for daemon in (whole, parts[1], parts[2], whole))
    assert isinstance(before, dict), before
    assert first in (before, after) and second in (before, after), "a silent process may stop counting meanwhile"


def test_files_are_the_same_bytes(fleet):
    whole, parts = fleet
    for part in parts[1:3]:
        assert exports(part, "idle") == exports(whole, "idle")
        for flags in (["--format", "pprof"], ["--format", "folded", *EARLY.split()]):
            assert part.export(*flags) == whole.export(*flags)


def test_the_page_and_grafana_see_all_services(fleet):
    whole, parts = Server(fleet[0]), [Server(part) for part in fleet[1][1:3]]
    window = {"start": START * 1000, "end": (START + 900) * 1000}
    selection = {"profileTypeID": "memory:inuse_space:bytes:space:bytes", "labelSelector": "{}", **window}
    requests = {
        "LabelValues": {"name": "service_name", **window},
        "SelectMergeStacktraces": selection,
        "SelectSeries": selection | {"step": 60, "groupBy": ["service_name"]},
    }
    for part in parts:
        assert comparable(part.get("/api/v1/flame").json) == comparable(whole.get("/api/v1/flame").json)
        for method, request in requests.items():
            call = (f"/{QUERIER}{method}", json.dumps(request), {"Content-Type": "application/json"})
            assert part.post(*call).json == whole.post(*call).json
            assert "cart" in str(part.post(*call).json) and "mail" in str(part.post(*call).json)


def test_snapshots_come_from_the_shard_that_makes_them(fleet):
    first, second = fleet[1][0], fleet[1][2]

    def listed(daemon, *flags):
        return {row["service"] for row in daemon.json("snapshots", *flags)["snapshots"]}

    wait_until(lambda: listed(first, "--local") and listed(second, "--local"), "snapshots")
    own, theirs = listed(first, "--local"), listed(second, "--local")
    assert not own & theirs and listed(first) >= own | theirs
    target = f"/api/v1/snapshot?format=pprof&service={min(theirs)}"
    fetched = Server(first).get(target)
    assert fetched.status == 200 and fetched.body == Server(second).get(target).body


def test_an_id_names_one_profile_of_the_fleet(fleet):
    part = fleet[1][0]
    rows = part.json("profiles", "-n", 0)["profiles"]
    assert len({row["id"] for row in rows}) == len(rows)
    for service in ("mail", "cart"):
        row = next(row for row in rows if row["service"] == service)
        assert part.json("profiles", "--profile", row["id"])["profiles"] == [row]
    assert "no profile" in part.ctl("top", "--profile", 99 * 10**12, status=1).stderr


def test_a_client_with_several_addresses_counts_each_service_once(fleet):
    whole, parts = fleet
    answer = ctl("--server", ",".join(Server(part).url for part in parts), "--json", "services").stdout
    assert comparable(json.loads(answer)) == ask(whole, "services")


def test_a_replica_stands_in_and_a_missing_shard_is_named(fleet):
    whole, (first, _, one, other) = fleet
    expected = ask(whole, "top")
    one.stop()
    try:
        assert ask(first, "top") == expected and first.json("top")["missing_shards"] == []
        with frozen(other):
            answer = first.json("services")
        assert answer["missing_shards"] == ["2/2"] and "shard 2/2 is missing" in answer["warnings"][-1]
        assert {row["service"] for row in answer["services"]} == set(services(first, "--local"))
        assert ask(first, "top") == expected
        other.stop()
        assert "cart belongs to shard 2/2, of which no" in first.ctl("top", "--service", "cart", status=1).stderr
        assert ask(first, "top --service mail") == ask(whole, "top --service mail")
        assert Server(first).get("/api/v1/export?format=folded").status == 503
        call = (f"/{QUERIER}LabelNames", "{}", {"Content-Type": "application/json"})
        assert Server(first).post(*call).json["code"] == "unavailable"
        assert "nothing was deleted" in first.ctl("delete", "--where", "zone=z1", "--yes", status=1).stderr
    finally:
        wait_until_current(*(part if part.process else part.start() for part in (one, other)))


@pytest.fixture
def node(tmp_path):
    with nats.Node(tmp_path / "nats") as server:
        yield server.start()


def test_a_delete_reaches_every_replica_present_and_future(node, start_daemon):
    with addresses(3) as listened:

        def aggregator(shard, *flags):
            return start_daemon("--consume-from", node.url, "--shard", shard, *flags)

        first, second, asleep = (aggregator(it, *peer_flags(listened, i)) for i, it in enumerate(("1/2", "2/2", "2/2")))
        # What is sent to the wrong shard is stored there too, and counts once.
        for service in ("mail", "cart"):
            for i in range(3):
                report(first, service, i, 1000 << i, f"p{i}", f"zone=z{i}")
        for sequence in (1, 2):
            store(first, small_dump(sequence), service="shop", process="p", time_ms=1000, sequence=sequence)
        wait_until_holding(second, 5)
        wait_until_holding(asleep, 5)
        wait_until_current(first)
        assert services(first) == {"cart": 3, "mail": 3, "shop": 2}
        asleep.stop()

        assert first.json("delete", "--where", "zone=z0", "--yes")["deleted"] == 2
        assert first.json("delete", "--service", "shop", "--profile", "first", "--yes")["deleted"] == 1
        assert services(second) == {"cart": 2, "mail": 2, "shop": 1}
        report(first, "cart", 60, 5000, "later", "zone=z0")
        assert first.json("delete", "--local", "--service", "shop", "--yes")["deleted"] == 1

        first.ctl("resend")
        wait_until_forwarded(first)

        unlisted, whole = aggregator("2/2"), aggregator("1/1")
        for replica in (second, asleep.start(), unlisted, whole):
            wait_until_current(replica)
            wait_until(lambda: services(replica, "--local").get("cart") == 3, "the later profile")
            rows = replica.json("profiles", "--service", "cart")["profiles"]
            assert [row["process"] for row in rows] == ["later", "p2", "p1"]
            assert [row["sequence"] for row in replica.json("profiles", "--service", "shop")["profiles"]] == [2]

        # Without peers it still reaches the replicas, and no other shard.
        assert unlisted.json("delete", "--where", "zone=z1", "--yes")["deleted"] == 1
        wait_until(lambda: services(whole) == {"cart": 2, "mail": 2, "shop": 1}, "the delete")

        node.kill()
        assert "--local" in whole.ctl("delete", "--service", "cart", "--yes", status=1).stderr
        assert services(whole)["cart"] == 2


def test_a_front_counts_once_while_the_number_of_shards_is_raised(node, start_daemon):
    old, new = (start_daemon("--consume-from", node.url, "--shard", shard, *LISTEN) for shard in ("1/1", "2/2"))
    for service in ("mail", "cart"):
        report(old, service, 0, 1000)
    wait_until_holding(new, 1)
    front = start_daemon("--peers", f"{Server(new).url},{Server(old).url}")
    report(front, "own", 0, 1)
    assert services(front) == {"cart": 1, "mail": 1} and front.json("top")["total"] == 2200
    assert "ask an aggregator" in front.ctl("delete", "--service", "cart", "--yes", status=2).stderr
    old.stop()
    assert services(front) == {"cart": 1} and front.json("top")["missing_shards"] == ["1/2"]


def test_a_peer_whose_detail_is_gone_adds_to_one_that_has_it(start_daemon):
    coarse = start_daemon("--keep-detail", "1h", *LISTEN)
    for minute in range(60):
        store(coarse, named.profile({"old": 600}), process="p", time_ms=(START + 60 * minute) * 1000, interval_ms=60000)
    wait_until(lambda: coarse.json("top")["selection"]["coarse"], "downsampling")
    front = start_daemon("--peers", Server(coarse).url)
    report(front, "mail", 59 * 60, 50)
    assert front.folded() == {"old": 600, "main;mail": 50, "main;shared": 100}


def test_a_delete_that_cannot_be_read_is_set_aside(node, start_daemon):
    aggregator = start_daemon("--consume-from", node.url)
    store(aggregator, small_dump())
    wait_until_forwarded(aggregator)
    of_no_service = bytes(8) + b"\x80\x80\x80\x80\x80\x80\x80\x80\x80\x01" * 2 + bytes(7)
    for deletion in (b"short", of_no_service):
        node.publish("memprofd.profiles." + ".".join("1" * 15), bytes([0x32, len(deletion)]) + deletion)
    wait_until(lambda: status(aggregator)["consume"]["set_aside"] == 2, "both to be set aside")
    assert profiles(aggregator) == 1


def test_daemons_without_a_stream_add_up_and_lend_their_names(start_daemon, tmp_path):
    program = build_memprof("containers.cpp")
    dump = run_memprof(program, tmp_path / "dumps")
    with addresses(2) as listened:
        twice = ("--peers", f"http://{listened[0]},http://{listened[1]},http://{listened[1]}/")
        first, second = (start_daemon("--listen", address, *twice, *NO_SNAPSHOTS) for address in listened)
        whole = start_daemon(*NO_SNAPSHOTS)
        for daemon in (second, whole):
            daemon.push("--binary", program, "--time", START, "--process", "b", dump, service="cart")
        for i in range(8):
            for daemon in ((first, second)[i % 2], whole):
                report(daemon, "mail", 10 * i, 1000 * (i + 1), f"p{i % 4}", f"zone=z{i % 2}")
        assert status(first)["symbols"]["build_ids"] == 0
        assert exports(first, "cart") == exports(whole, "cart")
        for query in ("top --metric alloc_bytes --by line", "services", "series --service mail --step 1m", "cold"):
            assert ask(first, query) == ask(whole, query)

        second.stop()
        assert first.json("top")["missing_shards"] == [f"http://{listened[1]}", f"http://{listened[1]}/"]
        assert "nothing was deleted" in first.ctl("delete", "--service", "mail", "--yes", status=1).stderr
        second.start()
        assert first.json("delete", "--service", "mail", "--until", START + 30, "--yes")["deleted"] == 3
        assert services(first, "--local") == {"mail": 2} and services(second, "--local") == {"cart": 1, "mail": 3}


def test_peers_use_tokens_and_tls_and_no_asker_gains_a_right(start_daemon, tmp_path):
    certificate, key = make_certificate(tmp_path / "tls")
    (tmp_path / "tokens").write_text(
        "".join(f"{'t' * 20}{it} {it}\n" for it in ("send", "read")) + "u" * 20 + " read,admin\n"
    )
    token = tmp_path / "token"
    token.write_text("t" * 20 + "read")
    secured = ("--token-file", tmp_path / "tokens", "--tls-cert", certificate, "--tls-key", key, *LISTEN)
    holder = start_daemon(*secured)
    report(holder, "cart", 0, 1000)
    peers = ("--peers", status(holder)["url"])

    assert "peer-ca" in start_daemon(*peers).ctl("services").stderr
    assert "set peer-token-file" in start_daemon(*peers, "--peer-ca", certificate).ctl("services").stderr
    front = start_daemon(*peers, "--peer-ca", certificate, "--peer-token-file", token, *secured)
    report(front, "cart", 0, 1000, "b")
    assert "right to administer" in front.ctl("delete", "--service", "cart", "--yes", status=1).stderr
    token.write_text("u" * 20)

    def as_asker(name, *args, **options):
        remote = ("--server", status(front)["url"], "--ca-file", certificate)
        return ctl(*remote, *args, env={"MEMPROFD_TOKEN": name}, **options)

    assert "right to read" in as_asker("t" * 20 + "send", "top", status=1).stderr
    assert "right to administer" in as_asker("t" * 20 + "read", "delete", "--service", "cart", "-y", status=1).stderr
    assert services(front) == {"cart": 2}
    front.restart()
    as_asker("u" * 20, "delete", "--service", "cart", "--yes")
    assert profiles(holder) == profiles(front) == 0


@contextlib.contextmanager
def faulty_proxy(daemon, fault):
    """Passes requests on to the daemon, but has `fault` answer from the second call of each query on."""
    target, opener = Server(daemon).url, urllib.request.build_opener(urllib.request.ProxyHandler({}))
    calls = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            calls[:] = [] if self.path.endswith("/shard") else [*calls, self.path]
            if len(calls) > 1:
                return fault(self)
            request = urllib.request.Request(target + self.path, body, {"Accept": self.headers["Accept"]})
            with opener.open(request, timeout=PATIENCE) as response:
                self.send_response(200)
                for name, value in response.headers.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(response.read())

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def trickle(handler):
    with contextlib.suppress(OSError):
        handler.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        while True:
            handler.wfile.write(b" ")
            time.sleep(0.02)


def garble(handler):
    handler.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n{}")


@pytest.mark.parametrize("fault", [trickle, garble])
def test_a_peer_that_fails_halfway_is_left_out_of_the_whole_answer(start_daemon, fault):
    holder = start_daemon(*LISTEN)
    report(holder, "cart", 30, 1000)
    with faulty_proxy(holder, fault) as url:
        front = start_daemon("--peers", url, "--peer-timeout", "1s")
        report(front, "mail", 0, 50)
        answer = front.json("top")
    assert answer["missing_shards"] == [url] and answer["total"] == 150
    assert answer["selection"]["services"] == ["mail"]


def test_an_asker_that_leaves_ends_the_wait_for_a_peer(start_daemon):
    waiting, dropped = threading.Event(), threading.Event()

    def stall(handler):
        waiting.set()
        handler.rfile.read(1)
        dropped.set()

    with faulty_proxy(start_daemon(*LISTEN), stall) as url:
        front = start_daemon("--peers", url, "--peer-timeout", "1h", *LISTEN)
        report(front, "mail", 0, 50)
        with Server(front).start_post("/api/v1/top", "Content-Length: 0"):
            assert waiting.wait(PATIENCE)
            assert services(front, "--local") == {"mail": 1}
        assert dropped.wait(PATIENCE)
        wait_until(lambda: counter(front, "queries_failed") == 1, "the query to end")


@pytest.mark.threads
def test_peers_that_ask_each_other_at_once_do_not_wait_for_each_other(start_daemon):
    with addresses(2) as listened:
        both = [start_daemon(*peer_flags(listened, i), "--workers", 1, "--memory-budget", "1M") for i in range(2)]
        for i, daemon in enumerate(both):
            named.push(daemon, {f"main;f{n}": 1 for n in range(500)}, "--time", START, "--process", i)
        servers = [Server(daemon) for daemon in both] * 12
        with concurrent.futures.ThreadPoolExecutor(len(servers)) as pool:
            answers = list(pool.map(lambda server: server.get("/api/v1/top").json, servers))
    assert [(answer["total"], answer["missing_shards"]) for answer in answers] == [(1000, [])] * len(servers)


@pytest.mark.parametrize(
    "flags, problem",
    [
        (["--peers", "nats://a"], "does not start with http:// or https://"),
        (["--peers", "http://token@a"], "peer-token-file"),
        (["--peers", ","], "there is no address"),
        (["--peers", ",".join(f"http://a{i}" for i in range(65))], "at most 64 peers"),
        (["--peers", "http://a", "--peer-token-file", "absent"], "absent"),
    ],
)
def test_wrong_settings_are_named(tmp_path, flags, problem):
    assert problem in run(MEMPROFD, "--check-config", *flags, cwd=tmp_path, status=2).stderr
