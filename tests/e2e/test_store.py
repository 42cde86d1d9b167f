"""What must not jam the store, and its upgrade. tests/unit/test_store_*.c have the arithmetic."""

import json
import random
import re
import shutil
import signal
import subprocess
import time

import pytest
from harness import pods, wire
from harness.operate import NO_SNAPSHOTS, client, reload, request, status, store
from harness.product import LONG, Daemon, environment, run, wait_until
from harness.programs import PROGRAMS, build
from harness.releases import RELEASES, converse, meaning, without_additions

HOUR_MS = 60 * pods.MINUTE_MS


def now_ms():
    return int(time.time() * 1000)


class OnSmallDisk(Daemon):
    """Its state folder is a file system of its own, which only it sees."""

    @property
    def argv(self):
        self.state.mkdir(exist_ok=True)
        script = 'mount -t tmpfs -o size=48m none "$0" && exec "$@"'
        return ["unshare", "--map-root-user", "--mount", "sh", "-c", script, str(self.state), *super().argv]


def fill_the_disk(daemon):
    """With reports from two days ago, then with another file, and then with as many more reports as still fit."""
    pods.send(daemon, pods.reports(400, range(2), now_ms() - 49 * HOUR_MS))
    run("dd", "if=/dev/zero", f"of=/proc/{daemon.pid}/root{daemon.state}/filler", "bs=64k", status=1)
    with client(daemon) as sender:
        uploads = pods.reports(100_000, [0], now_ms() - 48 * HOUR_MS, first_pod=1000)
        refusal = next(error for upload in uploads if (error := sender.ask(upload).error))
    assert "disk is full" in refusal.message


@pytest.mark.parametrize("remedy", ["delete", "retention = 1d", "max-store-size = 512KiB"])
def test_a_full_disk_can_be_cleared(tmp_path_factory, remedy):
    folder = tmp_path_factory.mktemp("full")
    (folder / "conf").write_text("")
    with OnSmallDisk(folder, "--config", folder / "conf", *NO_SNAPSHOTS) as daemon:
        fill_the_disk(daemon)
        before = status(daemon)["store"]["profiles"]
        if remedy == "delete":
            assert daemon.json("delete", "--yes", "--service", "shop")["deleted"] == before
        else:
            (folder / "conf").write_text(remedy)
            reload(daemon)
        wait_until(lambda: status(daemon)["store"]["profiles"] < before * 0.8, "profiles to go")
        wait_until(lambda: not request(daemon, pods.report(1, 0, now_ms(), service="new")).error, "room for an upload")
        assert daemon.total("inuse_bytes", "--service", "new") == pods.in_use(1, 0)
        assert daemon.json("verify")["problems"] == []


def test_a_delete_shows_at_once_and_whole_while_uploads_go_on(start_daemon):
    count, start_ms = 600, now_ms() - 3 * pods.MINUTE_MS
    daemon = start_daemon(*NO_SNAPSHOTS)
    pods.send(daemon, pods.reports(count, range(2), start_ms))
    left = sum(pods.allocated(pod, 1) for pod in range(1, count, 4))
    assert daemon.json("delete", "--yes", "--where", "zone!=z1")["deleted"] == 2 * count * 3 // 4

    def is_purged():
        assert request(daemon, pods.report(0, 0, now_ms(), service="other")).error is None
        assert request(daemon, wire.query("top", service="shop", metric="alloc_bytes")).answer["total"] == left
        return status(daemon)["store"]["series"] == count // 4 + 1

    daemon.kill()
    daemon.start()
    wait_until(is_purged, "the purge")
    assert daemon.json("verify")["problems"] == []


def test_max_series_counts_only_the_active(start_daemon):
    daemon = start_daemon("--max-series", 3, *NO_SNAPSHOTS)
    for pod in range(10):
        assert request(daemon, pods.report(pod, 0, now_ms() - HOUR_MS)).error is None
    causes = [request(daemon, pods.report(pod, 0, now_ms())).cause for pod in range(10, 14)]
    assert causes == [None, None, None, "LIMIT"]
    assert {key: status(daemon)["store"][key] for key in ("series", "active_series")} == {
        "series": 13,
        "active_series": 3,
    }
    store(daemon, b"", process="host-10/1", exiting=True)
    daemon.ctl("delete", "--yes", "--where", "pod=pod-11")
    assert [request(daemon, pods.report(pod, 0, now_ms())).cause for pod in range(13, 16)] == [None, None, "LIMIT"]


def test_focus_works_on_more_groups_than_can_be_summed_one_by_one(start_daemon):
    daemon = start_daemon(*NO_SNAPSHOTS)
    pods.send(daemon, pods.reports(1100, [0], now_ms() - pods.MINUTE_MS))
    leaf = daemon.json("top", "--where", "pod=pod-15")["rows"][0]
    focus = ("--focus", f"^{re.escape(leaf['name'])}$")
    rows = daemon.json("top", "--by", "label:pod", "--limit", 0, *focus)["rows"]
    assert {row["name"]: row["flat"] for row in rows}["pod-15"] == leaf["cum"]
    assert sum(row["flat"] for row in rows) == daemon.json("top", *focus)["matched"]


def test_the_upgrade_survives_a_kill_at_any_write(daemon):
    exchange = json.loads((RELEASES / "0.1.0" / "store.json").read_text())
    then = [meaning(bytes.fromhex(step["received"])) for step in exchange]
    killer = build("kill_at_call.so", "gcc", "-shared", "-fPIC", PROGRAMS / "kill_at_call.c")

    def upgrade(fatal_call):
        daemon.stop()
        shutil.rmtree(daemon.state)
        run("tar", "-xzf", RELEASES / "0.1.0" / "store.tar.gz", "--no-same-owner", "-C", daemon.folder)
        calls = {"KILL_CALLS": "pwrite64 ftruncate64 fdatasync fsync unlink", "KILL_AT": str(fatal_call)}
        ready = daemon.log.count("msg=ready")
        env = environment({"LD_PRELOAD": str(killer), **calls})
        with open(daemon.folder / "log", "ab") as log, subprocess.Popen(daemon.argv, stderr=log, env=env) as process:
            wait_until(lambda: process.poll() is not None or daemon.log.count("msg=ready") > ready, "the upgrade")
            process.send_signal(signal.SIGKILL if fatal_call else signal.SIGTERM)

    upgrade(0)
    calls = range(1, int(re.findall(r"calls=(\d+)", daemon.log)[-1]) + 1)
    for fatal_call in calls if LONG else random.Random(1).sample(calls, 4):
        upgrade(fatal_call)
        daemon.start()
        now = [meaning(reply) for reply in converse(daemon, [bytes.fromhex(step["sent"]) for step in exchange])]
        assert without_additions(now, then) == then, f"killed at call {fatal_call}"
        assert daemon.json("verify")["problems"] == []
