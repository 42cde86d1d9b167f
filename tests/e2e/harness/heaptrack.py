"""Records programs with heaptrack, and reads what heaptrack_print says of a recording."""

from __future__ import annotations

import re
from pathlib import Path

from .product import run
from .programs import cached


def record(program: Path, *args: object, env: dict[str, str] | None = None) -> Path:
    """The file as heaptrack saves it. Do not change it."""
    folder = cached(
        "heaptrack",
        [program, *args, env],
        lambda at: run("heaptrack", "-o", "heaptrack.program.4711", program, *args, cwd=at, env=env, timeout=900),
    )
    (file,) = folder.glob("heaptrack.*")
    return file


def printed_total(file: Path, cost: str, folder: Path) -> int:
    """The exact sum of "allocations", "peak" or "leaked", which heaptrack_print's summary rounds."""
    stacks = folder / "heaptrack-stacks"
    quiet = ("-p0", "-a0", "-T0", "--disable-builtin-suppressions")
    run("heaptrack_print", *quiet, "--flamegraph-cost-type", cost, "-F", stacks, file)
    return sum(int(value) for value in re.findall(rb"(?m) (\d+)$", stacks.read_bytes()))


def printed_allocated_bytes(file: Path, folder: Path) -> int:
    histogram = folder / "heaptrack-histogram"
    run("heaptrack_print", "-p0", "-a0", "-T0", "-H", histogram, file)
    return sum(int(size) * int(count) for size, count in map(str.split, histogram.read_text().splitlines()))
