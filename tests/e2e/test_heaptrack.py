"""heaptrack's files, against heaptrack_print and a program whose heap is known."""

import gzip
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import heaptrack
from harness.product import MEMPROFCTL, ctl, environment, run, wait_until
from harness.programs import PROGRAMS, build
from harness.web import LISTEN, Server

# main() takes 64 bytes at 0 ms and keeps them. At 100 ms it takes 1,000 more, which it frees at 300 ms.
BY_HAND = b"""\
v 10400 3
X ./shop --say two
lines
I 1000 100
s 4 shop
s 4 main
s 6 shop.c
s 4 fill
i 1180 1 2 3 8
i 1190 1 4 3 14 2 3 9
t 1 0
t 2 0
a 40 1
a 3e8 2
+ 0
c 64
R 10
+ 1
c 12c
- 1
c 190
"""
LAST = ["--profile", "last"]


@pytest.fixture(scope="module")
def tides():
    return heaptrack.record(build("tides", "g++", "-O2", "-g", PROGRAMS / "tides.cpp"))


def merged(*args, **options):
    lines = ctl("merge", "--format", "folded", "-o", "-", *args, **options).stdout.splitlines()
    return {stack: int(value) for stack, _, value in (line.rpartition(" ") for line in lines)}


def under(function, stacks):
    return sum(value for stack, value in stacks.items() if function in stack.split(";"))


def test_totals_equal_heaptrack_prints(daemon, tmp_path):
    script = "import json; [json.loads(json.dumps(list(range(n)))) for n in range(300)]"
    file = heaptrack.record(Path("/usr/bin/python3"), "-c", script, env={"PYTHONMALLOC": "malloc"})
    daemon.push(file)
    for expected, metric, query, merge in [
        (heaptrack.printed_total(file, "allocations", tmp_path), "alloc_objects", [], []),
        (heaptrack.printed_allocated_bytes(file, tmp_path), "alloc_bytes", [], []),
        (heaptrack.printed_total(file, "leaked", tmp_path), "inuse_bytes", LAST, []),
        (heaptrack.printed_total(file, "peak", tmp_path), "inuse_bytes", ["--profile", "peak"], ["--peak"]),
    ]:
        stacks = daemon.folded("--metric", metric, *query)
        assert 0 < expected == sum(stacks.values()) and stacks == merged("--metric", metric, *merge, file)


def test_a_run_has_its_end_its_peak_lifetimes_and_a_time_line(daemon, tides):
    daemon.push(tides)
    left, peak = daemon.folded(*LAST), daemon.folded("--profile", "peak", "--skip-std")
    assert (under("leak()", left), under("spike()", left)) == (1_000_000, 0)
    assert [value for stack, value in peak.items() if stack.endswith(("main;spike()", "leak();take"))] == [1e6, 4e6]
    assert under("churn()", daemon.folded("--metric", "alloc_bytes")) == 10_000 * 24
    rows = {row["name"]: row for row in daemon.json("top", "--metric", "mean_lifetime", "-n", 0)["rows"]}
    assert rows["leak()"]["cum"] >= 200 > rows["churn()"]["cum"]
    assert (rows["take"]["file"], rows["take"]["line"]) == (str(PROGRAMS / "tides.cpp"), 9)

    (process,) = daemon.json("processes")["processes"]
    assert (process["state"], process["pid"]) == ("exited", 4711) and process["command"].endswith("tides")
    (line,) = daemon.json("series", "--metric", "alloc_objects", "--step", "10ms", "--focus", "churn")["series"]
    assert len(line["points"]) > 5 and sum(point["value"] for point in line["points"]) == 10_000


@pytest.mark.threads
def test_values_worked_out_by_hand(daemon, tmp_path):
    (tmp_path / "run").write_bytes(BY_HAND)
    daemon.push("--time", "2026-01-01T00:00:00.400Z", tmp_path / "run")
    for read in (daemon.folded, lambda *flags: merged(*flags, tmp_path / "run")):
        assert read("--metric", "alloc_bytes") == {"main": 64, "main;fill": 1000}
        assert read("--metric", "mean_lifetime") == {"main": 400, "main;fill": 200}
    assert daemon.folded(*LAST) == merged(tmp_path / "run") == {"main": 64}
    assert daemon.folded("--profile", "peak") == merged("--peak", tmp_path / "run") == {"main": 64, "main;fill": 1000}


def test_a_file_counts_once_however_it_is_packed_or_sent(daemon, tides, tmp_path):
    plain = run("zstd", "-dc", tides, text=False).stdout
    forms = {"as.zst": tides.read_bytes(), "as.gz": gzip.compress(plain), "plain": plain}
    for name, content in forms.items():
        (tmp_path / name).write_bytes(content)
        daemon.push(tmp_path / name)
        daemon.ctl("push", "--service", "shop", "-", input=content, text=False)
    assert under("churn()", daemon.folded("--metric", "alloc_objects")) == 10_000
    result = ctl("merge", "--format", "folded", "--metric", "alloc_objects", "-o", "-", *map(tmp_path.joinpath, forms))
    assert "churn();take 10000\n" in result.stdout and "process" not in result.stderr
    assert merged("-", input=BY_HAND.decode().replace("\n", "\r\n")) == {"main": 64}


def test_watch_and_a_plain_upload(start_daemon, tides, tmp_path):
    server = Server(start_daemon(*LISTEN))
    assert server.post("/api/v1/upload/dumps?service=posted", tides.read_bytes()).status == 200
    (tmp_path / "folder").mkdir()
    copy = Path(shutil.copy(tides, tmp_path / "folder"))
    watch = [MEMPROFCTL, "--socket", server.daemon.socket, "watch", "--service", "watched", "--delete", copy.parent]
    with subprocess.Popen(watch, env=environment()) as watcher:
        try:
            wait_until(lambda: not copy.exists(), "the file to be sent")
        finally:
            watcher.terminate()
    for service in ("posted", "watched"):
        assert server.daemon.folded("--service", service, *LAST) == merged(tides)


def test_a_cut_file_is_merged_but_not_pushed(daemon, tmp_path):
    for content in (BY_HAND[:-8], gzip.compress(BY_HAND[:-10])[:-4]):
        (tmp_path / "cut").write_bytes(content)
        assert "cut off or still being written" in daemon.ctl("push", tmp_path / "cut", status=1).stderr
        result = ctl("merge", "--format", "folded", "-o", "-", tmp_path / "cut")
        assert "main;fill 1000" in result.stdout and "cut off" in result.stderr
    assert daemon.json("profiles")["profiles"] == []


def test_damage_is_named_and_nothing_is_stored(daemon, tmp_path):
    for tail, cause in [
        (b"+ 7\n", f"no kind of allocation that exists (at offset {len(BY_HAND)})"),
        (b"- 1\n", "more is released than was allocated"),
        (b"t 9 0\n", "the address 9 does not exist"),
        (b"x 4 shop\n", "heaptrack --interpret"),
        (BY_HAND, "a second recording starts here"),
    ]:
        (tmp_path / "bad").write_bytes(BY_HAND + tail)
        assert cause in daemon.ctl("push", tmp_path / "bad", status=1).stderr
        assert cause in ctl("merge", "--format", "folded", "-o", "-", tmp_path / "bad", status=1).stderr
    (tmp_path / "bad").write_bytes(BY_HAND.replace(b"10400 3", b"20000 9"))
    assert "heaptrack's format 9" in daemon.ctl("push", tmp_path / "bad", status=1).stderr
    assert daemon.json("profiles")["profiles"] == []
    assert "--peak needs" in ctl("merge", "--peak", "--format", "folded", "-o", "-", __file__, status=1).stderr


def test_events_do_not_count_against_the_size_limit(tmp_path):
    (tmp_path / "long").write_bytes(gzip.compress(BY_HAND + b"+ 1\n- 1\n" * 1_000_000, 1))
    stacks = merged("--max-dump-size", "64K", "--metric", "alloc_objects", tmp_path / "long")
    assert stacks == {"main": 1, "main;fill": 1_000_001}


def test_stacks_that_share_callers_are_each_cut_at_their_own_depth(tmp_path):
    """fill() recurses under main(), and takes 64 bytes at each of these depths."""
    depths = [1030, 3, 1024, 1025, 1000, 2]
    lines = [b"t 1 0"] + [b"t 2 %x" % parent for parent in range(1, max(depths))]
    lines += [b"a 40 %x\n+ %x" % (depth, kind) for kind, depth in enumerate(depths)]
    head = b"v 10400 3\ns 4 main\ns 4 fill\ni 10 0 1\ni 20 0 2\n"
    (tmp_path / "deep").write_bytes(head + b"\n".join(lines) + b"\n")
    expected = {"main" + ";fill" * (depth - 1): 64 for depth in depths if depth <= 1024}
    assert merged(tmp_path / "deep") == {**expected, "[outer frames cut]" + ";fill" * 1023: 128}
