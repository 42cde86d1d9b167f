"""The whole loop on ninja and leveldb: profile an ordinary build, build with its hints, and see what they bring."""

from __future__ import annotations

import os
import re
import resource
import shlex
import subprocess
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Callable

import real_programs
from harness.product import MEMPROFCTL, ROOT, Daemon, ctl, environment
from harness.product import run as run_program
from harness.programs import DEBUG_FLAGS, FRAME_FLAGS, build
from measure import MB, Bench

LIFETIME = ("--cold-lifetime", "5s")
EXPORT = (*LIFETIME, "--memprof-version", "4")
REMEDIES = ("", "--thinlto --infallible-new")
COMPARED_FRAMES = 4  # outside the standard library; MemProf's stacks are cut sooner than the sampler's
LOOK_SECONDS = 2
TIMED_RUNS = 5


@dataclass(frozen=True)
class Workload:
    project: real_programs.Project
    sample_bytes: str  # so that one short run has the samples of a small fleet
    arguments: Callable[[Path, bool], list[str]]  # for a folder, and for the long run or the one that is timed
    steady_from: str  # the output after which it only uses what it has built up


def ninja_arguments(folder: Path, long: bool) -> list[str]:
    """It loads a graph of 40,000 sources, and then runs a chain of 200 commands that need none of them."""
    lines = ["rule cxx\n  command = c++ $defines -c $in -o $out", "rule link\n  command = c++ $in -o $out"]
    lines.append("rule wait\n  command = sleep 0.1")
    for library in range(1000):
        stems = [f"library_{library}/source_file_{number}" for number in range(40)]
        for stem in stems:
            lines.append(f"build obj/{stem}.o: cxx src/{stem}.cc | gen/library_{library}/config.h")
            lines.append(f"  defines = -DLIBRARY={library} -DSTEM={stem}")
        lines.append(f"build lib/library_{library}.so: link " + " ".join(f"obj/{stem}.o" for stem in stems))
    lines += ["build step0: wait", *(f"build step{step}: wait step{step - 1}" for step in range(1, 200))]
    (folder / "build.ninja").write_text("\n".join(lines) + "\n")
    return ["-C", str(folder), *([] if long else ["-n"]), "step199"]


def leveldb_arguments(folder: Path, long: bool) -> list[str]:
    """It reads 1% of a million keys again and again, and early on one scan pulls all others into the block cache."""
    phases = ["fillseq", "readhot", "readseq", *["readhot"] * (25 if long else 1)]
    sizes = ["--num=1000000", "--reads=1000000", "--cache_size=400000000"]
    return [f"--db={folder / 'db'}", *sizes, f"--benchmarks={','.join(phases)}"]


WORKLOADS = (
    Workload(real_programs.NINJA, "32KiB", ninja_arguments, "[20/"),
    Workload(real_programs.LEVELDB, "256KiB", leveldb_arguments, "readseq"),
)


def profile(daemon: Daemon, service: str, workload: Workload, program: Path, *flags: str) -> Any:
    """Runs the program under the sampler, or under the agent if it is instrumented, and returns `cold`'s answer."""
    command = [program, *workload.arguments(daemon.folder, True)]
    run_program(MEMPROFCTL, "--socket", daemon.socket, "run", "--service", service, *flags, "--", *command, timeout=900)
    return daemon.json("cold", "--service", service, *EXPORT, "--limit", 0)


def place_of(row: Any) -> tuple[object, ...]:
    frames = [row["call"], *row["frames"][:COMPARED_FRAMES]]
    return tuple((frame["function"], frame["line"], frame["column"]) for frame in frames if frame["file"])


def compare_classes(bench: Bench, name: str, sampled: Any, instrumented: Any) -> None:
    """Over calls of operator new, weighed by the instrumented build's exact bytes."""
    called_cold = {place_of(row) for row in sampled["rows"] if row["class"] == "cold"}
    sums: Counter[tuple[bool, bool]] = Counter()
    lasting = 0
    for row in instrumented["rows"]:
        if row["allocator"] == "new":
            sums[row["class"] == "cold", place_of(row) in called_cold] += row["bytes"]
            is_lasting = row["class"] != "cold" and row["lifetime_ratio"] >= 1
            lasting += row["bytes"] * is_lasting
    cold, hot = (sums[is_cold, True] + sums[is_cold, False] for is_cold in (True, False))
    agreed, wrong = sums[True, True], sums[False, True]
    peer = f"instrumented: {cold / MB:.1f} MB"
    bench.report(f"{name}: cold bytes that `--touch` finds", f"{agreed / MB:.1f} MB", peer, f"{agreed / cold:.1%}")
    peer = f"instrumented: {hot / MB:,.0f} MB, of which {lasting / MB:.1f} MB live long"
    bench.report(f"{name}: other bytes that it calls cold", f"{wrong / MB:.1f} MB", peer, f"{wrong / hot:.2%}")


@dataclass(frozen=True)
class Behaviour:
    cold_bytes: int  # that reached operator new with the hint
    resident_bytes: int  # anonymous memory
    touched_bytes: int
    set_aside_bytes: int
    cpu_seconds: float


def anonymous_memory(pid: int) -> tuple[int, int, int]:
    """What is resident, what of that is touched within LOOK_SECONDS, and what lies in the cold arena. The arena's
    mapping is the one before the many GiB of addresses that it keeps in reserve."""
    Path(f"/proc/{pid}/clear_refs").write_text("1")
    time.sleep(LOOK_SECONDS)
    pattern = r"^Size: +(\d+) kB\n.*?^Referenced: +(\d+) kB\nAnonymous: +(\d+) kB"
    found = re.findall(pattern, Path(f"/proc/{pid}/smaps").read_text(), re.MULTILINE | re.DOTALL)
    sizes, referenced, resident = ([int(kib) * 1024 for kib in column] for column in zip(*found))
    set_aside = sum(own for own, following in zip(resident, sizes[1:]) if following > 1 << 36)
    return sum(resident), sum(min(pair) for pair in zip(resident, referenced)), set_aside


def cpu_seconds_of(argv: list[object]) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    run_program(*argv)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def observe(workload: Workload, program: Path, folder: Path) -> Behaviour:
    source = ROOT / "bench" / "programs" / "count_hints.cpp"
    counter = build("count_hints.so", real_programs.COMPILER, "-O2", "-fPIC", "-shared", source)
    argv, env = [str(program), *workload.arguments(folder, True)], environment({"LD_PRELOAD": str(counter)})
    with subprocess.Popen(argv, env=env, text=True, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        assert process.stdout and any(workload.steady_from in line for line in process.stdout)
        memory = anonymous_memory(process.pid)
        counted = re.search(r"cold bytes: (\d+)", process.stdout.read())
    assert process.returncode == os.EX_OK
    seconds = min(cpu_seconds_of([program, *workload.arguments(folder, False)]) for _ in range(TIMED_RUNS))
    return Behaviour(int(counted[1]) if counted else 0, *memory, seconds)


def build_hinted(project: real_programs.Project, remedy: str, profile_path: Path) -> Path:
    compiling, linking = (
        shlex.split(ctl("flags", step, *LIFETIME, *remedy.split(), profile_path).stdout)
        for step in ("--compile", "--link")
    )
    return real_programs.build(project, compiling, linking, profile_path)


def report_gain(bench: Bench, work: str, promised: int, before: Behaviour, after: Behaviour) -> None:
    def megabytes(what: str, now: int, peer: str, then: int) -> None:
        ratio = f"{now / then:.1%}" if then else ""
        bench.report(f"{work}: {what}", f"{now / MB:.1f} MB", f"{peer}: {then / MB:.1f} MB", ratio)

    megabytes("delivered", after.cold_bytes, "promised", promised)
    megabytes(f"touched in {LOOK_SECONDS} s", after.touched_bytes, "unhinted", before.touched_bytes)
    idle_after, idle_before = (one.resident_bytes - one.touched_bytes for one in (after, before))
    megabytes("untouched, so reclaimable", idle_after, "unhinted", idle_before)
    megabytes("of that in the cold arena", after.set_aside_bytes, "unhinted", before.set_aside_bytes)
    times = f"{after.cpu_seconds:.2f} s", f"unhinted: {before.cpu_seconds:.2f} s"
    bench.report(f"{work}: CPU time", *times, f"{after.cpu_seconds / before.cpu_seconds:.0%}")


def run_loop(bench: Bench, daemon: Daemon, workload: Workload) -> None:
    project, name = workload.project, workload.project.name
    touch = ("--touch", "--sample-bytes", workload.sample_bytes)
    ordinary = real_programs.build(project, ["-g"], ["-Wl,--build-id"])
    instrumented = real_programs.build(
        project, [*DEBUG_FLAGS, *FRAME_FLAGS, "-fmemory-profile"], ["-Wl,--build-id", "-fmemory-profile"]
    )
    sampled = profile(daemon, name, workload, ordinary, *touch)
    compare_classes(bench, name, sampled, profile(daemon, f"{name}-instrumented", workload, instrumented))
    profile_path = bench.folder / f"{name}.memprof"
    profile_path.write_bytes(daemon.export("--service", name, *EXPORT))
    promises = {remedy["flags"]: remedy["bytes"] for remedy in sampled["remedies"]}
    before = observe(workload, ordinary, bench.folder)
    for remedy in REMEDIES:
        hinted = build_hinted(project, remedy, profile_path)
        after = observe(workload, hinted, bench.folder)
        report_gain(bench, f"{name}, `{f'flags {remedy}'.strip()}`", promises[remedy], before, after)
    check = profile(daemon, f"{name}-hinted", workload, hinted, *touch)["check"]
    figures = (f"{check[f'{what}_bytes'] / MB:.1f} MB {what}" for what in ("delivered", "missed", "wrong"))
    bench.report(f"{name}: `cold` on that last build", ", ".join(figures) if check else "no hint arrived")


def run(bench: Bench) -> None:
    with Daemon(bench.folder / "daemon", "--snapshot-interval", "0") as daemon:
        for workload in WORKLOADS:
            run_loop(bench, daemon, workload)
