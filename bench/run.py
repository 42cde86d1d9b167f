"""Runs the benchmarks in cases/, all or those named, and prints a Markdown table. Run nothing else meanwhile."""

from __future__ import annotations

import argparse
import importlib
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(1, str(HERE.parent / "tests" / "e2e"))

from harness.product import BUILD  # noqa: E402
from measure import Bench  # noqa: E402


def main() -> None:
    known = sorted(path.stem for path in (HERE / "cases").glob("*.py"))
    parser = argparse.ArgumentParser(description=__doc__, epilog=f"cases: {', '.join(known)}")
    parser.add_argument("cases", nargs="*", metavar="CASE")
    names = parser.parse_args().cases or known
    for name in set(names) - set(known):
        parser.error(f"there is no case {name}")
    results = BUILD / "bench-results"
    results.mkdir(exist_ok=True)
    print("| Work | memprofd | Peer | Ratio |\n|---|---|---|---|", flush=True)
    for name in names:
        # /var/tmp is on a disk even where /tmp is in memory, and the syncs must be real.
        with tempfile.TemporaryDirectory(prefix="memprofd-bench-", dir="/var/tmp") as folder:
            bench = Bench(Path(folder))
            importlib.import_module(f"cases.{name}").run(bench)
            bench.save(results / f"{name}.json")


if __name__ == "__main__":
    main()
