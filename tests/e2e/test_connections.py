"""At max-connections the idle give way, the busy do not, and the operator gets in."""

import contextlib
import resource
import subprocess

import pytest
from harness import wire
from harness.operate import client, counter, frozen, profiles, request, small_dump, status, store
from harness.product import MEMPROFCTL, environment, wait_until
from harness.web import LISTEN, Response, Server

DUMPS = "/api/v1/upload/dumps?service=shop"
RESERVE = 64


@pytest.fixture
def held():
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    with contextlib.ExitStack() as stack:
        yield stack.enter_context


def between_requests(daemon):
    connection = client(daemon)
    assert connection.ask(wire.query("shard")).error is None
    return connection


def kept_alive(server):
    connection = server.connect()
    connection.sendall(b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n")
    assert Response.read(connection).status == 200
    return connection


def sending(connection, data):
    connection.sendall(data)
    return connection


IDLE = {
    "socket, silent": lambda server: server.daemon.connect(),
    "socket, half a message": lambda server: sending(server.daemon.connect(), wire.hello()[:5]),
    "socket, between requests": lambda server: between_requests(server.daemon),
    "http, silent": lambda server: server.connect(),
    "http, half the headers": lambda server: sending(server.connect(), b"GET /healthz HTTP/1.1\r\nHo"),
    "http, between requests": kept_alive,
}


@pytest.mark.parametrize("kind", IDLE)
def test_idle_connections_lock_nobody_out(start_daemon, held, kind):
    server = Server(start_daemon(*LISTEN, "--max-connections", 8))
    for _ in range(8 + 2 * RESERVE + 1):
        held(IDLE[kind](server))
    assert server.post(DUMPS, small_dump(1)).status == 200
    store(server.daemon, small_dump(2))
    assert server.daemon.total() == 3
    counters = status(server.daemon)["counters"]
    assert counters["connections_evicted"] > 0 and counters["connections_refused"] == 0


def test_more_waiting_senders_than_the_default_limit(daemon, held):
    senders = [held(between_requests(daemon)) for _ in range(4097)]
    store(daemon, small_dump(1))
    assert senders[0].is_closed()
    assert len(senders[-1].ask(wire.upload(small_dump(2))).receipts) == 1
    assert daemon.total() == 3 and counter(daemon, "connections_refused") == 0


def test_the_idle_give_way_before_descriptors_run_out(daemon, held):
    resource.prlimit(daemon.pid, resource.RLIMIT_NOFILE, (256, 256))
    for _ in range(300):
        held(between_requests(daemon))
    store(daemon, small_dump(1))
    assert daemon.total() == 1 and "cannot accept" not in daemon.log


def test_watch_goes_on_after_it_has_given_way(start_daemon, held, tmp_path):
    daemon = start_daemon("--max-connections", 2)
    folders = [tmp_path / f"dumps{i}" for i in range(3)]
    for folder in folders:
        folder.mkdir()
        argv = [MEMPROFCTL, "--socket", daemon.socket, "watch", "--service", folder.name, "--delete", folder]
        watch = held(subprocess.Popen(argv, env=environment(), stdout=subprocess.DEVNULL))
        held(contextlib.ExitStack()).callback(watch.terminate)
    for size in (1, 10):
        for folder in folders:
            dump = folder / f"memprof.profraw.{size}"
            dump.write_bytes(small_dump(size))
            wait_until(lambda: not dump.exists(), "the dump to be sent")
    assert daemon.total() == 33 and counter(daemon, "connections_evicted") >= 3


def test_a_request_that_has_arrived_is_not_dropped_for_a_newcomer(start_daemon, held):
    daemon = start_daemon("--max-connections", 1)
    first = held(between_requests(daemon))
    with frozen(daemon):
        held(daemon.connect())
        first.send(wire.upload(small_dump()))
    assert len(first.reply().receipts) == 1


def uploads_under_way(server, held):
    """One on each transport."""
    data = small_dump(5)
    over_socket = held(client(server.daemon, wire.begin_upload(), wire.chunk(small_dump(7))))
    wait_until(lambda: profiles(server.daemon) == 1)
    over_http = held(server.start_post(DUMPS, f"Content-Length: {len(data)}", "Expect: 100-continue"))
    assert b" 100 " in over_http.recv(100)
    return over_socket, over_http


def test_when_all_are_busy_senders_are_told_to_retry_and_the_operator_gets_in(start_daemon, held):
    server = Server(start_daemon(*LISTEN, "--max-connections", 2, "--request-timeout", 0, "--idle-timeout", 0))
    over_socket, over_http = uploads_under_way(server, held)
    for _ in range(2 * RESERVE + 1):
        held(server.connect())
        held(server.daemon.connect())

    assert server.daemon.json("status")["healthy"] and server.daemon.total() == 7
    assert [server.get(path).status for path in ("/healthz", "/metrics", "/api/v1/status")] == [200] * 3
    refusal = request(server.daemon, wire.upload(small_dump())).error
    assert refusal.retry and "max-connections" in refusal.message
    code, message = server.post(DUMPS, small_dump()).refusal
    assert code == 503 and "max-connections" in message
    assert counter(server.daemon, "connections_refused") == 2

    over_http.sendall(small_dump(5))
    assert Response.read(over_http).status == 200
    assert over_socket.ask(wire.frame(end={})).error is None
    assert server.daemon.total() == 12
