"""What the sampler adds to one allocation, to the start of a process, to a fork and to a large heap."""

from __future__ import annotations

import statistics
from typing import Any

from harness import product
from harness.filters import forbidding
from harness.sampler import MIB, leaves, preloaded
from measure import Bench
from profilers import JEMALLOC, JEMALLOC_PROFILING, calls_program, sampling_daemon

RUNS = 7


def _medians(words: tuple[object, ...], *settings: dict[str, str], **options: Any) -> list[float]:
    """The settings take turns, so that a change in the machine's speed meets them all."""
    program = calls_program()
    turns = [[float(product.run(program, *words, env=env, **options).stdout) for env in settings] for _ in range(RUNS)]
    return [statistics.median(figures) for figures in zip(*turns)]


def run(bench: Bench) -> None:
    with sampling_daemon(bench.folder) as daemon:
        sampled = preloaded(daemon.socket)
        for threads in (1, 2):
            ours, bare, profiled, plain = _medians(("pairs", threads), sampled, {}, JEMALLOC_PROFILING, JEMALLOC)
            bench.report(
                f"A `malloc` and its `free`, on {threads} thread{'s' * (threads > 1)}",
                f"{ours:.1f} ns",
                f"no profiler: {bare:.1f} ns; jemalloc's profiler adds {profiled - plain:.1f} ns",
                f"{ours - bare:+.1f} ns",
            )
        for work, words, confine in (
            ("A fork and an exec", ("starts", 0), None),
            ("The same under a seccomp filter", ("starts", 0), forbidding("reboot").load),
            ("A fork with a heap of 16 MiB", ("forks", 16), None),
        ):
            ours, bare = (ns / 1e6 for ns in _medians(words, sampled, {}, preexec_fn=confine))
            bench.report(work, f"{ours:.2f} ms", f"no profiler: {bare:.2f} ms", f"{ours - bare:+.2f} ms")
        ours, bare = (size / MIB for size in _medians(("holds", 1024), sampled, {}))
        bench.report(
            "Resident with a heap of 1 GiB",
            f"{ours:.1f} MiB",
            f"no profiler: {bare:.1f} MiB",
            f"{ours - bare:+.1f} MiB",
        )
        assert leaves(daemon, "alloc_bytes")["allocate_and_free"]
