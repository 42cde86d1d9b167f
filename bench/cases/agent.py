"""What the agent costs its host: run time and longest pause, with a dump every 200 ms and a million live objects."""

from __future__ import annotations

import statistics
from pathlib import Path

from harness import product
from harness.allocators import AGENT, TCMALLOC, agent_environment
from harness.programs import build, build_memprof
from measure import Bench

SOURCE = Path(__file__).resolve().parents[1] / "programs" / "pauses.c"
LIVE_OBJECTS = 1_000_000
RUNS = 3


def _measure(program: Path, allocations: int, env: dict[str, str], folder: Path) -> tuple[float, float]:
    """The median run time and the median of the longest pauses, in seconds."""
    runs = [product.run(program, LIVE_OBJECTS, allocations, env=env, cwd=folder).stdout.split() for _ in range(RUNS)]
    return statistics.median(float(run[0]) for run in runs), statistics.median(float(run[1]) for run in runs)


def run(bench: Bench) -> None:
    plain = build("pauses", "gcc", "-O2", "-g", SOURCE)
    sampled_tcmalloc = {"LD_PRELOAD": f"{TCMALLOC} {AGENT}", "TCMALLOC_SAMPLE_PARAMETER": "524288"}
    hosts: list[tuple[str, Path, int, dict[str, str]]] = [
        ("MemProf", build_memprof(SOURCE), 3_000_000, {}),
        ("jemalloc", plain, 40_000_000, {"MALLOC_CONF": "prof:true,prof_accum:true"}),
        ("tcmalloc", plain, 40_000_000, sampled_tcmalloc),
    ]
    with product.Daemon(bench.folder / "daemon") as daemon:
        for name, program, allocations, profiler in hosts:
            env = agent_environment(name, daemon.socket, service=name, interval="200ms") | profiler
            alone = env | {"LD_PRELOAD": env["LD_PRELOAD"].replace(str(AGENT), "")}
            seconds, pause = _measure(program, allocations, env, bench.folder)
            bare_seconds, bare_pause = _measure(program, allocations, alone, bench.folder)
            assert daemon.total(
                "alloc_bytes" if name == "MemProf" else "inuse_bytes", "--service", name, "--since", "1h"
            )
            bench.report(
                f"The agent on {name}: a million live objects, a dump every 200 ms",
                f"{seconds:.3g} s, longest pause {pause * 1000:.2g} ms",
                f"without it: {bare_seconds:.3g} s, {bare_pause * 1000:.2g} ms",
                f"{seconds / bare_seconds - 1:+.1%} run time",
                pause_seconds=pause,
            )
