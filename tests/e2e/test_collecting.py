"""Real dumps of jemalloc, gperftools and Go, beside what jeprof and pprof make of them."""

import os
import re
import shutil
import socket
from pathlib import Path

import pytest
from harness.allocators import (
    EXACT_JEMALLOC,
    PLAIN_FLAGS,
    TCMALLOC,
    finish,
    flat,
    holding,
    jemalloc_dump,
    jemalloc_environment,
    plain_host,
)
from harness.binaries import build_id
from harness.product import SAMPLES, run, wait_until
from harness.programs import PROGRAMS, build, cached

METRICS = {
    "alloc_objects": "alloc_objects",
    "alloc_bytes": "alloc_space",
    "inuse_objects": "inuse_objects",
    "inuse_bytes": "inuse_space",
}
STEPS = "keep 30000 100 keep 20 1000000 churn 20000 3000".split()


def pprof_total(path, sample_type):
    top = run("go", "tool", "pprof", "-symbolize=none", "-top", "-unit=B", f"-sample_index={sample_type}", path)
    return int(re.search(r"of (-?\d+)B? total", top.stdout)[1])


@pytest.fixture(scope="module")
def go_profiles():
    source = PROGRAMS / "heap_profiles.go"
    return cached("go-profiles", [source], lambda at: run("go", "run", source, cwd=at, timeout=900))


@pytest.fixture
def program(tmp_path):
    """A copy that the test may change."""
    return Path(shutil.copy(plain_host(), tmp_path))


def test_jemalloc_totals_are_jeprofs(daemon, tmp_path):
    dump = jemalloc_dump(plain_host(), tmp_path, STEPS, "prof:true,prof_accum:true,lg_prof_sample:14")
    daemon.push(dump)
    records = dump.read_text().partition("MAPPED_LIBRARIES:")[0]
    dump.write_text(records)  # jeprof takes seconds to read the libraries, and totals need none
    for metric, flag in METRICS.items():
        text = run("jeprof", "--text", "--show_bytes", f"--{flag}", "/bin/true", dump).stdout
        assert abs(daemon.total(metric) - int(re.search(r"Total: (\d+)", text)[1])) <= records.count("@")
    assert flat(daemon, "keep_objects", "inuse_bytes") > 20_000_000
    assert "jemalloc" in daemon.ctl("export", "-o", "-", status=1).stderr, "a MemProf export says why not"


def test_exact_gperftools_totals_are_pprofs(daemon, tmp_path):
    run(plain_host(), *STEPS, env={"LD_PRELOAD": TCMALLOC, "HEAPPROFILE": "tc"}, cwd=tmp_path)
    dump = tmp_path / "tc.0001.heap"
    daemon.push(dump)
    assert {m: daemon.total(m) for m in METRICS} == {m: pprof_total(dump, name) for m, name in METRICS.items()}
    assert flat(daemon, "keep_objects", "inuse_bytes") == 23_000_000
    assert f"{socket.gethostname()}/tc" in daemon.ctl("processes").stdout


def test_tcmalloc_samples_and_their_protobuf_without_names(daemon, tmp_path):
    sampler = build("heap_sample", "g++", *PLAIN_FLAGS, PROGRAMS / "heap_sample.cpp", "-ltcmalloc")
    text, protobuf = tmp_path / "sample", tmp_path / "sample.pb.gz"
    text.write_text(run(sampler, env={"TCMALLOC_SAMPLE_PARAMETER": "524288"}).stdout)
    run(
        "go", "tool", "pprof", "-symbolize=none", f"-buildid={build_id(sampler)}", "-proto", f"-output={protobuf}", text
    )
    for dump, service in ((text, "text"), (protobuf, "protobuf")):
        daemon.push(dump, service=service)
        assert daemon.total("inuse_bytes", "--service", service) == pprof_total(text, "space")
        assert daemon.total("inuse_objects", "--service", service) == pprof_total(text, "objects")
        assert flat(daemon, "keep_objects", "inuse_bytes", "--service", service) > 64_000_000

    assert "TCMALLOC_SAMPLE_PARAMETER" in daemon.ctl("push", "-", input=run(sampler).stdout, status=1).stderr
    assert "growth profile" in daemon.ctl("push", "-", input=run(sampler, "growth").stdout, status=1).stderr


def test_a_jemalloc_inside_the_program_is_cut_too(daemon, tmp_path):
    linked = plain_host("-l:libjemalloc_pic.a", "-lm")
    run(linked, "keep", 4, 1024, env=jemalloc_environment() | {"LD_PRELOAD": ""}, cwd=tmp_path)
    daemon.push(*tmp_path.glob("je.*.f.heap"))
    assert flat(daemon, "keep_objects", "inuse_bytes") == 4096
    assert not [stack for stack in daemon.folded() if re.search("prof_|malloc_default", stack)]


def test_a_tcmalloc_inside_the_program_is_cut_too(daemon, tmp_path):
    sampler = build("heap_sample", "g++", *PLAIN_FLAGS, PROGRAMS / "heap_sample.cpp", "-l:libtcmalloc.a", "-lunwind")
    (tmp_path / "sample").write_text(run(sampler, env={"TCMALLOC_SAMPLE_PARAMETER": "524288"}).stdout)
    daemon.push(tmp_path / "sample")
    assert flat(daemon, "keep_objects", "inuse_bytes") > 64_000_000
    assert not [stack for stack in daemon.folded() if "tcmalloc" in stack]


@pytest.mark.parametrize("name", ["first.pb.gz", "first.txt"])
def test_go_totals_are_pprofs(name, go_profiles, daemon):
    daemon.push(go_profiles / name)
    expected = {metric: pprof_total(go_profiles / name, kind) for metric, kind in METRICS.items()}
    assert {metric: daemon.total(metric) for metric in METRICS} == expected
    stacks = daemon.folded("--metric", "inuse_bytes")
    assert (
        sum(n for stack, n in stacks.items() if stack.endswith("main.main;main.keepObjects;main.newBuffer")) > 16 << 20
    )


def test_go_counters_are_differenced_and_a_difference_adds(go_profiles, daemon):
    daemon.push("--process", "p", go_profiles / "second.pb.gz", go_profiles / "first.pb.gz")
    allocated = pprof_total(go_profiles / "second.pb.gz", "alloc_space")
    assert daemon.total("alloc_bytes") == allocated
    assert daemon.total("inuse_bytes") == pprof_total(go_profiles / "second.pb.gz", "inuse_space")
    daemon.push("--process", "q", go_profiles / "seconds.pb.gz")
    assert daemon.total("alloc_bytes") == allocated + pprof_total(go_profiles / "seconds.pb.gz", "alloc_space")


@pytest.mark.parametrize("name", ["goroutine.pb.gz", "goroutine.txt"])
def test_other_go_profiles_are_refused(name, go_profiles, daemon):
    message = daemon.ctl("push", "--service", "shop", go_profiles / name, status=1).stderr
    assert "not a heap profile" in message and "goroutine" in message.rpartition(name)[2]


@pytest.mark.skipif(not SAMPLES.is_dir(), reason="the public samples are not here")
@pytest.mark.parametrize(
    "name, totals",
    [
        ("cppbench.heap", (None, None, 41063, 80935293)),
        ("gobench.heap", (83134, 350314738, 11445, 7721316)),
        ("alloc_objects.pb.gz", (310797348, 116044559690, 74172, 14730706)),
        ("heap.before.pprof", (1715, 1049360, 1715, 1049360)),
        ("collector_heap_1.prof", (36673853, 3185324023, 121925, 15475697)),
    ],
)
def test_public_samples(name, totals, daemon):
    daemon.push(SAMPLES / "public" / name)
    assert tuple(total and daemon.total(metric) for metric, total in zip(METRICS, totals)) == totals


def test_a_hundred_runs_of_a_pie_program_have_their_names(daemon, tmp_path):
    for _ in range(100):
        run(plain_host(), "keep", 4, 1024, env=jemalloc_environment(), cwd=tmp_path)
    assert len({re.search(r"LIBRARIES:\n(\w+)", dump.read_text())[1] for dump in tmp_path.iterdir()}) > 90
    assert "no names" not in daemon.ctl("push", "--service", "shop", tmp_path).stderr
    kept = [n for stack, n in daemon.folded("--metric", "alloc_bytes").items() if "keep_objects" in stack]
    assert kept == [100 * 4096] == [flat(daemon, "keep_objects", "alloc_bytes")]


def test_the_dumps_of_a_process_are_ordered_by_their_names_when_their_times_are_equal(daemon, tmp_path):
    steps = "churn 200 65536 keep 3 1024".split()
    jemalloc_dump(plain_host(), tmp_path, steps, f"{EXACT_JEMALLOC},lg_prof_interval:20")
    dumps = sorted(tmp_path.iterdir(), reverse=True)
    assert len(dumps) > 10
    moment = max(map(os.path.getmtime, dumps))
    for dump in dumps:
        os.utime(dump, (moment, moment))
    daemon.push(*dumps)
    assert flat(daemon, "churn_objects", "alloc_objects") == 200
    assert flat(daemon, "keep_objects", "inuse_objects") == 3


def expect_no_names(daemon, dump, why, *flags):
    warning = daemon.ctl("push", "--service", "shop", *flags, dump).stderr
    assert re.search(rf"heap_host {why}.*no names", warning), warning
    stacks = daemon.folded("--metric", "alloc_bytes")
    assert any(re.search(r"heap_host\+0x\w+$", stack) and n == 4096 for stack, n in stacks.items())
    assert not any("_objects" in stack or "impostor" in stack for stack in stacks)


@pytest.mark.parametrize("vouched", [False, True])
def test_a_rebuilt_program_lends_no_names(vouched, program, daemon, tmp_path):
    dump = jemalloc_dump(program, tmp_path)
    os.utime(dump, ns=(program.stat().st_ctime_ns,) * 2)
    program.write_bytes(plain_host("-Dkeep_objects=impostor").read_bytes())  # the same inode, and the same code
    wait_until(lambda: program.touch() or program.stat().st_ctime_ns > dump.stat().st_mtime_ns, "the clock's next tick")
    expect_no_names(daemon, dump, "has changed since the dump", *(["--binary", program] if vouched else []))


def test_nor_does_it_when_the_dump_was_copied_later(program, daemon, tmp_path):
    dump = jemalloc_dump(program, tmp_path)
    program.write_bytes(plain_host("-O0").read_bytes())
    dump.touch()
    expect_no_names(daemon, dump, "has changed since the dump")


def test_a_program_that_was_replaced_while_it_ran(program, daemon, tmp_path):
    with holding(program, "keep 4 1024 hold", jemalloc_environment(), tmp_path) as host:
        program.unlink()
        shutil.copy(plain_host("-Dkeep_objects=impostor"), program)
        finish(host)
    expect_no_names(daemon, next(tmp_path.glob("je.*")), "was replaced or deleted")


def test_a_program_that_is_gone_can_be_given_as_binary(program, daemon, tmp_path):
    dump = jemalloc_dump(program, tmp_path)
    program.unlink()
    expect_no_names(daemon, dump, "is gone")
    daemon.push("--binary", plain_host(), dump, service="named")
    assert flat(daemon, "keep_objects", "alloc_bytes", "--service", "named") == 4096


def test_a_cut_dump_is_refused(daemon, tmp_path):
    dump = jemalloc_dump(plain_host(), tmp_path)
    text = dump.read_text()
    for size in (
        text.index("@"),
        text.index("MAPPED"),
        text.index("libc.so"),
        text.rindex("\n", 0, text.index("libc.so")),
    ):
        dump.write_text(text[: size + (text[size] == "\n")])
        assert "cut off" in daemon.ctl("push", "--service", "shop", dump, status=1).stderr
