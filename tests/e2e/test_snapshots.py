"""Scheduled snapshots."""

import gzip
import hashlib
import shutil
import time

import pytest
from harness.allocators import agent_environment, finish, holding, plain_host
from harness.operate import reload, small_dump, status, store, wait_for_log, wait_for_snapshots
from harness.product import wait_until
from harness.programs import build_memprof, run_memprof
from harness.web import LISTEN, Server

pytestmark = pytest.mark.threads
OFTEN = ("--snapshot-interval", "20ms", "--log-level", "debug")


def manifests(daemon, format="pprof"):
    return [entry for entry in daemon.json("snapshots")["snapshots"] if entry["format"] == format]


def identity(path):
    return path.stat().st_ino, path.stat().st_mtime_ns


@pytest.fixture
def program():
    return build_memprof("ledger.cpp")


def test_it_equals_the_export_and_is_redone_when_symbols_arrive(start_daemon, program, tmp_path):
    daemon = start_daemon(*OFTEN)
    store(daemon, run_memprof(program, tmp_path).read_bytes())
    wait_for_snapshots(daemon)
    added = daemon.json("symbols", "add", program)
    wait_for_snapshots(daemon)
    content = (daemon.snapshots / "shop.memprof").read_bytes()
    assert content == daemon.export()
    assert (daemon.snapshots / "shop.pb.gz").read_bytes() == daemon.export("--format", "pprof")
    (named,) = manifests(daemon, "memprof")
    assert (named["latest"], named["profiles"], named["size"]) == (True, 1, len(content))
    assert named["sha256"] == hashlib.sha256(content).hexdigest() and named["first_time"] == named["last_time"]
    assert any(build_id in str(added) for build_id in named["build_ids"])
    assert named["share_left_out"] < 0.5 and not daemon.json("snapshots")["held_back"]


def test_symbols_that_appear_in_the_search_path_are_noticed(start_daemon, program, tmp_path):
    (tmp_path / "debug").mkdir()
    daemon = start_daemon(*OFTEN, "--symbol-path", tmp_path / "debug")
    store(daemon, run_memprof(program, tmp_path).read_bytes())
    wait_until(lambda: manifests(daemon))
    shutil.copy(program, tmp_path / "copy")
    (tmp_path / "copy").rename(tmp_path / "debug" / program.name)
    wait_until(lambda: manifests(daemon, "memprof"))


def test_an_unchanged_one_is_left_untouched_and_a_removed_one_comes_back(start_daemon):
    daemon = start_daemon(*OFTEN)
    store(daemon, small_dump())
    wait_for_snapshots(daemon)
    path = daemon.snapshots / "shop.pb.gz"
    before = identity(path)
    store(daemon, small_dump(), service="other")
    wait_for_snapshots(daemon)
    assert "snapshot unchanged" not in daemon.log
    daemon.restart()
    wait_for_snapshots(daemon)
    assert identity(path) == before and status(daemon)["snapshots"]["written"] == 0
    path.unlink()
    reload(daemon)
    wait_for_snapshots(daemon)
    assert identity(path) == before and len(manifests(daemon)) == 2


def test_the_last_few_are_kept_and_can_be_downloaded(start_daemon, tmp_path):
    daemon = start_daemon(*OFTEN, "--snapshot-keep", 2)
    exports = []
    for size in (1, 2, 4):
        store(daemon, small_dump(size))
        wait_for_snapshots(daemon)
        exports.append(daemon.export("--format", "pprof"))
    names = ["000003.pb.gz", "000002.pb.gz"]
    assert [(entry["name"], entry["profiles"]) for entry in manifests(daemon)] == list(zip(names, (3, 2)))
    kept = {path.name for path in (daemon.snapshots / "history" / "shop").iterdir() if "memprof" not in path.name}
    assert kept == {name + suffix for name in names for suffix in ("", ".json")}
    assert "000003.pb.gz" in daemon.ctl("snapshots").stdout

    def download(*flags, **options):
        return daemon.ctl("snapshots", "--service", "shop", *flags, "-o", "-", text=False, **options)

    assert download("--format", "pprof").stdout == exports[2]
    assert download("--name", names[1]).stdout == exports[1]
    assert b"has no" in download("--name", "../../shop.pb.gz", status=1).stderr
    assert "service" in daemon.ctl("snapshots", "--service", "../history", status=2).stderr


def test_the_latest_is_the_one_that_builds_read(start_daemon):
    daemon = start_daemon(*OFTEN)
    for size in (1, 2):
        store(daemon, small_dump(size))
        wait_for_snapshots(daemon)
    daemon.stop()
    older, latest = daemon.snapshots / "history/shop/000001.pb.gz", daemon.snapshots / "shop.pb.gz"
    latest.unlink()
    shutil.copy(older, latest)
    daemon.flags = ["--snapshot-interval", "0"]
    daemon.start()
    assert [(entry["latest"], entry["unpublished"]) for entry in manifests(daemon)] == [(False, True), (True, False)]
    assert "not published" in daemon.ctl("snapshots").stdout
    download = daemon.ctl("snapshots", "--service", "shop", "--format", "pprof", "-o", "-", text=False)
    assert download.stdout == older.read_bytes()


def test_where_keeps_canaries_out(start_daemon):
    daemon = start_daemon(*OFTEN, "--snapshot-where", "track!=canary")
    canary = [{"key": "track", "value": "canary"}]
    store(daemon, small_dump(1))
    store(daemon, small_dump(2), labels=canary)
    store(daemon, small_dump(2), labels=canary, service="all-canary")
    wait_for_snapshots(daemon)
    assert [(entry["service"], entry["bytes_total"]) for entry in manifests(daemon)] == [("shop", 1)]


def test_it_is_redone_when_a_profile_leaves_the_window(start_daemon):
    daemon = start_daemon(*OFTEN, "--snapshot-window", "1h")
    store(daemon, small_dump(1))
    store(daemon, small_dump(2), time_ms=int((time.time() - 3600 + 2) * 1000))
    store(daemon, small_dump(4), time_ms=int((time.time() - 7200) * 1000))
    wait_until(lambda: manifests(daemon))
    wait_until(lambda: manifests(daemon)[0]["bytes_total"] == 1)
    assert {entry["bytes_total"] for entry in manifests(daemon)} <= {1, 3}


def test_there_is_no_memprof_snapshot_without_memprof_data(start_daemon):
    daemon = start_daemon(*OFTEN)
    header = b"heap profile: 1: 8 [1: 8] @ heapprofile\n"
    store(daemon, header + b"1: 8 [1: 8] @ 0x1010\n\nMAPPED_LIBRARIES:\n1000-2000 r-xp 00000000 00:00 1 /shop\n")
    wait_for_snapshots(daemon)
    assert {path.name for path in daemon.snapshots.iterdir()} == {"history", "shop.pb.gz"}
    assert status(daemon)["snapshots"]["failures"] == 0


def test_the_hook_gets_each_new_snapshot_without_a_shell(start_daemon, tmp_path):
    cache = tmp_path / "build cache"
    cache.mkdir()
    daemon = start_daemon(*OFTEN, "--snapshot-hook", f"cp --backup=numbered -t '{cache}'")
    service = "a b;$(c)"
    store(daemon, small_dump(), service=service)
    wait_for_snapshots(daemon)
    reload(daemon)
    wait_for_snapshots(daemon)
    assert {path.name for path in cache.iterdir()} == {f"{service}.pb.gz"}
    assert (cache / f"{service}.pb.gz").read_bytes() == daemon.export("--format", "pprof")


@pytest.mark.parametrize(
    "hook, timeout, message",
    [("false", "1m", "status 1"), ("/no/such", "1m", "cannot run"), ("tail -n0 -f", "50ms", "snapshot-hook-timeout")],
)
def test_a_failed_hook_is_logged_and_harms_nothing(start_daemon, hook, timeout, message):
    daemon = start_daemon(*OFTEN, "--snapshot-hook", hook, "--snapshot-hook-timeout", timeout)
    store(daemon, small_dump())
    wait_for_log(daemon, message, 2)
    wait_until(lambda: status(daemon)["snapshots"]["hook_failures"] >= 2)
    assert len(manifests(daemon)) == 1


@pytest.mark.parametrize("restarts", [False, True])
def test_a_failed_hook_is_run_again_until_it_succeeds(start_daemon, tmp_path, restarts):
    cache = tmp_path / "cache"
    daemon = start_daemon(*OFTEN, "--snapshot-hook", f"cp --backup=numbered -t {cache}")
    store(daemon, small_dump())
    wait_for_log(daemon, "snapshot hook failed")
    if restarts:
        daemon.stop()
    cache.mkdir()
    if restarts:
        daemon.start()
    wait_for_snapshots(daemon)
    daemon.restart()
    wait_for_snapshots(daemon)
    assert [path.name for path in cache.iterdir()] == ["shop.pb.gz"]


@pytest.mark.parametrize("libc", [(), ("--symbol-path", "/usr/lib/debug")])
def test_none_is_published_without_the_programs_own_code(start_daemon, program, tmp_path, libc):
    server = Server(daemon := start_daemon(*OFTEN, *LISTEN, *libc))
    store(daemon, run_memprof(program, tmp_path).read_bytes())
    wait_for_log(daemon, "snapshot held back")
    (held,) = wait_until(lambda: daemon.json("snapshots")["held_back"])
    assert (held["service"], held["format"], held["reason"]) == ("shop", "memprof", "no_own_code")
    assert not (daemon.snapshots / "shop.memprof").exists()
    for command in ("status", "snapshots"):
        assert "held back: it would have nothing of the program's own code" in daemon.ctl(command).stdout
    assert b'memprofd_snapshots_held_back{reason="no_own_code"} 1\n' in server.get("/metrics").body
    report = daemon.json("export", "-o", tmp_path / "export")
    assert report["bytes_left_out"] == report["bytes_total"] and bool(report["stacks"]) == bool(libc)


def test_a_good_one_stays_when_the_services_processes_exit(start_daemon, tmp_path):
    daemon = start_daemon(*OFTEN)
    env = agent_environment("jemalloc", daemon.socket, interval="100ms") | {
        "MALLOC_CONF": "prof:true,lg_prof_sample:24"
    }
    path = daemon.snapshots / "shop.pb.gz"
    with holding(plain_host(), f"keep 1 {1 << 30} hold drop", env, tmp_path) as host:
        wait_until(lambda: b"keep_objects" in gzip.decompress(path.read_bytes()), "a snapshot with names")
        finish(host)
    wait_for_snapshots(daemon)
    assert [held["reason"] for held in status(daemon)["snapshots"]["held_back"]] == ["empty"]
    assert b"keep_objects" in gzip.decompress(path.read_bytes())


def test_a_damaged_one_is_not_served_and_is_made_anew(start_daemon):
    daemon = start_daemon(*OFTEN)
    store(daemon, small_dump())
    wait_for_snapshots(daemon)
    path = daemon.snapshots / "history/shop/000001.pb.gz"
    good = path.read_bytes()
    path.write_bytes(good[:-1] + bytes([good[-1] ^ 1]))
    download = ("snapshots", "--service", "shop", "--format", "pprof", "-o", "-")
    refused = daemon.ctl(*download, status=1)
    assert "does not match the checksum" in refused.stderr and refused.stdout == ""
    reload(daemon)
    wait_for_snapshots(daemon)
    assert daemon.ctl(*download, text=False).stdout == good == (daemon.snapshots / "shop.pb.gz").read_bytes()


def test_an_unreadable_history_hides_no_other(start_daemon):
    daemon = start_daemon(*OFTEN)
    store(daemon, small_dump())
    wait_for_snapshots(daemon)
    (daemon.snapshots / "history/broken").symlink_to("broken")
    answer = daemon.json("snapshots")
    assert [entry["service"] for entry in answer["snapshots"]] == ["shop"] and "history/broken" in answer["warnings"][0]
