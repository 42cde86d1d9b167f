"""A daemon that knows the stacks: its rate, its disk, and the cost of a snapshot as dumps pile up."""

from __future__ import annotations

import time

import workloads
from harness.product import BUILD, Daemon, wait_until
from harness.product import run as run_program
from measure import MB, Bench, Cost, cost_of, cpu_seconds, folder_bytes, median_of, process_status, seconds_of

GB = 1000 * MB
RUNS = 5
QUIET_SECONDS = 2


def steady_rate(bench: Bench, name: str, distinct: workloads.Workload, copies: int) -> None:
    fleet = distinct.from_more_processes(bench.folder / f"{name}-dumps", copies)
    floor = median_of(lambda: cost_of(BUILD / "bin" / "socket_floor", *fleet.dumps), RUNS)
    with Daemon(bench.folder / name) as daemon:
        daemon.push(*distinct.dumps, "--process", "first")
        times = iter(range(RUNS))  # another stated time makes the same files count again
        before = cpu_seconds(daemon.pid), cpu_seconds(daemon.pid, "upkeep")
        ours = median_of(lambda: Cost(seconds_of(lambda: daemon.push(*fleet.dumps, "--time", f"{next(times)}m"))), RUNS)
        busy, rolling = cpu_seconds(daemon.pid) - before[0], cpu_seconds(daemon.pid, "upkeep") - before[1]
        peak = process_status(daemon.pid, "VmHWM")
        assert daemon.json("top")["total"] == distinct.allocated_bytes * (1 + RUNS * copies)
    rate, floor_rate = fleet.size / ours.seconds, fleet.size / floor.seconds
    bench.report(
        f"steady durable ingest of {fleet.size / len(fleet.dumps) / MB:.0f} MB dumps",
        f"{rate / GB:.2f} GB/s, {peak / MB:.0f} MB; "
        f"{busy * GB / (RUNS * fleet.size):.1f} s of CPU a GB, {rolling / busy:.0%} of it for roll-ups",
        f"a socket into XXH3: {floor_rate / GB:.2f} GB/s",
        f"{rate / floor_rate:.0%} of its rate",
    )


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


def is_quiet(daemon: Daemon) -> bool:
    before = cpu_seconds(daemon.pid)
    time.sleep(QUIET_SECONDS)
    return cpu_seconds(daemon.pid) - before < QUIET_SECONDS / 100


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
        wait_until(lambda: is_quiet(daemon), "the roll-ups")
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
