"""What 200 sampled processes cost the daemon, at the default interval."""

from __future__ import annotations

import contextlib
import subprocess
import time

from harness import product
from harness.sampler import preloaded
from measure import Bench, cpu_seconds
from profilers import calls_program, sampling_daemon

PROCESSES, HEAP_MIB = 200, 32
# A young process reports more often. From then on, each reports once in the minute that is measured.
YOUTH_SECONDS, SECONDS = 70, 60


def run(bench: Bench) -> None:
    argv = [str(calls_program()), "holds", str(HEAP_MIB)]
    with sampling_daemon(bench.folder) as daemon, contextlib.ExitStack() as running:
        env = product.environment(preloaded(daemon.socket))
        for _ in range(PROCESSES):
            running.enter_context(subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, env=env))
        time.sleep(YOUTH_SECONDS)
        before = cpu_seconds(daemon.pid)
        time.sleep(SECONDS)
        share = (cpu_seconds(daemon.pid) - before) / SECONDS
        assert daemon.json("top")["selection"]["processes"] == PROCESSES
        bench.report(f"The daemon, with {PROCESSES} sampled processes of {HEAP_MIB} MiB", f"{share:.2%} of a core")
