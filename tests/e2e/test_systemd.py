"""The installed units, and the daemon as they run it: on an inherited socket, without root, in their filter."""

import contextlib
import os
import queue
import re
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
from pathlib import Path

import pytest
from harness.filters import allowing, system_calls
from harness.operate import profiles, small_dump
from harness.product import BUILD, PATIENCE, Daemon, environment, run, wait_until
from harness.programs import build_memprof, run_memprof

NOBODY = 65534
IS_ROOT = os.geteuid() == 0


@pytest.fixture(scope="module")
def prefix():
    """An installation that every user can reach."""
    with tempfile.TemporaryDirectory(prefix="memprofd-") as folder:
        os.chmod(folder, 0o755)
        run("cmake", "--install", BUILD, "--prefix", folder)
        yield Path(folder)


def unit(prefix, name):
    return prefix / "lib/systemd/system" / name


@pytest.mark.parametrize("name", ["memprofd.service", "memprofd-watch@.service", "memprofd-export@.service"])
def test_exposure_is_at_most_2(prefix, name):
    report = run("systemd-analyze", "security", "--offline=true", unit(prefix, name)).stdout
    assert float(re.search(r"Overall exposure level for \S+ ([\d.]+)", report)[1]) <= 2.0


def test_the_units_are_valid_and_name_what_is_installed(prefix):
    units = sorted(unit(prefix, "").iterdir())
    assert len(units) == 5
    assert "memprofd" not in run("systemd-analyze", "verify", "--man=false", *units).stderr
    check = re.search(r"^ExecReload=(.*--check-config)$", unit(prefix, "memprofd.service").read_text(), re.M)[1]
    assert "valid" in run(*check.replace('"', "").split()).stdout


def test_installing_again_keeps_the_configuration(prefix):
    conf = prefix / "etc/memprofd/memprofd.conf"
    conf.write_text("retention = 90d\n")
    run("cmake", "--install", BUILD, "--prefix", prefix)
    assert conf.read_text() == "retention = 90d\n"


def filter_of(text):
    """The unit's SystemCallFilter=, except that it kills, so that no refused call goes unnoticed."""
    allowed = set(system_calls("@default"))
    for denies, names in re.findall(r"^SystemCallFilter=(~?)(.*)$", text, re.M):
        calls = set().union(*map(system_calls, names.split()))
        allowed = allowed - calls if denies else allowed | calls
    assert "read" in allowed and "mount" not in allowed
    return allowing(allowed)


@contextlib.contextmanager
def notifications(path):
    """A queue of what is sent to the socket. A thread empties that, as the sender blocks once ten messages wait."""
    received = queue.Queue()
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(str(path))
        os.chmod(path, 0o666)

        def listen():
            while message := manager.recv(100):
                received.put(message)

        listener = threading.Thread(target=listen)
        listener.start()
        try:
            yield received
        finally:
            manager.shutdown(socket.SHUT_RD)
            listener.join()


def test_it_works_as_the_unit_runs_it(prefix, tmp_path):
    rules = filter_of(unit(prefix, "memprofd.service").read_text())
    daemon = Daemon(prefix / "service", "--snapshot-interval", "20ms", "--snapshot-hook", "true")
    user = {"user": NOBODY, "group": NOBODY, "extra_groups": []} if IS_ROOT else {}
    shutil.chown(daemon.folder, user.get("user", os.geteuid()))
    program = build_memprof("ledger.cpp")
    with socket.socket(socket.AF_UNIX) as listener, notifications(prefix / "notify") as told:
        listener.bind(str(daemon.socket))
        listener.listen()
        with daemon.connect() as early:
            early.sendall(small_dump(7))

        def expect(state):
            wait_until(lambda: state in told.get(timeout=PATIENCE), state)

        # LeakSanitizer needs ptrace, which the filter forbids.
        env = {"NOTIFY_SOCKET": str(prefix / "notify"), "WATCHDOG_USEC": "2000000", "ASAN_OPTIONS": "detect_leaks=0"}
        script = 'LISTEN_FDS=1 LISTEN_PID=$$ exec "$@" 3<&0 </dev/null'
        argv = ["sh", "-c", script, "sh", prefix / "bin/memprofd", *daemon.argv[1:]]
        daemon.process = subprocess.Popen(argv, stdin=listener, env=environment(env), preexec_fn=rules.load, **user)
        try:
            expect(b"READY=1")
            state = Path(f"/proc/{daemon.pid}/status").read_text()
            assert "Seccomp:\t2" in state and "Uid:\t0\t" not in state
            daemon.push("--binary", program, run_memprof(program, tmp_path))
            assert any("ledger::inlined" in stack for stack in daemon.folded("--service", "shop"))
            wait_until((daemon.snapshots / "shop.pb.gz").exists)
            daemon.ctl("backup", "-o", tmp_path / "backup.tar")
            daemon.ctl("verify")
            wait_until(lambda: profiles(daemon) == 2, "the early dump too")
            expect(b"WATCHDOG=1")
            os.kill(daemon.pid, signal.SIGHUP)
            expect(b"RELOADING=1")
            expect(b"READY=1")
            os.kill(daemon.pid, signal.SIGTERM)
            expect(b"STOPPING=1")
            assert daemon.process.wait(PATIENCE) == 0
        finally:
            daemon.process.kill()
    assert daemon.socket.exists()


def test_the_sockets_mode_and_the_peers_credentials_decide(prefix):
    """Only root can try other users; tests/unit/test_session.c checks the same rules for anybody."""
    rules = ["--socket-mode=0666", "--allow-send=@7001", "--allow-read=7002, nobody", "--allow-admin=7003"]
    (prefix / "dump").write_bytes(small_dump())
    commands = {"send": ["push", "--service", "shop", prefix / "dump"], "read": ["status"], "admin": ["verify"]}

    def rights(daemon, **who):
        argv = [prefix / "bin/memprofctl", "--socket", daemon.socket]
        return {right for right, args in commands.items() if run(*argv, *args, status=None, **who).returncode == 0}

    with Daemon(prefix / "open", *rules) as daemon, Daemon(prefix / "closed") as closed:
        assert rights(daemon) == rights(closed) == set(commands)
        if IS_ROOT:
            assert rights(closed, user=7003, group=7000, extra_groups=[]) == set()
            assert rights(closed, user=7003, group=os.getegid(), extra_groups=[]) == {"send", "read"}
            assert rights(daemon, user=7000, group=7000, extra_groups=[]) == set()
            assert rights(daemon, user=7000, group=7000, extra_groups=[7001]) == {"send"}
            assert rights(daemon, user=NOBODY, group=7001, extra_groups=[]) == {"send", "read"}
            assert rights(daemon, user=7002, group=7000, extra_groups=[]) == {"read"}
            assert rights(daemon, user=7003, group=7000, extra_groups=[]) == set(commands)
