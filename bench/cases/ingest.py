"""A daemon that knows the stacks: its rate, its disk, and the cost of a snapshot as dumps pile up."""

from __future__ import annotations

import time
from itertools import count

import release
import workloads
from harness.product import BUILD, Daemon, wait_until
from harness.product import run as run_program
from measure import (
    MB,
    Bench,
    Cost,
    cost_of,
    cpu_seconds,
    folder_bytes,
    median_of,
    medians_in_turn,
    process_status,
    seconds_of,
)

GB = 1000 * MB
RUNS = 5
QUIET_SECONDS = 2


def is_quiet(daemon: Daemon, seconds: float = QUIET_SECONDS) -> bool:
    before = cpu_seconds(daemon.pid)
    time.sleep(seconds)
    return cpu_seconds(daemon.pid) - before < seconds / 100


class Receiver:
    """A running daemon that knows a workload's stacks, and what it spends on further dumps."""

    def __init__(self, daemon: Daemon, distinct: workloads.Workload, fleet: workloads.Workload) -> None:
        self.daemon, self.fleet, self.minutes = daemon, fleet, count()
        daemon.push(*distinct.dumps, "--process", "first")
        self.cpu_before = self.settle()

    def settle(self) -> float:
        """Waits for its upkeep, which would take a core from whatever is measured next. Gives its CPU time."""
        wait_until(lambda: is_quiet(self.daemon, 0.2), "the upkeep")
        return cpu_seconds(self.daemon.pid)

    def push(self) -> Cost:
        """Another stated time makes the same files count again."""
        seconds = seconds_of(lambda: self.daemon.push(*self.fleet.dumps, "--time", f"{next(self.minutes)}m"))
        self.settle()
        return Cost(seconds)

    def describe(self, cost: Cost) -> str:
        busy, peak = self.settle() - self.cpu_before, process_status(self.daemon.pid, "VmHWM")
        rate = f"{self.fleet.size / cost.seconds / GB:.2f} GB/s"
        return f"{rate}, {peak / MB:.0f} MB, {busy * GB / (RUNS * self.fleet.size):.2f} s of CPU a GB"


def steady_rate(bench: Bench, name: str, distinct: workloads.Workload, copies: int) -> None:
    fleet = distinct.from_more_processes(bench.folder / f"{name}-dumps", copies)
    with Daemon(bench.folder / name) as daemon, release.Daemon(bench.folder / f"{name}-release") as released:
        ours, last = Receiver(daemon, distinct, fleet), Receiver(released, distinct, fleet)
        floor, cost, last_cost = medians_in_turn(
            lambda: cost_of(BUILD / "bin" / "socket_floor", *fleet.dumps), ours.push, last.push, runs=RUNS
        )
        figures, last_figures = ours.describe(cost), last.describe(last_cost)
        assert daemon.json("top")["total"] == distinct.allocated_bytes * (1 + RUNS * copies)
    work = f"steady durable ingest of {fleet.size / len(fleet.dumps) / MB:.0f} MB dumps"
    socket = f"a socket into XXH3: {fleet.size / floor.seconds / GB:.2f} GB/s"
    bench.report(work, figures, socket, f"{floor.seconds / cost.seconds:.0%} of its rate")
    speed = f"{last_cost.seconds / cost.seconds:.2f} times the speed"
    bench.report(work, figures, f"release {release.VERSION}: {last_figures}", speed)


def disk(bench: Bench, name: str, fleet: workloads.Workload) -> None:
    """The growth of the state folder of a stopped daemon, with the stacks that are new in each run."""
    daemon = Daemon(bench.folder / f"{name}-disk")
    sizes = []
    for dumps in (fleet.dumps[:1], fleet.dumps[1:]):
        with daemon:
            daemon.push(*dumps)
        sizes.append(folder_bytes(daemon.state))
    each = (sizes[1] - sizes[0]) / (len(fleet.dumps) - 1)
    packed = len(run_program("zstd", "-3", "--stdout", fleet.dumps[1], text=False).stdout)
    work = f"disk for each further dump of {fleet.size / len(fleet.dumps) / MB:.0f} MB"
    bench.report(work, f"{each / MB:.3f} MB", f"`zstd -3`: {packed / MB:.3f} MB", f"{each / packed:.0%} of its size")


def snapshot(bench: Bench) -> None:
    one = workloads.memprof(workloads.MEDIUM)
    dumps = one.from_more_processes(bench.folder / "snapshot-dumps", 1000 + RUNS).dumps
    with Daemon(bench.folder / "snapshot") as daemon:

        def export(service: str, expected_dumps: int) -> Cost:
            start = time.perf_counter()
            answer = daemon.json("export", "--service", service, "-o", bench.folder / "out")
            seconds = time.perf_counter() - start
            assert answer["bytes_total"] == expected_dumps * one.allocated_bytes
            return Cost(seconds)

        def export_after_one_more() -> Cost:
            daemon.push(dumps.pop(), service="many")
            return export("many", 1000 + RUNS - len(dumps))

        daemon.push("--binary", one.binary, *one.dumps, service="single")
        export("single", 1)
        single = median_of(lambda: export("single", 1), RUNS)
        daemon.push(*(dumps.pop() for _ in range(1000)), service="many")
        wait_until(lambda: is_quiet(daemon), "the partials")
        export("many", 1000)
        many = median_of(export_after_one_more, RUNS)
    ratio = f"{many.seconds / single.seconds:.2f} times as long"
    bench.report("a snapshot after one more dump, with 1,000 stored", many, f"from a single dump: {single}", ratio)


def run(bench: Bench) -> None:
    medium, large = workloads.memprof(workloads.MEDIUM, runs=100), workloads.memprof(workloads.LARGE, runs=10)
    steady_rate(bench, "medium", medium, 2)
    steady_rate(bench, "large", large, 4)
    disk(bench, "medium", medium)
    disk(bench, "large", large)
    snapshot(bench)
