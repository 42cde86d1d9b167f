"""Records releases/VERSION from the build: a store, and what is said on the socket. See docs/protocol.md."""

import contextlib
import json
import sqlite3
import tempfile
from pathlib import Path

from harness import named, raw, table, wire
from harness.operate import request, store
from harness.product import MEMPROFD, Daemon, run, wait_until
from harness.releases import RELEASES, converse
from harness.small_library import build_library, symbol_file

START_MS = 1_700_000_000_000 // 3_600_000 * 3_600_000
MINUTE_MS = 60_000
REPORTS = 90


def envelope(service, process, minute, **labels):
    labels = [{"key": key, "value": value} for key, value in labels.items()]
    return {"service": service, "process": process, "time_ms": START_MS + minute * MINUTE_MS, "labels": labels}


def growing(step):
    return named.profile({"main;cache@cache.go:7": 1000 * step, "main;parse@parse.go:3": 50})


def sampler_reports(leaf, caller):
    """Two processes under the sampler. One has a peak and is killed for memory, and one runs with --touch and exits."""

    def report(pid, sequence, kib, touch=False, **more):
        stacks = [
            table.Stack((leaf, caller), live_kib=kib, allocated_kib=9000 * sequence, mapped_bytes=4096 * sequence)
        ]
        parts = {"RESIDENT": 2 * kib + 90, "LIMIT": 65536, "HEAP": kib, "ALLOCATOR": kib, "MAPPED": 4, "FILES": 80}
        about = envelope("sampled", f"web/{pid}/1", 5 * sequence, version=str(pid))
        about |= {"host": "web", "pid": pid, "parent_pid": 1, "command": b"shop --serve", "started_ms": START_MS}
        about |= {"sequence": sequence, "interval_ms": 5 * MINUTE_MS}
        about["memory"] = [{"kind": kind, "bytes": size << 10} for kind, size in parts.items()]
        return wire.upload(table.copy(stacks, START_MS, 5 * sequence * MINUTE_MS, touch), **about | more)

    killed = envelope("sampled", "web/7/1", 12, version="7") | {"vanished": True, "out_of_memory": True}
    return [
        report(7, 1, 1024),
        report(7, 2, 8192, peak=True, time_ms=START_MS + 7 * MINUTE_MS),
        report(7, 2, 2048),
        wire.begin_upload(**killed) + wire.end(),
        report(8, 1, 4096, touch=True),
        report(8, 2, 4096, touch=True, exiting=True),
    ]


def questions_about_the_samplers():
    until = str((START_MS + 15 * MINUTE_MS) // 1000)
    return [
        wire.query("processes", service="sampled"),
        wire.query("memory", service="sampled", process="web/7"),
        wire.query("top", service="sampled", profile="peak"),
        wire.query("top", service="sampled", metric="alloc_bytes", by="process"),
        wire.query("top", service="sampled", metric="mapped_bytes", until=until),
        wire.query("series", service="sampled", metric="resident_bytes", step="5m", until=until),
        wire.query("export", service="sampled", format="yaml"),
    ]


def deletion(service, minutes):
    return wire.query("delete", service=service, until=str((START_MS + minutes * MINUTE_MS) // 1000))


def has_finished_upkeep(daemon):
    with contextlib.closing(sqlite3.connect(f"file:{daemon.state}/store.db?mode=ro", uri=True)) as database:
        return database.execute(
            "SELECT EXISTS (SELECT * FROM partial) AND NOT EXISTS (SELECT * FROM due_window)"
        ).fetchone()[0]


def fill(folder, library, dump, sampled):
    """Downsampled profiles, dumps, counters with in-use values, the sampler's reports, a deletion, prepared sums and
    symbols."""
    with Daemon(folder, "--keep-detail=1h", "--snapshot-interval=0") as daemon:
        for minute in (1, 2):
            store(daemon, dump(minute), **envelope("summed", f"old/{minute}", minute))
        wait_until(lambda: daemon.json("top", "--service=summed")["selection"]["coarse"], "the downsampling")
    with Daemon(folder, "--snapshot-interval=0") as daemon:
        assert request(daemon, symbol_file(library)).error is None
        for step in range(1, REPORTS + 1):
            store(daemon, dump(step), **envelope("shop", f"web/{step}", step, version=str(step % 2)))
            store(daemon, growing(step), **envelope("api", "api/1", step), sequence=step, interval_ms=MINUTE_MS)
        assert all(request(daemon, report).error is None for report in sampled)
        for step in range(1, 5):
            store(daemon, growing(step), **envelope("trimmed", "trimmed/1", step), sequence=step)
        assert request(daemon, deletion("trimmed", 3)).answer["deleted"] == 2
        wait_until(lambda: has_finished_upkeep(daemon), "the compaction")
        assert daemon.total("alloc_bytes", "--service=shop") == sum(raw.total(dump(i + 1)) for i in range(REPORTS))
        assert daemon.total("inuse_bytes", "--service=api") == 1000 * REPORTS + 50
        assert daemon.total("alloc_bytes", "--service=trimmed") == 2000
        assert daemon.total("inuse_bytes", "--service=sampled", "--profile=peak") == 8192 << 10
    return daemon


def questions_for_the_store(dump, sampled):
    half = str((START_MS + REPORTS // 2 * MINUTE_MS) // 1000)
    return [
        wire.query("services"),
        wire.query("labels", service="shop"),
        wire.query("top", service="shop", by="line", where="version=1"),
        wire.query("export", service="shop", format="yaml"),
        wire.query("export", service="summed", format="folded"),
        wire.query("export", service="api", format="folded", since=half),
        wire.query("export", service="api", format="folded", metric="alloc_bytes", until=half),
        wire.query("export", service="trimmed", format="folded", metric="alloc_bytes"),
        *questions_about_the_samplers(),
        sampled[0],
        wire.upload(dump(1), **envelope("shop", "web/1", 1, version="1")),
        wire.upload(dump(1000), **envelope("shop", "web/new", 3, version="1")),
        wire.upload(growing(REPORTS + 1), **envelope("api", "api/1", REPORTS + 1), sequence=REPORTS + 1),
        wire.query("export", service="shop", format="folded"),
        wire.query("export", service="api", format="folded", metric="alloc_bytes"),
    ]


def conversation(library, dump, sampled):
    two, about = dump(1) + dump(2), envelope("shop", "web/1", 0, version="1")
    return [
        wire.begin_upload(**about) + wire.chunk(two[:10]) + wire.chunk(two[10:]) + wire.end(),
        wire.query("held", **{"build-id": raw.BUILD_ID.hex()}),
        symbol_file(library),
        wire.upload(two, **about),
        wire.upload(growing(1), **envelope("api", "api/1", 0), sequence=1, interval_ms=MINUTE_MS),
        wire.query("top", service="shop"),
        wire.query("units", **{"build-id": raw.BUILD_ID.hex()}),
        wire.query("export", service="shop", format="folded"),
        *sampled,
        *questions_about_the_samplers(),
        deletion("api", 1),
        wire.query("top", service="api"),
        wire.query("top", since="never"),
        wire.upload(two[:-8], **envelope("shop", "web/2", 1)),
    ]


def record(daemon, requests, path):
    requests = [wire.hello(), *requests]
    pairs = zip(requests, converse(daemon, requests))
    exchange = [{"sent": sent.hex(), "received": received.hex()} for sent, received in pairs]
    path.write_text(json.dumps(exchange, indent=1) + "\n")


def main(scratch):
    release = RELEASES / run(MEMPROFD, "--version").stdout.split()[1]
    release.mkdir(parents=True, exist_ok=True)
    library, leaf, caller = build_library(scratch)

    def dump(step):
        cold = raw.Site((leaf, caller), count=2, size=100 * step, lifetime=600_000, lifetime_density=1)
        return raw.dump(cold, raw.Site((caller,), size=7, lifetime=1, lifetime_density=5000))

    sampled = sampler_reports(leaf, caller)
    daemon = fill(scratch / "filled", library, dump, sampled)
    anonymous = ("--sort=name", "--owner=0", "--group=0", "--numeric-owner", "--mtime=@0")
    run("tar", "-czf", release / "store.tar.gz", *anonymous, "-C", daemon.folder, daemon.state.name)
    with daemon:
        record(daemon, questions_for_the_store(dump, sampled), release / "store.json")
    with Daemon(scratch / "empty") as daemon:
        record(daemon, conversation(library, dump, sampled), release / "protocol.json")
    print(f"Recorded {release}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="memprofd-") as folder:
        main(Path(folder))
