"""Indexed profiles as input."""

import pytest
from harness import hints
from harness.indexed import Indexed, assert_same, by_llvm, content, guid
from harness.product import ctl, run


def frames(*calls):
    """A name with + after it is inlined into its caller."""
    rows = (
        f"{{ Function: {c.rstrip('+')}, LineOffset: 1, Column: 2, IsInlineFrame: {str('+' in c).lower()} }}"
        for c in calls
    )
    return f"[ {', '.join(rows)} ]"


def site(size, *calls):
    numbers = f"AllocCount: 1, TotalSize: {size}, TotalLifetime: 5, TotalLifetimeAccessDensity: 7"
    return f"{{ Callstack: {frames(*calls)}, MemInfoBlock: {{ {numbers} }} }}"


def record(name, *sites, calls=()):
    listed = ", ".join(f"{{ Frames: {frames(*stack)}, CalleeGuids: [ {callees} ] }}" for stack, callees in calls)
    return f"  - {{ GUID: {name}, AllocSites: [ {', '.join(sites)} ], CallSites: [ {listed} ] }}\n"


def indexed_file(path, *records, version=4):
    path.write_text("---\nHeapProfileRecords:\n" + "".join(records) + "...\n")
    path.write_bytes(by_llvm(path, f"--memprof-version={version}"))
    return path


def merged(*args):
    return ctl("merge", "--memprof-version=4", *args, "-o", "-", text=False).stdout


def sizes_by_record(data):
    return {function: sorted(values[1] for _, values in r.allocs) for function, r in Indexed(data).records.items()}


@pytest.mark.parametrize("version", [2, 3, 4])
def test_llvms_own_file_gives_what_its_dump_gives(version, tmp_path):
    real = hints.profiled(22)
    flags = (f"--memprof-version={version}", "--memprof-full-schema")
    (tmp_path / "theirs").write_bytes(by_llvm(real.dump, *flags, binary=real.program))
    result = ctl("merge", "--full-schema", tmp_path / "theirs", "-o", "-", text=False)
    assert (
        result.stdout
        == ctl("merge", "--full-schema", "--binary", real.program, real.dump, "-o", "-", text=False).stdout
    )
    assert b"timestamps" in result.stderr


@pytest.mark.parametrize("version", [2, 3, 4])
def test_a_site_under_several_inlined_functions_counts_once_and_other_equal_sites_add(version, tmp_path):
    inlined, recursive, twice = site(1, "f+", "g", "main"), site(10, "r+", "r", "main"), site(100, "f+", "g", "top")
    path = indexed_file(
        tmp_path / "in",
        record("f", inlined, twice, twice, site(1000, "f+", "g", "top")),
        record("g", inlined, twice, twice, site(1000, "f+", "g", "top")),
        record("r", *[recursive] * 4),
        version=version,
    )
    assert sizes_by_record(merged(path)) == {guid("f"): [1, 1200], guid("g"): [1, 1200], guid("r"): [20]}


def test_the_daemon_gives_back_holders_call_sites_and_callees(daemon, tmp_path):
    first = indexed_file(
        tmp_path / "first",
        record("f", site(1, "f+", "g", "main"), site(2, "f+", "g", "top")),
        record("g", site(2, "f+", "g", "top"), calls=[(["f+", "g"], "")]),
        record("alone", calls=[(["alone"], "x, y"), (["inner+", "alone"], "")]),
        record("empty"),
    )
    assert not daemon.ctl("push", "--service", "shop", first).stderr
    ours = daemon.export("--memprof-version=4")
    assert_same(ours, [first.read_bytes()])
    assert sizes_by_record(ours) == {guid("f"): [1, 2], guid("g"): [2], guid("alone"): [], guid("empty"): []}
    assert daemon.total() == 3 and len(daemon.folded()) == 2
    assert "2 callee GUIDs are dropped" in daemon.ctl("export", "-o", tmp_path / "version-3").stderr

    second = indexed_file(
        tmp_path / "second",
        record("f", site(10, "f+", "g", "main"), site(20, "f", "g", "top")),
        record("g", site(10, "f+", "g", "main")),
        record("alone", calls=[(["alone"], "y, z")]),
    )
    daemon.push(second)
    ours = daemon.export("--memprof-version=4")
    found = assert_same(ours, [first.read_bytes(), second.read_bytes()])
    assert sizes_by_record(ours)[guid("g")] == [11, 22]
    assert found.calls[guid("alone"), ((guid("alone"), 1, 2),)] == {guid("x"), guid("y"), guid("z")}
    assert merged(second, first) == ours


def test_an_import_adds_to_raw_dumps_and_survives_another_round(tmp_path):
    real = hints.profiled(19)
    (tmp_path / "once").write_bytes(once := merged(*real.binaries, real.dump))
    assert merged(tmp_path / "once") == once
    assert_same(merged(*real.binaries, real.dump, tmp_path / "once"), [once, once])


def test_a_guid_takes_its_name_from_other_profiles(daemon, tmp_path):
    daemon.push(indexed_file(tmp_path / "nameless", record("f", site(1, "f", "main"), site(2, "f", "other"))))
    daemon.push("-", input="HeapProfileRecords:\n" + record("f", site(10, "f", "main")))
    assert daemon.folded() == {"main;f": 11, f"0x{guid('other'):016x};f": 2}

    real = hints.profiled(22)
    daemon.push("-", input=merged(*real.binaries, real.dump), text=False, service="hints")
    daemon.push(*real.binaries, real.dump, service="hints")
    rows = daemon.json("top", "--service", "hints")["rows"]
    assert {row["name"]: row["flat"] for row in rows}["idle()"] == 2 * hints.IDLE


def test_counters_in_the_same_file_are_said_to_be_dropped(daemon, tmp_path):
    real = hints.profiled(19)
    (tmp_path / "counters").write_text(":ir\nmain\n1\n1\n5\n")
    both, alone = tmp_path / "both", tmp_path / "alone"
    run("llvm-profdata-19", "merge", tmp_path / "counters", "-o", alone)
    assert "no MemProf data" in ctl("merge", alone, "-o", "-", status=1).stderr
    sources = (tmp_path / "counters", real.dump, "--profiled-binary", real.program)
    run("llvm-profdata-19", "merge", *sources, "--memprof-version=3", "-o", both)
    assert "-fprofile-use" in daemon.ctl("push", "--service", "shop", both).stderr
    assert content(daemon.export()) == content(by_llvm(real.dump, binary=real.program))
    run("llvm-profdata-19", "merge", *sources, "-o", both)
    assert "MemProf version 0" in ctl("merge", both, "-o", "-", status=1).stderr


def test_the_container_of_llvm_23_is_read(tmp_path):
    """It differs from 13 only in the records of counters."""
    path = indexed_file(tmp_path / "in", record("f", site(7, "f", "main")))
    before = merged(path)
    path.write_bytes(path.read_bytes()[:8] + bytes([14]) + path.read_bytes()[9:])
    assert merged(path) == before


COLD_TABLE = (8, 800_000, 8_000_000, 0)  # count, bytes, lifetime, lifetime access density


@pytest.mark.parametrize(
    "parts, lifetime, density",
    [
        ([COLD_TABLE, (100, 800, 0, 5_000_000)], 108_000_000, 0),
        ([(8, 800_000, 0, 8000), (1000, 800, 10**9, 0)], 0, 1_008_000),
        ([COLD_TABLE, (100, 200_000, 0, 5_000_000)], 8_000_000, 5_000_000),
    ],
    ids=["a hot sliver", "a cold sliver", "a fifth of the bytes"],
)
def test_bytes_decide_the_means_of_a_context(parts, lifetime, density, tmp_path):
    numbers = "AllocCount: {}, TotalSize: {}, TotalLifetime: {}, TotalLifetimeAccessDensity: {}"
    sites = [
        f"{{ Callstack: {frames(leaf, 'main')}, MemInfoBlock: {{ {numbers.format(*part)} }} }}"
        for leaf, part in zip(("f", "f+"), parts)
    ]
    (sums,) = content(merged(indexed_file(tmp_path / "in", record("f", *sites)))).sums.values()
    assert sums == (parts[0][0] + parts[1][0], parts[0][1] + parts[1][1], lifetime, density)
