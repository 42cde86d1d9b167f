"""A program in a sandbox survives the sampler, is profiled as far as that allows, and the rest is said."""

import errno
import os
import re
import signal

import pytest
import seccomp
from harness.allocators import finish, holding
from harness.filters import allowing, forbidding, saved, system_calls
from harness.product import run, wait_until
from harness.sampler import MIB, leaves, preloaded, run_alone, stock, tables

WORK = ("before", "churn", "forks=1", "after")
STOPPED = "sampling has stopped, as the program's seccomp filter forbids"


def program():
    return stock("sandboxed.c")


def under_filter(rules, env, *steps):
    """Installs the filter as systemd does: before the exec, where no sampler sees it."""
    return run(program(), *steps, env=env, preexec_fn=rules.load, close_fds=False, status=None)


def allocated(daemon, **mibs):
    def matches():
        found = leaves(daemon, "alloc_bytes")
        return {name: found.get(name, 0) / MIB for name in mibs} == mibs

    wait_until(matches)


def traced(folder, env):
    """The names of the calls that the work makes, and of those among them that follow the start of main()."""
    variables = [f"-E{name}={value}" for name, value in env.items()]
    run("strace", "-fqo", folder / "trace", *variables, program(), "waits", *WORK)
    calls = re.findall(r"^\d+ +(\w+)\(", (folder / "trace").read_text(), re.M)
    return set(calls), set(calls[calls.index("write") :])


def test_it_survives_a_filter_against_any_one_call_of_the_sampler(daemon, tmp_path):
    def env(socket):
        return preloaded(socket, sample_bytes=4096, touch=1)

    all_plain, late_plain = traced(tmp_path, {})
    ours = traced(tmp_path, env(daemon.socket))[0] | traced(tmp_path, env(tmp_path / "no folder yet"))[0]
    assert {"sendmsg", "mkdir", "openat", "rt_sigprocmask"} <= ours - late_plain
    for call in sorted(ours - late_plain - {"execve"}):
        rules, new = forbidding(call), env(tmp_path / call)
        install = f"seccomp={saved(rules, tmp_path / 'filter')}"
        results = [run(program(), install, *WORK, env=env(daemon.socket), status=None)]
        if call not in all_plain:
            results.append(run(program(), install, "exec", program(), *WORK, env=env(daemon.socket), status=None))
            results += [under_filter(rules, each, *WORK) for each in (env(daemon.socket), new)]
        assert {(result.returncode, result.stdout) for result in results} == {(0, "done\n")}, call


@pytest.mark.parametrize("denied", [(), ("@privileged", "@resources"), ("@network-io",)])
def test_a_service_under_systemds_filter_is_profiled(daemon, denied):
    rules = allowing(system_calls("@system-service").difference(*map(system_calls, denied)))
    result = under_filter(rules, preloaded(daemon.socket, touch=1), *WORK)
    assert (result.returncode, result.stderr) == (0, "")
    allocated(daemon, before=1, after=2, in_child=4)
    assert "profile incomplete" not in daemon.log


@pytest.mark.parametrize("action", [seccomp.KILL_PROCESS, seccomp.TRAP, seccomp.ERRNO(errno.EPERM)])
def test_under_a_filter_that_leaves_no_way_it_says_so(daemon, action):
    result = under_filter(forbidding("ftruncate", action=action), preloaded(daemon.socket), *WORK)
    assert result.returncode == 0 and re.fullmatch("memprofd-sampler: off: a seccomp filter .*\n", result.stderr)


@pytest.mark.parametrize("how", ["prctl", "seccomp"])
def test_a_filter_that_allows_only_the_programs_own_calls_stops_it(daemon, tmp_path, how):
    own = saved(allowing(["read", "write", "exit_group"]), tmp_path / "filter")
    steps = f"before threads {how}={own} churn waits"
    with holding(program(), steps, preloaded(daemon.socket, sample_bytes=4096, touch=1), tmp_path) as host:
        allocated(daemon, before=1)
        wait_until(lambda: STOPPED in daemon.log and not tables(daemon.socket))
        wait_until(lambda: "seccomp stopped the sampler" in daemon.json("processes")["processes"][0]["command"])
        finish(host)
    assert not (tmp_path / "stderr").read_text()


def test_run_says_what_a_sandbox_has_cost(tmp_path):
    def warnings(*words):
        result = run_alone(tmp_path, *words)
        assert result.stdout == "done\n"
        return "\n".join(re.findall("warning: .*", result.stderr))

    assert STOPPED in warnings(program(), "before", "strict")
    no_touch = saved(forbidding("close_range"), tmp_path / "filter")
    assert "--touch has stopped" in warnings("--touch", program(), f"prctl={no_touch}", *WORK)
    no_fork = saved(forbidding("clone", "clone3", "socket"), tmp_path / "filter")
    assert "in its sandbox is not sampled" in warnings(program(), f"prctl={no_fork}", "exec", program(), "after")


def test_a_filter_on_arguments_is_read_as_the_kernel_does(daemon, tmp_path):
    rules = forbidding()
    rules.add_rule(seccomp.KILL_PROCESS, "mmap", seccomp.Arg(2, seccomp.MASKED_EQ, 4, 4))  # PROT_EXEC
    rules.add_rule(seccomp.KILL_PROCESS, "socket", seccomp.Arg(0, seccomp.GT, 1))  # beyond AF_UNIX
    rules.add_rule(seccomp.KILL_PROCESS, "madvise", seccomp.Arg(2, seccomp.GE, 100))
    install = f"prctl={saved(rules, tmp_path / 'filter')}"
    daemon.ctl("run", "--touch", program(), install, *WORK)
    allocated(daemon, before=1, after=2, in_child=4)
    assert "profile incomplete" not in daemon.log
    rules.add_rule(seccomp.KILL_PROCESS, "mmap", seccomp.Arg(1, seccomp.GT, MIB))
    daemon.ctl("run", program(), f"prctl={saved(rules, tmp_path / 'filter')}", "churn")
    wait_until(lambda: STOPPED in daemon.log)


@pytest.fixture(params=["chroot", "seccomp"])
def confined(request, tmp_path):
    """A command whose first step cuts it off from all files."""
    if request.param == "chroot":
        (tmp_path / "empty").mkdir()
        return ["unshare", "--map-root-user", program(), f"chroot={tmp_path / 'empty'}"]
    return [program(), f"seccomp={saved(forbidding('openat', 'socket', 'madvise'), tmp_path / 'filter')}"]


def test_children_that_are_forked_in_a_sandbox_are_reported(daemon, confined):
    daemon.ctl("run", *confined, "before", "forks=3", "after")
    found = leaves(daemon, "alloc_bytes")
    assert (found["before"], found["after"], found["in_child"]) == (MIB, 2 * MIB, 12 * MIB)
    assert all(row["exited"] for row in daemon.json("processes")["processes"])
    wait_until(lambda: not list(daemon.socket.parent.glob("*.tables/*/spare-*")))


def test_such_a_child_is_followed_until_it_is_killed(daemon, tmp_path, confined):
    def running():
        return [row for row in daemon.json("processes")["processes"] if row["state"] == "running"]

    steps = " ".join(map(str, [*confined[1:], "before daemonizes daemonizes after waits"]))
    with holding(confined[0], steps, preloaded(daemon.socket, interval="50ms"), tmp_path):
        wait_until(lambda: len(running()) == 1 and leaves(daemon, "inuse_bytes").get("after") == 2 * MIB)
        assert leaves(daemon, "inuse_bytes")["before"] == MIB
        wait_until(lambda: running()[0]["resident_bytes"])
        os.kill(running()[0]["pid"], signal.SIGKILL)
        wait_until(lambda: "vanished" in [row["state"] for row in daemon.json("processes")["processes"]])


def test_such_a_child_can_confine_itself_further(daemon, tmp_path):
    no_table, no_clock = (saved(forbidding(call), tmp_path / call) for call in ("fchmod", "clock_gettime"))
    steps = f"prctl={no_table} daemonizes after prctl={no_clock} churn waits"
    with holding(program(), steps, preloaded(daemon.socket), tmp_path):
        allocated(daemon, after=2)
        wait_until(lambda: [row["exited"] for row in daemon.json("processes")["processes"]] == [True, True])
        wait_until(lambda: STOPPED in daemon.log)


def test_their_tables_are_used_again_and_a_lack_of_them_is_said(daemon, tmp_path):
    """The address space leaves room for three."""
    steps = f"--as={1024 * MIB} {program()} seccomp={saved(forbidding('openat'), tmp_path / 'filter')}"
    daemon.stop()
    with holding("prlimit", f"{steps} forks=5 waits forks=2", preloaded(daemon.socket), tmp_path) as host:
        daemon.start()
        allocated(daemon, in_child=12)
        wait_until(lambda: "in its sandbox is not sampled" in daemon.log)
        daemon.ctl("run", "true")
        finish(host)
    allocated(daemon, in_child=20)


def test_man_shows_the_same_page(tmp_path):
    """It runs its formatters under a filter."""
    (tmp_path / "shop.1").write_text(".TH SHOP 1\n.SH NAME\nshop \\- sells\n")
    command = ("man", "-l", tmp_path / "shop.1")
    assert run_alone(tmp_path, "--sample-bytes", 4096, *command).stdout == run(*command).stdout
