"""SIGKILL at random moments. A clock would miss work that takes milliseconds, so the moment is a random write."""

import contextlib
import hashlib
import json
import random
import re
import shutil
import signal
import struct
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Callable

import pytest
from harness import raw, wire
from harness.operate import NO_SNAPSHOTS, client, request, status, store
from harness.product import LONG, Daemon, environment, wait_until
from harness.programs import PROGRAMS, build, build_memprof, run_memprof

ROUNDS = 200 if LONG else 3
DAY_MS = 86400 * 1000
TODAY_MS = int(time.time()) // 86400 * DAY_MS
OLD, RECENT, NEW = range(0, 16), range(16, 48), range(48, 64)
OWN_SIZE = 1000
STORE_CALLS = "pwrite64 ftruncate64 fdatasync fsync unlink"
FILE_CALLS = "fflush fsync rename link unlink"
NOT_COPIED = ["log", "sock.tables"]


def upload(number):
    """Each dump has one byte on a stack that all share, and a stack of its own whose size tells the number."""
    dump = raw.dump(raw.Site((0x1010,), size=1), raw.Site((0x1010, 0x2000 + number), size=OWN_SIZE + number))
    return wire.upload(dump, process=f"p{number % 4}", time_ms=TODAY_MS - (10 if number in OLD else 1) * DAY_MS)


def send(daemon, numbers, acknowledged):
    """Four senders at once. Returns those that were repeats."""
    repeats = set()
    with contextlib.ExitStack() as stack:
        senders = [stack.enter_context(client(daemon, *map(upload, numbers[i::4]))) for i in range(4)]
        for i, sender in enumerate(senders):
            with contextlib.suppress(ConnectionError, struct.error):
                for number in numbers[i::4]:
                    while not (message := sender.message()).HasField("receipt"):
                        assert not message.done.HasField("error"), message.done.error
                    acknowledged.add(number)
                    repeats |= {number} if message.receipt.repeat else set()
    return repeats


def held(daemon):
    reply = request(daemon, wire.query("export", service="shop", format="folded", metric="alloc_bytes"))
    assert reply.cause in (None, "NOT_FOUND"), reply.error
    shared, *own = sorted(int(line.split()[-1]) for line in reply.file.splitlines()) or [0]
    assert shared == len(own)
    return {size - OWN_SIZE for size in own}


def latest_snapshots(daemon):
    return {path.name: path.read_bytes() for path in daemon.snapshots.glob("*.*")}


def is_quiet(daemon, condition):
    now = status(daemon)
    return now["counters"]["jobs"] == 0 and condition(now)


def snapshots_are_made(now):
    return not now["snapshots"]["running"] and not now["snapshots"]["next"]


@pytest.fixture(scope="module")
def template():
    """A folder whose compaction, retention and snapshots all have work to do."""
    with tempfile.TemporaryDirectory(prefix="memprofd-") as root:
        program = build_memprof("ledger.cpp")
        with Daemon(Path(root, "template"), "--snapshot-interval", "20ms") as daemon:
            daemon.push("--binary", program, run_memprof(program, Path(root)), service="ledger")
            wait_until((daemon.snapshots / "ledger.pb.gz").exists)
            daemon.flags = list(NO_SNAPSHOTS)
            daemon.restart()
            store(daemon, run_memprof(program, Path(root), "again").read_bytes(), service="ledger")
            send(daemon, [*OLD, *RECENT], set())
        yield daemon


@dataclass
class Phase:
    flags: tuple = NO_SNAPSHOTS
    calls: str = STORE_CALLS
    is_done: Callable = lambda now: now["store"]["rollups"] > 0
    starts_empty: bool = False
    sends: range = range(0)
    expires: range = range(0)


PHASES = {
    "creation": Phase(starts_empty=True, is_done=lambda now: True),
    "ingest": Phase(sends=NEW, is_done=lambda now: True),
    "compaction": Phase(),
    "retention": Phase(
        flags=(*NO_SNAPSHOTS, "--retention", "5d", "--keep-detail", "12h"),
        is_done=lambda now: now["store"]["profiles"] < len(OLD) + len(RECENT),
        expires=OLD,
    ),
    "snapshot": Phase(flags=("--snapshot-keep", "1"), calls=FILE_CALLS, is_done=snapshots_are_made),
}


def run_until_killed(daemon, template, phase, fatal_call, last_signal):
    """Does the phase's work on a new copy. Returns what was acknowledged, and whether the fatal call came."""
    shutil.rmtree(daemon.folder)
    shutil.copytree(template.folder, daemon.folder, ignore=lambda _, names: names if phase.starts_empty else NOT_COPIED)
    acknowledged = set() if phase.starts_empty else {*OLD, *RECENT}
    killer = build("kill_at_call.so", "gcc", "-shared", "-fPIC", PROGRAMS / "kill_at_call.c")
    env = environment({"LD_PRELOAD": str(killer), "KILL_CALLS": phase.calls, "KILL_AT": str(fatal_call)})

    def work():
        with contextlib.suppress(ConnectionError, FileNotFoundError, struct.error):
            if not acknowledged.issuperset(phase.sends):
                send(daemon, phase.sends, acknowledged)
            return is_quiet(daemon, phase.is_done)

    with open(daemon.folder / "log", "ab") as log, subprocess.Popen(daemon.argv, stderr=log, env=env) as process:
        try:
            wait_until(lambda: process.poll() is not None or work(), "the work or the end")
            struck = process.poll() is not None
        finally:
            process.send_signal(last_signal)
    assert process.returncode == (-signal.SIGKILL if fatal_call else 0), daemon.log
    return acknowledged, struck


def check_snapshots(daemon, old, new):
    found = latest_snapshots(daemon)
    assert old.keys() <= found.keys() and all(found[name] in (old.get(name), new[name]) for name in found)
    for manifest in daemon.snapshots.glob("history/*/*.json"):
        promised, path = json.loads(manifest.read_text())["sha256"], manifest.with_suffix("")
        assert not path.exists() or hashlib.sha256(path.read_bytes()).hexdigest() == promised


def check_recovery(daemon, phase, acknowledged):
    found = held(daemon)
    assert acknowledged - set(phase.expires) <= found <= acknowledged | set(phase.sends)
    again = [*phase.sends] or [RECENT[0]]
    assert send(daemon, again, acknowledged) == found.intersection(again)
    assert held(daemon) - set(phase.expires) == acknowledged - set(phase.expires) >= set(again)
    assert request(daemon, wire.query("verify")).answer["problems"] == []


@pytest.mark.parametrize("name", PHASES)
def test_a_kill_loses_nothing_that_was_acknowledged(start_daemon, template, name):
    phase, chance = PHASES[name], random.Random(name)
    daemon = start_daemon(*phase.flags)
    daemon.stop()
    run_until_killed(daemon, template, phase, 0, signal.SIGTERM)
    calls = int(re.search(r"calls=(\d+)", daemon.log)[1])
    old, new = latest_snapshots(template), latest_snapshots(daemon)
    strikes = 0
    for turn in range(ROUNDS):
        # Stopping writes too, and the number of commits varies. So the moments move forward until one has struck.
        fatal_call = chance.randint(1, calls if strikes else max(calls // 4 ** (turn + 1), 1))
        print(f"killing at call {fatal_call} of {calls}")
        acknowledged, struck = run_until_killed(daemon, template, phase, fatal_call, signal.SIGKILL)
        strikes += struck
        if name == "snapshot":
            check_snapshots(daemon, old, new)
        daemon.start()
        if name == "snapshot":
            wait_until(lambda: is_quiet(daemon, snapshots_are_made))
            assert latest_snapshots(daemon) == new != old and not list(daemon.snapshots.rglob(".draft-*"))
        check_recovery(daemon, phase, acknowledged)
        assert "level=error" not in daemon.log
        daemon.stop()
    print(f"{strikes} of {ROUNDS} kills came in mid-work")
    assert strikes > 0 or name == "compaction"  # on a slow machine the template may have done those already
