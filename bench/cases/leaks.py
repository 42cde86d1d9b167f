"""`leaks` over many short lives and over fewer long ones, of which the oldest alone leaks."""

from __future__ import annotations

from harness.product import BUILD, Daemon
from harness.product import run as run_program
from measure import Bench, Cost, median_of, process_status, seconds_of


def search(bench: Bench, processes: int, reports: int) -> None:
    daemon = Daemon(bench.folder / str(processes), "--snapshot-interval", "0")
    daemon.state.mkdir()
    run_program(BUILD / "bin" / "fleet_lives", daemon.state, processes, reports, timeout=3600)
    with daemon:
        answer = daemon.json("leaks")
        assert answer["processes_examined"] == processes and answer["rows"][0]["process"] == "web/0"
        cost = median_of(lambda: Cost(seconds_of(lambda: daemon.json("leaks")), process_status(daemon.pid, "VmHWM")))
    work = f"`leaks` over {processes:,} processes of {reports:,} reports and 50 stacks"
    bench.report(work, f"{cost}; {answer['processes_leaking'] - 1} false alarms")


def run(bench: Bench) -> None:
    search(bench, 100_000, 10)
    search(bench, 200, 1440)
