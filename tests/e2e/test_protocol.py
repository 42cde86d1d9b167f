"""The socket protocol, spoken by a client that shares no code with the product."""

import os
import random
import shutil
import socket
import struct

import pytest
from harness import raw, wire
from harness.operate import client, counter, frozen, profiles, request, small_dump, store, wait_for_log, wide_dump
from harness.product import run, wait_until
from harness.programs import build_memprof

pytestmark = pytest.mark.threads


def test_one_connection_carries_many_requests_sent_ahead(daemon):
    requests = [wire.upload(small_dump()), wire.query("nonsense"), wire.upload(small_dump()), wire.query("status")]
    with client(daemon, *requests) as connection:
        assert connection.message().hello.version == 1
        first, unknown, again, status = (connection.reply() for _ in requests)
    (receipt,) = first.receipts
    assert (receipt.repeat, receipt.format, receipt.stacks, receipt.size) == (False, "memprof", 1, len(small_dump()))
    assert [wanted.build_id for wanted in receipt.wanted] == [raw.BUILD_ID]
    assert unknown.cause == "NOT_FOUND"
    assert [(r.repeat, r.profile_id) for r in again.receipts] == [(True, receipt.profile_id)]
    assert status.answer["store"]["profiles"] == 1


def test_a_later_client_is_understood(daemon):
    unknown_message = struct.pack("<I", 3) + b"\xfa\x01\x00"
    with wire.Client(daemon.connect(), wire.frame(hello={"version": 7}), unknown_message) as connection:
        assert connection.message().hello.version == 1
        assert connection.ask(wire.query("status")).answer["healthy"]


@pytest.mark.parametrize("announced", [True, False])
def test_chunks_may_be_cut_anywhere_and_receipts_keep_the_files_order(daemon, announced):
    rng = random.Random(announced)
    dumps = [wide_dump(rng.choice([1, 1, 1, 200]), size=i + 1) for i in range(300)]
    data = b"".join(dumps)
    cuts = sorted([0, 0, 1, 7, 24, len(data), *(rng.randrange(len(data)) for _ in range(200))])
    chunks = [wire.chunk(data[start:end]) for start, end in zip(cuts, cuts[1:])]
    reply = request(daemon, wire.begin_upload(len(data) * announced, position=1000), *chunks, wire.end())
    assert reply.error is None
    assert [receipt.size for receipt in reply.receipts] == [len(dump) for dump in dumps]
    assert [receipt.position for receipt in reply.receipts] == [1000 + sum(map(len, dumps[:i])) for i in range(300)]
    assert daemon.total() == raw.total(data)
    assert counter(daemon, "commits") < len(dumps)


def test_nothing_after_a_bad_dump_is_stored(daemon):
    # The bad one takes longest to decode, so those after it are ready first.
    bad = wide_dump(5000)
    bad = bad[:-32] + struct.pack("<Q", 2**40) + bad[-24:]
    before = small_dump(1) + small_dump(2)
    with client(daemon) as connection:
        reply = connection.ask(wire.upload(before + bad + small_dump(4) * 20))
        assert connection.is_closed()
    assert len(reply.receipts) == 2
    assert reply.error.offset == len(before) + len(bad) - 32 and not reply.error.retry
    assert daemon.total() == 3


@pytest.mark.parametrize(
    "pieces, cause, text",
    [
        (lambda: [wire.query("status")], "MALFORMED", "must be Hello"),
        (lambda: [wire.frame(hello={})], "UNSUPPORTED", "version 0"),
        (lambda: [b"GET / HTTP/1.1\r\n\r\n"], "LIMIT", ""),
        (lambda: [wire.hello(), b"\2\0\0\0\xff\xff"], "MALFORMED", "not a ClientMessage"),
        (lambda: [wire.hello(), wire.end()], "MALFORMED", "expected Upload"),
        (lambda: [wire.hello(), wire.begin_upload(), wire.query("status")], "MALFORMED", "expected Chunk or End"),
        (lambda: [wire.hello(), wire.begin_upload(), wire.end()], "TRUNCATED", "empty"),
        (lambda: [wire.hello(), wire.begin_upload(9), wire.chunk(b"heap"), wire.end()], "TRUNCATED", "9 announced"),
        (lambda: [wire.hello(), wire.begin_upload(2), wire.chunk(b"heap")], "MALFORMED", "2 announced"),
        (lambda: [wire.hello(), wire.begin_upload(service="../up")], "USAGE", "service"),
        (lambda: [wire.hello(), wire.frame(symbol_file={}), wire.end()], "TRUNCATED", "empty"),
    ],
)
def test_a_broken_rule_is_named_and_ends_the_connection(daemon, pieces, cause, text):
    with wire.Client(daemon.connect(), *pieces()) as connection:
        reply = connection.reply()
        assert connection.is_closed()
    assert reply.cause == cause and text in reply.error.message
    assert profiles(daemon) == 0


def test_a_file_comes_in_chunks_also_to_a_client_that_has_shut_its_sending_side(daemon):
    store(daemon, wide_dump(8000))
    with client(daemon, wire.query("export", format="folded")) as connection:
        connection.socket.shutdown(socket.SHUT_WR)
        reply = connection.reply()
    assert len(reply.file) > 256 * 1024 and reply.file.count(b" 1\n") == 8000
    assert reply.answer["profiles"] == 1


def test_a_sender_that_leaves_without_reading_loses_only_the_unfinished_dump(daemon):
    with frozen(daemon):
        with client(daemon, wire.begin_upload(), wire.chunk(small_dump(1) + small_dump(2) + small_dump(4)[:-1])):
            pass
    wait_for_log(daemon, "dump abandoned")
    assert daemon.total() == 3


def test_bare_dumps_belong_to_the_sending_program_and_process(daemon, tmp_path):
    name = "a-name-of-more-than-15-bytes"
    sender = shutil.copy(shutil.which("socat"), tmp_path / name)
    for _ in range(2):
        # It waits for the daemon to close, so it is still there to be looked up.
        run(sender, "-t100", "-", f"UNIX-CONNECT:{daemon.socket}", input=small_dump(5) * 2, text=False)
    assert daemon.total("alloc_bytes", "--service", name) == 20
    assert len(daemon.json("processes")["processes"]) == 2


def test_a_bare_process_is_host_pid_and_start_time(start_daemon):
    daemon = start_daemon("--bare-service", "shop")
    with daemon.connect() as connection:
        connection.sendall(small_dump(5))
        wait_until(lambda: profiles(daemon), "the dump to be stored while the connection is open")
    with open("/proc/self/stat") as stat:
        started = stat.read().rpartition(")")[2].split()[19]
    process = f"{socket.gethostname()}/{os.getpid()}/{started}"
    assert daemon.total("alloc_bytes", "--service", "shop", "--process", process) == 5


def test_bare_dumps_of_a_program_that_is_gone_are_kept(daemon):
    with frozen(daemon):
        run("socat", "-u", "-", f"UNIX-CONNECT:{daemon.socket}", input=small_dump(1) + small_dump(2), text=False)
    wait_until(lambda: profiles(daemon) == 2)
    assert daemon.total("alloc_bytes", "--service", "unknown") == 3


def test_a_cut_bare_dump_is_logged_and_gets_no_answer(daemon):
    with daemon.connect() as connection:
        connection.sendall(small_dump(1) + small_dump(2)[:-1])
        connection.shutdown(socket.SHUT_WR)
        assert connection.recv(1) == b""
    wait_for_log(daemon, "cause=truncated")
    assert daemon.total() == 1


def test_the_memprof_runtime_can_write_straight_to_the_socket(start_daemon):
    daemon = start_daemon("--bare-service", "shop")
    program = build_memprof("reports_to_socket.c")
    daemon.ctl("symbols", "add", program)
    run(program, daemon.socket)
    wait_until(lambda: profiles(daemon) == 2)
    by_function = {stack.rpartition(";")[2]: size for stack, size in daemon.folded().items()}
    assert (by_function["early"], by_function["late"]) == (1000, 234)
