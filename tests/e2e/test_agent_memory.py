"""What the agent tells of a process beside its stacks, and when."""

import contextlib
import itertools
import os
import socket
import struct
import time

import pytest
from harness import wire
from harness.allocators import agent_environment, finish, flat, holding, host_for, plain_host, said
from harness.cgroups import Cgroup
from harness.operate import wait_for_log
from harness.product import PATIENCE, wait_until
from harness.servers import children, public_folder

MIB = 1 << 20


@contextlib.contextmanager
def envelopes(allocator, steps, **settings):
    """The host, and its uploads' envelopes as they come to a listener that stands in for the daemon."""

    def receive(listener):
        connection = listener.accept()[0]
        connection.settimeout(PATIENCE)
        with connection, connection.makefile("rb") as stream:
            while head := stream.read(4):
                message = wire.schema().ClientMessage.FromString(stream.read(struct.unpack("<I", head)[0]))
                stream.read(message.chunk.size)
                if message.HasField("upload"):
                    envelope = message.upload.envelope
                if message.HasField("end"):
                    done = wire.schema().DaemonMessage(done={}).SerializeToString()
                    connection.sendall(struct.pack("<I", len(done)) + done)
                    yield envelope

    with public_folder() as folder, socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(folder / "sock"))
        listener.listen()
        listener.settimeout(PATIENCE)
        env = agent_environment(allocator, folder / "sock", **settings)
        with holding(host_for(allocator), steps, env, folder) as host, contextlib.closing(receive(listener)) as uploads:
            yield host, uploads


def figures(envelope):
    return {wire.schema().MemoryFigure.Kind.Name(figure.kind).lower(): figure.bytes for figure in envelope.memory}


@pytest.mark.parametrize("allocator", ["memprof-22", "jemalloc", "gperftools"])
def test_a_process_is_described_long_before_its_interval_and_again_when_it_grows(allocator):
    steps = f"hold fill 64 {MIB} hold"
    before_ms = time.time() * 1000
    with envelopes(allocator, steps, interval="1h") as (host, uploads):
        first = next(uploads)
        assert (first.host, first.pid, first.parent_pid) == (socket.gethostname(), host.pid, os.getpid())
        assert first.command.decode() == f"{host_for(allocator)} {steps}"
        assert before_ms - 1 <= first.started_ms <= first.time_ms and first.interval_ms == 3_600_000
        print(file=host.stdin, flush=True)
        # The last dump may be a quarter behind.
        memory = next(grown for grown in map(figures, uploads) if grown["resident"] > 50 * MIB)
    assert 30 * MIB < memory["heap"] < 66 * MIB and memory["files"] > 0
    assert memory["heap"] + memory.get("allocator", 0) + memory["files"] <= memory["resident"]
    assert ("allocator" in memory) == (allocator != "memprof-22")


def test_a_stretched_interval_is_declared():
    with envelopes("jemalloc", "spread 60000 hold", interval="10ms") as (host, uploads):
        holding_ms = time.time() * 1000
        report = next(envelope for envelope in uploads if envelope.time_ms > holding_ms)
    assert report.interval_ms > 10, "a dump of 60,000 stacks takes more than 5 ms"


def test_a_process_that_is_killed_has_vanished_and_one_that_outlives_the_daemon_has_not(daemon, tmp_path):
    env = agent_environment("jemalloc", daemon.socket, interval="1h", verbose="1")
    # That is growth for one report. A kill in the middle of a second would go unnoticed.
    with holding(plain_host(), f"hold fill 12 {MIB} hold", env, tmp_path) as host:
        wait_until(lambda: said(tmp_path, "is stored"), "a report")
        daemon.restart()
        print(file=host.stdin, flush=True)
        wait_until(lambda: len(said(tmp_path, "is stored")) > 1, "a report to the new daemon")
        assert "vanished" not in daemon.log
    wait_for_log(daemon, "process vanished")


@pytest.mark.parametrize("kills, verdict", [(3, "process vanished"), (4, "process killed for memory")])
def test_a_kill_is_for_memory_if_the_cgroup_has_counted_another(kills, verdict, start_daemon, tmp_path):
    cgroup = Cgroup(tmp_path / "cgroup", limit=1 << 30)
    cgroup.count_kills(3)
    daemon = start_daemon(env=cgroup.env)
    env = agent_environment("jemalloc", daemon.socket, interval="1h", verbose="1")
    with holding(plain_host(), "keep 3 1024 hold", env, tmp_path):
        wait_until(lambda: said(tmp_path, "is stored"), "a report")
        cgroup.count_kills(kills)
    wait_for_log(daemon, verdict)
    wait_until(lambda: daemon.total("inuse_bytes") == 0, "its memory to count no longer")
    assert flat(daemon, "keep_objects", "inuse_bytes", "--profile", "last") == 3072
    assert "refused" not in daemon.log


def test_near_its_limit_a_process_reports_after_less_than_a_quarters_growth(daemon, tmp_path):
    cgroup = Cgroup(tmp_path / "cgroup", limit=125 * MIB)
    env = cgroup.around(agent_environment("jemalloc", daemon.socket, interval="1h", verbose="1"))
    # A child starts at its full size, so its first report is not taken in mid-growth.
    with holding(plain_host(), f"fill 1 {96 * MIB} fork hold fill 1 {20 * MIB} hold", env, tmp_path) as host:
        (child,) = children(host.pid)
        last = ("--process", f"{socket.gethostname()}/{child}", "--profile", "last")
        wait_until(lambda: daemon.total("inuse_bytes", *last), "the child's first report")
        print(file=host.stdin, flush=True)
        wait_until(lambda: daemon.total("inuse_bytes", *last) >= 116 * MIB, "an early report")
        finish(host)


def test_a_parent_reports_half_of_the_pages_that_it_shares_for_as_long_as_its_child_lives():
    steps = f"fill 64 {MIB} hold save hold"
    with envelopes("jemalloc", steps, interval="1h", forks="0") as (host, uploads):
        # A backlog comes newest first.
        newest = itertools.accumulate(uploads, lambda *both: max(both, key=lambda envelope: envelope.sequence))
        sizes = (figures(envelope)["resident"] for envelope in newest)
        assert any(size > 50 * MIB for size in sizes)
        print(file=host.stdin, flush=True)
        assert 30 * MIB < next(size for size in sizes if size < 48 * MIB)
        print(file=host.stdin, flush=True)
        assert any(size > 50 * MIB for size in sizes) and host.poll() is None
