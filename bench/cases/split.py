"""Splitting by compile unit: what it adds to a merge, for each byte that it writes."""

from __future__ import annotations

import itertools

import workloads
from harness import indexed
from harness.product import MEMPROFCTL
from measure import MB, Bench, Cost, cost_of, folder_bytes, median_of

REQUESTS_PER_UNIT = 40


def split(bench: Bench, copies: int) -> None:
    workload = workloads.memprof(REQUESTS_PER_UNIT * copies, copies=copies)
    merge = (MEMPROFCTL, "merge", "--binary", workload.binary, *workload.dumps)
    folders = (bench.folder / f"units-{copies}-{run}" for run in itertools.count())
    whole = median_of(lambda: cost_of(*merge, "-o", bench.folder / "whole"))
    parts = median_of(lambda: cost_of(*merge, "--split-by", "compile-unit", "-o", next(folders)), runs=3)
    folder = bench.folder / f"units-{copies}-0"
    units, written = list(folder.glob("*.memprof")), folder_bytes(folder, "*.memprof")
    assert len(units) == copies + 1
    everything = indexed.content((bench.folder / "whole").read_bytes()).sums
    for unit in (min(units), max(units)):
        assert indexed.content(unit.read_bytes()).sums.items() <= everything.items()
    added = Cost(parts.seconds - whole.seconds)
    work = f"Splitting into {len(units)} compile units and {written / MB:.0f} MB of profiles, beyond merging"
    bench.report(
        work, added, ratio=f"{added.seconds / written * 1e9:.0f} ms a MB", seconds=added.seconds, bytes=written
    )


def run(bench: Bench) -> None:
    for copies in (4, 15, 60):
        split(bench, copies)
