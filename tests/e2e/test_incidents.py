"""What someone on call asks, about real processes: what was killed, where the memory went, and what leaks."""

import os
import re
import signal
from pathlib import Path

import pytest
from harness.allocators import agent_environment, holding, plain_host
from harness.cgroups import Cgroup
from harness.guides import follow
from harness.incidents import HOST, line_in_shop, shop
from harness.operate import frozen, proc_figure, wait_until_idle
from harness.product import run, wait_until
from harness.sampler import MIB, leaves, preloaded, stock
from harness.servers import children, expose, nginx, public_folder, redis_server, serving
from harness.web import LISTEN, Server

LIMIT = 512 * MIB


@pytest.fixture
def cgroup(request, tmp_path):
    return Cgroup(tmp_path / "cgroup", LIMIT, getattr(request, "param", 2))


@pytest.fixture
def daemon(start_daemon, cgroup):
    return start_daemon(*LISTEN, env=cgroup.env)


def about(mib, within=0.05):
    return pytest.approx(mib * MIB, rel=within)


def pss(*pids):
    return sum(proc_figure(Path(f"/proc/{pid}/smaps_rollup"), "Pss") * 1024 for pid in pids)


def metric(daemon, name):
    text = Server(daemon).get("/metrics").body.decode()
    return [float(value) for value in re.findall(rf'^memprofd_service_{name}{{service="shop"}} (.*)', text, re.M)]


@pytest.mark.parametrize("cgroup", [1, 2], indirect=True)
def test_a_process_that_is_killed_in_its_first_minute_leaves_its_heap(daemon, cgroup):
    with shop(daemon) as victim:
        victim.do("cache 8")
        victim.wait_for("running")
        with frozen(daemon):  # so that no report falls into it
            victim.do("upload 400")
            cgroup.kill_for_memory(victim.process)
        row = victim.wait_for("vanished")
    assert (row["out_of_memory"], row["exited"], row["limit_bytes"]) == (True, False, LIMIT)
    assert row["resident_bytes"] == about(410, 0.12) and row["totals"]["inuse_bytes"] == about(408)
    assert (row["host"], row["pid"], row["parent_pid"]) == (HOST, victim.process.pid, os.getpid())
    worst = daemon.json("top", *victim.flags, "--profile", "last", "--by", "line")["rows"][0]
    assert (worst["name"], worst["line"], worst["flat"]) == ("read_upload", line_in_shop("&upload, m"), about(400))
    assert daemon.json("diff", *victim.flags, "--profile", "last", "--base-profile", "first")["change"] == about(400)
    memory = daemon.json("memory", *victim.flags)
    assert (memory["dominant"], memory["resident_bytes"]) == ("heap", row["resident_bytes"])
    (series,) = daemon.json("series")["series"]
    assert max(point["max"] for point in series["points"]) == about(408)
    (service,) = daemon.json("services")["services"]
    assert (service["running"], service["vanished"], service["out_of_memory"]) == (0, 1, 1)
    wait_until(lambda: metric(daemon, "out_of_memory_total") == [1], "the kill in the metrics")
    assert [metric(daemon, name) for name in ("vanished_total", "processes", "inuse_bytes")] == [[1], [0], [0]]
    follow("explain-a-kill.md", daemon.folder, daemon.socket, {"web-7/4711": victim.name})


def test_a_killed_process_has_its_own_size_after_the_exec_of_a_larger_one(daemon):
    larger = "import os, sys; ballast = bytes(range(256)) * 2**19; os.execv(sys.argv[1], sys.argv[1:])"
    with frozen(daemon):
        command = ("/usr/bin/python3", "-c", larger, stock("known.c"), "spike", "killed")
        run(*command, env=preloaded(daemon.socket), status=-signal.SIGKILL)
    (row,) = wait_until(lambda: daemon.json("processes", "--state", "vanished")["processes"])
    assert row["resident_bytes"] == about(64, 0.12)


def test_a_death_that_the_cgroup_did_not_count_is_no_kill_for_memory(daemon):
    with shop(daemon) as killed, shop(daemon) as orderly:
        killed.do("cache 20")
        orderly.do("cache 20")
        killed.process.kill()
        orderly.exit()
        assert not killed.wait_for("vanished")["out_of_memory"]
    assert [row["pid"] for row in daemon.json("processes", "--state", "exited")["processes"]] == [orderly.process.pid]
    assert "no selected process is in the state running" in daemon.ctl("processes", "--state", "running").stderr
    assert daemon.json("top", *killed.flags, "--profile", "last")["total"] == about(20)


def test_what_has_ended_is_shown_by_what_it_allocated(daemon):
    with shop(daemon, sample_bytes=1) as ended:
        ended.do("upload 3", "release")
        ended.exit()
    answer = daemon.json("top")
    assert (answer["metric"], answer["rows"][0]["name"], answer["rows"][0]["flat"]) == (
        "alloc_bytes",
        "read_upload",
        3 * MIB,
    )
    assert "flat_error" not in answer["rows"][0], "every allocation was counted"
    assert "--profile peak" in answer["warnings"][0]
    assert "main;read_upload 3145728" in daemon.export("--format", "folded").decode()
    explicit = daemon.json("top", "--metric", "inuse_bytes")
    assert explicit["total"] == 0 and "have ended" in explicit["warnings"][0]


def test_a_spike_between_two_reports_has_its_stacks_and_its_height(daemon):
    with shop(daemon) as server:
        with frozen(daemon):
            server.do("cache 8", "upload 400", "release")
        wait_until(lambda: server.wait_for()["totals"]["alloc_bytes"] > 400 * MIB, "a report after the spike")
        row = server.wait_for()
        assert row["totals"]["inuse_bytes"] < 20 * MIB
        assert row["peak_inuse_bytes"] == about(408, 0.12) and row["peak_resident_bytes"] == about(410, 0.12)
        worst = daemon.json("top", "--profile", "peak")["rows"][0]
        assert (worst["name"], worst["flat"]) == ("read_upload", about(400, 0.12))
        assert daemon.json("diff", "--profile", "last", "--base-profile", "peak")["change"] == about(-400, 0.12)
        for name in ("inuse_bytes", "resident_bytes"):
            (series,) = daemon.json("series", "--step", "1h", "--metric", name)["series"]
            highest = max(series["points"], key=lambda point: point["max"])
            assert highest["max"] == about(408, 0.12) and series["points"][-1]["value"] < 300 * MIB


def test_fragmentation_is_named_and_the_parts_add_up(daemon):
    with shop(daemon) as server:
        with frozen(daemon):
            server.do("report 200")

        def fragmented():
            answer = daemon.json("memory")
            return answer["dominant"] == "allocator" and answer["resident_bytes"] > 200 * MIB and answer

        answer = wait_until(fragmented, "a report after the objects were freed")
        wait_until_idle(daemon)
        parts = answer["parts"]
        assert sum(parts.values()) == answer["resident_bytes"] == pytest.approx(pss(server.process.pid), rel=0.02)
        assert parts["allocator"] + parts["heap"] == about(212) and parts["heap"] < 22 * MIB
        assert answer["unknown"] == []
        assert "fragmentation" in answer["explanation"] and answer["limit_bytes"] == LIMIT
        # n samples of 512 KiB each have a standard error of the square root of n.
        peak = daemon.json("top", "--profile", "peak")
        assert peak["total_error"] == pytest.approx((peak["total"] * 512 * 1024) ** 0.5, rel=0.02)
        assert abs(peak["total"] - 208 * MIB) < 5 * peak["total_error"] + 20 * MIB
        (fullest,) = daemon.json("processes", "--sort", "limit")["processes"]
        assert fullest["limit_ratio"] == pytest.approx(answer["resident_bytes"] / LIMIT, rel=0.02)
        wait_until(lambda: metric(daemon, "limit_ratio") == [pytest.approx(fullest["limit_ratio"], rel=0.02)])
        follow("explain-fragmentation.md", daemon.folder, daemon.socket, {"web-7/4711": server.name})
        assert "has no stacks" in daemon.ctl("top", "--metric", "resident_bytes", "--by", "line", status=2).stderr
        assert (
            "has no stacks"
            in daemon.ctl("export", "--format=folded", "--metric=resident_bytes", "-o-", status=2).stderr
        )


def test_leaks_of_heap_and_mappings_are_found_and_a_cache_and_a_batch_are_not(daemon):
    with shop(daemon, interval="30ms", sample_bytes="128KiB") as server:
        server.begin("serve")
        wait_until(lambda: leaves(daemon, "mapped_bytes")["map_scratch"] > 200 * 64 << 10, "200 requests")

        def both():
            answer = daemon.json("leaks")
            return answer["selection"]["profiles"] > 80 and answer["row_count"] >= 2 and answer

        answer = wait_until(both, "two leaks")
        found = [(row["name"], row["metric"], row["line"]) for row in answer["rows"]]
        assert found == [
            ("remember_session", "inuse_bytes", line_in_shop("&sessions, m")),
            ("map_scratch", "mapped_bytes", line_in_shop("mmap(")),
        ]
        heap, mapped = answer["rows"]
        # A request leaks 200 KiB of heap and 64 KiB of mappings.
        assert heap["bytes_per_hour"] / mapped["bytes_per_hour"] == pytest.approx(200 / 64, rel=0.5)
        (leaker,) = heap["leakers"]
        assert leaker["process"].startswith(server.name) and leaker["state"] == "running"
        room = LIMIT - pss(server.process.pid)
        assert room / 2 < leaker["hours_to_limit"] * heap["bytes_per_hour"] < LIMIT
        top = daemon.json("top", "--metric", "mapped_bytes")["rows"][0]
        assert top["name"] == "map_scratch" and top["flat"] % (64 << 10) == 0
        follow("find-a-leak.md", daemon.folder, daemon.socket, {"web-7/4711": server.name})
        wait_until(lambda: metric(daemon, "leak_bytes_per_hour") > [0], "the leak in the metrics")


def test_the_largest_process_and_host_are_found(daemon):
    with shop(daemon) as small, shop(daemon) as large:
        with frozen(daemon):
            small.do("cache 30")
            large.do("cache 90")
        wait_until(
            lambda: large.wait_for()["resident_bytes"] > 90 * MIB and small.wait_for()["resident_bytes"] > 30 * MIB
        )
        names = [row["process"] for row in daemon.json("processes")["processes"]]
        assert [name.rpartition("/")[0] for name in names] == [large.name, small.name]
        for flags in (
            ("--by", "process"),
            ("--by", "process", "--focus", "fill_cache"),
            ("--metric", "resident_bytes"),
        ):
            rows = daemon.json("top", *flags)["rows"]
            assert [(row["name"], row["flat"]) for row in rows] == [
                (names[0], about(90)),
                (names[1], about(30, 0.1)),
            ]
        answer = daemon.json("top", "--by", "host", "--host", HOST)
        assert [(row["name"], row["flat"]) for row in answer["rows"]] == [(HOST, answer["total"])]
        groups = daemon.json("series", "--by", "process", "--limit", 1)["series"]
        assert [(group["group"], group.get("rest")) for group in groups] == [(names[0], None), ("(others)", 1)]
        assert [group["group"] for group in daemon.json("series", "--by", "host")["series"]] == [HOST]
        assert "--host elsewhere" in daemon.ctl("top", "--host", "elsewhere").stderr
        assert daemon.json("memory")["limit_bytes"] == 2 * LIMIT, "unrelated processes are taken to have a limit each"


def test_the_master_and_workers_of_nginx_are_told_apart_and_share_their_limit(start_daemon, cgroup):
    daemon = start_daemon("--socket-mode", "0666", env=cgroup.env)
    expose(daemon)
    with public_folder() as folder, nginx(folder, preloaded(daemon.socket)) as server:

        def titles():
            return {
                row["pid"]: (row["command"][:21], row["parent_pid"]) for row in daemon.json("processes")["processes"]
            }

        master = server.process.pid
        wait_until(lambda: len(children(master)) == 2)
        workers = {pid: ("nginx: worker process", master) for pid in children(master)}
        wait_until(lambda: titles() == workers | {master: ("nginx: master process", os.getpid())}, "three titles")
        memory = daemon.json("memory")
        assert memory["limit_bytes"] == LIMIT and memory["fullest"]["resident_bytes"] == memory["resident_bytes"]


def test_the_pages_that_redis_shares_with_its_saving_child_count_once(daemon, tmp_path):
    def ask(*words):
        return run("redis-cli", "-s", "redis.sock", *words, cwd=tmp_path, status=None).stdout.strip()

    def resident():
        return daemon.json("memory")["resident_bytes"] or 0

    argv = [redis_server(tmp_path), "--port", 0, "--unixsocket", "redis.sock", "--enable-debug-command", "local"]
    with serving([*argv, "--rdb-key-save-delay", 10**6], tmp_path / "log", preloaded(daemon.socket)) as server:
        wait_until(lambda: ask("ping") == "PONG")
        assert ask("debug", "populate", 1000, "key", 100000) == "OK"
        alone = pytest.approx(pss(server.pid), rel=0.1)
        wait_until(lambda: resident() == alone, "a report of the keys")
        assert ask("bgsave") == "Background saving started"
        wait_until(lambda: len(daemon.json("processes", "--state", "running")["processes"]) == 2, "the child")
        wait_until(lambda: resident() == alone, "the reports of both")
        assert ask("config", "set", "rdb-key-save-delay", 0) == "OK" and ask("flushall", "async") == "OK"
        wait_until(lambda: len(daemon.json("processes", "--state", "running")["processes"]) == 1, "the child's end")
    (series,) = daemon.json("series", "--metric", "resident_bytes")["series"]
    assert max(point["max"] for point in series["points"]) == alone


def test_two_versions_are_compared_after_the_rollout_has_ended(daemon):
    with shop(daemon, labels="version=1", sample_bytes=1) as old:
        old.do("cache 10")
        wait_until(lambda: old.wait_for()["totals"]["inuse_bytes"] > 10 * MIB)
        old.exit()
    with shop(daemon, labels="version=2", sample_bytes=1) as new:
        new.do("cache 15")
        wait_until(lambda: new.wait_for()["totals"]["inuse_bytes"] > 15 * MIB)
        versions = ("diff", "--where", "version=2", "--base-where", "version=1")
        answer = daemon.json(*versions)
        assert (answer["rows"][0]["name"], answer["rows"][0]["base"], answer["change"]) == (
            "fill_cache",
            10 * MIB,
            5 * MIB,
        )
        assert "the base has ended" in answer["warnings"][0]
        resident = daemon.json(*versions, "--metric", "resident_bytes")
        assert (resident["by"], resident["rows"][0]["name"], resident["rows"][0]["change"]) == (
            "part",
            "heap",
            about(5),
        )


def test_the_agent_tells_of_a_kill_and_of_the_parts_that_its_allocator_knows(daemon, cgroup, tmp_path):
    env = cgroup.around(agent_environment("jemalloc", daemon.socket))
    with holding(plain_host(), f"fill 64 {MIB} hold", env, tmp_path) as host:
        flags = ("--process", f"{HOST}/{host.pid}")
        wait_until(lambda: (daemon.json("memory", *flags)["resident_bytes"] or 0) > 50 * MIB, "an early dump")
        memory = daemon.json("memory", *flags)
        assert (memory["dominant"], memory["unknown"], memory["limit_bytes"]) == ("heap", ["mapped"], LIMIT)
        assert sum(memory["parts"].values()) == memory["resident_bytes"] and "other: mapped" in memory["explanation"]
        cgroup.kill_for_memory(host)
    (row,) = wait_until(lambda: daemon.json("processes", "--state", "vanished")["processes"], "the end")
    assert row["out_of_memory"] and row["limit_bytes"] == LIMIT and row["resident_bytes"] > 50 * MIB
    assert daemon.json("top", *flags, "--profile", "last")["total"] > 30 * MIB
