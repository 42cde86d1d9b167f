"""libmemprofd-agent inside programs that run on MemProf, jemalloc and gperftools."""

import contextlib
import os
import re
import shutil
import socket
from pathlib import Path

import pytest
from harness.allocators import AGENT, JEMALLOC, OFTEN, PLAIN_FLAGS, TCMALLOC
from harness.allocators import agent_environment, finish, flat, holding, host_for, plain_host
from harness.allocators import run_host, said, wait_for_agents, wait_for_reports
from harness.operate import frozen
from harness.product import LONG, run, wait_until
from harness.programs import PROGRAMS, build, cached

ALLOCATORS = ["memprof-22", "jemalloc", "gperftools"]
LAST = ("--profile", "last")  # a process that was killed holds nothing now


def test_it_needs_only_libc_and_exports_only_its_hooks():
    assert re.findall(r"NEEDED.*\[(.*)\]", run("readelf", "-d", AGENT).stdout) == ["libc.so.6"]
    exports = {name for name in run("nm", "-Dj", "--defined-only", AGENT).stdout.split() if "exec" not in name}
    assert exports == {"__libc_start_main", "_exit", "_Exit", "quick_exit", "daemon", "unshare", "setns"}
    imports = {line.partition("@")[0] for line in run("nm", "-Dj", "--undefined-only", AGENT).stdout.split()}
    assert not imports & {"malloc", "calloc", "realloc", "strdup", "fopen", "dl_iterate_phdr"}


@pytest.mark.parametrize("allocator", ["memprof-19", *ALLOCATORS])
def test_a_killed_server_has_each_live_object_once(allocator, daemon, tmp_path):
    env = agent_environment(allocator, daemon.socket, labels=" zone = eu ,, tier=web", **OFTEN)
    with holding(host_for(allocator), "keep 100 1024 churn 500 64 hold", env, tmp_path):
        wait_for_reports(tmp_path, 2)
    selection = ("--service", "shop", "--where", "zone=eu", "--where", "tier=web")
    assert flat(daemon, "keep_objects", "alloc_objects", *selection) == 100
    assert flat(daemon, "keep_objects", "alloc_bytes") == flat(daemon, "keep_objects", "inuse_bytes", *LAST) == 102400
    assert flat(daemon, "churn_objects", "alloc_objects") == 500
    assert flat(daemon, "churn_objects", "inuse_objects", *LAST) == 0
    stacks = daemon.folded("--metric", "alloc_bytes")
    assert not [stack for stack in stacks if re.search("enter_main.*take_steps|dumper_run|courier_run", stack)]
    assert sum(stacks.values()) < 102400 + 32000 + 100000, "the agent's dumps show as allocations"


def test_the_memprof_export_has_a_live_object_once_with_its_full_age(daemon, tmp_path):
    env = agent_environment("memprof-22", daemon.socket, interval="100ms", verbose="1")
    with holding(host_for("memprof-22"), "keep 7 1000 hold", env, tmp_path):
        wait_for_reports(tmp_path, 8)
    text = daemon.export("--format", "yaml").decode()
    (site,) = set(re.findall(r"AllocCount: +(\d+)\s+TotalSize: +(7000)\s+TotalLifetime: +(\d+)", text))
    assert int(site[0]) == 7
    assert int(site[2]) >= 7 * 600, "eight dumps that are 100 ms apart"


@pytest.mark.parametrize("allocator", ["memprof-19", "memprof-22"])
@pytest.mark.parametrize("first_step", ["", "hide"])
def test_large_live_objects_count_though_memprof_passes_them_over(allocator, first_step, daemon, tmp_path):
    sizes = [1000, 131040, 131041, 131072, 1 << 20, (1 << 20) - 32, 64 << 20]
    for path in (daemon.socket, *daemon.socket.parents[:2]):
        path.chmod(0o777 if path == daemon.socket else 0o711)
    steps = [first_step, *(f"keep 3 {size} churn 1 {size}" for size in sizes), "hold"]
    with holding(host_for(allocator), " ".join(steps), agent_environment(allocator, daemon.socket, **OFTEN), tmp_path):
        wait_for_reports(tmp_path, 1)
    assert (
        flat(daemon, "keep_objects", "alloc_bytes")
        == flat(daemon, "keep_objects", "inuse_bytes", *LAST)
        == 3 * sum(sizes)
    )
    assert flat(daemon, "keep_objects", "alloc_objects") == 3 * len(sizes)
    assert flat(daemon, "keep_objects", "accesses") == 0
    assert flat(daemon, "churn_objects", "alloc_bytes") == sum(sizes)
    assert flat(daemon, "churn_objects", "inuse_bytes", *LAST) == 0


def test_a_live_object_past_32_bits_counts_as_the_most_that_memprof_records(daemon, tmp_path):
    run_host("memprof-22", daemon, tmp_path, f"keep 1 {4 << 30}")
    assert flat(daemon, "keep_objects", "alloc_bytes") == (4 << 30) - 1


@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_a_short_program_reports_at_its_exit(allocator, daemon, tmp_path):
    assert run_host(allocator, daemon, tmp_path, "keep 10 4096").stdout == "done\n"
    assert flat(daemon, "keep_objects", "alloc_bytes") == 40960
    assert not list(tmp_path.glob("memprof.profraw.*"))


def test_it_can_be_linked_and_names_the_service_after_the_program(daemon, tmp_path):
    linked = plain_host("-Wl,--as-needed", f"-L{AGENT.parent}", "-lmemprofd-agent", f"-Wl,-rpath,{AGENT.parent}")
    (tmp_path / "memprofd").mkdir()
    (tmp_path / "memprofd" / "memprofd.sock").symlink_to(daemon.socket)
    env = agent_environment("jemalloc", Path(), service="") | {"MEMPROFD_SOCKET": ""}
    run(linked, "keep", 3, 4096, env=env | {"LD_PRELOAD": JEMALLOC, "XDG_RUNTIME_DIR": str(tmp_path)})
    assert flat(daemon, "keep_objects", "alloc_objects", "--service", "heap_host") == 3


def test_tcmalloc_samples(daemon, tmp_path):
    env = agent_environment("", daemon.socket, **OFTEN)
    env |= {"LD_PRELOAD": f"{AGENT} {TCMALLOC}", "TCMALLOC_SAMPLE_PARAMETER": "65536"}
    # tcmalloc starts to sample only after the first 16 MiB.
    with holding(plain_host(), f"churn 4 {8 << 20} keep 8 {8 << 20} hold", env, tmp_path):
        wait_for_reports(tmp_path, 1)
    assert flat(daemon, "keep_objects", "inuse_bytes", *LAST) == 64 << 20


def test_gperftools_totals_survive_its_cut_at_a_mebibyte(daemon, tmp_path):
    env = agent_environment("gperftools", daemon.socket, interval="200ms", verbose="1")
    with holding(plain_host(), "spread 10000 hold", env, tmp_path) as host:
        wait_for_reports(tmp_path, 0)
        finish(host)
    for metric in ("alloc_bytes", "inuse_bytes"):
        stacks = daemon.folded("--metric", metric, "--profile", "last")
        assert 10_000_000 <= sum(stacks.values()) < 10_100_000, "all of the program's, and none of the agent's buffers"
        assert stacks["[stacks that gperftools left out]"] > 5_000_000


@pytest.mark.parametrize("prefix", ["_rjem_", "own_"])
def test_a_jemalloc_with_any_prefix_is_found_though_the_program_exports_nothing(prefix, daemon, tmp_path):
    def rename(folder):
        names = [f"--redefine-sym={name}={prefix}{name}" for name in ("mallctl", "malloc_conf", "malloc", "free")]
        run("objcopy", *names, run("gcc", "-print-file-name=libjemalloc_pic.a").stdout.strip(), folder / "whole.a")
        kept = [f"--keep-global-symbol={prefix}{name}" for name in ("malloc", "free")]
        run("ld", "-r", "-u", f"{prefix}malloc", "whole.a", "-o", "whole.o", cwd=folder)
        run("objcopy", *kept, "whole.o", "jemalloc.o", cwd=folder)

    library = cached("jemalloc", [prefix], rename) / "jemalloc.o"
    program = plain_host(f"-Dmalloc={prefix}malloc", f"-Dfree={prefix}free", library, "-lm")
    assert "mallctl" not in run("nm", "-D", program).stdout
    run(program, "keep", 7, 4096, env=agent_environment("jemalloc", daemon.socket) | {"LD_PRELOAD": str(AGENT)})
    assert daemon.total("alloc_objects", "--focus", "keep_objects") == 7


def test_it_says_when_jemalloc_does_not_sample(daemon):
    env = agent_environment("jemalloc", daemon.socket) | {"MALLOC_CONF": "prof:true,prof_active:false"}
    assert "set prof_active:true" in run(plain_host(), env=env).stderr


def test_three_processes_of_a_gibibyte_give_three(daemon, tmp_path):
    with contextlib.ExitStack() as hosts:
        for interval in ("300ms", "500ms", "700ms"):
            folder = tmp_path / interval
            folder.mkdir()
            env = agent_environment("jemalloc", daemon.socket, interval=interval, verbose="1")
            hosts.enter_context(holding(plain_host(), f"keep 64 {16 << 20} hold", env, folder))
        wait_for_reports(folder, 1)
        wait_until(lambda: flat(daemon, "keep_objects", "inuse_bytes") == 3 << 30, "3 GiB in use")
    assert flat(daemon, "keep_objects", "alloc_bytes") == 3 << 30


@pytest.mark.parametrize("allocator", ALLOCATORS)
@pytest.mark.parametrize("step", ["fork", "daemon", "orphan", "detach"])
def test_an_allocation_before_a_fork_counts_once(allocator, step, daemon, tmp_path):
    env = agent_environment(allocator, daemon.socket, verbose="1")
    with holding(host_for(allocator), f"keep 100 1024 churn 50 64 {step} hold keep 11 1024", env, tmp_path) as host:
        if step != "fork":
            host.wait()
        wait_for_agents(tmp_path, 2)
        finish(host)
    assert flat(daemon, "keep_objects", "alloc_objects") == 111
    assert flat(daemon, "churn_objects", "alloc_bytes") == 50 * 64


@pytest.mark.parametrize("allocator", ["memprof-22", "jemalloc"])
@pytest.mark.parametrize("step", ["miss", "quit", "quick", "exec"])
def test_what_was_allocated_since_the_last_report_survives_an_end_without_exit(allocator, step, daemon, tmp_path):
    env = agent_environment(allocator, daemon.socket, verbose="1")
    steps = f"keep 5 1024 hold keep 20 1024 {step} hold keep 100 1024"
    with holding(host_for(allocator), steps, env, tmp_path) as host:
        wait_until(lambda: said(tmp_path, "dump 1 is stored"), "the first report")
        print(file=host.stdin, flush=True)
        wait_for_agents(tmp_path, 1 if step in ("quit", "quick") else 2)
        host.communicate()
        assert host.returncode == 0
    assert flat(daemon, "keep_objects", "alloc_objects") == (25 if step in ("quit", "quick") else 125)
    assert "vanished" not in daemon.log


@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_a_parent_that_exits_after_its_fork_leaves_its_bytes_counted_once(allocator, daemon, tmp_path):
    run_host(allocator, daemon, tmp_path, "keep 1 50000 orphan")
    assert flat(daemon, "keep_objects", "alloc_bytes") == (57344 if allocator == "jemalloc" else 50000)


def test_children_can_be_left_out(daemon, tmp_path):
    run_host("jemalloc", daemon, tmp_path, "keep 5 1024 fork keep 100 1024", forks="0")
    assert flat(daemon, "keep_objects", "alloc_objects") == 5


def test_a_program_after_an_exec_is_another_process(daemon, tmp_path):
    env = agent_environment("jemalloc", daemon.socket, **OFTEN)
    with holding(plain_host(), "keep 5 1024 hold exec keep 100 1024", env, tmp_path) as host:
        wait_for_reports(tmp_path, 1)
        finish(host)
    assert flat(daemon, "keep_objects", "alloc_objects") == 105


@pytest.mark.parametrize("allocator", ["memprof-22", "jemalloc"])
def test_the_hosts_descriptors_are_its_own(allocator, daemon, tmp_path):
    env = agent_environment(allocator, daemon.socket, **OFTEN)
    with holding(host_for(allocator), "close keep 9 1024 hold", env, tmp_path) as host:
        wait_for_reports(tmp_path, 1)
        assert sorted(map(int, os.listdir(f"/proc/{host.pid}/fd"))) == list(range(64))
        finish(host)
    assert (tmp_path / "own.txt").read_bytes() == b""
    assert flat(daemon, "keep_objects", "alloc_objects") == 9


def test_a_process_still_ends_with_its_last_thread(daemon, tmp_path):
    assert run_host("jemalloc", daemon, tmp_path, "leave churn 4 1024").stdout == "done\n"


def test_a_library_that_is_loaded_later_and_a_program_that_is_replaced_get_names(daemon, tmp_path):
    plugin = build("plugin.so", "gcc", "-g", "-shared", "-fPIC", "-Wl,--build-id", PROGRAMS / "heap_plugin.c")
    program = Path(shutil.copy(plain_host(), tmp_path))
    with holding(
        program, f"keep 2 1024 hold load {plugin}", agent_environment("jemalloc", daemon.socket), tmp_path
    ) as h:
        program.unlink()
        shutil.copy("/bin/true", program)
        finish(h)
    assert flat(daemon, "keep_objects", "alloc_objects") == 2
    assert flat(daemon, "plugin_allocate", "alloc_bytes") == 4096


@pytest.mark.parametrize("layout", ["debug-file", "split-dwarf"])
def test_debug_files_and_dwo_files_are_sent_along(layout, daemon, tmp_path):
    program = tmp_path / "bin" / "host"
    program.parent.mkdir()
    flags = ["-gsplit-dwarf"] if layout == "split-dwarf" else []
    run("gcc", *PLAIN_FLAGS, *flags, "-c", PROGRAMS / "heap_host.c", cwd=tmp_path)
    run("gcc", "heap_host.o", "-Wl,--build-id", "-o", program, cwd=tmp_path)
    if layout == "debug-file":
        run("objcopy", "--only-keep-debug", program, f"{program}.dbg")
        run("objcopy", "--strip-all", f"--add-gnu-debuglink={program}.dbg", program)
    run(program, "keep", 2, 1024, env=agent_environment("jemalloc", daemon.socket))
    assert any(stack.endswith("take_steps;keep_objects") for stack in daemon.folded("--metric", "alloc_bytes"))
    build_id = re.search(r"Build ID: (\w+)", run("readelf", "-n", program).stdout)[1]
    assert build_id[:12] not in daemon.ctl("symbols", "list", "--missing").stdout


def test_it_outlasts_the_daemon_and_counts_what_it_drops(daemon, tmp_path):
    daemon.stop()
    env = agent_environment("jemalloc", daemon.socket, **OFTEN)
    with holding(plain_host(), "keep 10 1024 hold keep 1 1024", env, tmp_path) as host:
        wait_until(lambda: any(int(number) > 30 for number in said(tmp_path, r"dump (\d+) is kept")))
        daemon.start()
        wait_for_reports(tmp_path, 1)
        daemon.kill()
        daemon.start()
        finish(host)
    assert flat(daemon, "keep_objects", "alloc_objects") == 11
    stored = set(map(int, said(tmp_path, r"dump (\d+) is stored")))
    lost = max(stored) - len(stored)
    assert lost >= 30 - 17
    assert re.search(rf'"dropped": ?{lost}\b', daemon.ctl("--json", "processes").stdout)


@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_a_daemon_that_is_absent_or_never_answers_does_not_hold_the_host(allocator, daemon, tmp_path):
    with frozen(daemon):
        assert run_host(allocator, daemon, tmp_path, "keep 1 1024", exit_timeout="100ms").stdout == "done\n"
    daemon.stop()
    result = run_host(allocator, daemon, tmp_path, "keep 1 1024")
    assert result.stdout == "done\n" and "memprofd" not in result.stderr
    assert len(list(tmp_path.glob("memprof.profraw.*"))) == (2 if "memprof" in allocator else 0)


@pytest.mark.parametrize("clang", [19, 22])
def test_the_exit_file_has_the_rest_of_a_run_whose_daemon_has_gone_and_nothing_counts_twice(clang, daemon, tmp_path):
    program = host_for(f"memprof-{clang}")
    env = agent_environment("memprof", daemon.socket, labels="zone=eu", **OFTEN)
    with holding(program, f"keep 1 {1 << 20} churn 2 64 hold churn 40 64", env, tmp_path) as host:
        wait_for_reports(tmp_path, 0)
        daemon.stop()
        finish(host)
    daemon.start()
    file = tmp_path / f"memprof.profraw.{host.pid}"
    for service in ("shop", "shop", "other"):
        daemon.push(file, service=service)
    for selection in (("--service", "shop"), ("--where", "zone=eu"), ("--service", "other")):
        assert flat(daemon, "churn_objects", "alloc_objects", *selection) == 42
        assert flat(daemon, "keep_objects", "alloc_bytes", *selection) == 1 << 20
    shown = run(f"llvm-profdata-{clang}", "show", "--memory", "--profiled-binary", program, file).stdout
    assert "AllocCount: 42\n" in shown


def test_exit_files_add_nothing_to_what_a_stalled_daemon_still_receives(daemon, tmp_path):
    env = agent_environment("memprof-22", daemon.socket, exit_timeout="100ms", verbose="1")
    with frozen(daemon), holding(host_for("memprof-22"), "churn 7 64 fork hold churn 30 64", env, tmp_path) as host:
        wait_for_agents(tmp_path, 2)
        finish(host)
    wait_until(lambda: len(daemon.json("processes")["processes"]) == 2, "both reports")
    files = list(tmp_path.glob("memprof.profraw.*"))
    daemon.push(*files, "--binary", host_for("memprof-22"))
    assert len(files) == 2 and flat(daemon, "churn_objects", "alloc_objects") == 37


def test_a_damaged_exit_file_is_refused(daemon, tmp_path):
    with frozen(daemon):
        run_host("memprof-22", daemon, tmp_path, "keep 1 64", exit_timeout="100ms")
    (file,) = tmp_path.glob("memprof.profraw.*")
    whole = file.read_bytes()
    note_at = int.from_bytes(whole[-24:-16], "little")
    damages = {note_at: "the agent's note in this dump is damaged", len(whole) - 17: "bytes follow the last"}
    for at, complaint in damages.items():
        file.write_bytes(whole[:at] + b"\xff" + whole[at + 1 :])
        assert complaint in daemon.ctl("push", "--service", "shop", file, status=1).stderr


def test_a_peer_that_hangs_up_raises_no_signal(tmp_path):
    with socket.socket(socket.AF_UNIX) as listener, contextlib.chdir(tmp_path):
        listener.bind("sock")
        listener.listen()
        with holding(plain_host(), "hold", agent_environment("jemalloc", Path("sock"), **OFTEN), tmp_path) as host:
            for _ in range(5):
                listener.accept()[0].close()
            listener.close()
            finish(host)


@pytest.mark.parametrize(
    "variable, value, message",
    [
        ("MEMPROFD_INTERVAL", "soon", 'MEMPROFD_INTERVAL: "soon" is not a duration'),
        ("MEMPROFD_INTERVAL", "0", "MEMPROFD_INTERVAL is less than 10ms"),
        ("MEMPROFD_LABELS", "a=1,b", 'MEMPROFD_LABELS: "b" is not KEY=VALUE'),
        ("MEMPROFD_LABELS", "a=1,a=2", 'the label "a" is given two values'),
        ("MEMPROFD_SERVICE", "a\x1b[2J", 'MEMPROFD_SERVICE: the service name "a?[2J" holds a control character'),
        ("MALLOC_CONF", "", "set MALLOC_CONF=prof:true"),
        ("LD_PRELOAD", f"{TCMALLOC} {AGENT}", "set TCMALLOC_SAMPLE_PARAMETER"),
    ],
)
def test_a_wrong_setting_is_named_and_the_host_runs_on(variable, value, message, tmp_path):
    result = run(plain_host(), env=agent_environment("jemalloc", tmp_path / "sock") | {variable: value})
    assert result.stdout == "done\n"
    assert result.stderr.startswith("memprofd-agent: off: ") and message in result.stderr


def test_without_a_profiler_it_is_silent(tmp_path):
    result = run(plain_host(), env=agent_environment("", tmp_path / "sock"))
    assert (result.stdout, result.stderr) == ("done\n", "")


@pytest.mark.parametrize("allocator", ["memprof-19", *ALLOCATORS])
def test_soak_against_a_busy_host(allocator, daemon, tmp_path):
    env = agent_environment(allocator, daemon.socket, interval="10ms", verbose="1")
    with holding(host_for(allocator), "keep 1000 1024 busy hold", env, tmp_path) as host:
        wait_for_reports(tmp_path, 1000 if LONG else 12, patience=1800 if LONG else 120)
        finish(host)
    assert flat(daemon, "keep_objects", "alloc_objects") == 1000
