"""The CPU for small reports that arrive in real time, beside the last release."""

from __future__ import annotations

import contextlib
import threading
import time

import release
from cases.pods import FLAGS, compare_cpu
from harness import pods
from harness.operate import client
from harness.pods import MINUTE_MS
from harness.product import Daemon
from measure import Bench, cpu_seconds


def run(bench: Bench, rates: tuple[int, ...] = (2, 50), seconds: int = 65) -> None:
    """Each pod has reported once before. The run is long enough to hold the upkeep at the end of a minute."""

    def pace(daemon: Daemon, rate: int) -> None:
        start = time.time()
        with client(daemon) as sender:
            for count in range(rate * seconds):
                time.sleep(max(start + count / rate - time.time(), 0))
                minute, pod = divmod(count, 60 * rate)
                assert sender.ask(pods.report(pod, 1 + minute, int(time.time() * 1000))).error is None

    with contextlib.ExitStack() as stack:
        runs = [
            (stack.enter_context(kind(bench.folder / f"{rate}-{side}", *FLAGS)), rate)
            for rate in rates
            for side, kind in enumerate((Daemon, release.Daemon))
        ]
        for daemon, rate in runs:
            pods.send(daemon, pods.reports(60 * rate, [0], int(time.time() * 1000) - MINUTE_MS))
        time.sleep(3)
        before = [cpu_seconds(daemon.pid) for daemon, _ in runs]
        threads = [threading.Thread(target=pace, args=run) for run in runs]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        used = [cpu_seconds(daemon.pid) - start for (daemon, _), start in zip(runs, before)]
    for rate, ours, theirs in zip(rates, used[::2], used[1::2]):
        compare_cpu(bench, f"CPU for a report of 50 stacks, at {rate} a second", ours, theirs, rate * seconds)
