"""memprofctl source: values by line, against pprof's listing, and where the files come from."""

import os
import re
import subprocess

import pytest
from harness import named
from harness.debuginfod import debuginfod, wait_for_index
from harness.product import MEMPROFCTL, run
from harness.programs import MEMPROF_FLAGS, run_memprof

SOURCE = """\
// A pantry.
char *volatile kept;

static inline char *jar(int size) {
\treturn new char[size];
}

__attribute__((noinline)) void stock(int depth) {
    kept = new char[1000];
    if (depth > 0)
        stock(depth - 1);
    kept = jar(50);
}

int main() {
    stock(2);
}
"""
STOCK = [(9, 3000, 3000), (11, 0, 2100), (12, 0, 150)]  # line, flat, cum


@pytest.fixture
def pantry(daemon, tmp_path):
    """The source file of a program whose dump the daemon has."""
    file = tmp_path / "build" / "src" / "pantry.cpp"
    file.parent.mkdir(parents=True)
    file.write_text(SOURCE)
    run("clang++-22", *MEMPROF_FLAGS, "-g", file, "-o", "pantry", cwd=file.parents[1])
    program = file.parents[1] / "pantry"
    daemon.push("--binary", program, run_memprof(program, tmp_path))
    return file


def listing(daemon, *flags, pattern="^stock", **options):
    (function,) = daemon.json("source", pattern, *flags, **options)["functions"]
    return function


def values(function):
    return [(row["line"], row["flat"], row["cum"]) for row in function["lines"]]


def test_values_by_line_are_pprofs(daemon, pantry, tmp_path):
    function = listing(daemon)
    assert (function["name"], function["first_line"], function["flat"], function["cum"]) == (
        "stock(int)",
        8,
        3000,
        3150,
    )
    assert values(function) == STOCK
    assert [row["text"] for row in function["source"]["lines"]] == SOURCE.splitlines()[7:15]

    (tmp_path / "heap.pb.gz").write_bytes(daemon.export("--format", "pprof"))
    theirs = run("go", "tool", "pprof", "-list=^jar", "-unit=B", tmp_path / "heap.pb.gz").stdout
    rows = re.findall(r"(?m)^ +(\d+)B +(\d+)B +(\d+):", theirs)
    assert [(int(line), int(flat), int(cum)) for flat, cum, line in rows] == values(listing(daemon, pattern="^jar"))

    shown = daemon.ctl("source", "stock|jar").stdout
    assert re.search(r"\n2.93 KiB +2.93 KiB +9 +kept = new char\[1000\];\n +\. +\. +10 +if \(depth", shown)
    assert re.search(r"\n150 B +150 B +5 {6}return new", shown) and shown.index("stock(int)") < shown.index("jar(int)")
    assert daemon.json("source", ".", "-n", 1)["function_count"] > 3


def test_only_the_file_that_was_compiled_is_shown(daemon, pantry, tmp_path):
    pantry.write_text("// One more line.\n" + SOURCE)
    function = listing(daemon)
    assert values(function) == STOCK and function["source"]["lines"] == []
    assert f"{pantry} is not the version that was compiled" in daemon.ctl("source", "stock").stdout

    for checkout, text in [("newer", SOURCE + "\n"), ("saved on Windows", SOURCE.replace("\n", "\r\n"))]:
        (tmp_path / checkout / "src").mkdir(parents=True)
        (tmp_path / checkout / "src" / "pantry.cpp").write_bytes(text.encode())
    source = listing(daemon, "--source-dir", tmp_path / "newer", "--source-dir", tmp_path / checkout)["source"]
    assert source["origin"] == str(tmp_path / checkout / "src" / "pantry.cpp")
    assert source["lines"][1] == {"line": 9, "text": "    kept = new char[1000];"}

    pantry.unlink()
    assert "was not found" in listing(daemon)["source"]["problem"]


def test_debuginfod_has_the_file(daemon, pantry, port, tmp_path):
    program, scratch = pantry.parents[1] / "pantry", tmp_path / "scratch"
    scratch.mkdir()
    with debuginfod(program.parent, tmp_path / "debuginfod.log", port) as url:
        wait_for_index(url, program, tmp_path / "cache")
        hiding = ["strace", "-o", "/dev/null", "-P", pantry, "-e", "inject=all:error=ENOENT"]
        ask = [*hiding, MEMPROFCTL, "--socket", daemon.socket, "source", "stock"]
        env = {"DEBUGINFOD_URLS": url, "TMPDIR": str(scratch), "ASAN_OPTIONS": "detect_leaks=0"}
        shown = run(*ask, env=env).stdout
        assert "read from debuginfod" in shown and "kept = jar(50);" in shown and not list(scratch.iterdir())
    pantry.unlink()
    assert "Connection refused" in daemon.ctl("source", "stock", "--debuginfod", url).stderr


def test_a_profiles_paths_stay_harmless(daemon, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "long.go").write_bytes(b"\x1b[2J\xff\n" * 200)
    stacks = {f"main@{tmp_path}/long.go:{line};fill@{tmp_path}/pipe:2": line for line in (10, 30, 150, 999)}
    named.push(daemon, stacks | {"bare": 1})
    trace = tmp_path / "trace"
    argv = ["strace", "-f", "-e", "trace=%file", "-o", trace, "-p", str(daemon.pid)]
    with subprocess.Popen(argv, stderr=subprocess.PIPE, text=True) as tracer:
        assert "attached" in tracer.stderr.readline()
        try:
            shown = daemon.ctl("source", ".").stdout
        finally:
            tracer.terminate()
    assert "long.go" not in trace.read_text()
    assert "\x1b" not in shown and r"\x1b[2J" in shown and "no checksum" in shown and "its file is not known" in shown
    assert listing(daemon, pattern="fill")["source"]["origin"] is None
    shown_lines = [row["line"] for row in listing(daemon, pattern="main")["source"]["lines"]]
    assert shown_lines == [*range(7, 34), *range(147, 154)]


def test_a_whole_name_needs_no_escaping(daemon):
    names = ["load(int)", "parse(int, char**)", "Table::operator[](int)"]
    named.push(daemon, {f"main;{name}": 1 for name in names})
    assert [listing(daemon, pattern=name)["name"] for name in names] == names


def test_mistakes_are_named(daemon, tmp_path):
    assert "no profile" in daemon.ctl("source", "main").stderr
    named.push(daemon, {"main": 1})
    assert "no function with any inuse_bytes matches absent" in daemon.ctl("source", "absent").stderr
    assert "give one pattern" in daemon.ctl("source", status=2).stderr
    assert "pattern" in daemon.ctl("source", "(", status=2).stderr
    assert "is not a folder" in daemon.ctl("source", "main", "--source-dir", tmp_path / "absent", status=2).stderr
