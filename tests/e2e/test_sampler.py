"""What the sampler counts. Expected values are those of programs/sampled/."""

import math
import os
import re
import shutil

import pytest
from harness.allocators import finish, holding
from harness.product import ROOT, run, wait_until
from harness.programs import build
from harness.sampler import (
    ALLOCATORS,
    MIB,
    SOURCES,
    by_leaf,
    leaves,
    plugin,
    preloaded,
    read_folded,
    run_alone,
    stock,
    under,
)

EXACT = ("--sample-bytes", 1)
RATE = 512 << 10


def profile(daemon, *args):
    return daemon.ctl("run", "--service", "shop", *args)


def left(daemon, metric="inuse_bytes"):
    """At the end of the last process."""
    return leaves(daemon, metric, "--profile", "last")


def chosen(values, *names):
    return {name: values.get(name, 0) for name in names}


@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_every_call_of_c_is_counted_exactly(daemon, allocator):
    profile(daemon, *EXACT, "--", *under(allocator, stock("known.c"), "calls", "by_jemallocs_calls"))
    sizes = {"malloc": 1001, "calloc": 1002, "realloc": 1003, "reallocarray": 1004, "memalign": 1005}
    sizes |= {"aligned_alloc": 1008, "posix_memalign": 1009, "valloc": 1010, "strdup": 6, "jemallocs_calls": 32100}
    allocated = {f"by_{call}": size for call, size in sizes.items()} | {"failed_realloc": 1012}
    assert chosen(leaves(daemon, "alloc_bytes"), *allocated) == allocated
    assert chosen(left(daemon), *allocated) == allocated | {"by_calloc": 0, "by_jemallocs_calls": 30000}
    assert chosen(leaves(daemon, "alloc_objects"), "by_malloc", "by_jemallocs_calls") == {
        "by_malloc": 1,
        "by_jemallocs_calls": 3,
    }


FORMS = [
    kind + form
    for kind in ("one", "array")
    for form in ("", "_sized", "_nothrow", "_aligned", "_aligned_sized", "_aligned_nothrow")
]


def expect_every_form(daemon):
    assert chosen(leaves(daemon, "alloc_bytes"), *FORMS) == dict.fromkeys(FORMS, 25000)
    assert chosen(left(daemon), *FORMS) == dict.fromkeys(FORMS, 1000)


@pytest.mark.parametrize("touch", [(), ("--touch",)])
@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_every_operator_new_is_counted_once(daemon, allocator, touch):
    # Debian's mimalloc is built as C, and aborts where it should throw.
    program = stock("every_new.cpp", *["-DABORTS"] * (allocator == "mimalloc"), compiler="g++")
    assert profile(daemon, *EXACT, *touch, "--", *under(allocator, program)).stdout == "right\n"
    expect_every_form(daemon)
    (stack,) = (stack for stack, size in daemon.folded("--metric", "alloc_bytes").items() if size == MIB + 1)
    assert re.search(r"__libc_start_main.*;main;allocate;in_library;.*reserve", stack)


def test_operator_new_works_in_a_plugin_of_a_c_program(daemon):
    library = stock("every_new.cpp", "-shared", "-fPIC", compiler="g++")
    assert profile(daemon, *EXACT, stock("known.c"), "plugin", library).stdout == "right\ndone\n"
    expect_every_form(daemon)


@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_estimates_lie_within_the_sampling_error(daemon, allocator):
    profile(daemon, "--", *under(allocator, stock("known.c"), "small", "medium", "large"))
    truth = {"small": (256 * MIB, 32), "medium": (128 * MIB, 8192)}
    allocated, objects, in_use = leaves(daemon, "alloc_bytes"), leaves(daemon, "alloc_objects"), left(daemon)
    for function, (total, size) in truth.items():
        margin = 6 * math.sqrt(RATE * total)
        assert abs(allocated[function] - total) < margin and abs(objects[function] * size - total) < margin
    assert (in_use.get("small", 0), in_use["medium"]) == (0, allocated["medium"])
    assert (allocated["large"], objects["large"], in_use["large"]) == (8 * MIB, 8, 8 * MIB)


def test_estimates_are_unbiased_where_objects_are_near_the_rate(daemon):
    """Here half of the objects are sampled, so a wrong weight shows at once. The margin is six standard errors."""
    profile(daemon, "--sample-bytes", "12KiB", stock("known.c"), "medium")
    assert leaves(daemon, "alloc_bytes")["medium"] == pytest.approx(128 * MIB, rel=0.05)
    assert leaves(daemon, "alloc_objects")["medium"] == pytest.approx(16384, rel=0.055)


def test_a_lifetime_is_measured(daemon):
    at_most_ms = int(profile(daemon, stock("known.c"), "lasting").stdout.split()[0])
    assert 199 <= leaves(daemon, "mean_lifetime")["lasting"] <= at_most_ms + 1


@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_the_programs_own_mappings_count_and_the_allocators_do_not(daemon, allocator):
    profile(daemon, "--", *under(allocator, stock("known.c"), "large", "maps", "spike"))
    assert left(daemon, "mapped_bytes") == {"punched": 5 * MIB, "grown": 7 * MIB, "committed": 2 * MIB}


@pytest.mark.parametrize("compiler, flags", [("gcc", ()), ("gcc", ("-no-pie",)), ("clang-19", ("-fuse-ld=lld-19",))])
def test_stacks_are_whole_through_libc_and_signal_frames(tmp_path, compiler, flags):
    program = stock("known.c", *flags, compiler=compiler)
    run_alone(tmp_path, "-o", tmp_path / "heap.folded", program, "sorts", "interrupted", "deep")
    stacks = read_folded(tmp_path / "heap.folded")
    for pattern in (r"_start;.*;main;sorts;.*sort.*;compare", r"_start;.*;main;interrupted;.*raise.*;handler"):
        assert [size for stack, size in stacks.items() if re.fullmatch(pattern, stack)] == [MIB]
    assert stacks["[outer frames cut]" + ";recurse" * 1023] == MIB


def test_a_rust_program_gets_its_names(tmp_path):
    program = build("table", "rustc", "-O", "-g", SOURCES / "table.rs")
    run_alone(tmp_path, "-o", tmp_path / "heap.folded", program)
    assert [size for stack, size in read_folded(tmp_path / "heap.folded").items() if "table::make_table" in stack] == [
        8 * MIB
    ]


def test_a_library_keeps_its_names_when_another_takes_its_place(daemon):
    profile(daemon, stock("known.c"), "plugin", plugin("first", 8), "plugin", plugin("other", 1))
    assert chosen(left(daemon), "first", "other") == {"first": 8 * MIB, "other": MIB}


def test_what_a_child_inherits_was_allocated_once(daemon):
    profile(daemon, stock("known.c"), "large", "forks", "spike", "forks", "execs", "large")
    assert chosen(leaves(daemon, "alloc_bytes"), "large", "spike") == {"large": 16 * MIB, "spike": 64 * MIB}
    # The second child did nothing before its exec.
    assert [row["exited"] for row in daemon.json("processes")["processes"]] == [True] * 3


def test_the_child_of_daemon_holds_the_heap_that_its_parent_left(daemon, tmp_path):
    env = preloaded(daemon.socket, interval="20ms")
    with holding(stock("known.c"), "large detaches hold", env, tmp_path) as parent:

        def running():
            return [row["process"] for row in daemon.json("processes")["processes"] if not row["exited"]]

        wait_until(lambda: len(daemon.json("processes")["processes"]) == 2 and len(running()) == 1)
        assert wait_until(lambda: leaves(daemon, "inuse_bytes", "--process", running()[0])["large"], "names") == 8 * MIB
        assert leaves(daemon, "alloc_bytes")["large"] == 8 * MIB
        finish(parent)


def test_bytes_still_count_when_the_table_is_full(tmp_path):
    """A limit on the size of files is one on the table's."""
    script = 'ulimit -f 128; exec "$0" distinct'
    run_alone(tmp_path, "-o", tmp_path / "heap.folded", "sh", "-c", script, stock("known.c"))
    sums = by_leaf(read_folded(tmp_path / "heap.folded"))
    assert sums["branch"] > 100 * MIB and sums["[sampler's table full]"] > 100 * MIB
    assert 0 <= sums["branch"] + sums["[sampler's table full]"] - 4096 * MIB < 3 * MIB


def test_totals_equal_heaptracks(tmp_path):
    schema = ROOT / "proto" / "memprofd.proto"
    command = (shutil.which("protoc"), f"-I{schema.parent}", f"--cpp_out={tmp_path}", schema)
    run("heaptrack", "-o", tmp_path / "peer", *command)
    histogram = tmp_path / "sizes"
    run("heaptrack_print", "-H", histogram, *tmp_path.glob("peer.*"))
    sizes = [tuple(map(int, line.split())) for line in histogram.read_text().splitlines()]
    for metric, expected in (
        ("alloc_bytes", sum(size * count for size, count in sizes)),
        ("alloc_objects", sum(count for _, count in sizes)),
    ):
        run_alone(tmp_path, *EXACT, "--metric", metric, "-o", tmp_path / "heap.folded", *command)
        assert sum(read_folded(tmp_path / "heap.folded").values()) == pytest.approx(expected, rel=0.01)


def test_a_binary_that_is_replaced_and_unreadable_keeps_its_names(daemon, tmp_path):
    program = shutil.copy(stock("known.c"), tmp_path / "server")
    library = shutil.copy(plugin("loaded", 2), tmp_path / "plugin.so")
    with holding(program, f"plugin {library} hold large", preloaded(daemon.socket), tmp_path) as host:
        os.unlink(program)
        os.unlink(library)
        finish(host)
    wait_until(
        lambda: chosen(leaves(daemon, "alloc_bytes"), "large", "loaded") == {"large": 8 * MIB, "loaded": 2 * MIB}
    )


def test_a_separate_debug_file_and_split_dwarf_go_along(daemon, tmp_path):
    run("gcc", "-O2", "-g", "-gsplit-dwarf", SOURCES / "known.c", "-o", "server", cwd=tmp_path)
    run("objcopy", "--only-keep-debug", "server", "server.dbg", cwd=tmp_path)
    run("objcopy", "--strip-all", "--add-gnu-debuglink=server.dbg", "server", cwd=tmp_path)
    profile(daemon, tmp_path / "server", "large")
    row = daemon.json("top", "--by", "line", "--metric", "alloc_bytes")["rows"][0]
    assert (row["name"], row["file"]) == ("large", str(SOURCES / "known.c"))


@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_touch_tells_cold_from_hot(daemon, tmp_path, allocator):
    env = preloaded(daemon.socket, touch=1, sample_bytes="64KiB", interval="100ms")
    env["LD_PRELOAD"] += f" {ALLOCATORS[allocator]}"
    thresholds = ("--cold-lifetime", "0")
    with holding(stock("touches.c"), "", env, tmp_path) as host:

        def cold():
            return {name for name in by_leaf(daemon.folded("--metric", "cold_bytes", *thresholds)) if "make_" in name}

        wait_until(lambda: cold() == {"make_cold", "make_cold_table"})
        finish(host)
