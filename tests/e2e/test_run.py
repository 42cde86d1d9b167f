"""memprofctl run, as a command."""

import gzip
import os
import re
import shutil
import signal
import subprocess

import pytest
from harness.operate import frozen
from harness.product import MEMPROFCTL, PATIENCE, USUAL_WAIT, ctl, environment, run, wait_until
from harness.programs import build_memprof
from harness.sampler import MIB, SAMPLER, by_leaf, leaves, preloaded, read_folded, run_alone, stock
from harness.servers import UNPRIVILEGED, public_folder
from harness.terminal import on_terminal


def test_without_a_daemon_it_prints_the_top_functions(tmp_path):
    result = run_alone(tmp_path, "--", stock("known.c"), "large", "spike", "spike", "maps")
    assert result.stdout == "done\n"
    peak, allocated, *_ = result.stderr.strip().split("\n\n")
    assert re.search(r"^In use at the peak: 72\.. MiB\n.*\n64.0 MiB .* spike .*known.c:\d+\n8.00 MiB .* large", peak)
    assert re.search(r"^Allocated in all: 13[67] MiB\n.*\n *128 MiB .* spike ", allocated)


def test_it_says_when_a_server_goes_on_in_the_background(tmp_path):
    """The child reads until the pipe is closed."""
    reading, writing = os.pipe()
    script = "mkfifo up; exec 3<&0; { echo >up; read line <&3; } >/dev/null 2>&1 & read line <up"
    with open(reading) as stdin, open(writing, "w"):
        assert "has left 1 process running" in run_alone(tmp_path, "sh", "-c", script, stdin=stdin, cwd=tmp_path).stderr
    assert "running" not in run_alone(tmp_path, stock("known.c"), "forks").stderr


def test_the_suffix_chooses_the_format(tmp_path):
    for name in ("heap.html", "heap.pb.gz", "heap.folded"):
        assert run_alone(tmp_path, "-o", tmp_path / name, stock("known.c"), "spike").stdout == "done\n"
    assert "<html" in (tmp_path / "heap.html").read_text() and "spike" in (tmp_path / "heap.html").read_text()
    assert b"spike" in gzip.decompress((tmp_path / "heap.pb.gz").read_bytes())
    assert by_leaf(read_folded(tmp_path / "heap.folded"))["spike"] == 64 * MIB


def test_the_file_can_hold_the_end_or_the_peak(tmp_path):
    def written(*flags):
        run_alone(
            tmp_path, "-o", tmp_path / "out", "--format=folded", *flags, stock("known.c"), "spike", "spike", "large"
        )
        sums = by_leaf(read_folded(tmp_path / "out"))
        return sums.get("spike", 0), sums.get("large", 0)

    assert written() == (128 * MIB, 8 * MIB)
    assert written("--metric=inuse_bytes") == (0, 8 * MIB)
    assert written("--profile=peak") == (64 * MIB, 0)


def test_a_file_and_a_daemon_both_get_the_profile(daemon, tmp_path):
    flags = ("--service=shop", "--label", "track=canary", "-o", tmp_path / "heap.folded")
    daemon.ctl("run", *flags, stock("known.c"), "large")
    assert by_leaf(read_folded(tmp_path / "heap.folded"))["large"] == 8 * MIB
    wait_until(lambda: leaves(daemon, "alloc_bytes", "--where", "track=canary").get("large") == 8 * MIB)


def test_so_does_a_daemon_that_the_variable_names(daemon, tmp_path):
    ctl("run", "-o", tmp_path / "heap.folded", stock("known.c"), "large", env={"MEMPROFD_SOCKET": str(daemon.socket)})
    assert leaves(daemon, "alloc_bytes").get("large") == 8 * MIB


def test_a_daemon_that_pauses_still_gets_every_process_beside_the_file(daemon, tmp_path):
    script = 'kill -STOP $1; for i in 1 2 3 4 5; do "$0" large; done; sleep 0.5; kill -CONT $1'
    daemon.ctl("run", "-o", tmp_path / "heap.folded", "sh", "-c", script, stock("known.c"), daemon.pid)
    assert leaves(daemon, "alloc_bytes")["large"] == 5 * 8 * MIB


def test_it_says_what_a_stalled_daemon_did_not_get(daemon, tmp_path):
    with frozen(daemon):
        result = daemon.ctl("run", "-o", tmp_path / "heap.folded", stock("known.c"), "large", env=USUAL_WAIT)
    assert "the daemon did not get" in result.stderr
    assert by_leaf(read_folded(tmp_path / "heap.folded"))["large"] == 8 * MIB


def test_it_waits_for_a_daemon_that_pauses_and_warns_of_one_that_stalls(daemon):
    script = 'kill -STOP $1; "$0" large; (unset LD_PRELOAD; exec sh -c "sleep 0.5; kill -CONT $1") >&- 2>&- &'
    assert daemon.ctl("run", "sh", "-c", script, stock("known.c"), daemon.pid).stderr == ""
    assert leaves(daemon, "alloc_bytes")["large"] == 8 * MIB
    with frozen(daemon):
        assert "not stored the last reports" in daemon.ctl("run", "true", env={"MEMPROFD_EXIT_TIMEOUT": "10ms"}).stderr
    assert "MEMPROFD_EXIT_TIMEOUT" in daemon.ctl("run", "true", env={"MEMPROFD_EXIT_TIMEOUT": "soon"}, status=2).stderr


def test_a_program_that_is_started_after_a_change_of_user_is_sampled(tmp_path):
    """Only root can try another user."""
    become = ["setpriv", "--reuid=7001", "--regid=7001", "--clear-groups"] if UNPRIVILEGED else []
    with public_folder() as folder:
        library, known = (shutil.copy(file, folder) for file in (SAMPLER, stock("known.c")))
        command = ["env", f"LD_PRELOAD={library}", *become, known, "large"]
        assert not run_alone(tmp_path, "-o", tmp_path / "heap.folded", *command).stderr
    assert by_leaf(read_folded(tmp_path / "heap.folded"))["large"] == 8 * MIB


def test_the_sockets_from_systemd_are_the_commands(tmp_path):
    script = "LISTEN_PID=$$ exec \"$0\" --socket absent run sh -c 'test $LISTEN_PID = $$ && echo mine'"
    assert run("sh", "-c", script, MEMPROFCTL, cwd=tmp_path).stdout == "mine\n"


def test_a_missing_build_id_is_named_as_the_cause(daemon, tmp_path):
    program = stock("known.c", "-Wl,--build-id=none")
    assert f"{program} has no build id" in daemon.ctl("run", "-o", tmp_path / "heap.folded", program, "large").stderr
    assert "--build-id" in daemon.ctl("doctor").stdout


@pytest.mark.parametrize(
    "flags, cause",
    [
        (["-o", "heap.png"], "--format, or a file name that ends with one of .*.html"),
        (["-o", "heap.memprof"], "needs --touch"),
        (["--format", "html"], "needs -o FILE"),
        (["--sample-bytes", "0"], "--sample-bytes"),
        (["--interval", "1ms"], "--interval"),
        (["--label", "a=b,c=d"], "comma"),
        (["--label", "nothing"], "KEY=VALUE"),
    ],
)
def test_a_mistake_is_refused_before_the_command_runs(tmp_path, flags, cause):
    result = run_alone(tmp_path, *flags, "touch", "ran", cwd=tmp_path, status=2)
    assert re.search(cause, result.stderr) and not list(tmp_path.iterdir())


def test_it_ends_as_the_command_does(tmp_path):
    run_alone(tmp_path, "sh", "-c", "exit 42", status=42)
    run_alone(tmp_path, "-o", tmp_path / "heap.folded", stock("known.c"), "large", "killed", status=-signal.SIGKILL)
    assert by_leaf(read_folded(tmp_path / "heap.folded"))["large"] == 8 * MIB
    assert "cannot run no-such-program" in run_alone(tmp_path, "no-such-program", status=127).stderr
    run_alone(tmp_path, tmp_path, status=126)


def test_signals_reach_the_command(tmp_path):
    script = "trap 'echo user' USR1; trap 'exit 7' TERM; echo ready; while :; do sleep 0.02; done"
    argv = [MEMPROFCTL, "--socket", tmp_path / "absent", "run", "sh", "-c", script]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, env=environment()) as process:
        assert process.stdout.readline() == b"ready\n"
        process.send_signal(signal.SIGUSR1)
        assert process.stdout.readline() == b"user\n"
        process.terminate()
        assert process.wait(PATIENCE) == 7


def test_the_command_finds_its_surroundings_as_they_were(tmp_path):
    probe = ["sh", "-c", "grep -E '^Sig(Blk|Ign)' /proc/self/status; ls /proc/self/fd; ulimit -n; cat"]
    prefix = ["sh", "-c", 'trap "" HUP; ulimit -Sn 500; exec "$@"', "sh"]
    wrapped = run(*prefix, MEMPROFCTL, "--socket", tmp_path / "absent", "run", *probe, input="text")
    assert wrapped.stdout == run(*prefix, *probe, input="text").stdout
    env = {"LD_PRELOAD": "libm.so.6", "ASAN_OPTIONS": "verify_asan_link_order=0"}
    assert run_alone(tmp_path, "printenv", "LD_PRELOAD", env=env).stdout == f"{SAMPLER}:libm.so.6\n"


def test_it_says_why_it_cannot_see_a_heap(tmp_path):
    static = run_alone(tmp_path, "-o", tmp_path / "heap.html", stock("known.c", "-static", "-w"), "large", status=1)
    assert static.stdout == "done\n" and "is statically linked" in static.stderr
    assert "heap.html was not written" in static.stderr and not list(tmp_path.iterdir())
    own = run_alone(tmp_path, stock("known.c", "-l:libjemalloc_pic.a", "-lstdc++"), "large")
    assert own.stdout == "done\n" and re.search("known has a malloc of its own.*agent", own.stderr)
    assert "-fmemory-profile" in run_alone(tmp_path, build_memprof("heap_host.c"), cwd=tmp_path).stderr
    if UNPRIVILEGED:
        changing = shutil.copy(stock("known.c"), tmp_path / "changing")
        os.chown(changing, UNPRIVILEGED["user"], -1)
        os.chmod(changing, 0o4755)
        assert "set-user-id" in run_alone(tmp_path, changing).stderr or os.statvfs(tmp_path).f_flag & os.ST_NOSUID


def test_a_memprof_build_is_given_to_the_agent(daemon, tmp_path):
    assert daemon.ctl("run", build_memprof("heap_host.c"), cwd=tmp_path).stderr == ""
    wait_until(lambda: [row["sources"] for row in daemon.json("services")["services"]] == [["memprof-agent"]])


def test_a_wrong_variable_turns_the_sampler_off(tmp_path):
    result = run(stock("known.c"), "large", env=preloaded(tmp_path / "sock", sample_bytes="often"))
    assert result.stdout == "done\n" and re.fullmatch("memprofd-sampler: off: MEMPROFD_SAMPLE_BYTES.*\n", result.stderr)
    assert "name the command" in ctl("run", status=2).stderr


def test_on_a_terminal_it_says_where_the_profiles_went(daemon):
    status, shown = on_terminal(daemon, "run", stock("known.c"), "large")
    assert status == 0 and shown.endswith("memprofctl top --service known\n")
    _, shown = on_terminal(daemon, "run", "--service", "ann's$shop", "true")
    assert run("sh", "-c", "echo " + shown.rpartition("--service")[2]).stdout == "ann's$shop\n"
    assert not daemon.ctl("run", stock("known.c"), "large").stderr
