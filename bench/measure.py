"""Measures programs, and collects the figures of one run."""

from __future__ import annotations

import json
import re
import statistics
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Callable

from harness.product import run

MB = 1e6


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_bytes: float = 0

    def __str__(self) -> str:
        return f"{self.seconds:.3g} s" + (f", {self.peak_bytes / MB:,.0f} MB" if self.peak_bytes else "")


def cost_of(*argv: object, **options: Any) -> Cost:
    """Runs a program once. The peak is the resident memory of its largest process."""
    with tempfile.NamedTemporaryFile("r") as usage:
        start = time.perf_counter()
        run("/usr/bin/time", "-f", "%M", "-o", usage.name, *argv, timeout=3600, **options)
        return Cost(time.perf_counter() - start, int(usage.read().split()[-1]) * 1024)


def seconds_of(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def medians_in_turn(*rivals: Callable[[], Cost], runs: int = 5) -> list[Cost]:
    """They take turns, so that a slow spell of the machine falls on all alike."""
    rounds = [[once() for once in rivals] for _ in range(runs)]
    return [
        Cost(statistics.median(c.seconds for c in costs), statistics.median(c.peak_bytes for c in costs))
        for costs in zip(*rounds)
    ]


def median_of(once: Callable[[], Cost], runs: int = 5) -> Cost:
    return medians_in_turn(once, runs=runs)[0]


def process_status(pid: int, name: str) -> int:
    """A number in /proc/PID/status, such as VmHWM (the peak) or VmRSS. Sizes are in bytes."""
    match = re.search(rf"^{name}:\s+(\d+)( kB)?", Path(f"/proc/{pid}/status").read_text(), re.MULTILINE)
    assert match, name
    return int(match[1]) * (1024 if match[2] else 1)


def cpu_seconds(pid: int, thread: str = "") -> float:
    """Of the process's threads, or of those with this name."""
    tasks = [
        task for task in Path(f"/proc/{pid}/task").iterdir() if thread in ("", (task / "comm").read_text().strip())
    ]
    return sum(int((task / "schedstat").read_text().split()[0]) for task in tasks) / 1e9


def folder_bytes(folder: Path, pattern: str = "**/*") -> int:
    return sum(path.stat().st_size for path in folder.glob(pattern) if path.is_file())


@dataclass
class Bench:
    """What a case gets: an empty folder with a short path, and a place for its figures."""

    folder: Path
    rows: list[dict[str, Any]] = field(default_factory=list)

    def report(self, work: str, ours: object, peer: object = "", ratio: str = "", **figures: float) -> None:
        """One row of the table. `figures` are numbers for the plot and for scripts."""
        self.rows.append({"work": work, "memprofd": str(ours), "peer": str(peer), "ratio": ratio, **figures})
        print(f"| {work} | {ours} | {peer} | {ratio} |", flush=True)

    def compare(self, work: str, ours: Cost, peer_name: str, peer: Cost) -> None:
        speed = peer.seconds / ours.seconds
        ratio = f"{speed:.1f} times the speed"
        if ours.peak_bytes and peer.peak_bytes:
            ratio += f", {ours.peak_bytes / peer.peak_bytes:.1%} of the memory"
        self.report(work, ours, f"`{peer_name}`: {peer}", ratio, seconds=ours.seconds, peer_seconds=peer.seconds)

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(self.rows, indent=1) + "\n")
