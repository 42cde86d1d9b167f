"""Pyroscope's push service, from a real Connect client, and what it shares with /ingest."""

import gzip
import json

import pytest
from harness import named
from harness.connect import PUSH, Refused, basic, connect_client, series
from harness.product import wait_until
from harness.web import LISTEN, Server

START_MS = 1_767_225_600_000
JSON = {"Content-Type": "application/json"}
PROTO = {"Content-Type": "application/proto"}
CPU = named.profile({"main;spin": 7}, types=[("samples", "count"), ("cpu", "nanoseconds")] * 2)


def heap(size, minute=0, **options):
    return gzip.compress(named.profile({"main;work": size}, time_ms=START_MS + minute * 60_000, **options), mtime=0)


@pytest.fixture
def server(start_daemon):
    return Server(start_daemon(*LISTEN))


@pytest.fixture(scope="module")
def client():
    with connect_client("ours", binary=True) as running:
        yield running


def counters(server):
    return server.daemon.json("status")["counters"]


@pytest.mark.parametrize("schemas", ["ours", "theirs"])
@pytest.mark.parametrize("binary", [True, False], ids=["protobuf", "JSON"])
def test_alloy_sends_differences_and_a_retry_counts_once(server, schemas, binary):
    target = {"__delta__": "false", "instance": "10.0.0.7:6060", "env": "prod"}
    with connect_client(schemas, binary) as alloy:
        for minute, packed in [(0, False), (1, True), (1, False)]:
            alloy.push(server.url, series(heap(1000, minute, duration_ms=60_000), **target), gzip=packed)
    stored = server.daemon.json("profiles")["profiles"]
    assert [(row["service"], row["time"]) for row in stored] == [("shop", f"2026-01-01T00:0{n}:00Z") for n in (1, 0)]
    assert stored[0]["labels"] == {"env": "prod", "instance": "10.0.0.7:6060"}
    assert stored[0]["process"] == stored[1]["process"] and stored[0]["process"].startswith("10.0.0.7:6060/")
    assert (server.daemon.total("alloc_bytes"), server.daemon.total("inuse_bytes")) == (2000, 1000)
    assert counters(server)["dumps_repeated"] == 1


@pytest.mark.parametrize(
    "labels, headers, allocated",
    [
        ({}, {}, 1500),
        ({"__delta__": "true", "spy_name": "other"}, {}, 1500),
        ({"spy_name": "dotnetspy"}, {}, 2500),
        ({}, {"User-Agent": "pyroscope-rs/1.0"}, 2500),
    ],
)
def test_counters_are_differenced_and_an_sdks_values_are_not(server, labels, headers, allocated):
    request = json.dumps({"series": [series(heap(1000), heap(1500, 1), **labels)]})
    assert server.post(f"/{PUSH}", request, JSON | headers).json == {}
    assert server.daemon.total("alloc_bytes") == allocated


def test_all_profiles_of_a_request_are_on_disk_when_it_is_answered(server, client):
    client.push(server.url, *(series(heap(100), heap(300, 1), pod=f"pod-{n}") for n in range(40)), series())
    server.daemon.kill()
    server.daemon.start()
    assert server.daemon.total("inuse_bytes") == 40 * 300


def test_a_request_larger_than_the_memory_for_dumps(start_daemon, client):
    server = Server(start_daemon(*LISTEN, "--memory-budget", "16M"))
    large = [named.profile({f"{n}{'f' * 60_000}{frame}": 1 for frame in range(25)}) for n in range(6)]
    client.push(server.url, *(series(profile, pod=str(n)) for n, profile in enumerate(large)))
    assert server.daemon.json("top", "--metric", "alloc_bytes")["total"] == 6 * 25


def test_a_bad_profile_is_named_and_keeps_no_other_out(server, client):
    with pytest.raises(Refused, match="InvalidArgument: profile 2 of 4: .*cut off"):
        client.push(server.url, series(heap(1), heap(2)[:-9]), series(b"", pod="b"), series(heap(4), pod="c"))
    assert server.daemon.total("inuse_bytes") == 5
    with pytest.raises(Refused, match="InvalidArgument: .*label key"):
        client.push(server.url, series(heap(1), **{"a=b": "c"}))


def test_other_kinds_of_profile_are_passed_over_quietly(server, client):
    client.push(server.url, series(CPU, gzip.compress(CPU), __name__="process_cpu"), series(heap(5)))
    assert server.post("/ingest?name=shop&spyName=gospy", CPU).json == {"receipts": []}
    assert server.daemon.total("inuse_bytes") == 5
    assert (counters(server)["profiles_passed_over"], counters(server)["dumps_refused"]) == (3, 0)
    assert "refused" not in server.daemon.log and "passed over" not in server.daemon.log
    assert server.post("/api/v1/upload/dumps?service=shop", CPU).status == 422
    assert server.post("/ingest?name=shop", b"no profile at all").status == 422


def test_basic_authentication_carries_a_token(start_daemon, client, tmp_path):
    (tmp_path / "tokens").write_text("sender send\nreader read\n")
    server = Server(start_daemon(*LISTEN, "--token-file", tmp_path / "tokens"))
    for minute, headers in enumerate([basic("123", "sender"), basic("sender", ""), {"Authorization": "Bearer sender"}]):
        client.push(server.url, series(heap(1, minute)), headers=headers)
        assert server.post("/ingest?name=api", heap(1, minute), headers).status == 200
    assert counters(server)["dumps_stored"] == 6
    for headers, refusal in [
        ({}, "Unauthenticated: the daemon needs a token"),
        (basic("sender", "wrong"), "Unauthenticated: the password is no token"),
        ({"Authorization": "Basic !"}, "Unauthenticated"),
        (basic("", "reader"), 'PermissionDenied: .* lacks the right "send"'),
    ]:
        with pytest.raises(Refused, match=refusal):
            client.push(server.url, series(heap(1)), headers=headers)


def test_a_slash_in_a_name_and_tenants_get_snapshots_of_their_own(start_daemon, client):
    server = Server(start_daemon(*LISTEN, "--snapshot-interval", "50ms"))
    client.push(server.url, series(heap(1), service_name="prod/../shop"), series(heap(2)))
    client.push(server.url, series(heap(4)), headers={"X-Scope-OrgID": "red"})
    assert server.post("/ingest?name=shop", heap(8), {"X-Scope-OrgID": "blue"}).status == 200
    totals = {"blue/shop": 8, "prod/../shop": 1, "red/shop": 4, "shop": 2}
    assert {name: server.daemon.total("inuse_bytes", "--service", name) for name in totals} == totals
    wait_until(lambda: {row["service"] for row in server.daemon.json("snapshots")["snapshots"]} == set(totals))
    files = {"blue%2Fshop.pb.gz", "prod%2F..%2Fshop.pb.gz", "red%2Fshop.pb.gz", "shop.pb.gz"}
    wait_until(lambda: {path.name for path in server.daemon.snapshots.glob("*.pb.gz")} == files)
    download = server.get("/api/v1/snapshot?service=red/shop&format=pprof").body
    assert download == (server.daemon.snapshots / "red%2Fshop.pb.gz").read_bytes()
    with pytest.raises(Refused, match="InvalidArgument: X-Scope-OrgID: a sender names one tenant"):
        client.push(server.url, series(heap(4)), headers={"X-Scope-OrgID": "red|blue"})


def test_json_may_be_spelled_in_any_way_that_protobuf_allows(server):
    (sample,) = series(named.profile({"main;\x7f\x7f\x7f>>>???": 9}))["samples"]
    unpadded = sample["rawProfile"].replace("+", "-").replace("/", "_").rstrip("=")
    request = {"series": [{"labels": None, "samples": [{"raw_profile": unpadded, "ID": "x"}], "newer": [1]}]}
    assert "-" in unpadded and server.post(f"/{PUSH}", json.dumps(request), JSON).status == 200
    assert server.daemon.total("inuse_bytes", "--service", "unspecified") == 9


def test_bad_requests_get_connects_errors_with_the_cause(server):
    packed = {"Content-Encoding": "gzip"}
    for body, headers, status, code, cause in [
        (b"", {"Content-Type": "application/grpc"}, 415, "unimplemented", "Content-Type must be"),
        (b"", PROTO | {"Content-Encoding": "br"}, 501, "unimplemented", "may be gzip"),
        (b"\x0a\x09", PROTO, 400, "invalid_argument", "not a push.v1.PushRequest"),
        (b"{}", JSON | packed, 400, "invalid_argument", "not compressed"),
        (b'{"series": [', JSON, 400, "invalid_argument", "not JSON"),
        (b'{"series": [{"samples": [{"rawProfile": "*"}]}]}', JSON, 400, "invalid_argument", "rawProfile: expected"),
        (b'{"series": {}}', JSON, 400, "invalid_argument", "series: expected an array"),
        (b"[" + b"0," * 500_001, JSON, 400, "invalid_argument", "more than 500000 values"),
        (b"\x0a\x02\x12\x00" * 1001, PROTO, 400, "invalid_argument", "at most 1000 profiles"),
        (b"\x0a\x00" * 2_000_000, PROTO, 400, "invalid_argument", "too many fields"),
        (gzip.compress(bytes(65 << 20), 1), PROTO | packed, 400, "invalid_argument", "larger than 64.0 MiB"),
    ]:
        response = server.post(f"/{PUSH}", body, headers)
        assert (response.status, response.json["code"]) == (status, code) and cause in response.json["message"]
    assert server.get(f"/{PUSH}").status == 405
    assert server.post(f"/{PUSH}", b"", PROTO).status == 200
