"""top, and the folded and pprof exports that share its view of stacks."""

import gzip
import random
import re

import pytest

from harness import named, raw
from harness.product import run
from harness.programs import DEBUG_FLAGS, FRAME_FLAGS, PROGRAMS, build, build_memprof, run_memprof
from harness.terminal import on_terminal

JEMALLOC = "libjemalloc.so.2"
TCMALLOC = "libtcmalloc.so.4"


def top(daemon, *flags, value="flat"):
    rows = daemon.json("top", "--limit", 0, *flags)["rows"]
    return {row["name"]: row[value] for row in rows if row[value]}


def pprof_top(path, *flags):
    """The total, and each function's flat and cumulative value, as the real pprof reads them."""
    text = run("go", "tool", "pprof", "-top", "-unit=B", "-nodefraction=0", *flags, path).stdout
    rows = re.findall(r"^ *(\d+)B? +\S+% +\S+% +(\d+)B? +\S+% +(.*?)(?: \((?:partial-)?inline\))?$", text, re.M)
    total = re.search(r"of (\d+)B? total", text)
    return int(total[1]), {name: (int(flat), int(cum)) for flat, cum, name in rows}


@pytest.fixture
def ledger(daemon, tmp_path):
    """The dump of a real program, pushed with its symbols."""
    program = build_memprof("ledger.cpp")
    dump = run_memprof(program, tmp_path)
    daemon.push("--binary", program, dump)
    return dump.read_bytes()


@pytest.mark.parametrize("by", ["function", "file", "line", "module", "stack", "label:host"])
def test_every_grouping_adds_up_to_the_dump(daemon, ledger, by):
    for metric, field in [("alloc_bytes", "size"), ("alloc_objects", "count"), ("accesses", "accesses")]:
        answer = daemon.json("top", "--by", by, "--metric", metric, "--limit", 0)
        assert answer["total"] == sum(row["flat"] for row in answer["rows"]) == raw.total(ledger, field)


def test_match_finds_rows_beyond_the_limit_and_changes_no_value(daemon):
    named.push(daemon, {"main;big": 900, "main;Needle@a.c:1": 7, "main;Needle@a.c:1;sub@needle.c:2": 3, "main;x": 1})
    answer = daemon.json("top", "--match", "NEEDLE", "--limit", 1)
    assert (answer["total"], answer["row_count"]) == (911, 2)
    assert [(row["name"], row["flat"], row["cum"]) for row in answer["rows"]] == [("Needle", 7, 10)]


def test_the_allocators_caller_gets_the_bytes(daemon, ledger):
    flat, cum = top(daemon), top(daemon, value="cum")
    assert flat["ledger::with_new()"] == 1000000
    assert flat["ledger::with_malloc()"] == 300000
    assert flat["ledger::with_strdup()"] == 7000
    assert flat["ledger::inlined()"] == cum["ledger::recurse(int)"] == 50000
    assert cum["void ledger::with_vector<int>(unsigned long)"] == 10000
    assert top(daemon, "--skip-std")["void ledger::with_vector<int>(unsigned long)"] == 10000
    assert not [name for name in cum if re.match(r"_*(interceptor_)?(malloc|calloc|strdup)|operator new", name)]


def test_lines_and_inline_frames(daemon, ledger):
    source = (PROGRAMS / "ledger.cpp").read_text().splitlines()
    rows = daemon.json("top", "--by", "line", "--focus", "with_malloc|inlined")["rows"]
    found = [(source[row["line"] - 1].strip(), row["flat"], row["inlined"]) for row in rows if row["flat"]]
    assert found == [
        ("kept = malloc(200000);", 200000, False),
        ("kept = calloc(1000, 100);", 100000, False),
        ("kept = new char[50000];", 50000, True),
    ]
    (stack,) = daemon.json("top", "--by", "stack", "--focus", "recurse")["rows"]
    functions = [frame["function"] for frame in stack["frames"]]
    assert functions[:6] == ["ledger::inlined()", *["ledger::recurse(int)"] * 4, "main"]


def test_without_symbols_the_interceptor_is_cut_all_the_same(daemon, tmp_path):
    dump = run_memprof(build_memprof("ledger.cpp"), tmp_path)
    daemon.push(dump)
    flat = top(daemon)
    assert {1000000, 200000, 100000, 50000} <= set(flat.values())
    assert all("+0x" in name for name in flat)
    assert sum(flat.values()) == raw.total(dump.read_bytes())


@pytest.mark.parametrize("library", [JEMALLOC, TCMALLOC])
def test_other_allocators_are_cut(daemon, tmp_path, library):
    program = build("ledger", "clang++-22", *DEBUG_FLAGS, *FRAME_FLAGS, "-Wl,--build-id", PROGRAMS / "ledger.cpp")
    settings = "prof:true,prof_accum:true,prof_final:true,lg_prof_sample:0,prof_prefix:je"
    run(program, cwd=tmp_path, env={"LD_PRELOAD": library, "MALLOC_CONF": settings, "HEAPPROFILE": "tc"})
    daemon.push(*tmp_path.glob("*.heap"))
    assert next(iter(top(daemon, "--metric", "alloc_bytes"))) == "ledger::with_new()"
    assert not [name for name in top(daemon, "--by", "module") if "malloc" in name]


def test_pprof_reads_the_export_as_top_does(daemon, ledger, tmp_path):
    path = tmp_path / "heap.pb.gz"
    daemon.ctl("export", "--format", "pprof", "-o", path)
    total, functions = pprof_top(path)
    assert total == raw.total(ledger)
    assert functions == {row["name"]: (row["flat"], row["cum"]) for row in daemon.json("top", "-n", 0)["rows"]}
    assert pprof_top(path, "-sample_index=alloc_objects")[0] == raw.total(ledger, "count")
    assert pprof_top(path, "-noinlines")[1]["ledger::recurse(int)"] == (50000, 50000)
    build_id = re.search(r"Build ID: (\w+)", run("readelf", "-n", build_memprof("ledger.cpp")).stdout)[1]
    assert build_id.encode() in gzip.decompress(path.read_bytes())
    daemon.push(path, service="again")
    assert daemon.folded("--service", "again") == daemon.folded("--service", "shop")


def test_exports_do_not_depend_on_arrival(start_daemon, tmp_path):
    rng = random.Random(1)
    dumps = []
    for number in range(6):
        stacks = {tuple(0x1000 + 16 * rng.randrange(12) for _ in range(rng.randrange(1, 6))) for _ in range(40)}
        sites = [raw.Site(pcs, rng.randrange(1, 9), rng.randrange(1, 10**6)) for pcs in stacks]
        dumps.append(tmp_path / f"memprof.profraw.{number + 1}")
        dumps[-1].write_bytes(raw.dump(*sites, build_id=bytes([number % 2 + 1] * 20)))
    answers = []
    for order in (dumps, dumps[::-1]):
        daemon = start_daemon()
        for dump in order:
            daemon.push(dump)
        assert daemon.total() == sum(raw.total(dump.read_bytes()) for dump in dumps)
        answers.append([daemon.export("--format", name) for name in ("folded", "pprof")])
        answers[-1] += [daemon.json("top", "--by", by, "-n", 7)["rows"] for by in ("function", "stack")]
    assert answers[0] == answers[1]


def test_focus_ignore_and_hide(daemon):
    named.push(daemon, {"main;load;parse@json.cc:5": 100, "main;serve;parse@json.cc:9": 20, "main;serve": 3, "": 4000})
    assert top(daemon) == {"[no stack]": 4000, "parse": 120, "serve": 3}
    assert top(daemon, "--focus", "^serve$") == {"parse": 20, "serve": 3}
    assert top(daemon, "--focus", r"json\.cc", "--ignore", "load") == {"parse": 20}
    assert top(daemon, "--hide", "parse") == {"[no stack]": 4000, "load": 100, "serve": 23}
    answer = daemon.json("top", "--focus", "load")
    assert (answer["matched"], answer["total"], answer["rows"][0]["line"]) == (100, 4123, 5)
    assert daemon.folded("--ignore", "serve") == {"[no stack]": 4000, "main;load;parse": 100}
    assert "no stack of the selection" in daemon.ctl("top", "--focus", "absent").stderr


def test_a_limit_keeps_the_first_rows_of_the_whole_order(daemon):
    rng = random.Random(2)
    named.push(daemon, {f"main;f{number}": rng.randrange(1, 20) for number in range(300)})
    rows = daemon.json("top", "--limit", 0)["rows"]
    assert rows == sorted(rows, key=lambda row: (-row["flat"], row["name"]))
    for limit in (1, 7, 200):
        answer = daemon.json("top", "--limit", limit)
        assert (answer["rows"], answer["row_count"]) == (rows[:limit], 301)
    assert daemon.json("top", "--sort", "cum")["rows"][0]["name"] == "main"


def test_means_are_weighted_by_objects(daemon):
    many = raw.Site((0x1001, 0x2001, 0x3001), count=9, lifetime=900, lifetime_density=90)
    one = raw.Site((0x1001, 0x2001, 0x4001), count=1, lifetime=5100, lifetime_density=10010)
    daemon.push("-", input=raw.dump(many, one), text=False)
    named.push(daemon, {"main": 1})  # has objects but no lifetimes
    assert list(top(daemon, "--metric", "mean_lifetime").values()) == [600]
    assert list(top(daemon, "--metric", "access_density").values()) == [10.1]
    assert sorted(daemon.folded("--metric", "mean_lifetime").values()) == [100, 5100]
    assert daemon.json("series", "--metric", "mean_lifetime")["series"][0]["points"][0]["value"] == 600


def test_cold_bytes_go_by_the_compilers_contexts(daemon, ledger):
    flat = top(daemon, "--metric", "cold_bytes", "--cold-lifetime", "0s")
    assert flat["ledger::with_new()"] == 1000000  # never touched
    assert not [name for name in flat if "allocate" in name]  # the vector is filled
    assert daemon.total("cold_bytes", "--cold-lifetime", "0s") == sum(flat.values())
    assert top(daemon, "--metric", "cold_bytes") == {}


def test_labels_are_taken_at_one_moment(daemon):
    for host, time, size in [("gone", 1000, 7), ("a", 90000, 100), ("b", 90030, 20)]:
        named.push(daemon, {"main;f": size, "main;g": 1}, "--process", host, "--time", time, "--label", f"host={host}")
    assert top(daemon, "--by", "label:host") == {"a": 101, "b": 21}
    assert top(daemon, "--by", "label:host", "--focus", "^f$") == {"a": 100, "b": 20}
    assert top(daemon, "--by", "label:host", "--metric", "alloc_bytes") == {"a": 101, "b": 21, "gone": 8}


def test_only_a_terminal_gets_short_names_and_colour(daemon):
    text = "std::__cxx11::basic_string<char, std::char_traits<char>, std::allocator<char> >"
    name = f"void shop::Cache<{text}, std::vector<{text}, std::allocator<{text} > > >::fill<int>({text} const&)"
    named.push(daemon, {f"main;{name}@/src/shop/cache.h:12": 3 << 20, "main;値段\x1b[2J\n": 5})
    piped = daemon.ctl("top").stdout
    assert name in piped and "/src/shop/cache.h:12" in piped and "3.00 MiB" in piped
    assert "値段\\x1b[2J\\x0a" in piped and "\x1b" not in piped
    assert "main;値段\\x1b[2J\\x0a" in daemon.folded()
    for width, short in [
        (170, "shop::Cache<std::string, std::vector<std::string, std::allocator<std::string>>>::fill<int>(std::str"),
        (125, "shop::Cache<std::string, std::vector<…>>::fill<int>(std::string const&)"),
        (80, "shop::Cache<stri…>::fill<int>(…)"),
    ]:
        table = on_terminal(daemon, "top", width=width)[1].partition("\n\n")[2]
        assert short in table and "cache.h:12" in table
        assert max(len(line) for line in table.splitlines()) <= width
    assert "\x1b[1m" in on_terminal(daemon, "top", color=True)[1]
