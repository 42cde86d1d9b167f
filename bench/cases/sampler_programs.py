"""The CPU time of real programs under the sampler, beside no profiler, jemalloc's profiler and heaptrack."""

from __future__ import annotations

import resource
import shutil
import statistics
from pathlib import Path
from typing import Callable, Sequence

import workloads
from harness import product
from harness.product import wait_until
from harness.programs import build
from harness.sampler import preloaded
from harness.servers import serving
from measure import Bench, cpu_seconds
from profilers import JEMALLOC, JEMALLOC_PROFILING, PROGRAMS, sampling_daemon

RUNS = 12
PYTHON = """
import json
rows = [{"id": i, "name": f"item {i}", "tags": [str(j) for j in range(i % 9)]} for i in range(20000)]
for _ in range(16):
    rows = sorted(json.loads(json.dumps(rows)), key=lambda row: row["name"])
"""

# Takes the environment and a command to put in front, and gives CPU seconds.
Work = Callable[[dict[str, str], Sequence[object]], float]


def _children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _command(*argv: object, **variables: str) -> Work:
    def work(env: dict[str, str], prefix: Sequence[object]) -> float:
        before = _children_seconds()
        product.run(*prefix, *argv, env=env | variables)
        return _children_seconds() - before

    return work


def _redis(folder: Path) -> Work:
    """Only the server's time counts. The tools' package has the server too, which tells by its name what it is."""
    server_path, socket = folder / "redis-server", folder / "redis.sock"
    server_path.symlink_to(str(shutil.which("redis-check-rdb")))

    def work(env: dict[str, str], _: Sequence[object]) -> float:
        socket.unlink(missing_ok=True)
        with serving([server_path, "--port", 0, "--unixsocket", socket, "--save", ""], folder / "log", env) as server:
            wait_until(socket.exists)
            load = ("-t", "set,lpush,lpop,hset", "-n", 200000, "-r", 100000, "-P", 64, "-d", 100, "-q")
            product.run("redis-benchmark", "-s", socket, *load)
            return cpu_seconds(server.pid)

    return work


def _compare(bench: Bench, name: str, work: Work, sampled: dict[str, str], heaptrack: bool = True) -> None:
    """A busy host only ever adds time, so each setting counts with the mean of its fastest third."""
    threaded = {"LD_PRELOAD": str(build("thread.so", "gcc", "-shared", "-fPIC", PROGRAMS / "second_thread.c"))}
    touch = sampled | {"MEMPROFD_TOUCH": "1"}
    settings: list[dict[str, str]] = [{}, sampled, threaded, touch, JEMALLOC, JEMALLOC_PROFILING]
    turns = [[work(env, ()) for env in settings] for _ in range(RUNS)]
    bare, ours, locking, touching, plain, profiled = (statistics.mean(sorted(t)[: RUNS // 3]) for t in zip(*turns))
    peers = f"no profiler: {bare:.3g} s; jemalloc's profiler {profiled / plain - 1:+.1%}"
    if heaptrack:
        peers += f"; heaptrack {work({}, ('heaptrack', '-o', bench.folder / 'heaptrack')) / bare:.1f} times"
    bench.report(name, f"{ours:.3g} s", peers, f"{ours / bare - 1:+.1%}")
    bench.report(
        "The same with `--touch`",
        f"{touching:.3g} s",
        f"no profiler, but a second thread: {locking:.3g} s",
        f"{touching / locking - 1:+.1%}, and {touching / bare - 1:+.1%} on one thread",
    )


def run(bench: Bench) -> None:
    compiler = (workloads.COMPILER, "-fsyntax-only", workloads.SOURCES / "documents.cpp")
    with sampling_daemon(bench.folder) as daemon:
        sampled = preloaded(daemon.socket)
        _compare(bench, "clang parses a JSON service", _command(*compiler), sampled)
        python = _command("/usr/bin/python3", "-c", PYTHON, PYTHONMALLOC="malloc")
        _compare(bench, "Python with `PYTHONMALLOC=malloc`", python, sampled)
        _compare(bench, "The JSON service", _command(workloads.plain_service(), 100_000, 1), sampled)
        _compare(bench, "Redis under `redis-benchmark`", _redis(bench.folder), sampled, heaptrack=False)
        assert daemon.total("alloc_bytes")
