"""libmemprofd: what its functions do, and that programs can be built against an installation of it."""

import re
import shutil

import pytest
from harness import allocators, heaptrack, hints, raw
from harness.operate import small_dump
from harness.product import BUILD, ROOT, ctl, run
from harness.programs import PROGRAMS, build, build_memprof, cached, run_memprof

USER = BUILD / "bin" / "test-library"
USER_SOURCE = ROOT / "tests" / "library" / "library_user.c"
TRUNCATED, UNSUPPORTED, USAGE, NOT_FOUND, UNAVAILABLE = 1, 3, 5, 6, 8
STRICT = ("-Wall", "-Wextra", "-Wpedantic", "-Werror")


def call(*steps, user=USER, **options):
    result = run(user, *steps, env={"LC_ALL": "C"} | options.pop("env", {}), **options)
    assert result.stderr == ""
    return result.stdout.splitlines()


def merged(*args):
    return ctl("merge", *args, "-o", "-", text=False).stdout


@pytest.fixture(scope="module")
def ledger():
    """A program and two dumps of it."""
    program = build_memprof("ledger.cpp")
    folder = cached("ledger-dumps", [program], lambda at: [run_memprof(program, at, *more) for more in ([], [1])])
    return program, *sorted(folder.glob("memprof.*"))


@pytest.mark.parametrize(
    "format, options",
    [
        ("memprof", []),
        ("memprof", ["--memprof-version", "4", "--full-schema"]),
        ("pprof", []),
        ("folded", ["--metric=alloc_objects"]),
        ("yaml", []),
        ("compact", ["--no-names"]),
        ("html", []),
    ],
)
def test_it_writes_the_bytes_that_merge_writes(ledger, tmp_path, format, options):
    program, first, second = ledger
    steps = ["file", first, "binary", program, "new", "-", "file", second, "merge", "earlier", "new", "-"]
    steps += ["merge", "earlier", "format", format, *(word for option in options for word in ("option", option))]
    output = call(*steps, "write", tmp_path / "file", "stream", tmp_path / "stream")
    assert not [line for line in output if line.startswith("error")]
    expected = merged("--binary", program, "--format", format, *options, first, second)
    assert (tmp_path / "file").read_bytes() == (tmp_path / "stream").read_bytes() == expected


@pytest.mark.threads
def test_threads_write_one_profile_at_once(ledger, tmp_path):
    program, dump, _ = ledger
    call("memory", dump, "binary", program.name, "cd", tmp_path, "at-once", "out", cwd=program.parent)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [merged("--binary", program, dump)] * 3


def test_the_stacks_have_their_frames_and_add_up_to_the_total(ledger):
    program, dump, _ = ledger
    total, *lines = call("binary", program, "file", dump, "total", "alloc_bytes", "stacks", "alloc_bytes")
    stacks = [(int(head.split()[1]), frames) for head, *frames in (line.split("\t") for line in lines)]
    assert total == f"total {raw.total(dump.read_bytes())}" == f"total {sum(value for value, _ in stacks)}"
    leaf, caller, *_ = (frame.split("|") for frame in dict(stacks)[50000])
    assert (leaf[0], leaf[2:], caller[0], caller[4]) == (
        "ledger::inlined()",
        ["28", "ledger", "1"],
        "ledger::recurse(int)",
        "0",
    )
    assert leaf[1].endswith("programs/ledger.cpp")
    assert call("binary", program, "file", dump, "first-stack", "alloc_bytes") == lines[:1]


def test_a_jemalloc_dump_finds_its_own_binaries_or_says_which_is_gone(tmp_path):
    host = shutil.copy(allocators.plain_host(), tmp_path)
    conf = f"{allocators.EXACT_JEMALLOC},prof_final:true,prof_prefix:{tmp_path}/je"
    run(host, env={"LD_PRELOAD": allocators.JEMALLOC, "MALLOC_CONF": conf})
    (dump,) = tmp_path.glob("je.*.heap")
    steps = ("file", dump, "format", "folded", "option", "--metric=alloc_bytes", "write", tmp_path / "out")
    assert call(*steps) == []
    assert (tmp_path / "out").read_bytes() == merged("--format=folded", "--metric=alloc_bytes", dump)
    assert ";main" in (tmp_path / "out").read_text()
    assert call("file", dump, "write", tmp_path / "out")[0].startswith(f"error {UNSUPPORTED} -1 a MemProf profile")
    (tmp_path / "heap_host").unlink()
    (warning,) = call(*steps)
    assert warning.startswith(f"warning {host} is gone, or is on another host, so its frames get no names")


def test_a_short_run_takes_no_hint_away_under_any_cold_lifetime(tmp_path):
    long, short = hints.profiled(22), hints.profiled(22, hold_ms=0)
    steps = ["binary", long.program, "file", long.dump, "file", short.dump, "option", "--cold-lifetime=1s"]
    steps += ["write", tmp_path / "out"]
    assert "memprofd_set_cold_lifetime()" in call(*steps)[0]
    assert "memprofd_set_cold_lifetime()" not in " ".join(call("lifetime", 1, *steps))
    assert hints.hints_given(22, tmp_path / "out", tmp_path)[hints.IDLE] == "cold"


def test_heaptracks_files_give_the_totals_of_heaptrack_print(tmp_path):
    file = heaptrack.record(build("tides", "g++", "-O2", "-g", PROGRAMS / "tides.cpp"))
    totals = ("total", "alloc_objects", "total", "inuse_bytes")
    expected = [f"total {heaptrack.printed_total(file, cost, tmp_path)}" for cost in ("allocations", "leaked")]
    assert call("file", file, *totals) == call("memory", file, "file", file, *totals) == expected


def test_a_file_with_a_bad_dump_adds_nothing(tmp_path):
    good = small_dump(100)
    (tmp_path / "two").write_bytes(good + good)
    (tmp_path / "cut").write_bytes(good + good[:-8])
    empty, error, total = call(
        "total", "alloc_bytes", "file", "two", "file", "cut", "total", "alloc_bytes", cwd=tmp_path
    )
    _, cause, offset, message = error.split(" ", 3)
    assert (empty, total, int(cause)) == ("total 0", "total 200", TRUNCATED)
    assert len(good) <= int(offset) < 2 * len(good) and message.startswith("cut: ")


@pytest.mark.parametrize(
    "steps, cause, text",
    [
        ("file absent", NOT_FOUND, "absent"),
        ("memory /dev/null", TRUNCATED, "empty"),
        ("binary dump", UNSUPPORTED, "ELF"),
        ("write out", NOT_FOUND, "no dump has been read"),
        ("merge itself", USAGE, "itself"),
        ("file dump lifetime 1", USAGE, "before the first dump"),
        ("new - lifetime 1 merge earlier", USAGE, "different cold lifetimes"),
        ("total mean_lifetime", USAGE, "not one of alloc_bytes"),
        ("file dump stacks inuse_bytes", UNSUPPORTED, "no inuse_bytes"),
        ("file dump format json write out", USAGE, '"json" is not one of'),
        ("file dump option stable write out", USAGE, '"stable" is not an option'),
        ("file dump option --metric write out", USAGE, "--metric needs a value"),
        ("file dump write out", NOT_FOUND, "Give memprofd_add_binary() the very file"),
        ("file dump format folded stream /dev/full", UNAVAILABLE, "No space left"),
    ],
)
def test_a_failure_has_its_cause_and_spares_the_old_file(tmp_path, steps, cause, text):
    (tmp_path / "dump").write_bytes(small_dump())
    (tmp_path / "out").write_text("old")
    error = call(*steps.split(), cwd=tmp_path)[-1]
    assert error.startswith(f"error {cause} ") and text in error
    assert (tmp_path / "out").read_text() == "old" and len(list(tmp_path.iterdir())) == 2


def test_a_locale_with_a_decimal_comma_changes_nothing(ledger, tmp_path):
    program, dump, _ = ledger
    (tmp_path / "source").write_text('LC_NUMERIC\ndecimal_point ","\nthousands_sep ""\ngrouping -1\nEND LC_NUMERIC\n')
    run("localedef", "--force", "-i", tmp_path / "source", tmp_path / "comma", status=None)
    options = ["--stable", "--cold-density=0.5"]
    steps = ["binary", program, "file", dump, "option", options[0], "option", options[1], "write", tmp_path / "out"]
    call(*steps, env={"LOCPATH": str(tmp_path), "LC_ALL": "", "LC_NUMERIC": "comma"})
    assert (tmp_path / "out").read_bytes() == merged("--binary", program, *options, dump)


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """An installation that has been moved since it was made."""
    folder = tmp_path_factory.mktemp("library")
    run("cmake", "--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


def library_folder(prefix):
    return next(prefix.rglob("libmemprofd.a")).parent


def links_shared(program):
    return "[libmemprofd.so.0]" in run("readelf", "--dynamic", program).stdout


@pytest.mark.installed
def test_both_libraries_define_the_headers_functions_and_nothing_else(prefix):
    declared = set(re.findall(r"^MEMPROFD_API .*?(\w+)\(", (prefix / "include/memprofd.h").read_text(), re.M))
    assert "memprofd_merge" in declared
    for name, table in (("libmemprofd.so", "--dynamic"), ("libmemprofd.a", "--extern-only")):
        assert set(run("nm", table, "--defined-only", "-j", library_folder(prefix) / name).stdout.split()) == declared
    assert "sqlite" not in run("readelf", "--dynamic", library_folder(prefix) / "libmemprofd.so").stdout


@pytest.mark.installed
@pytest.mark.parametrize("kind", ["Shared", "Static"])
@pytest.mark.parametrize("compiler", ["gcc -std=c99", "clang-19 -x c++"])
def test_the_manuals_example_and_its_pkg_config_commands(prefix, ledger, tmp_path, compiler, kind):
    manual = (ROOT / "docs" / "library.md").read_text()
    (tmp_path / "merge.c").write_text(re.search(r"```c\n(.*?)```", manual, re.S)[1])
    command = re.search(rf"^\| {kind} \| `cc (.*?)` \|", manual, re.M)[1].replace("\\|", "|")
    libraries = library_folder(prefix)
    env = {"PKG_CONFIG_LIBDIR": str(libraries / "pkgconfig"), "LD_LIBRARY_PATH": str(libraries)}
    example = (prefix / "bin" if kind == "Static" else tmp_path) / "merge"
    run("sh", "-c", f"{compiler} {' '.join(STRICT)} {command} -o {example}", cwd=tmp_path, env=env)
    assert links_shared(example) == (kind == "Shared")
    program, *dumps = ledger
    total = sum(raw.total(dump.read_bytes()) for dump in dumps)
    assert run(example, program, tmp_path / "out", *dumps, env=env).stdout == f"{total} bytes\n"
    assert (tmp_path / "out").read_bytes() == merged("--binary", program, *dumps)


@pytest.mark.installed
@pytest.mark.parametrize("compiler", ["gcc", "clang-19"])
def test_a_cmake_project_links_either_library(prefix, ledger, tmp_path, compiler):
    (tmp_path / "CMakeLists.txt").write_text(
        f"""cmake_minimum_required(VERSION 3.21)
        project(user C)
        find_package(memprofd 0.1 REQUIRED)
        foreach(kind memprofd static)
          add_executable(with-${{kind}} "{USER_SOURCE}")
          target_link_libraries(with-${{kind}} memprofd::${{kind}})
        endforeach()"""
    )
    run("cmake", ".", "-GNinja", f"-DCMAKE_PREFIX_PATH={prefix}", f"-DCMAKE_C_COMPILER={compiler}", cwd=tmp_path)
    run("cmake", "--build", tmp_path)
    program, dump, _ = ledger
    version = ctl("--version").stdout.split()[1]
    for user, shared in (
        (tmp_path / "with-memprofd", True),
        (shutil.copy(tmp_path / "with-static", prefix / "bin"), False),
    ):
        out = tmp_path / f"{shared}.memprof"
        assert call("version", "-", "binary", program, "file", dump, "write", out, user=user)[0] == f"version {version}"
        assert links_shared(user) == shared and out.read_bytes() == merged("--binary", program, dump)


def test_a_repeat_counts_once_also_in_a_file_that_has_grown(tmp_path):
    (tmp_path / "short").write_bytes(small_dump(1))
    (tmp_path / "long").write_bytes(small_dump(1) + small_dump(10))
    total = ("total", "alloc_bytes")
    assert call("file", "short", "file", "short", "file", "long", *total, cwd=tmp_path) == ["total 11"]
    assert call("file", "short", "new", "-", "file", "long", "merge", "earlier", *total, cwd=tmp_path) == ["total 11"]
    error, after = call("file", "long", "new", "-", "file", "short", "merge", "earlier", *total, cwd=tmp_path)
    assert "would count twice" in error and after == "total 1"
