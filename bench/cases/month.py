"""Queries over 30 days of a service with 100 processes, as its profiles multiply."""

from __future__ import annotations

from harness.product import BUILD, Daemon
from harness.product import run as run_program
from measure import Bench, Cost, median_of, seconds_of

DAYS = 30
PROCESSES = 100
QUERIES = {
    "top": ("top", "--metric", "alloc_bytes", "--since", "31d"),
    "top in use": ("top", "--metric", "inuse_bytes", "--since", "31d"),
    "diff of its halves": ("diff", "--metric", "inuse_bytes", "--since", "15d", "--base-since", "30d"),
    "diff of two versions": (
        "diff",
        "--metric",
        "alloc_bytes",
        "--since",
        "31d",
        "--where",
        "version=2",
        "--base-where",
        "version=1",
    ),
    "series": ("series", "--since", "31d"),
    "services": ("services",),
    "processes": ("processes", "--since", "31d"),
}


def month(bench: Bench, stacks: int, reports_a_day: int) -> None:
    daemon = Daemon(bench.folder / f"{stacks}-{reports_a_day}", "--snapshot-interval", "0")
    daemon.state.mkdir()
    filled = run_program(BUILD / "bin" / "fleet_month", daemon.state, reports_a_day, stacks, timeout=3600)
    with daemon:
        assert daemon.json(*QUERIES["top"])["total"] == int(filled.stdout)
        costs = {
            name: median_of(lambda: Cost(seconds_of(lambda: daemon.json(*query)))) for name, query in QUERIES.items()
        }
    work = f"30 days, {stacks:,} stacks, {DAYS * PROCESSES * reports_a_day:,} profiles"
    bench.report(work, ", ".join(f"{name} {cost}" for name, cost in costs.items()))


def run(bench: Bench) -> None:
    for stacks, reports_a_day in ((100_000, 2), (100_000, 24)):
        month(bench, stacks, reports_a_day)
