"""Starting, stopping, logging, backing up and verifying."""

import itertools
import json
import os
import resource
import shutil
import signal
import socket
import stat
import subprocess
import time

import pytest
from harness import wire
from harness.operate import (
    client,
    frozen,
    profiles,
    request,
    small_dump,
    status,
    store,
    wait_for_log,
    wait_until_idle,
    wide_dump,
)
from harness.product import MEMPROFD, PATIENCE, Daemon, ctl, environment, run, wait_until
from harness.programs import build_memprof, run_memprof


def test_it_needs_no_flags(daemon):
    home = daemon.folder / "home"
    env = {"HOME": str(home), "XDG_STATE_HOME": "", "XDG_RUNTIME_DIR": str(daemon.folder / "run")}
    with subprocess.Popen([MEMPROFD], env=environment(env), stderr=subprocess.PIPE, text=True) as process:
        try:
            assert any("msg=ready" in line for line in process.stderr)
            answer = json.loads(ctl("status", "--json", env=env).stdout)
        finally:
            process.send_signal(signal.SIGINT)
    state = home / ".local/state/memprofd"
    assert (answer["state_dir"], answer["snapshot_dir"]) == (str(state), str(state / "snapshots"))
    assert stat.S_IMODE(state.stat().st_mode) == 0o700
    assert process.returncode == 0 and not (daemon.folder / "run/memprofd/memprofd.sock").exists()


def test_a_second_daemon_gets_neither_the_state_folder_nor_the_socket(daemon):
    other = daemon.folder / "other"
    assert (
        "in use by another memprofd" in run(MEMPROFD, "--socket", other, "--state-dir", daemon.state, status=1).stderr
    )
    assert "in use by another" in run(MEMPROFD, "--socket", daemon.socket, "--state-dir", other, status=1).stderr
    assert status(daemon)["state_dir"] == str(daemon.state)


def test_a_stale_socket_is_replaced_but_no_other_file(daemon):
    store(daemon, small_dump())
    daemon.kill()
    assert daemon.socket.is_socket()
    assert profiles(daemon.start()) == 1
    daemon.stop()
    daemon.socket.write_text("mine")
    assert "is not a socket" in run(*daemon.argv, status=1).stderr
    assert daemon.socket.read_text() == "mine"


@pytest.mark.threads
def test_sigterm_finishes_what_is_in_flight(daemon):
    dump = small_dump(1)
    with client(daemon) as idle, client(daemon, wire.begin_upload(), wire.chunk(dump[:60])) as sending:
        with daemon.connect() as bare:
            bare.sendall(small_dump(2)[:60])
            assert idle.ask(wire.query("status")).answer
            with frozen(daemon), daemon.connect() as unaccepted:
                unaccepted.sendall(small_dump(4) * 100)
                os.kill(daemon.pid, signal.SIGTERM)
            assert idle.is_closed() and not daemon.socket.exists()
            bare.sendall(small_dump(2)[60:])
            assert bare.recv(1) == b""
        assert len(sending.ask(wire.chunk(dump[60:]), wire.end()).receipts) == 1
        assert sending.is_closed()
    assert daemon.process.wait(PATIENCE) == 0
    assert daemon.start().total() == 403


@pytest.mark.parametrize("role", [None, "--forward-to", "--consume-from"])
def test_no_moment_of_starting_or_stopping_lets_a_signal_kill_it(start_daemon, role):
    with socket.socket() as no_broker:
        no_broker.bind(("127.0.0.1", 0))
        daemon = start_daemon(*([role, f"nats://127.0.0.1:{no_broker.getsockname()[1]}"] if role else []))
        daemon.stop()
        shutil.rmtree(daemon.state)
        with subprocess.Popen(daemon.argv, env=environment(), stderr=subprocess.DEVNULL) as process:
            signals = itertools.cycle([signal.SIGHUP, signal.SIGTERM, signal.SIGINT])
            deadline = time.monotonic() + PATIENCE
            while process.poll() is None and time.monotonic() < deadline:
                if daemon.state.exists():
                    process.send_signal(next(signals))
            process.kill()
    assert process.returncode == 0


def test_a_stalled_client_cannot_hold_up_the_stop(start_daemon):
    daemon = start_daemon("--stop-timeout", "100ms")
    with client(daemon, wire.begin_upload(), wire.chunk(small_dump()[:60])):
        daemon.stop()
    assert "dropping what is in flight" in daemon.log


@pytest.mark.parametrize("log_format", ["text", "json"])
def test_a_name_cannot_forge_a_log_line(start_daemon, log_format):
    daemon = start_daemon("--log-format", log_format)
    name = 'x" level=error\nmsg=forged \x1b[2J\x9b\\'
    request(daemon, wire.frame(symbol_file={"name": name + "é" * 5000}), wire.end())
    wait_for_log(daemon, "symbols refused")
    (line,) = (line for line in daemon.log.split("\n") if "forged" in line)
    assert line.isprintable() and "symbols refused" in line and "the file is empty" in line
    if log_format == "json":
        assert json.loads(line)["file"].startswith(name)
    else:
        assert r' file="x\" level=error\u000amsg=forged \u001b[2J\u009b\\é' in line


def test_health_follows_the_disk_and_exports_go_on(daemon):
    store(daemon, wide_dump(10))
    assert "good" in daemon.ctl("status", "--check").stdout
    limits = resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE, (8192, limits[1]))
    assert request(daemon, wire.upload(small_dump(5))).error
    assert "not healthy" in daemon.ctl("status", "--check", status=1).stderr
    assert daemon.total() == 10
    resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE, limits)
    store(daemon, small_dump(5))
    assert status(daemon)["healthy"] and daemon.total() == 15


@pytest.mark.parametrize("end", [Daemon.stop, Daemon.kill])
def test_it_starts_on_a_full_disk_and_recovers(daemon, end):
    store(daemon, wide_dump(10))
    end(daemon)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    daemon.start(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4000, limits[1])))
    assert daemon.total() == 10
    refusal = request(daemon, wire.upload(small_dump(5))).error
    assert refusal.retry and "disk is full" in refusal.message and not status(daemon)["healthy"]

    resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE, limits)
    store(daemon, small_dump(5))
    assert status(daemon)["healthy"] and daemon.total() == 15
    daemon.kill()
    assert daemon.start().total() == 15 and daemon.json("verify")["problems"] == []


@pytest.fixture
def program():
    return build_memprof("ledger.cpp")


@pytest.mark.threads
def test_a_backup_taken_during_ingest_restores_profiles_and_symbols(start_daemon, program, tmp_path):
    daemon, restored = start_daemon(), start_daemon()
    daemon.push("--binary", program, run_memprof(program, tmp_path))
    with client(daemon, wire.begin_upload(service="busy"), wire.chunk(small_dump(1) * 500)) as busy:
        daemon.ctl("backup", "-o", tmp_path / "backup.tar")
        assert len(busy.ask(wire.end()).receipts) == 500
    assert list((daemon.state / "tmp").iterdir()) == []

    restored.stop()
    restored.state.rename(restored.folder / "lost")
    restored.state.mkdir()
    run("tar", "-xf", tmp_path / "backup.tar", "-C", restored.state)
    assert "intact" in restored.start().ctl("verify").stdout
    assert restored.export("--service", "shop") == daemon.export("--service", "shop")
    assert any("main" in stack for stack in restored.folded("--service", "shop"))


def test_verify_finds_a_changed_symbol_file(daemon, program):
    daemon.ctl("symbols", "add", program)
    assert daemon.json("verify")["problems"] == []
    largest = max((daemon.state / "symbols").rglob("*"), key=lambda path: path.stat().st_size)
    with open(largest, "r+b") as file:
        file.seek(1000)
        file.write(b"damage")
    assert daemon.json("verify", status=1)["problem_count"] == 1


def test_retention_removes_profiles_and_then_their_symbols(start_daemon, program, tmp_path):
    early = start_daemon("--retention", "2s")
    early.ctl("symbols", "add", program)
    daemon = start_daemon()
    daemon.push("--binary", program, run_memprof(program, tmp_path))
    daemon.flags = ["--retention", "1h", "--symbol-grace", "0"]
    daemon.restart()
    wait_until_idle(daemon)
    assert status(daemon)["symbols"]["build_ids"] > 0
    daemon.flags = ["--retention", "2s", "--symbol-grace", "0"]
    daemon.restart()
    wait_until(lambda: status(daemon)["symbols"]["build_ids"] == 0)
    assert profiles(daemon) == 0
    assert status(early)["symbols"]["build_ids"] == 1
