"""The CPU time of real programs under the sampler, beside no profiler, jemalloc's profiler and heaptrack.

The differences are smaller than those between two runs on a shared host. So the settings run at once on one core, where
they take turns every few milliseconds and meet the same machine.
"""

from __future__ import annotations

import functools
import os
import statistics
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Callable

import workloads
from harness import product
from harness.product import wait_until
from harness.programs import build
from harness.sampler import preloaded
from harness.servers import redis_server, serving
from measure import Bench, cost_of, cpu_seconds
from profilers import JEMALLOC, JEMALLOC_PROFILING, PROGRAMS, sampling_daemon

RUNS = 5
ON_ONE_CORE = ("taskset", "--cpu-list", min(os.sched_getaffinity(0)))
PYTHON = """
import json
rows = [{"id": i, "name": f"item {i}", "tags": [str(j) for j in range(i % 9)]} for i in range(20000)]
for _ in range(16):
    rows = sorted(json.loads(json.dumps(rows)), key=lambda row: row["name"])
"""

Environment = dict[str, str]


def _command(argv: tuple[object, ...], env: Environment) -> float:
    words = [str(word) for word in (*ON_ONE_CORE, "env", *(f"{name}={value}" for name, value in env.items()), *argv)]
    with subprocess.Popen(words) as process:
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, words
    return float(usage.ru_utime + usage.ru_stime)


def _redis(env: Environment) -> float:
    """Only the server's time counts."""
    with tempfile.TemporaryDirectory() as folder:
        program, socket = redis_server(Path(folder)), Path(folder, "sock")
        argv = [*ON_ONE_CORE, program, "--port", 0, "--unixsocket", socket, "--save", ""]
        with serving(argv, Path(folder, "log"), env) as server:
            wait_until(socket.exists)
            load = ("-t", "set,lpush,lpop,hset", "-n", 200000, "-r", 100000, "-P", 64, "-d", 100, "-q")
            product.run("redis-benchmark", "-s", socket, *load)
            return cpu_seconds(server.pid)


def _more(work: Callable[[Environment], float], base: Environment, *others: Environment) -> list[str]:
    with ThreadPoolExecutor(1 + len(others)) as pool:
        runs = [list(pool.map(work, (base, *others))) for _ in range(RUNS)]
    return [f"{statistics.median(run[1 + i] / run[0] for run in runs) - 1:+.1%}" for i in range(len(others))]


def _compare(bench: Bench, name: str, work: Callable[[Environment], float], sampled: Environment) -> None:
    threaded = {"LD_PRELOAD": str(build("thread.so", "gcc", "-shared", "-fPIC", PROGRAMS / "second_thread.c"))}
    ours, again, locking = _more(work, {}, sampled, {}, threaded)
    (profiled,) = _more(work, JEMALLOC, JEMALLOC_PROFILING)
    bench.report(name, ours, f"no profiler again: {again}; jemalloc's profiler: {profiled}")
    # The watching thread's part follows the wall time, which each further program on the core stretches.
    (touching,) = _more(work, threaded, sampled | {"MEMPROFD_TOUCH": "1"})
    bench.report("With `--touch`, beside the program with a second thread", touching, f"that thread alone: {locking}")


def run(bench: Bench) -> None:
    os.environ["PYTHONMALLOC"] = "malloc"
    commands = {
        "clang parses the JSON service": (workloads.COMPILER, "-fsyntax-only", workloads.SOURCES / "documents.cpp"),
        "Python with `PYTHONMALLOC=malloc`": ("/usr/bin/python3", "-c", PYTHON),
        "The JSON service": (workloads.plain_service(), 100_000, 1),
    }
    with sampling_daemon(bench.folder) as daemon:
        for name, argv in commands.items():
            _compare(bench, name, functools.partial(_command, argv), preloaded(daemon.socket))
            traced = cost_of("heaptrack", "-o", bench.folder / "heaptrack", *argv)
            bench.report("Its run time under heaptrack", "", f"{traced.seconds / cost_of(*argv).seconds:.1f} times")
        _compare(bench, "Redis under `redis-benchmark`", _redis, preloaded(daemon.socket))
        assert daemon.total("alloc_bytes")
    del os.environ["PYTHONMALLOC"]
