"""memprofctl merge, against llvm-profdata."""

import json
import shutil
from collections import Counter
from dataclasses import replace

import pytest
from harness import hints, raw
from harness.indexed import Indexed, assert_same, by_llvm, content, guid
from harness.product import MEMPROFCTL, ROOT, ctl, run
from harness.programs import CLANGS, build_memprof, cached, run_memprof

DOCUMENTS = ROOT / "bench" / "programs"


def merge(*args, **options):
    return ctl("merge", *args, "-o", "-", text=False, **options).stdout


def documents(clang, *requests):
    """A program on nlohmann-json, a dump of each number of requests, and what llvm-profdata makes of each dump."""
    main = DOCUMENTS / "documents_main.cpp"
    program = build_memprof(DOCUMENTS / "documents.cpp", "-DSERVERS=serve", main, clang=clang)

    def make(at):
        for seed, count in enumerate(requests):
            dump = run_memprof(program, at / "dumps", count, seed)
            (at / f"{dump.name}.llvm").write_bytes(by_llvm(dump, binary=program))

    folder = cached("documents-dumps", [program, requests], make)
    dumps = sorted((folder / "dumps").iterdir())
    return program, dumps, [(folder / f"{dump.name}.llvm").read_bytes() for dump in dumps]


@pytest.mark.parametrize("clang, requests, least", [(19, 150, 3000), (22, 1400, 20000)])
def test_one_dump_has_llvms_contexts_call_sites_and_sums(clang, requests, least):
    program, (dump,), (reference,) = documents(clang, requests)
    ours = merge("--binary", program, dump)
    assert len(assert_same(ours, [reference]).sums) > least
    assert len(ours) <= len(reference)
    assert Indexed(ours).bucket_count == Indexed(reference).bucket_count


@pytest.mark.threads
@pytest.mark.parametrize(
    "flags", [[], ["--full-schema", "--memprof-version=4"], ["--format=compact"], ["--format=pprof"]]
)
def test_one_large_dump_gives_the_same_bytes_on_any_number_of_threads(flags):
    program, (dump,), _ = documents(22, 1400)
    alone = merge("--binary", program, "-j", 1, *flags, dump)
    for threads in (2, 3, 256):
        assert merge("--binary", program, "-j", threads, *flags, dump) == alone


@pytest.mark.threads
def test_a_stack_that_several_threads_meet_is_summed_once():
    segment = raw.Segment()
    malloc = segment.start + 50
    stacks = [(malloc, segment.start + 1 + i % 7, segment.start + 100 + i % 1000) for i in range(40000)]
    dump = raw.write([raw.Site(stack, size=3) for stack in stacks], [segment])
    folded = merge("--format=folded", "--metric=alloc_bytes", "-j", 4, "-", input=dump).splitlines()
    assert sorted(int(line.split()[-1]) for line in folded) == sorted(3 * n for n in Counter(stacks).values())


@pytest.mark.threads
@pytest.mark.parametrize("clang", CLANGS)
def test_many_dumps_sum_in_any_order_and_as_the_daemon_sums_them(clang, daemon, tmp_path):
    program, dumps, references = documents(clang, 30, 40, 50)
    ours = merge("--binary", program, dumps[0].parent)
    assert_same(ours, references)
    assert merge("--binary", program, "-j", 1, *reversed(dumps)) == ours
    assert merge("--binary", program, "-", input=b"".join(dump.read_bytes() for dump in dumps)) == ours

    for dump in (dumps[2], dumps[0], dumps[2]):
        daemon.push(dump)
    daemon.restart()
    daemon.push(dumps[1], dumps[0])
    daemon.ctl("symbols", "add", program)
    assert daemon.export() == ours
    for flags in (["--full-schema", "--memprof-version=4"], ["--format=compact"], ["--format=pprof"]):
        assert daemon.export(*flags) == merge("--binary", program, *flags, *dumps)


def test_llvms_spelling_gives_all_fields_and_a_summary_that_llvm_reads(tmp_path):
    program, dumps, _ = documents(22, 30, 40, 50)
    flags = ["--memprof-version=4", "--memprof-full-schema"]
    (tmp_path / "list").write_bytes(f"\ufeff# dumps\r\n\r\n  1,{dumps[0]} \r\n{dumps[1]}".encode())
    ctl("merge", f"--profiled-binary={program}", *flags, "--input-files", tmp_path / "list", "-o", tmp_path / "out")
    ours = (tmp_path / "out").read_bytes()
    found = assert_same(ours, [by_llvm(dump, *flags, binary=program) for dump in dumps[:2]])
    assert found.schema == tuple(range(1, 28))
    sites = [values for record in Indexed(ours).records.values() for _, values in record.allocs]
    assert {values[tag - 1] for values in sites for tag in (8, 9, *range(13, 20), 26, 27)} == {0}
    assert Indexed(ours).summary == (len(found.sums), 0, 0, 0, max(values[4] for values in found.sums.values()), 0)
    with open(tmp_path / "yaml", "w") as text:
        run("llvm-profdata-22", "show", "--memory", tmp_path / "out", stdout=text)
    with open(tmp_path / "yaml") as text:
        assert sum(line.startswith("  - GUID:") for line in text) == len(Indexed(ours).records)


def test_frames_are_ordered_by_use_and_callers_are_stored_once():
    program, dumps, _ = documents(22, 30, 40, 50)
    profile = Indexed(merge("--binary", program, dumps[0]))
    ids = {stack for record in profile.records.values() for stack, _ in record.allocs + record.calls}
    stacks = [tuple(profile.frame_ids(stack)) for stack in ids]
    uses = Counter(frame for stack in stacks for frame in stack)
    assert [uses[frame] for frame in range(len(profile.frames))] == sorted(uses.values(), reverse=True)
    suffixes = {stack[i:] for stack in stacks for i in range(len(stack))}
    roots = {stack[-1] for stack in stacks}
    assert len(set(stacks)) == len(stacks)
    assert len(profile.radix) == len(suffixes) + 2 * len(stacks) - len(roots)


def test_a_copy_of_a_dump_counts_once_and_another_process_counts_again(tmp_path):
    real = hints.profiled(22)
    for path in ("a/memprof.profraw.7", "b/memprof.profraw.7", "c/memprof.profraw.8"):
        (tmp_path / path).parent.mkdir()
        shutil.copy(real.dump, tmp_path / path)
    shutil.copy(real.program, tmp_path / "a")
    result = ctl("--json", "merge", *real.binaries, tmp_path, "-o", tmp_path / ".out")
    report = json.loads(result.stdout)
    assert (report["profiles"], report["repeats"]) == (2, 1)
    assert "passed over" in result.stderr
    assert_same((tmp_path / ".out").read_bytes(), [merge(*real.binaries, real.dump)] * 2)


@pytest.mark.parametrize("through_daemon", [False, True])
def test_counts_past_32_bits_keep_their_averages(through_daemon, start_daemon, tmp_path):
    real = hints.profiled(22)
    ((sites, segments),) = raw.read(real.dump.read_bytes())
    count = 3_000_000_000
    # Capping the count alone would make the first too dense to be cold, and the second old enough to be.
    averages = {hints.IDLE: (1500, 4), hints.BUSY: (900, 1)}
    sites = [
        replace(s, count=count, size=s.size * count, lifetime=ms * count, lifetime_density=density * count)
        for s in sites
        if s.size in averages
        for ms, density in [averages[s.size]]
    ]
    dumps = [tmp_path / f"memprof.profraw.{pid}" for pid in range(1, 4)]
    for dump in dumps:
        dump.write_bytes(raw.write(sites, segments))
    if through_daemon:
        daemon = start_daemon()
        daemon.push(*real.binaries, *dumps)
    ours = daemon.export() if through_daemon else merge(*real.binaries, *dumps)

    most = 2**32 - 1
    sums = {stack[0][0]: values for stack, values in content(ours).sums.items()}
    assert sums[guid("_Z4idlev")] == (most, hints.IDLE * most, 1500 * most, 4 * most)
    assert sums[guid("_Z4busyv")] == (most, hints.BUSY * most, 900 * most, most)
    if through_daemon:
        (tmp_path / "profile").write_bytes(ours)
        assert hints.hints_given(22, tmp_path / "profile", tmp_path) == {hints.IDLE: "cold", hints.BUSY: "notcold"}


JEMALLOC = """heap_v2/524288
  t*: {0}: {1} [0: 0]
@ 0x1800
  t*: {0}: {1} [0: 0]

MAPPED_LIBRARIES:
1000-2000 r-xp 00000000 00:00 0
"""


def test_in_use_values_add_over_processes_and_not_over_time(tmp_path):
    size = 1 << 26  # so large that sampling cannot miss it
    for name, objects in {"je.5.2.i2.heap": 1, "je.5.10.i10.heap": 2, "je.6.0.f.heap": 4}.items():
        (tmp_path / name).write_text(JEMALLOC.format(objects, objects * size))
    result = ctl("merge", "--format", "folded", tmp_path, "-o", "-")
    assert int(result.stdout.split()[-1]) == 6 * size


def test_sampled_data_explains_why_clang_cannot_use_it(daemon, tmp_path):
    (tmp_path / "je.heap").write_text(JEMALLOC.format(1, 1 << 26))
    daemon.push(tmp_path / "je.heap")
    for result in (
        ctl("merge", tmp_path / "je.heap", "-o", "-", status=1),
        daemon.ctl("export", "-o", "-", status=1),
        daemon.ctl("cold", status=1),
    ):
        assert "lifetime" in result.stderr and "-fmemory-profile" in result.stderr and not result.stdout


def test_a_folder_does_not_stand_for_the_output_in_it(tmp_path):
    real, out = hints.profiled(22), tmp_path / "out"
    shutil.copy(real.dump, tmp_path)
    once = merge(*real.binaries, real.dump)
    for _ in range(2):
        ctl("merge", *real.binaries, tmp_path, "-o", out)
        assert out.read_bytes() == once
    twice = merge(*real.binaries, real.dump, out)
    ctl("merge", *real.binaries, tmp_path, out, "-o", out)
    assert out.read_bytes() == twice != once


def test_standard_output_by_another_name_gets_the_profile_alone(tmp_path):
    dump, log = tmp_path / "je.heap", tmp_path / "log"
    dump.write_text(JEMALLOC.format(1, 1 << 26))
    command = ("merge", "--format", "folded", dump, "-o", "/dev/stdout")
    folded = merge("--format", "folded", dump).decode()
    assert ctl(*command).stdout == ctl(*command, "--json").stdout == folded
    log.write_text("before\n")
    with log.open("a") as appended:
        ctl(*command, stdout=appended)
    assert log.read_text() == "before\n" + folded


def test_warnings_stay_out_of_the_file_when_standard_error_is_closed(tmp_path):
    dumps, out = tmp_path / "dumps", tmp_path / "out"
    dumps.mkdir()
    (dumps / "je.heap").write_text(JEMALLOC.format(1, 1 << 26))
    (dumps / "program").write_bytes(b"\x7fELF")
    expected = ctl("merge", "--format", "folded", dumps, "-o", "-")
    assert "passed over" in expected.stderr
    run("sh", "-c", '"$@" 2>&-', "sh", MEMPROFCTL, "merge", "--format", "folded", dumps, "-o", out)
    assert out.read_text() == expected.stdout


def test_a_replaced_file_keeps_its_mode(tmp_path):
    dump, out = tmp_path / "je.heap", tmp_path / "out"
    dump.write_text(JEMALLOC.format(1, 1 << 26))
    out.touch(mode=0o600)
    ctl("merge", "--format", "folded", dump, "-o", out)
    assert out.read_text().endswith(f" {1 << 26}\n") and out.stat().st_mode & 0o777 == 0o600


def test_a_list_with_carriage_returns_alone_is_refused(tmp_path):
    (tmp_path / "list").write_bytes(b"# dumps\rone\rtwo\r")
    assert (
        "line 1: lines end with a carriage return" in ctl("merge", "-f", tmp_path / "list", "-o", "-", status=1).stderr
    )


def test_a_failure_names_its_cause_and_leaves_the_output_alone(tmp_path):
    real = hints.profiled(22)
    whole, out = real.dump.read_bytes(), tmp_path / "out"
    out.write_text("before")
    (tmp_path / "cut").write_bytes(whole + whole[:100])
    indexed = merge(*real.binaries, real.dump)
    (tmp_path / "joined").write_bytes(indexed * 2)
    (tmp_path / "weights").write_text(f"\n3,{real.dump}\n")
    (tmp_path / "empty").mkdir()
    cases = [
        (1, [*real.binaries, real.dump, tmp_path / "cut"], ["/cut: ", "cut short", f"offset {len(whole) + 100}"]),
        (1, [tmp_path / "joined"], ["several profiles are joined", f"offset {len(indexed)}"]),
        (1, [real.dump], ["no frame has DWARF", "--binary"]),
        (1, ["--binary", hints.profiled(19).program, real.dump], ["the very file that ran"]),
        (1, ["--binary", tmp_path / "absent", real.dump], ["/absent"]),
        (1, ["-f", tmp_path / "weights"], ["line 2", "weighted"]),
        (1, [tmp_path / "empty"], ["no files"]),
        (1, ["--max-dump-size", "100", real.dump], ["max-dump-size"]),
        (2, [], ["name the files"]),
        (2, ["--memprof-version=2", real.dump], ["--memprof-version"]),
        (2, ["--format=svg", real.dump], ["--format", "folded"]),
        (2, ["--stable", "--full-schema", real.dump], ["--stable"]),
    ]
    for status, args, words in cases:
        message = ctl("merge", *args, "-o", out, status=status).stderr
        assert all(word in message for word in words), message
    assert out.read_text() == "before"
    assert not list(tmp_path.glob(".draft*"))
