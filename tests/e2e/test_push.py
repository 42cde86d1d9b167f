"""memprofctl push: what is stored, what is a repeat, and what is refused."""

import fcntl
import json
import os
import pty
import socket
import struct
import subprocess
import time

import pytest
from harness import raw
from harness.product import MEMPROFCTL, ctl, environment, wait_until
from harness.raw import Site

SITES = (Site((0x1010, 0x1020), count=2, size=300), Site((0x1010, 0x1030), size=40))
DUMP = raw.dump(*SITES)
MIBS_AT, STACKS_AT = struct.unpack_from("<QQ", DUMP, 32)


def write(folder, name, data):
    (folder / name).parent.mkdir(exist_ok=True)
    (folder / name).write_bytes(data)
    return folder / name


def patched(offset, value):
    return DUMP[:offset] + struct.pack("<Q", value) + DUMP[offset + 8 :]


@pytest.mark.parametrize("version", [3, 4, 5])
def test_reads_each_raw_version_with_histograms(daemon, tmp_path, version):
    sites = [Site((0x1010,), size=24, histogram_cells=3), Site((0x1020,), size=7, histogram_cells=1)]
    daemon.push(write(tmp_path, "dump", raw.dump(*sites, version=version)))
    assert sorted(daemon.folded().values()) == [7, 24]


def test_one_file_may_hold_dumps_of_different_processes(daemon, tmp_path):
    other = raw.dump(*reversed(SITES), bias=0x7F0000000000)
    answer = daemon.push(write(tmp_path, "dumps", DUMP + other + DUMP))
    assert [receipt["position"] for receipt in answer["receipts"]] == [0, len(DUMP), 2 * len(DUMP)]
    assert sorted(daemon.folded().values()) == [120, 900]


def test_files_without_a_build_id_stay_apart_and_merge_across_processes(daemon, tmp_path):
    for pid, bias in enumerate((0x10000000, 0x30000000)):
        segments = [raw.Segment(b"", at, at + 0x1000, at + end) for at, end in ((bias, 0x2000), (bias * 2, 0x3000))]
        sites = [Site((bias + 0x1010,), size=1), Site((bias * 2 + 0x1010,), size=10), Site((5,), size=100)]
        daemon.push(write(tmp_path, f"memprof.profraw.{pid + 1}", raw.write(sites, segments)))
    assert sorted(daemon.folded().values()) == [2, 20, 200]


def test_a_repeat_is_the_same_dump_of_the_same_process(daemon, tmp_path):
    first = write(tmp_path, "memprof.profraw.11", DUMP)
    assert daemon.push(first)["stored"] == 1
    os.utime(first, (1e9, 1e9))
    assert "1 repeat" in daemon.ctl("push", "--service", "shop", first).stdout
    assert daemon.push(write(tmp_path, "moved/memprof.profraw.11", DUMP))["repeats"] == 1
    assert daemon.push(write(tmp_path, "memprof.profraw.12", DUMP))["stored"] == 1
    assert daemon.push(first, "--process", "other")["stored"] == 1
    assert daemon.push(first, "--time", "2026-01-01")["stored"] == 1
    assert daemon.push(first, "--time", "2026-01-01T00:00:00Z")["repeats"] == 1
    assert daemon.total() == 4 * 340


def test_the_time_defaults_to_the_files(daemon, tmp_path):
    path = write(tmp_path, "dump", DUMP)
    os.utime(path, (1700000000, 1700000000))
    daemon.push(path)
    assert daemon.json("profiles")["profiles"][0]["time"] == "2023-11-14T22:13:20Z"


@pytest.mark.threads
def test_a_folder_stands_for_all_dumps_below_it(daemon, tmp_path):
    for pid in range(1, 41):
        write(tmp_path, f"host{pid % 3}/memprof.profraw.{pid}", DUMP)
    write(tmp_path, ".hidden", b"not a dump")
    write(tmp_path, "program", b"\x7fELF....")
    result = daemon.ctl("push", tmp_path)
    assert "program: passed over" in result.stderr and "40 dumps" in result.stdout
    assert daemon.total("alloc_bytes", "--service", "default") == 40 * 340


def test_reads_a_pipe(daemon):
    daemon.ctl("push", "-", input=DUMP * 1000, text=False)
    assert daemon.total() == 1000 * 340


REFUSALS = {
    "cut in the magic": (DUMP[:5], "cut short", None),
    "cut in the body": (DUMP[:-9], "cut short", None),
    "version 2": (patched(8, 2), "clang 17 or newer", 8),
    "version 6": (patched(8, 6), "version 6 is unknown", 8),
    "oversized": (patched(16, 1 << 40), "max-dump-size", 16),
    "size below the header's": (patched(16, 8), "smaller than its header", 16),
    "section outside": (patched(40, 1 << 20), "stack section's offset", 40),
    "too many segments": (patched(48, 1 << 60), "segment count", 48),
    "long build id": (patched(80, 33), "build id of 33 bytes", 80),
    "too many MIBs": (patched(MIBS_AT, 3), "MIB count", MIBS_AT),
    "too few MIBs": (patched(MIBS_AT, 1), "follow the last of the counted MIBs", MIBS_AT + 160),
    "MIB without a stack": (patched(MIBS_AT + 8, 77), "stack id 77", MIBS_AT + 8),
    "stack too deep": (patched(STACKS_AT + 16, 1 << 61), "depth", STACKS_AT + 16),
    "one id for two stacks": (patched(STACKS_AT + 40, 1), "two different stacks", STACKS_AT + 40),
    "text after a dump": (b"==1==Shadow memory range is here\n", "lacks MemProf's magic", 0),
}


@pytest.mark.parametrize("case", REFUSALS)
def test_a_bad_dump_is_named_and_those_before_it_are_kept(daemon, tmp_path, case):
    data, cause, offset = REFUSALS[case]
    bad, good = write(tmp_path, "bad.1", DUMP + data), write(tmp_path, "good.2", DUMP)
    result = daemon.ctl("--json", "push", bad, good, status=1)
    (error,) = json.loads(result.stdout)["errors"]
    assert cause in error["message"]
    assert error["offset"] == len(DUMP) + offset if offset is not None else error["offset"] >= len(DUMP)
    assert f"{bad}: {error['message']} (at offset {error['offset']})" in result.stderr
    assert daemon.total() == 2 * 340


@pytest.mark.parametrize(
    "data, cause",
    [
        (b"", "empty"),
        (b"please read me\n", "not a heap profile"),
        (b"dump".ljust(257, b"\0") + b"ustar" + bytes(250) + DUMP, "this is a tar file"),
        (b"\x7fELF" + bytes(60), "--binary"),
        (b"program output\n" + DUMP, "15 bytes of something else"),
        (b"Recorded MIBs (incl. live on exit):\n", "without print_text"),
    ],
    ids=["empty", "text", "tar", "program", "output first", "print_text"],
)
def test_what_is_no_profile_is_refused(daemon, tmp_path, data, cause):
    assert cause in daemon.ctl("push", write(tmp_path, "file", data), status=1).stderr


def test_a_missing_file_does_not_stop_the_others(daemon, tmp_path):
    result = daemon.ctl("push", tmp_path / "no\x1bsuch", write(tmp_path, "dump", DUMP), status=1)
    assert "no\\x1bsuch: cannot open: No such file" in result.stderr
    assert daemon.total() == 340


def test_a_failed_push_names_the_time_with_which_it_can_be_repeated(daemon, tmp_path):
    dump = write(tmp_path, "dump", DUMP)
    advice = daemon.ctl("push", "--time", "2h", tmp_path / "none", dump, status=1).stderr
    time = advice.partition("again with --time ")[2].split()[0]
    assert "1 repeat" in daemon.ctl("push", "--time", time, dump).stdout


def test_says_once_that_the_program_has_no_build_id(daemon, tmp_path):
    dump = raw.dump(raw.Site((0x1001, 0x2001)), build_id=b"")
    assert daemon.ctl("push", write(tmp_path, "dump", dump * 2)).stderr.count("--build-id") == 1


def test_says_when_the_program_has_no_symbols(daemon, tmp_path):
    assert raw.BUILD_ID.hex() in daemon.ctl("push", write(tmp_path, "dump", DUMP)).stderr


@pytest.mark.parametrize(
    "args, named",
    [
        (["push"], "name a file"),
        (["push", "--service", "../up", "f"], "--service"),
        (["push", "--service", "s" * 200, "f"], "--service"),
        (["push", "--label", "plain", "f"], "--label"),
        (["push", "--time", "01/02/2026", "f"], "--time"),
        (["push", "--serv", "shop", "f"], "unknown option --serv"),
        (["push", "f", "--service"], "--service needs a value"),
        (["push", "--service=a", "--service=b", "f"], "given twice"),
        (["--service", "shop", "top"], "before the command: unknown option --service"),
        (["export"], "-o FILE"),
        (["status", "extra"], "extra"),
        (["frobnicate"], "unknown command"),
        ([], "no command"),
    ],
)
def test_wrong_usage_exits_with_2(tmp_path, args, named):
    assert named in ctl("--socket", tmp_path / "none", *args, status=2).stderr


def test_every_command_has_help_with_an_example():
    overview = ctl("--help").stdout.partition("Options of every command")[0]
    commands = [line.split()[0] for line in overview.splitlines() if line.startswith("  ") and line[2] != " "]
    assert {"push", "watch", "top", "export", "merge"} <= set(commands)
    for command in commands:
        usage, _, example = ctl(command, "--help").stdout.partition("\nExample:\n")
        assert "--json" in usage and command in example


def test_fails_when_the_daemon_is_gone(tmp_path):
    for pid in range(20):
        write(tmp_path, f"dumps/memprof.profraw.{pid}", DUMP)
    result = ctl("--socket", tmp_path / "none", "push", tmp_path / "dumps", status=1)
    assert result.stderr.count("is memprofd running?") == 1 and "20 of 20 files failed" in result.stderr


def test_fails_when_the_daemon_goes_in_mid_upload(tmp_path):
    path = write(tmp_path, "dump", DUMP * 50000)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(tmp_path / "s"))
        listener.listen()
        argv = [MEMPROFCTL, "--socket", tmp_path / "s", "push", path]
        with subprocess.Popen(argv, stderr=subprocess.PIPE, text=True, env=environment()) as push:
            with listener.accept()[0] as peer:
                peer.recv(1000)
            assert "closed the connection" in push.stderr.read()
    assert push.returncode == 1


def test_a_failed_export_leaves_the_old_file(daemon, tmp_path):
    path = write(tmp_path, "out/profile", b"old")
    daemon.ctl("export", "--service", "none", "-o", path, status=1)
    assert [(file.name, file.read_bytes()) for file in path.parent.iterdir()] == [("profile", b"old")]


def test_shows_progress_on_a_terminal(daemon):
    screen, terminal = pty.openpty()
    fcntl.fcntl(screen, fcntl.F_SETFL, os.O_NONBLOCK)
    argv = [MEMPROFCTL, "--socket", daemon.socket, "push", "-"]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stderr=terminal, bufsize=0, env=environment()) as push:

        def progress_after_another_dump():
            push.stdin.write(DUMP)
            time.sleep(0.05)
            try:
                return os.read(screen, 4096)
            except BlockingIOError:
                return b""

        assert b" sent, " in wait_until(progress_after_another_dump)
    assert push.returncode == 0
    os.close(screen)
    os.close(terminal)
