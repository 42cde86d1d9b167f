"""Draws the figures that the last run left in the build folder. Usage: plot.py RESULTS_FOLDER OUTPUT.png"""

from __future__ import annotations

import json
import sys
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

OURS, PEER = "#0072b2", "#b0b0b0"


def draw_peers(axes: Any, rows: list[dict[str, Any]]) -> None:
    for place, row in enumerate(rows):
        peer = row["peer"].split("`")[1]
        for shift, seconds, colour, name in (
            (-0.2, row["seconds"], OURS, "memprofd"),
            (0.2, row["peer_seconds"], PEER, peer),
        ):
            axes.bar_label(axes.barh(place + shift, seconds, 0.38, color=colour), [f" {name}, {seconds:.3g} s"], size=8)
    axes.set_yticks(range(len(rows)), [row["work"].replace("`", "") for row in rows], size=9)
    axes.set(xscale="log", xlim=(0.01, 20000), xlabel="seconds (logarithmic)", title="Beside the peers")
    axes.invert_yaxis()


def draw_growth(axes: Any, rows: list[dict[str, Any]], key: str, scale: float, label: str) -> None:
    axes.plot([row["stacks"] / 1e6 for row in rows], [row[key] / scale for row in rows], "o-", color=OURS)
    axes.set(xlim=0, ylim=0, xlabel="million distinct stacks", ylabel=label)


def main(results: Path, output: Path) -> None:
    def rows(case: str, key: str) -> list[dict[str, Any]]:
        return [row for row in json.loads((results / f"{case}.json").read_text()) if key in row]

    figure = Figure(figsize=(12, 4.8), layout="constrained")
    panels = figure.subplot_mosaic("PPT;PPM")
    draw_peers(panels["P"], rows("merge", "peer_seconds") + rows("fleet", "peer_seconds"))
    draw_growth(panels["T"], rows("scaling", "stacks"), "seconds", 1, "seconds")
    draw_growth(panels["M"], rows("scaling", "stacks"), "peak_bytes", 1e6, "peak MB")
    panels["T"].set_title("push and export")
    for axes in panels.values():
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(output, dpi=100)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
