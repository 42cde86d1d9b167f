"""The agent inside real servers and tools: it loses nothing of theirs, and holds none of them up."""

import os
import shutil
import signal
import time
from pathlib import Path

import pytest
from harness import wire
from harness.allocators import AGENT, JEMALLOC, OFTEN, agent_environment, finish, flat, holding, host_for, plain_host
from harness.allocators import wait_for_agents, wait_for_reports
from harness.operate import frozen, small_dump
from harness.product import USUAL_WAIT, run, wait_until
from harness.servers import UNPRIVILEGED, children, expose, nginx, postgres, public_folder

SAMPLING = {"MALLOC_CONF": "prof:true,prof_accum:true,lg_prof_sample:16"}


@pytest.fixture
def folder():
    with public_folder() as made:
        yield made


def server_environment(daemon, folder, **settings):
    expose(daemon)
    preload = {"LD_PRELOAD": f"{JEMALLOC} {shutil.copy(AGENT, folder)}"}
    return agent_environment("jemalloc", daemon.socket, **settings) | preload | SAMPLING


def reports(daemon):
    """How many each pid has made."""
    rows = daemon.json("processes", "--limit", 1000)["processes"]
    return {int(row["process"].split("/")[1]): row["profiles"] for row in rows}


def wait_for_more(daemon, pids):
    before = reports(daemon)
    wait_until(lambda: all(reports(daemon).get(pid, 0) > before.get(pid, 0) for pid in pids), f"reports of {pids}")


def family(server):
    wait_until(lambda: server.master and len(children(server.master)) == 2, "two workers")
    return [server.master, *children(server.master)]


def forget_stalls(daemon):
    for mark in Path("/dev/shm").glob(f"memprofd-*-*{daemon.socket.stat().st_ino:08x}-*"):
        mark.unlink()


def test_nginx_workers_report_after_dropping_their_groups_and_after_the_daemons_restart(daemon, folder):
    with nginx(folder, server_environment(daemon, folder, interval="200ms")) as server:
        wait_for_more(daemon, family(server))
        daemon.restart()
        wait_for_more(daemon, family(server))
        assert server.get() == b"hello"
        server.stop()
    assert all(row["exited"] for row in daemon.json("processes")["processes"])
    assert "memprofd-agent" not in server.log and "vanished" not in daemon.log


def test_the_agent_survives_nginx_upgrade(daemon, folder):
    with nginx(
        folder, server_environment(daemon, folder, interval="200ms", labels="tier=web"), detached=True
    ) as server:
        server.process.wait()
        old = family(server)
        os.kill(server.master, signal.SIGUSR2)
        wait_until(lambda: server.master not in (0, old[0]), "the new master")
        new = family(server)
        wait_for_more(daemon, old + new)
        rows = daemon.json("processes", "--service", "shop", "--where", "tier=web")["processes"]
        assert {int(row["process"].split("/")[1]) for row in rows} >= {*old, *new}


def test_a_connection_that_outlasts_root_can_only_send(daemon):
    hello = wire.frame(hello={"version": 1, "send_only": True})
    with wire.Client(daemon.connect(), hello, wire.upload(small_dump())) as client:
        assert client.reply().error is None
        client.send(wire.query("top"))
        assert client.reply().error.cause == wire.schema().Error.DENIED


def test_a_process_that_is_kept_out_says_so_once(daemon, folder):
    env = server_environment(daemon, folder, interval="10ms")
    daemon.socket.chmod(0)
    result = run(shutil.copy(plain_host(), folder), "keep", 1, 1024, env=env, cwd=folder, **UNPRIVILEGED)
    assert result.stderr == f"memprofd-agent: cannot connect to {daemon.socket}: Permission denied\n"


def test_postgres_takes_every_client_while_the_daemon_is_stalled_and_nothing_is_lost(daemon, folder):
    clients = 150  # more than twice the children that the server allows itself
    env = server_environment(daemon, folder) | USUAL_WAIT
    daemon.socket.chmod(0o777)
    (folder / "script").write_text("select 1")
    limits = {"max_connections": 20, "max_wal_senders": 0, "max_worker_processes": 0, "autovacuum_max_workers": 1}
    with postgres(folder, env, **limits) as server, frozen(daemon):
        result = server.client("pgbench", "-nC", "-f", folder / "script", "-t", clients)
        assert f"processed: {clients}/{clients}" in result.stdout and "too many clients" not in server.log
        server.stop()
    wait_until(lambda: len(reports(daemon)) > clients, "a report of each backend")
    forget_stalls(daemon)


def test_only_the_first_of_many_programs_waits_for_a_stalled_daemon(daemon, tmp_path):
    env = agent_environment("jemalloc", daemon.socket) | USUAL_WAIT

    def waits(size):
        """Counts the agent's polls of 50 ms after main(), which ends with wait(). A busy machine cannot make more."""
        settings = [f"-E{name}={value}" for name, value in env.items()]
        trace = run("strace", "-fqq", "-e", "trace=poll,ppoll,wait4", *settings, plain_host(), "keep", 1, size).stderr
        return trace.rpartition("wait4(")[2].count(", 50")

    with frozen(daemon):
        start = time.monotonic()
        first = waits(1024)
        assert first <= 1 + (0.25 + (time.monotonic() - start) / 10) / 0.05, "250 ms, and a tenth of its age"
        assert waits(2048) <= 1
    wait_until(lambda: daemon.total("alloc_bytes") >= 3072 and len(reports(daemon)) == 2, "both reports")
    forget_stalls(daemon)


@pytest.mark.parametrize("allocator", ["jemalloc", "gperftools"])
def test_unshare_and_nsenter_work(allocator, daemon, tmp_path):
    env = agent_environment(allocator, daemon.socket)
    assert run("unshare", "-Urpf", "id", "-u", env=env, cwd=tmp_path).stdout == "0\n"
    with holding(Path("unshare"), f"-Urm {plain_host()} hold", {}, tmp_path) as target:
        inside = os.readlink(f"/proc/{target.pid}/ns/mnt")
        command = ("nsenter", "-t", target.pid, "-U", "-m", "--preserve-credentials", "readlink", "/proc/self/ns/mnt")
        assert run(*command, env=env | {"HEAPPROFILE": str(tmp_path / "tc")}).stdout == f"{inside}\n"


@pytest.mark.parametrize("allocator", ["memprof-22", "jemalloc"])
def test_a_program_reports_on_inside_its_new_namespace(allocator, daemon, tmp_path):
    env = agent_environment(allocator, daemon.socket, **OFTEN)
    with holding(host_for(allocator), "keep 5 1024 unshare hold keep 100 1024", env, tmp_path) as host:
        wait_for_agents(tmp_path, 2)
        wait_for_reports(tmp_path, 0)
        finish(host)
    assert flat(daemon, "keep_objects", "alloc_objects") == 105
