"""How symbols reach a daemon: uploads, the search path and debuginfod, and the guards around them."""

import itertools
import json
import re
import shutil
import subprocess

import pytest
from harness import raw
from harness.binaries import build_id, copy, functions, packaged, section, shapes, split_debug
from harness.debuginfod import debuginfod, wait_for_index
from harness.product import BUILD, MEMPROFD, ctl, run, wait_until
from harness.web import LISTEN, Server

NAMED = {"main;plain_name": 100}
MOVABLE_SPLIT = ("clang++-22", "-gsplit-dwarf -gz=zlib -fdebug-compilation-dir=gone")


def push_stack(daemon, binary, tmp_path, service="shop"):
    spans = functions(binary)
    site = raw.Site((spans["plain_name"].start, spans["main"].start))
    (tmp_path / "dump").write_bytes(raw.dump(site, build_id=bytes.fromhex(build_id(binary))))
    daemon.push(tmp_path / "dump", service=service)


def add(daemon, *paths):
    return [(row["symbols"], row["files_sent"]) for row in daemon.json("symbols", "add", *paths)["files"]]


def listed(daemon, *flags):
    return daemon.json("symbols", "list", *flags)["binaries"]


def has_lines(daemon):
    """Whether both functions are known from DWARF."""
    return all(daemon.json("lookup", name)["line"] for name in ("main", "plain_name"))


def test_late_symbols_end_what_is_missing(daemon, tmp_path):
    binary = shapes()
    assert "there are no symbols" in daemon.ctl("symbols", "list").stderr
    push_stack(daemon, binary, tmp_path)
    (row,) = listed(daemon, "--missing")
    assert (row["build_id"], row["symbols"], row["bytes"], row["services"]) == (build_id(binary), "none", 100, ["shop"])
    assert re.search(
        rf"{build_id(binary)} +none +100 B +100.0% +shop", daemon.ctl("symbols", "list", "--missing").stdout
    )

    assert add(daemon, binary) == [("dwarf", 1)]
    assert add(daemon, binary) == [("dwarf", 0)]
    daemon.restart()
    assert daemon.folded() == NAMED and listed(daemon, "--missing") == []
    add(daemon, shapes("g++"))
    assert [(row["name"], row["bytes"]) for row in listed(daemon)] == [("shapes", 100), ("shapes", 0)]
    assert len(listed(daemon, "--service", "shop")) == 1


def test_the_best_files_are_kept_in_any_order(start_daemon, tmp_path):
    binary = shapes()
    stripped, debug = split_debug(binary, tmp_path / "stripped")
    debug = debug.rename(tmp_path / debug.name)
    table = copy(binary, tmp_path / "table")
    run("objcopy", "--strip-debug", table)
    ranks = {stripped: "dynamic", table: "table", debug: "dwarf"}
    for order in itertools.permutations(ranks):
        daemon = start_daemon()
        push_stack(daemon, binary, tmp_path)
        for count, path in enumerate(order, 1):
            best = max(order[:count], key=list(ranks).index)
            assert add(daemon, path)[0][0] == ranks[best]
            assert (daemon.folded() == NAMED) == (best != stripped)
        held = {path.read_bytes() for path in daemon.state.glob("symbols/*/*.elf")}
        assert has_lines(daemon) and len(held) == 2 and debug.read_bytes() in held


def test_a_linked_debug_file_goes_along(daemon, tmp_path):
    stripped, _ = split_debug(shapes(), tmp_path)
    assert add(daemon, stripped) == [("dwarf", 2)]
    assert add(daemon, tmp_path) == [("dwarf", 0), ("dwarf", 0)]


def test_the_dwarf_of_a_runtime_alone_does_not_count(daemon, tmp_path):
    source = tmp_path / "compiler-rt" / "lib" / "memprof" / "memprof_rtl.c"
    source.parent.mkdir(parents=True)
    source.write_text("int main(void) { return 0; }")
    run("gcc", "-g", source, "-o", tmp_path / "program")
    assert add(daemon, tmp_path / "program") == [("table", 1)]
    assert add(daemon, tmp_path / "program") == [("table", 0)]


def test_dwo_files_go_along_and_may_come_late(daemon, tmp_path):
    built = shapes(*MOVABLE_SPLIT)
    binary = copy(built, tmp_path / "bin", "first.dwo")
    push_stack(daemon, binary, tmp_path)
    assert "second.dwo is missing" in daemon.ctl("symbols", "add", binary).stderr
    (row,) = listed(daemon, "--missing")
    assert row["symbols"] == "partial" and "second.dwo is missing" in row["problem"]
    assert daemon.folded() == NAMED and not has_lines(daemon)

    copy(built, binary.parent, "second.dwo")
    assert add(daemon, binary.parent) == [("dwarf", 1)]
    shutil.rmtree(binary.parent)
    assert has_lines(daemon)


def test_a_dwp_file_goes_along(daemon, tmp_path):
    binary = packaged(tmp_path / "bin")
    push_stack(daemon, binary, tmp_path)
    assert "a .dwp file goes with its binary" in daemon.ctl("symbols", "add", f"{binary}.dwp", status=1).stderr
    assert add(daemon, binary.parent) == [("dwarf", 2)]
    assert add(daemon, binary) == [("dwarf", 0)]
    shutil.rmtree(binary.parent)
    assert daemon.folded() == NAMED and has_lines(daemon)


def test_a_dwp_file_is_found_in_the_symbol_path(start_daemon, tmp_path):
    packaged(tmp_path / "symbols" / "0.9", "g++")
    binary = packaged(tmp_path / "symbols" / "1.0")
    daemon = start_daemon("--symbol-path", tmp_path / "symbols")
    push_stack(daemon, binary, tmp_path)
    assert has_lines(daemon) and not listed(daemon, "--missing")


@pytest.fixture
def shrunk(tmp_path):
    """A program whose DWARF needs a shared file, which it names by its absolute path."""
    binary = copy(shapes("g++"), tmp_path / "bin")
    run("dwz", "-m", tmp_path / "bin" / "common.debug", binary, shutil.copy(binary, tmp_path / "twin"))
    return binary


def test_the_file_that_dwz_shared_goes_along(daemon, shrunk, tmp_path):
    push_stack(daemon, shrunk, tmp_path)
    assert add(daemon, shrunk) == [("dwarf", 2)] and has_lines(daemon)


@pytest.mark.parametrize("kind", ["dwo", "shared"])
def test_an_upload_makes_the_daemon_open_no_other_path(daemon, shrunk, tmp_path, kind):
    """The parts are hidden while the client looks, and then put back where the binary says that they are."""
    source = tmp_path / "bin" / "part.c"
    source.write_text("void plain_name(void) {}\nint main(void) { return 0; }")
    binary, part = shrunk, tmp_path / "bin" / "common.debug"
    if kind == "dwo":
        binary, part = tmp_path / "bin" / "split", tmp_path / "bin" / "part.dwo"
        run("gcc", "-g", "-gsplit-dwarf", "-c", source, "-o", part.with_suffix(".o"))
        run("gcc", part.with_suffix(".o"), "-o", binary)
    trace = tmp_path / "trace"
    argv = ["strace", "-f", "-e", "trace=%file", "-o", trace, "-p", str(daemon.pid)]
    with subprocess.Popen(argv, stderr=subprocess.PIPE, text=True) as tracer:
        assert "attached" in tracer.stderr.readline()
        try:
            hidden = part.rename(tmp_path / "hidden")
            assert add(daemon, binary) == [("partial", 1)]
            hidden.rename(part)
            push_stack(daemon, binary, tmp_path)
            assert daemon.folded() == NAMED and not has_lines(daemon)
        finally:
            tracer.terminate()
    calls = trace.read_text()
    assert "memprofd-symbolizer" in calls and part.name not in calls and "/usr/lib/debug" not in calls


def test_what_is_no_binary_is_refused_by_name(daemon, tmp_path):
    binary = shapes(*MOVABLE_SPLIT)
    (tmp_path / "script").write_text("#!/bin/sh\n")
    (tmp_path / "cut").write_bytes(binary.read_bytes()[:5000])
    (tmp_path / "empty").mkdir()
    run("objcopy", "--remove-section=.note.gnu.build-id", binary, tmp_path / "anonymous")
    causes = {
        tmp_path / "script": "not an ELF file",
        tmp_path / "cut": "cut off",
        tmp_path / "anonymous": "-Wl,--build-id",
        tmp_path / "absent": "No such file",
        tmp_path / "empty": "holds no program",
        binary.parent / "first.o": "not a linked program",
    }
    lines = daemon.ctl("symbols", "add", *causes, shapes(), status=1).stderr.splitlines()
    for (path, cause), line in zip(causes.items(), lines[:-1], strict=True):
        assert str(path) in line and cause in line
    assert [row["build_id"] for row in listed(daemon)] == [build_id(shapes())]
    assert "goes with its binary" in daemon.ctl("symbols", "add", binary.parent / "first.dwo", status=1).stderr
    assert add(daemon, binary.parent / "first.dwo", binary) == [("dwarf", 3)]
    daemon.ctl("symbols", "add", status=2)
    daemon.ctl("symbols", "remove", status=2)


@pytest.mark.parametrize("name", [".debug_info", ".debug_line"])
def test_a_sound_file_replaces_a_damaged_one(daemon, tmp_path, name):
    binary = shapes()
    data, place = bytearray(binary.read_bytes()), section(binary, name)
    data[place.start : place.stop] = b"\xee" * len(place)
    (tmp_path / "damaged").write_bytes(data)
    push_stack(daemon, binary, tmp_path)
    add(daemon, tmp_path / "damaged")
    assert daemon.folded() == NAMED
    assert "its DWARF is damaged" in listed(daemon, "--missing")[0]["problem"]
    assert add(daemon, binary) == [("dwarf", 1)] and has_lines(daemon)


def test_limits_name_their_settings_and_cost_only_lines(start_daemon, tmp_path):
    binary = copy(shapes(), tmp_path)
    with open(tmp_path / "padding", "wb") as padding:
        padding.truncate(80 << 20)
    run("objcopy", f"--add-section=.debug_ranges={tmp_path / 'padding'}", binary)
    run("objcopy", "--compress-debug-sections=zstd", binary)
    daemon = start_daemon("--symbolizer-memory", "64M")
    assert "symbolizer-memory" in daemon.ctl("symbols", "add", binary, status=1).stderr
    assert list(daemon.state.glob("symbols/*")) == []

    def restart(*flags):
        daemon.flags = list(flags)
        daemon.restart()

    restart()
    add(daemon, binary)
    push_stack(daemon, binary, tmp_path)
    restart("--symbolizer-memory", "64M")
    assert daemon.folded() == NAMED and "symbolizer-memory" in listed(daemon, "--missing")[0]["problem"]
    restart("--symbolizer-timeout", "1ms")
    assert daemon.total() == 100 and "symbolizer-timeout" in listed(daemon, "--missing")[0]["problem"]
    restart()
    assert has_lines(daemon)


def test_the_symbol_path_is_searched_and_searched_again(start_daemon, tmp_path):
    built, folder = shapes(*MOVABLE_SPLIT), tmp_path / "symbols"
    folder.mkdir()
    daemon = start_daemon("--symbol-path", tmp_path / "absent", "--symbol-path", folder)
    push_stack(daemon, built, tmp_path)
    assert str(tmp_path / "absent") in listed(daemon, "--missing")[0]["problem"]

    split_debug(built, folder / "release" / "1.0")
    copy(shapes("g++", "-gsplit-dwarf"), folder / "another-build", "*.dwo")
    (folder / "objects").mkdir()
    for path in built.parent.glob("*.dwo"):
        shutil.copy(path, folder / "objects")
    wait_until(lambda: not listed(daemon, "--missing"), "another search")
    shutil.rmtree(folder)
    assert has_lines(daemon) and len(listed(daemon)) == 1


def test_debuginfod_is_asked_only_when_configured(start_daemon, shrunk, port, tmp_path):
    unknown, log = shapes(), tmp_path / "debuginfod.log"
    with debuginfod(shrunk.parent, log, port) as url:
        for path in shrunk.parent.iterdir():
            wait_for_index(url, path, tmp_path / "cache")
        unconfigured = start_daemon(env={"DEBUGINFOD_URLS": url})
        push_stack(unconfigured, shrunk, tmp_path)
        assert listed(unconfigured, "--missing")[0]["symbols"] == "none"

        daemon = start_daemon("--debuginfod", url, env={"DEBUGINFOD_MAXSIZE": "1"})
        push_stack(daemon, shrunk, tmp_path)
        assert has_lines(daemon) and listed(daemon)[0]["name"] == "shapes"
        assert [path.name for path in (daemon.state / "symbols").iterdir()] == [build_id(shrunk)]

        push_stack(daemon, unknown, tmp_path, service="other")
        rounds = 12
        for _ in range(rounds):
            assert [(row["symbols"], row["problem"]) for row in listed(daemon, "--missing")] == [("none", "")]
        assert 1 <= log.read_text().count(f"GET /buildid/{build_id(unknown)}/debuginfo") < rounds
    daemon.restart()
    assert "debuginfod: Connection refused" in listed(daemon, "--missing")[0]["problem"] and has_lines(daemon)


def test_only_the_downloader_links_debuginfod():
    for program in (MEMPROFD, BUILD / "bin" / "memprofd-symbolizer"):
        assert "debuginfod" not in run("ldd", program).stdout


def test_lookup_takes_each_spelling(daemon, tmp_path):
    builds = sorted([shapes(), shapes("g++")], key=build_id)
    for service, binary in zip(("shop", "till"), builds):
        push_stack(daemon, binary, tmp_path, service)
        add(daemon, binary)
    answer = daemon.json("lookup", "0xdb956436e78dd5fa")
    source = answer["file"]
    assert answer["name"] == "main" and "int main(" in open(source).readlines()[answer["line"] - 1]
    assert [(row["build_id"], row["services"]) for row in answer["builds"]] == [
        (build_id(builds[0]), ["shop"]),
        (build_id(builds[1]), ["till"]),
    ]
    for spelling in (0xDB956436E78DD5FA, "DB956436E78DD5FA", " 0XDB956436e78dd5fa\r", "main"):
        assert daemon.json("lookup", spelling) == answer
    assert f"{source}:{answer['line']}" in daemon.ctl("lookup", "main").stdout
    assert len(daemon.json("lookup", "main", "--service", "till")["builds"]) == 1
    assert "0x0000000000000012" in daemon.ctl("lookup", "0x12", status=1).stderr
    for wrong in ("0xfish", "", 2**64, "cache::grow(int)"):
        assert "is no GUID" in daemon.ctl("lookup", wrong, status=2).stderr


def test_the_right_to_send_is_enough(start_daemon, tmp_path):
    token = "only-for-sending-0123456789abcdef"
    (tmp_path / "tokens").write_text(f"{token} send\n")
    daemon = start_daemon(*LISTEN, "--token-file", tmp_path / "tokens")
    sender = {"env": {"MEMPROFD_SERVER": Server(daemon).url, "MEMPROFD_TOKEN": token}}
    for files in (3, 0):
        answer = json.loads(ctl("--json", "symbols", "add", shapes(*MOVABLE_SPLIT), **sender).stdout)
        assert answer["files"][0]["files_sent"] == files
    ctl("symbols", "list", status=1, **sender)
    assert listed(daemon)[0]["symbols"] == "dwarf"
