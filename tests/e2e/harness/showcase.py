"""The services that the web page's tests look at."""

from __future__ import annotations

import time
from pathlib import Path
from typing import Any

from . import named, raw, storefront
from .operate import status, store
from .product import Daemon, wait_until
from .programs import PROGRAMS, build_memprof, cached, run_memprof

FLAGS = ("--snapshot-interval", "300ms", "--snapshot-where", "track!=canary")
ODD_NAME = "</script><img src=x><!--&lt\"'"
IDLE_SOURCE = PROGRAMS / "idle.cpp"
MIB, MINUTE_MS = 1 << 20, 60_000


def idle_dump() -> Path:
    program = build_memprof(IDLE_SOURCE)
    (dump,) = cached("idle-dump", [program], lambda at: run_memprof(program, at)).glob("memprof.*")
    return dump


def _push_idle(daemon: Daemon) -> None:
    """With 1 MiB from a program without symbols, of which its snapshot warns."""
    daemon.push("--binary", build_memprof(IDLE_SOURCE), "--time", "now", idle_dump(), service="idle")
    store(daemon, raw.dump(raw.Site((0x1100, 0x1200), size=MIB)), service="idle")


def _push_tracks(daemon: Daemon) -> None:
    """The same run twice, of which snapshots leave one out."""
    for track in ("stable", "canary"):
        flags = ("--time", "now", "--process", track, f"--label=track={track}")
        daemon.push("--binary", build_memprof(IDLE_SOURCE), *flags, idle_dump(), service="tracks")


def _push_wide(daemon: Daemon) -> None:
    """More functions than a table shows. A folder is in the way of its snapshot."""
    (daemon.snapshots / "wide.pb.gz").mkdir()
    at = ("--time", storefront.END)
    named.push(daemon, {f"main;handler_{i}": 1000 + i for i in range(400)}, *at, "--label=track=beta", service="wide")
    named.push(daemon, {"main;find_needle": 7}, *at, "--label=track=~beta", service="wide")


def _push_releases(daemon: Daemon, now_ms: int) -> None:
    """Version 1 stopped five hours ago. In version 2, `parse` holds more itself and less with its callee."""
    for version, minutes_ago, own, callee in [(1, 300, 10, 90), (2, 0, 30, 63)]:
        heap = named.profile({"main;parse": own * MIB, "main;parse;tokenize": callee * MIB})
        labels = [{"key": "version", "value": str(version)}]
        for minute in range(minutes_ago + 20, minutes_ago - 1, -5):
            time_ms = now_ms - minute * MINUTE_MS
            store(daemon, heap, service="releases", process=f"api-{version}/7", labels=labels, time_ms=time_ms)
        wait_until(lambda: (daemon.snapshots / "releases.pb.gz").exists(), "a snapshot of version 1")


def _push_leaker(daemon: Daemon, now_ms: int) -> None:
    """It leaked 10 MiB every five minutes, and exited an hour ago with 130 MiB."""
    for report in range(1, 13):
        heap = named.profile({"main;serve@app.c:20;remember@app.c:12": report * 10 * MIB, "main;load": 10 * MIB})
        time_ms = now_ms - (120 - 5 * report) * MINUTE_MS
        store(daemon, heap, service="leaker", process="web-1/41", time_ms=time_ms, exiting=report == 12)


def _report(daemon: Daemon, host: str, pid: int, time_ms: int, cart_mib: int, **envelope: Any) -> None:
    """Beside the carts it has 40 MiB of heap, 20 in the allocator, 10 of files and 2 more, and a limit of 512."""
    stacks = {"fill@shop.c:10": 10, "fill@shop.c:12;grow@shop.c:3": 30, "add_to_cart@cart.c:7": cart_mib}
    heap = named.profile({f"main@shop.c:20;{stack}": mib * MIB for stack, mib in stacks.items()})
    mibs = {"RESIDENT": cart_mib + 72, "LIMIT": 512, "HEAP": cart_mib + 40, "ALLOCATOR": 20, "FILES": 10}
    envelope |= {"memory": [{"kind": kind, "bytes": mib * MIB} for kind, mib in mibs.items()], "time_ms": time_ms}
    facts = {"process": f"{host}/{pid}", "host": host, "pid": pid, "parent_pid": 1, "command": b"checkout --port 80"}
    store(daemon, heap, service="checkout", interval_ms=10 * MINUTE_MS, **facts, **envelope)


def _push_checkout(daemon: Daemon, now_ms: int) -> None:
    """One process is near its limit and one is not. The third spiked once, and was later killed for memory."""
    for minutes_ago in range(120, -1, -10):
        _report(daemon, "eu-1", 100, now_ms - minutes_ago * MINUTE_MS, 408)
        _report(daemon, "eu-2", 201, now_ms - minutes_ago * MINUTE_MS, 28)
    for minutes_ago in range(120, 29, -10):
        _report(daemon, "eu-2", 200, now_ms - minutes_ago * MINUTE_MS, 228 if 70 <= minutes_ago <= 90 else 128)
    _report(daemon, "eu-2", 200, now_ms - 55 * MINUTE_MS, 428, peak=True)
    end = {"vanished": True, "out_of_memory": True, "time_ms": now_ms - 25 * MINUTE_MS}
    store(daemon, b"", service="checkout", process="eu-2/200", **end)


def fill(daemon: Daemon) -> None:
    """The daemon was started with FLAGS. Its snapshots are up to date afterwards."""
    now_ms = int(time.time()) * 1000
    _push_releases(daemon, now_ms)
    _push_leaker(daemon, now_ms)
    _push_checkout(daemon, now_ms)
    _push_idle(daemon)
    _push_tracks(daemon)
    storefront.push_memprof(daemon)
    storefront.push_fleet(daemon)
    store(daemon, raw.dump(raw.Site((0x1100,))), service="stripped")
    named.push(daemon, {ODD_NAME: 64}, "--label", f"note={ODD_NAME}", service="<b>odd&amp;")
    _push_wide(daemon)
    # Every round fails for "wide". The third that ends from now on has begun after the last profile.
    failures = status(daemon)["snapshots"]["failures"]
    wait_until(lambda: status(daemon)["snapshots"]["failures"] >= failures + 3, "the snapshots")
