"""Limits, many clients, and clients that stall, never read or vanish."""

import contextlib
import re
import resource
import socket
import struct
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from harness import raw, wire
from harness.operate import (
    client,
    counter,
    descriptors,
    is_sanitized,
    memory_bytes,
    proc_figure,
    profiles,
    request,
    small_dump,
    status,
    store,
    wait_for_log,
    wait_until_idle,
    wide_dump,
)
from harness.product import LONG, wait_until

MIB = 1 << 20


def head_of_dump(size):
    return struct.pack("<3Q", raw.MAGIC, 5, size)


@pytest.mark.parametrize(
    "flag, pieces",
    [
        ("max-dump-size", lambda: [wire.begin_upload(), wire.chunk(head_of_dump(MIB))]),
        ("max-dump-size", lambda: [wire.begin_upload(MIB), wire.chunk(b"heap_v2/524288\n" + b" " * 20)]),
        ("max-dump-size", lambda: [wire.begin_upload(), wire.chunk(b" " * (64 * 1024 + 1))]),
        ("max-symbol-size", lambda: [wire.frame(symbol_file={"size": MIB})]),
        ("max-symbol-size", lambda: [wire.frame(symbol_file={}), wire.chunk(b" " * (64 * 1024 + 1))]),
    ],
)
def test_what_is_too_large_is_refused_before_its_end(start_daemon, flag, pieces):
    reply = request(start_daemon(f"--{flag}", "64K"), *pieces())
    assert reply.cause == "LIMIT" and flag in reply.error.message


def test_a_new_series_past_the_limit_is_refused(start_daemon):
    daemon = start_daemon("--max-series", 1)
    store(daemon, small_dump(1))
    reply = request(daemon, wire.upload(small_dump(2), labels=[{"key": "k", "value": "v"}]))
    assert reply.cause == "LIMIT" and "max-series" in reply.error.message
    store(daemon, small_dump(4))
    assert daemon.total() == 5 and status(daemon)["healthy"]
    assert "1 active, of at most 1; new ones are refused" in daemon.ctl("status").stdout


def test_a_stalled_client_is_dropped_but_a_program_may_wait_to_dump(start_daemon):
    daemon = start_daemon("--idle-timeout", "500ms")
    with daemon.connect() as program, client(daemon, wire.begin_upload(), wire.chunk(small_dump()[:50])) as stalled:
        assert "idle-timeout" in stalled.reply().error.message
        assert stalled.is_closed()
        program.sendall(small_dump())
        program.shutdown(socket.SHUT_WR)
        assert program.recv(1) == b""
    daemon.flags = []
    daemon.restart()
    assert profiles(daemon) == 1


@pytest.mark.threads
def test_clients_that_never_read_hold_no_worker_and_one_answer_each(start_daemon):
    daemon = start_daemon("--workers", 1)
    store(daemon, wide_dump(10000))
    with contextlib.ExitStack() as stack:
        for _ in range(8):
            stack.enter_context(client(daemon, wire.query("export", format="folded") * 50))
        polls = []
        wait_until(lambda: polls.append(counter(daemon, "queries") - len(polls)) or polls[-1] == 8)
        store(daemon, small_dump(5))
        assert daemon.total() == 10005
        assert counter(daemon, "queries") == 8 + len(polls) + 1
    wait_until(lambda: counter(daemon, "connections") == 1)


@pytest.mark.threads
def test_queries_too_large_for_the_budget_take_turns(start_daemon):
    daemon = start_daemon("--memory-budget", "4M", "--snapshot-interval", "10ms")
    store(daemon, wide_dump(10000))
    with contextlib.ExitStack() as vanishing:
        for _ in range(4):
            vanishing.enter_context(client(daemon, wire.query("top")))
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda _: daemon.total(), range(16))) == [10000] * 16


@pytest.mark.threads
def test_senders_that_promise_much_and_stall_keep_nobody_out(start_daemon):
    daemon = start_daemon("--memory-budget", "4M")
    with contextlib.ExitStack() as stack:
        for size in (500 * MIB, MIB, 500 * MIB):
            stack.enter_context(client(daemon, wire.begin_upload(), wire.chunk(head_of_dump(size) + b"more")))
        store(daemon, small_dump(5))
        store(daemon, wide_dump(10000))
    assert daemon.total() == 10005
    wait_until(lambda: counter(daemon, "in_flight_bytes") == 0)


@pytest.mark.threads
def test_senders_take_turns_under_a_small_budget(start_daemon):
    daemon = start_daemon("--memory-budget", "2M")
    narrow, wide = wide_dump(1000), wide_dump(4000)

    def send(i):
        # A pair has no known size unless it is announced, so its claim grows as it arrives.
        payload = [narrow, wide, narrow * 2, wide * 2][i % 4]
        begin = wire.begin_upload(process=str(i), paired=i % 4 >= 2)
        with client(daemon, begin, wire.chunk(payload), wire.end()) as connection:
            in_flight = counter(daemon, "in_flight_bytes")
            return len(connection.reply().receipts), in_flight

    with ThreadPoolExecutor(24) as pool:
        receipts, in_flight = zip(*pool.map(send, range(48)))
    assert set(receipts) == {1} and profiles(daemon) == 48
    assert max(in_flight) <= MIB // 2 + 4 * len(wide)


@pytest.mark.threads
def test_a_thousand_senders_at_once_during_an_export(daemon):
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    daemon.stop()
    daemon.start(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (256, hard)))
    store(daemon, wide_dump(10000), service="other")
    with contextlib.ExitStack() as stack:
        senders = [stack.enter_context(client(daemon)) for _ in range(1000)]
        export = stack.enter_context(client(daemon, wire.query("export", service="other", format="folded")))
        for i, sender in enumerate(senders):
            sender.send(wire.upload(small_dump(3), process=str(i)))
        assert [len(sender.reply().receipts) for sender in senders] == [1] * 1000
        assert export.reply().file.count(b"\n") == 10000
    assert daemon.total("alloc_bytes", "--service", "shop") == 3000


def test_it_recovers_from_a_shortage_of_descriptors(daemon):
    status(daemon)
    limits = resource.prlimit(daemon.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(daemon.pid, resource.RLIMIT_NOFILE, (3, limits[1]))
    with client(daemon, wire.upload(small_dump())) as waiting:
        wait_for_log(daemon, "cannot accept")
        resource.prlimit(daemon.pid, resource.RLIMIT_NOFILE, limits)
        assert len(waiting.reply().receipts) == 1


def test_an_idle_daemon_is_small_and_sleeps(start_daemon):
    daemon = start_daemon("--log-level", "debug")
    store(daemon, wide_dump(60000))
    earlier = daemon.log.count("msg=idle")
    assert daemon.total() == 60000
    wait_for_log(daemon, "msg=idle", earlier + 1)

    def wakeups():
        return sum(
            proc_figure(t / "status", "voluntary_ctxt_switches") for t in Path(f"/proc/{daemon.pid}/task").iterdir()
        )

    if not is_sanitized():
        wait_until(lambda: memory_bytes(daemon) < 20e6, "the daemon to shrink")
        counts = [-1] * 20
        wait_until(lambda: counts.append(wakeups()) or counts[-1] == counts[-20], "the daemon to sleep")
        # Where huge pages are still asked for, the kernel would fill in what the daemon has given back.
        heap_flags = re.findall(
            r"\[heap\].*?VmFlags:(.*?)$", Path(f"/proc/{daemon.pid}/smaps").read_text(), re.S | re.M
        )
        assert heap_flags and not any("hg" in flags for flags in heap_flags)


@pytest.mark.threads
def test_memory_and_descriptors_level_off_when_every_profile_is_from_a_new_process(start_daemon):
    daemon = start_daemon("--retention", "5s", "--snapshot-interval", "1s", "--memory-budget", "32M")
    rounds, each = (60, 5000) if LONG else (6, 200)
    dump = wide_dump(20)

    def send(i):
        store(daemon, dump, process=f"p{i}", labels=[{"key": "pod", "value": f"pod-{i}"}])
        if i % 50 == 0:
            with client(daemon, wire.query("export", format="folded")):
                pass
            with client(daemon, wire.begin_upload(), wire.chunk(dump[:100])):
                pass

    memory, open_files = [], []
    with ThreadPoolExecutor(8) as pool:
        for start in range(0, rounds * each, each):
            list(pool.map(send, range(start, start + each)))
            wait_until_idle(daemon)
            memory.append(memory_bytes(daemon))
            open_files.append(descriptors(daemon))
    print(memory, open_files)
    half = rounds // 2
    assert counter(daemon, "dumps_stored") == rounds * each
    assert min(open_files[half:]) <= max(open_files[:half]) + 8
    assert is_sanitized() or min(memory[-half // 2 :]) <= max(memory[:half]) + 4 * MIB


def test_a_stalled_sender_that_holds_more_than_the_budget_gives_way(start_daemon):
    daemon = start_daemon("--memory-budget", "4M", *([] if LONG else ["--idle-timeout", "1s"]))
    with client(daemon, wire.begin_upload(), wire.chunk(head_of_dump(500 * MIB) + bytes(8 * MIB))) as stalled:
        other = wire.upload(wide_dump(10000))
        wait_until(lambda: request(daemon, other).receipts, "a turn")  # on a busy machine it can seem idle too
        error = stalled.reply().error
    assert error.retry and ("memory-budget" if LONG else "idle-timeout") in error.message


@pytest.mark.threads
def test_a_slow_query_holds_up_no_ingest_and_stops_when_its_client_goes(start_daemon):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        url = f"http://127.0.0.1:{mute.getsockname()[1]}"
        daemon = start_daemon("--debuginfod", url, "--symbolizer-timeout", "1h")
        store(daemon, small_dump(1))
        with client(daemon, wire.query("export", format="folded")):
            download, _ = mute.accept()
            store(daemon, small_dump(2))
        with download:
            wait_until(lambda: counter(daemon, "queries_failed") == 1, "the query to stop", patience=60)
