"""The sampler never harms the program, and no program harms the daemon."""

import contextlib
import os
import random
import resource
import shutil
import signal
import struct
from pathlib import Path

import pytest
from harness.allocators import finish, holding
from harness.operate import frozen
from harness.product import LONG, ROOT, USUAL_WAIT, run, wait_until
from harness.sampler import ALLOCATORS, MIB, SAMPLER, SOURCES, leaves, plugin, preloaded, run_alone, stock, tables
from harness.sampler import wait_for_last_reports
from harness.servers import UNPRIVILEGED, expose, nginx, postgres, public_folder, redis_server, serving

AWKWARD = "threads forks raw_forks signals loads stacks closes unshares confined unnoticed leaves_main".split()
DENSE = 256


def behave(env, steps=AWKWARD):
    for step in steps * (20 if LONG else 1):
        result = run(stock("awkward.c"), step, plugin("loaded", 1), env=env)
        assert (result.stdout, result.stderr) == ("done\n", ""), step


@pytest.mark.threads
def test_awkward_programs_are_unharmed_and_counted(daemon):
    behave(preloaded(daemon.socket, sample_bytes=1, interval="20ms"))
    wait_for_last_reports(daemon)
    if LONG:
        return
    allocated = leaves(daemon, "alloc_bytes")
    expected = {"churn": 16 * 4000 * 1000, "in_child": 201 * MIB, "loaded": 301 * MIB}
    expected |= {"on_small_stack": MIB, "on_damaged_stack": MIB}
    assert {name: allocated[name] for name in expected} == expected
    assert all(row["exited"] for row in daemon.json("processes", "--limit", 0)["processes"])


@pytest.mark.parametrize("allocator", list(ALLOCATORS)[1:])
def test_they_are_unharmed_on_other_allocators_and_with_touch(daemon, allocator):
    env = preloaded(daemon.socket, sample_bytes=DENSE * 16, touch=1)
    env["LD_PRELOAD"] += f" {ALLOCATORS[allocator]}"
    behave(env, ["threads", "forks", "loads", "closes", "leaves_main"])


def test_they_are_unharmed_where_no_table_can_be_made():
    behave(preloaded(Path("/no/such/folder/sock"), sample_bytes=DENSE))


def test_a_stalled_daemon_holds_nobody_up_and_loses_nothing(daemon):
    with frozen(daemon):
        behave(preloaded(daemon.socket, sample_bytes=DENSE), ["unnoticed", "stacks"])
        for _ in range(30):
            run(stock("known.c"), "large", env=preloaded(daemon.socket))
        daemon.ctl("run", stock("known.c"), "large", env=USUAL_WAIT)
    wait_until(lambda: leaves(daemon, "alloc_bytes").get("large") == 31 * 8 * MIB)


def test_an_idle_program_is_found_again_after_each_restart(daemon, tmp_path):
    def reported_again():
        before = len(daemon.json("profiles", "--limit", 0)["profiles"])
        wait_until(lambda: len(daemon.json("profiles", "--limit", 0)["profiles"]) > before + 1)
        wait_until(lambda: leaves(daemon, "inuse_bytes").get("large") == 8 * MIB)

    daemon.stop()
    shutil.rmtree(f"{daemon.socket}.tables")
    with holding(stock("known.c"), "large hold spike", preloaded(daemon.socket, interval="20ms"), tmp_path) as host:
        for end in (daemon.kill, daemon.stop):
            daemon.start()
            reported_again()
            end()
        finish(host)
    daemon.start()
    wait_for_last_reports(daemon)
    assert [row["exited"] for row in daemon.json("processes")["processes"]] == [True]
    allocated = leaves(daemon, "alloc_bytes")
    assert (allocated["large"], allocated["spike"]) == (8 * MIB, 64 * MIB)


def test_what_is_left_without_a_daemon_is_bounded(tmp_path):
    def start(count):
        run("sh", "-c", f"for i in $(seq {count}); do /bin/true; done", env=preloaded(tmp_path / "sock"))
        return tables(tmp_path / "sock")

    left = start(300)
    assert len(left) > 300
    for place in range(4096):
        (left[0].parent / f"waiting-{place}").touch()
    assert start(20) == left


def test_a_daemon_with_few_descriptors_follows_every_process(daemon, tmp_path):
    count = 30
    resource.prlimit(daemon.pid, resource.RLIMIT_NOFILE, (128, 128))
    env = preloaded(daemon.socket, interval="200ms")
    with contextlib.ExitStack() as stack:
        hosts = [stack.enter_context(holding(stock("known.c"), "large hold", env, tmp_path)) for _ in range(count)]
        wait_until(lambda: leaves(daemon, "inuse_bytes").get("large") == count * 8 * MIB)
        assert all(row["resident_bytes"] for row in daemon.json("processes", "--limit", 0)["processes"])
        for host in hosts:
            finish(host)
    wait_for_last_reports(daemon)
    assert [row["exited"] for row in daemon.json("processes", "--limit", 0)["processes"]] == [True] * count


def test_a_limit_on_address_space_leaves_room_for_the_program(daemon):
    command = ["prlimit", f"--as={32 * MIB}", stock("known.c"), "large"]
    assert run(*command).stdout == "done\n"
    assert not run(*command, env=preloaded(daemon.socket)).stderr
    wait_until(lambda: leaves(daemon, "alloc_bytes").get("large") == 8 * MIB)


def test_a_secret_on_the_command_line_is_not_kept(daemon):
    words = ["--password", "correct horse", "--user=ann", "postgres://ann:hunter2@db/shop"]
    script = 'cat "$MEMPROFD_SOCKET".tables/*/table-*'
    table = run("sh", "-c", script + "; true", *words, env=preloaded(daemon.socket), text=False, status=None).stdout
    assert b"--user=ann" in table and b"horse" not in table and b"hunter2" not in table
    shown = "--password *** --user=ann postgres://***@db/shop"
    wait_until(lambda: any(row["command"].endswith(shown) for row in daemon.json("processes")["processes"]))


def test_rubbish_in_a_table_hurts_neither_the_daemon_nor_another_program(daemon, tmp_path):
    rng = random.Random(1)
    program = stock("known.c")
    with holding(program, "large hold", preloaded(daemon.socket, interval="10ms"), tmp_path) as good:
        goods = set(tables(daemon.socket))
        env = preloaded(daemon.socket, interval="10ms", service="bad")
        with holding(program, "medium maps hold medium maps forks spike", env, tmp_path) as bad:
            wait_until(lambda: leaves(daemon, "inuse_bytes", "--service", "bad"))
            (table,) = set(tables(daemon.socket)) - goods
            with open(table, "r+b", buffering=0) as file:
                (used,) = struct.unpack("<8xQ", file.read(16))
                for _ in range(300):
                    os.pwrite(file.fileno(), rng.randbytes(8), rng.randrange(16, used - 8))
                    daemon.connect().close()
                os.pwrite(file.fileno(), rng.randbytes(used), 0)
            wait_until(lambda: "table refused" in daemon.log)
            finish(bad)
        finish(good)
    wait_for_last_reports(daemon)
    assert leaves(daemon, "alloc_bytes", "--service", "shop")["large"] == 8 * MIB
    daemon.ctl("verify")


def test_the_sockets_rights_decide_who_is_read(start_daemon):
    """Only root can try another user."""
    with public_folder() as folder:
        library, known = (shutil.copy(file, folder) for file in (SAMPLER, stock("known.c")))
        shut, picky = start_daemon(), start_daemon("--socket-mode=0666", "--allow-send=7001")
        for daemon in (shut, picky):
            expose(daemon)
        if UNPRIVILEGED:
            assert (
                "Permission denied" in run(known, "spike", env=preloaded(shut.socket, library), **UNPRIVILEGED).stderr
            )
            run(known, "spike", env=preloaded(picky.socket, library), **UNPRIVILEGED)
            wait_until(lambda: "allow-send" in picky.log and not tables(picky.socket))
            assert not picky.json("profiles")["profiles"]
        run(known, *["drops"] * bool(UNPRIVILEGED), "forks", "large", env=preloaded(shut.socket, library))
        wait_until(lambda: leaves(shut, "alloc_bytes").get("large") == 8 * MIB)
        assert "spike" not in leaves(shut, "alloc_bytes")


def test_a_program_in_a_container_gets_its_names(daemon, tmp_path):
    """Its file exists only in its own mount namespace, where its pid is 1."""
    script = 'mount -t tmpfs none "$0" && cp "$1" "$0/server" && LD_PRELOAD=$2 exec "$0/server" large'
    env = preloaded(daemon.socket)
    container = ["unshare", "--map-root-user", "--mount", "--pid", "--fork", "--mount-proc"]
    run(*container, "sh", "-c", script, tmp_path, stock("known.c"), env.pop("LD_PRELOAD"), env=env)
    wait_until(lambda: leaves(daemon, "alloc_bytes").get("large") == 8 * MIB)
    assert daemon.json("processes")["processes"][0]["process"].split("/")[1] == "1"


def test_a_program_with_address_sanitizer_still_runs(tmp_path):
    assert run_alone(tmp_path, stock("known.c", "-fsanitize=address"), "large", "quits", env={"ASAN_OPTIONS": ""})


def functions(daemon):
    return {name for stack in daemon.folded("--metric", "alloc_bytes") for name in stack.split(";")}


def test_nginx_serves_and_upgrades(daemon):
    expose(daemon)
    with public_folder() as folder:
        env = preloaded(daemon.socket, shutil.copy(SAMPLER, folder), sample_bytes=DENSE, interval="100ms")
        with nginx(folder, env, detached=True) as server:
            server.process.wait()
            assert {server.get() for _ in range(200)} == {b"hello"}
            old = wait_until(lambda: server.master)
            os.kill(old, signal.SIGUSR2)
            wait_until(lambda: server.master not in (0, old))
            wait_until(lambda: sum(not row["exited"] for row in daemon.json("processes")["processes"]) == 6)
            os.kill(old, signal.SIGQUIT)
            wait_until(lambda: sum(not row["exited"] for row in daemon.json("processes")["processes"]) == 3)
            assert server.get() == b"hello"
    wait_until(lambda: {"ngx_init_cycle", "ngx_event_accept"} <= functions(daemon))


def test_postgresql_answers(start_daemon):
    daemon = start_daemon("--socket-mode=0666")
    expose(daemon)
    with public_folder() as folder:
        with postgres(folder, preloaded(daemon.socket, shutil.copy(SAMPLER, folder), sample_bytes=DENSE)) as server:
            for count in range(1000, 1010):
                sql = f"select count(distinct md5(n::text)) from generate_series(1, {count}) n"
                assert server.query(sql) == str(count)
            server.stop()
    wait_for_last_reports(daemon)
    assert {"PostmasterMain", "PortalRun"} <= functions(daemon)
    processes = daemon.json("processes")["processes"]
    assert len(processes) > 10 and all(row["exited"] for row in processes)


def test_redis_keeps_and_saves_its_keys(daemon, tmp_path):
    def ask(*words):
        return run("redis-cli", "-s", "redis.sock", *words, cwd=tmp_path, status=None).stdout.strip()

    argv = [redis_server(tmp_path), "--port", 0, "--unixsocket", "redis.sock", "--enable-debug-command", "local"]
    with serving(argv, tmp_path / "log", preloaded(daemon.socket, sample_bytes=DENSE * 16)) as server:
        wait_until(lambda: ask("ping") == "PONG")
        assert ask("debug", "populate", 50000, "key", 100) == "OK"
        digest = ask("debug", "digest")
        assert ask("bgsave") == "Background saving started"
        wait_until(lambda: "terminated with success" in (tmp_path / "log").read_text())
        assert (ask("debug", "reload", "nosave"), ask("debug", "digest")) == ("OK", digest)
        ask("shutdown", "nosave")
        assert server.wait() == 0
    wait_for_last_reports(daemon)
    assert {"debugCommand", "rdbSave"} <= functions(daemon)


def test_python_and_git_give_the_same_results(daemon, tmp_path):
    python = ["/usr/bin/python3", "-c", "import json, ssl; print(len(json.dumps([str(i) * 9 for i in range(50000)])))"]
    git = ["sh", "-ec", 'rm -rf .git; git init -q; git --work-tree="$0" add .; git write-tree', ROOT / "lib" / "base"]
    for command in (python, git):
        options = {"cwd": tmp_path, "env": {"PYTHONMALLOC": "malloc"}}
        assert (
            daemon.ctl("run", "--sample-bytes", DENSE * 16, *command, **options).stdout
            == run(*command, **options).stdout
        )
    assert {"Py_RunMain", "deflateInit2_"} <= functions(daemon)


def test_a_parallel_build_makes_the_same_program_and_is_one_service(daemon, tmp_path):
    rules = ["all: one.o two.o", "\tg++ one.o -o all", "%.o:", f"\tg++ -c {SOURCES / 'every_new.cpp'} -o $@"]
    (tmp_path / "Makefile").write_text("\n".join(rules) + "\n")
    run("make", "-j2", cwd=tmp_path)
    expected = (tmp_path / "all").read_bytes()
    daemon.ctl("run", "--sample-bytes", DENSE * 64, "make", "-rBj2", cwd=tmp_path)
    assert (tmp_path / "all").read_bytes() == expected
    wait_for_last_reports(daemon)
    assert [row["service"] for row in daemon.json("services")["services"]] == ["make"]
    assert {"bfd_hash_table_init_n", "toplev::main(int, char**)"} <= functions(daemon)
