"""Uploads and queries over HTTP, from curl, from memprofctl and from plain requests."""

import contextlib
import json
import random
import signal
import socket
import struct
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import raw
from harness.operate import NO_SNAPSHOTS, frozen, reload
from harness.product import ctl, reserved_port, run, wait_until
from harness.programs import build_memprof, run_memprof
from harness.web import LISTEN, Response, Server

DUMPS = "/api/v1/upload/dumps?service=shop"
UPLOAD = {"Content-Type": "application/vnd.memprofd.upload"}
ZSTD = {"Content-Encoding": "zstd"}


def dump(size):
    return raw.dump(raw.Site((0x1100, 0x1200), size=size))


def large_dump(seed, stacks=4000):
    """About 1.5 MB that hardly compress."""
    numbers = random.Random(seed)
    sites = [raw.Site(tuple(numbers.choices(range(0x1000, 0x9000), k=30)), size=seed) for _ in range(stacks)]
    return raw.dump(*sites)


def zstd(data):
    return run("zstd", "-c", input=data, text=False).stdout


@pytest.fixture
def server(start_daemon):
    return Server(start_daemon(*LISTEN))


def test_nothing_listens_unless_asked(daemon):
    assert "url" not in daemon.json("status")


def test_curl_sends_a_dump_and_its_binary(server, tmp_path):
    program = build_memprof("storefront.cpp")
    file = run_memprof(program, tmp_path, 1, 1)

    def curl(target, path):
        return json.loads(
            run("curl", "-sS", "--fail-with-body", "--data-binary", f"@{path}", server.url + target).stdout
        )

    target = f"{DUMPS}&label=zone=a+b&label=tier%3D1&process=h/1&time=2026-01-02T03:04:05Z&sequence=7"
    (receipt,) = curl(target, file)["receipts"]
    assert (receipt["size"], receipt["format"], receipt["repeat"]) == (file.stat().st_size, "memprof", False)
    assert curl(target, file)["receipts"][0]["repeat"]
    added = curl("/api/v1/upload/symbols?name=storefront", program)
    assert added["symbols"] == "dwarf" and {"build_id": added["build_id"], "symbols": "none"} in receipt["wanted"]

    (profile,) = server.daemon.json("profiles")["profiles"]
    assert profile["labels"] == {"tier": "1", "zone": "a b"}
    assert (profile["process"], profile["time"], profile["sequence"]) == ("h/1", "2026-01-02T03:04:05Z", 7)
    assert server.daemon.total() == raw.total(file.read_bytes())
    assert any("shop::Catalog::load" in stack for stack in server.daemon.folded())


def test_memprofctl_gives_the_same_over_http_as_over_the_socket(start_daemon, tmp_path):
    program = build_memprof("storefront.cpp")
    server, local = Server(start_daemon(*LISTEN, *NO_SNAPSHOTS)), start_daemon(*NO_SNAPSHOTS)
    pushes = [
        [
            "push",
            "--service",
            "shop",
            "--label",
            f"version={version}",
            "--time",
            f"2026-01-0{version}",
            "--binary",
            program,
        ]
        + [run_memprof(program, tmp_path, version, 1)]
        for version in (1, 2)
    ]
    for push in pushes:
        assert server.json(*push) == local.json(*push)
    for command in (
        ["top", "--where", "version=~1|2", "--focus", "Cart|Catalog"],
        ["series", "--by", "version"],
        ["diff", "--where", "version=2", "--base-where", "version=1"],
        ["cold", "--service", "shop"],
        ["services"],
        ["labels"],
        ["processes"],
        ["doctor"],
        ["symbols", "list", "--missing"],
    ):
        assert server.json(*command) == local.json(*command), command
    for format in ("memprof", "pprof", "folded", "html"):
        flags = ["--service", "shop", "--format", format]
        assert server.ctl("export", *flags, "-o", "-", text=False).stdout == local.export(*flags)
    for wrong in (["top", "--since", "yesterday-ish"], ["export", "--service", "nobody", "-o", "-"]):
        here, there = local.ctl(*wrong, status=None), server.ctl(*wrong, status=None)
        assert (there.returncode, there.stderr) == (here.returncode, here.stderr) and here.returncode != 0
    server.ctl("verify")
    server.ctl("delete", "--service", "shop", "--yes")
    assert server.json("services")["services"] == []


def test_the_server_can_come_from_the_environment_and_the_dump_from_a_pipe(server):
    ctl(
        "push", "--service", "shop", "-", input=dump(5) + large_dump(2), text=False, env={"MEMPROFD_SERVER": server.url}
    )
    assert server.daemon.total() == 5 + 2 * 4000


def test_an_absent_server_and_a_wrong_address_are_named():
    with reserved_port() as port:
        url = f"http://127.0.0.1:{port}"
        assert f"no answer from {url}" in ctl("--server", url, "status", status=1).stderr
    assert "http://HOST:PORT" in ctl("--server", "localhost:4040", "status", status=2).stderr


@pytest.mark.parametrize("encode, headers", [(bytes, {}), (zstd, ZSTD)])
def test_dumps_before_a_bad_one_are_stored_and_acknowledged(server, encode, headers):
    response = server.post(DUMPS, encode(dump(1) + dump(20) + dump(300)[:-8]), headers)
    assert response.status == 400
    assert [receipt["position"] for receipt in response.json["receipts"]] == [0, len(dump(1))]
    assert response.json["error"]["cause"] == "truncated" and response.json["error"]["offset"] >= 2 * len(dump(1))
    assert server.daemon.total() == 21


def test_a_body_may_be_cut_anywhere(server):
    envelope = b"\x0a\x04shop\x1a\x03h/9\x40\xe8\x07"  # service, process, interval_ms
    upload = b"\x0a" + bytes([len(envelope)]) + envelope
    body = zstd(struct.pack("<I", len(upload))) + zstd(upload[:5]) + zstd(upload[5:] + dump(77))
    response = server.post("/api/v1/upload/dumps", (bytes([byte]) for byte in body), UPLOAD | ZSTD)
    assert len(response.json["receipts"]) == 1
    assert server.daemon.total("alloc_bytes", "--service", "shop", "--process", "h/9") == 77


@pytest.mark.parametrize(
    "target, body, headers, status, message",
    [
        ("/api/v1/upload/dumps", dump(1), {}, 400, "name the service"),
        ("/api/v1/upload/dumps?service=..%2Fx", dump(1), {}, 400, "dot"),
        (DUMPS + "%00x", dump(1), {}, 400, "NUL"),
        (DUMPS + "&lable=a=b", dump(1), {}, 400, "lable"),
        (DUMPS + "&time=soon", dump(1), {}, 400, "time"),
        (DUMPS, b"", {}, 400, "empty"),
        (DUMPS, dump(1), ZSTD, 400, "zstd"),
        (DUMPS, zstd(large_dump(1, 50))[:-9], ZSTD, 400, "middle of a zstd frame"),
        (DUMPS, dump(1), {"Content-Encoding": "br"}, 422, "Content-Encoding"),
        (DUMPS, dump(1), {"Content-Type": "multipart/form-data; boundary=x"}, 400, "--data-binary"),
        ("/api/v1/upload/dumps", b"\x09\0\0\0ab", UPLOAD, 400, "within its Upload"),
        ("/api/v1/upload/dumps", b"\x02\0\0\0\xff\xff", UPLOAD, 400, "Upload message"),
        ("/api/v1/upload/symbols?size=3", zstd(b"abcd"), ZSTD, 400, "longer than the 3 bytes"),
        ("/api/v1/upload/symbols?size=5", zstd(b"abcd"), ZSTD, 400, "after 4 of the 5 bytes"),
        ("/api/v1/upload/symbols?part-of=xyz", b"abcd", {}, 400, "part-of"),
        ("/api/v1/top", b"{}", {"Content-Type": "application/json"}, 400, "x-www-form-urlencoded"),
        ("/api/v1/top?since=soon", b"", {}, 400, "--since"),
        ("/api/v1/pot", b"", {}, 404, '"pot"'),
        ("/metrics", b"", {}, 405, "takes GET"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_request_names_its_cause_and_stores_nothing(server, target, body, headers, status, message):
    got_status, got_message = server.post(target, body, headers).refusal
    assert got_status == status and message in got_message
    assert server.get("/api/v1/services").json["services"] == []


def test_a_link_reads_but_changes_nothing(server):
    server.post(DUMPS, dump(9))
    assert server.get("/api/v1/top?service=shop").json == server.daemon.json("top", "--service", "shop")
    refused = server.get("/api/v1/delete?service=shop")
    assert (refused.status, refused.headers["Allow"]) == (405, "POST")
    assert server.get(DUMPS).status == 405
    download = server.get("/api/v1/export?service=shop&format=folded")
    assert download.body == server.daemon.export("--format", "folded") and download.body.endswith(b" 9\n")
    assert download.headers["Content-Disposition"] == "attachment; filename*=UTF-8''shop.folded"


def test_senders_wait_for_room_and_all_are_stored(start_daemon):
    server = Server(start_daemon(*LISTEN, "--memory-budget", "16M"))
    files = [large_dump(1) * 3] * 8

    def send(index):
        body, headers = (zstd(files[index]), ZSTD) if index % 2 else (files[index], {})
        return len(server.post(f"{DUMPS}&process={index}", body, headers).json["receipts"])

    with ThreadPoolExecutor(len(files)) as pool:
        assert list(pool.map(send, range(len(files)))) == [3] * len(files)
    assert server.daemon.total() == len(files) * 3 * 4000


def test_an_oversized_dump_is_refused_before_it_has_come(start_daemon, tmp_path):
    server = Server(start_daemon(*LISTEN, "--max-dump-size", "1M", "--max-symbol-size", "1M"))
    large = large_dump(1)
    with server.start_post(DUMPS, f"Content-Length: {len(dump(4) + large)}") as connection:
        connection.sendall(dump(4) + large[:100])
        response = Response.read(connection)
    assert response.status == 413 and "max-dump-size" in response.refusal[1] and len(response.json["receipts"]) == 1
    for expect in ([], ["Expect: 100-continue"]):
        with server.start_post("/api/v1/upload/symbols", "Content-Length: 9999999999", *expect) as connection:
            assert "max-symbol-size" in Response.read(connection).refusal[1]
    assert "max-dump-size" in server.post(DUMPS, zstd(b"heap_v2/1\n" + bytes(200 << 20)), ZSTD).refusal[1]
    (tmp_path / "large").write_bytes(large * 20)
    assert "max-dump-size" in server.ctl("push", "--service", "shop", tmp_path / "large", status=1).stderr
    with server.start_post(
        "/api/v1/top", "Content-Type: application/x-www-form-urlencoded", "Content-Length: 9999999"
    ) as form:
        assert Response.read(form).status == 413
    assert server.daemon.total() == 4


@pytest.fixture
def impatient(start_daemon, tmp_path):
    """Gives a server that has one short timeout. A busy machine can run into that at any step, so its address is asked
    for first."""

    def start(setting):
        (tmp_path / "conf").write_text("request-timeout = 1h\nidle-timeout = 1h\n")
        server = Server(start_daemon(*LISTEN, "--config", tmp_path / "conf"))
        (tmp_path / "conf").write_text((tmp_path / "conf").read_text().replace(f"{setting} = 1h", f"{setting} = 300ms"))
        reload(server.daemon)
        return server

    return start


def is_cut_off(connection, sent=b""):
    with connection, contextlib.suppress(ConnectionError):
        connection.sendall(sent)
        return connection.recv(1) == b""
    return True


def test_slow_clients_are_cut_off(impatient):
    server = impatient("request-timeout")
    assert is_cut_off(server.connect())
    assert is_cut_off(server.connect(), b"GET /healthz HTTP/1.1\r\nHost: loc")

    def drip():
        """Gives nothing if the headers were too slow already."""
        with contextlib.suppress(ConnectionError), server.start_post(DUMPS, "Content-Length: 2000000") as dripping:
            dripping.settimeout(0.02)
            for byte in large_dump(1, 10):
                with contextlib.suppress(TimeoutError):
                    dripping.sendall(bytes([byte]))
                    return dripping.recv(4096)
            pytest.fail("a byte now and then keeps the request alive")

    answer = wait_until(drip, "an answer")
    assert answer.startswith(b"HTTP/1.1 408") and b"request-timeout" in answer


def test_an_idle_client_is_cut_off(impatient):
    idle = impatient("idle-timeout").connect()
    idle.sendall(b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n")
    assert Response.read(idle).status == 200
    assert is_cut_off(idle)


def test_stopping_finishes_an_upload_in_flight(server):
    data = dump(6)
    with server.connect() as idle, server.start_post(
        DUMPS, f"Content-Length: {len(data)}", "Expect: 100-continue"
    ) as busy:
        assert busy.recv(4096).startswith(b"HTTP/1.1 100")
        server.daemon.process.send_signal(signal.SIGTERM)
        assert idle.recv(1) == b""
        busy.sendall(data)
        assert len(Response.read(busy).json["receipts"]) == 1
    assert server.daemon.process.wait() == 0
    assert server.daemon.start().total() == 6


def test_stopping_gives_up_on_a_stalled_upload(start_daemon):
    server = Server(start_daemon(*LISTEN, "--stop-timeout", "100ms"))
    with server.start_post(DUMPS, "Content-Length: 500", "Expect: 100-continue") as stalled:
        assert stalled.recv(4096).startswith(b"HTTP/1.1 100")
        server.daemon.stop()
        assert stalled.recv(1) == b""


def test_clients_that_vanish_leave_nothing_behind(start_daemon):
    server = Server(start_daemon(*LISTEN, "--request-timeout", 0, "--idle-timeout", 0))
    data = large_dump(3)
    server.post(DUMPS, data)
    for length in (0, 10, 100_000):
        with server.start_post(DUMPS + "&process=gone", f"Content-Length: {len(data)}") as connection:
            connection.sendall(data[:length])
    with frozen(server.daemon):  # so that it finds each end together with the last bytes
        with server.start_post(DUMPS + "&process=gone", f"Content-Length: {len(data)}") as connection:
            connection.sendall(data[:10])
        for sent in (b"GET /hea", b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n"):
            with server.connect() as connection:
                connection.sendall(sent)
    for command in ("flame", "export?format=folded", "top") * 3:
        server.start_post(f"/api/v1/{command}").close()
    wait_until(lambda: b"\nmemprofd_connections 1\n" in server.get("/metrics").body, "the connections to close")
    assert server.daemon.total() == 3 * 4000


def test_a_sender_that_has_shut_its_side_gets_its_receipts(server):
    data = dump(1) + large_dump(2)
    with server.start_post(DUMPS, f"Content-Length: {len(data)}") as connection:
        connection.sendall(data)
        connection.shutdown(socket.SHUT_WR)
        assert len(Response.read(connection).json["receipts"]) == 2
        assert connection.recv(1) == b""


def test_promtool_accepts_the_metrics(server):
    server.post(DUMPS, dump(1) + dump(2))
    metrics = server.get("/metrics")
    assert metrics.headers["Content-Type"].startswith("text/plain; version=0.0.4")
    run("promtool", "check", "metrics", input=metrics.body.decode())
    assert b"\nmemprofd_dumps_stored_total 2\n" in metrics.body
    assert server.get("/healthz").body == b"ok\n"
