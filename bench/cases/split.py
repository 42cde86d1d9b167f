"""Splitting by compile unit: what it adds to a merge, for each byte that it writes."""

from __future__ import annotations

import itertools

import workloads
from harness.product import MEMPROFCTL
from measure import MB, Bench, Cost, cost_of, folder_bytes, median_of


def split(bench: Bench, workload: workloads.Workload) -> None:
    merge = (MEMPROFCTL, "merge", "--binary", workload.binary, *workload.dumps)
    folders = (bench.folder / f"units-{workload.size}-{run}" for run in itertools.count())
    whole = median_of(lambda: cost_of(*merge, "-o", bench.folder / "whole"))
    parts = median_of(lambda: cost_of(*merge, "--split-by", "compile-unit", "-o", next(folders)))
    written = folder_bytes(bench.folder / f"units-{workload.size}-0", "*.memprof")
    added = Cost(parts.seconds - whole.seconds)
    work = f"Splitting a dump of {workload.size / MB:.1f} MB into {written / MB:.1f} MB of profiles, beyond merging it"
    bench.report(
        work, added, ratio=f"{added.seconds / written * 1e9:.0f} ms a MB", seconds=added.seconds, bytes=written
    )


def run(bench: Bench) -> None:
    for requests in (workloads.SMALL, workloads.MEDIUM, workloads.LARGE):
        split(bench, workloads.memprof(requests))
