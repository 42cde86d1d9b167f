"""Fails if an include runs against the layers in docs/architecture.md, if files include each other in a circle, or if
two types have one name."""

from __future__ import annotations

import argparse
import graphlib
import os
import re
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Iterator

PROGRAMS = ("daemon", "client")  # each is one layer with all its subfolders

# From the bottom up: the folders of a layer, which may include each other, and the folders that it stands on. It may
# include those, and all that they stand on in turn.
LAYERS: list[tuple[tuple[str, ...], tuple[str, ...]]] = [
    (("lib/base",), ()),
    (("lib/runtime/common",), ("lib/base",)),
    (("lib/runtime/agent",), ("lib/runtime/common",)),
    (("lib/runtime/sampler",), ("lib/runtime/common",)),
    (("lib/runtime/cold",), ("lib/runtime/common",)),
    (("lib/profile",), ("lib/base",)),
    (("proto",), ()),
    (("lib/wire",), ("lib/profile", "proto")),
    (("lib/remote",), ("lib/wire",)),
    (("lib/memprof",), ("lib/profile",)),
    (("lib/text",), ("lib/memprof",)),
    (("lib/decode", "lib/decode/formats"), ("lib/text", "proto")),
    (("lib/symbols",), ("lib/profile",)),
    (("lib/symbolizer",), ("lib/symbols",)),
    (("lib/scrape",), ("lib/decode", "lib/symbols")),
    (("lib/cluster",), ("lib/decode", "lib/wire")),
    (("lib/store/db",), ("lib/profile",)),
    (("lib/store/index",), ("lib/store/db",)),
    (("lib/store/aggregates",), ("lib/store/index",)),
    (("lib/store/ingest",), ("lib/store/aggregates", "lib/decode")),
    (("lib/store/retention",), ("lib/store/ingest",)),
    (("lib/store",), ("lib/store/retention",)),
    (("lib/select",), ("lib/store",)),
    (("lib/analysis",), ("lib/memprof",)),
    (("lib/export", "lib/export/formats"), ("lib/analysis", "lib/text", "lib/symbols", "proto")),
    (("lib/local",), ("lib/export", "lib/decode")),
    (("lib/api",), ("lib/local",)),
    (("lib/fleet",), ("lib/select", "lib/symbols", "lib/cluster")),
    (("lib/commands/common",), ("lib/fleet", "lib/export")),
    (("lib/commands",), ("lib/commands/common",)),
    (("daemon",), ("lib/commands", "lib/local", "lib/remote", "lib/scrape")),
    (("client",), ("lib/commands", "lib/local", "lib/remote", "lib/scrape")),
]

# What only some of those above it may include, by how the paths of both start.
RESTRICTED = {
    "sqlite3.h": ("lib/store/",),
    "lib/store/db/": ("lib/store/", "lib/select/"),
    "uv.h": ("daemon/",),
    "microhttpd.h": ("daemon/",),
}

INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')
TYPE_DEFINITION = re.compile(r"\b(?:struct|union|enum) (\w+) \{")


@dataclass(frozen=True)
class Include:
    source: str
    line: int
    target: str  # from the root if it is one of ours, else as it is written
    is_ours: bool

    def __str__(self) -> str:
        return f"{self.source}:{self.line}: includes {self.target}"


def allowed_folders() -> dict[str, set[str]]:
    allowed: dict[str, set[str]] = {}
    for folders, below in LAYERS:
        reach = set(folders).union(*(allowed[folder] for folder in below))
        allowed.update(dict.fromkeys(folders, reach))
    return allowed


def folder_of(path: str) -> str:
    top = path.partition("/")[0]
    return top if top in PROGRAMS else os.path.dirname(path)


def sources(root: Path) -> list[str]:
    paths = (path for top in ("lib", *PROGRAMS) for path in (root / top).rglob("*"))
    return sorted(str(path.relative_to(root)) for path in paths if path.suffix in (".c", ".h", ".cpp"))


def includes_of(root: Path, source: str) -> Iterator[Include]:
    for number, line in enumerate((root / source).read_text().splitlines(), 1):
        if match := INCLUDE.match(line):
            beside = [os.path.join(os.path.dirname(source), match[1])] if '"' in match[0] else []
            found = [os.path.normpath(path) for path in (*beside, match[1]) if (root / path).is_file()]
            is_generated = match[1].startswith("proto/")
            yield Include(source, number, found[0] if found else match[1], bool(found) or is_generated)


def against_layers(files: list[str], includes: list[Include]) -> Iterator[str]:
    allowed = allowed_folders()
    for folder in sorted({folder_of(file) for file in files} - allowed.keys()):
        yield f"{folder}: this folder has no layer; give it one in tests/lint/layers.py"
    for include in includes:
        folder = folder_of(include.source)
        if include.is_ours and folder in allowed and folder_of(include.target) not in allowed[folder]:
            yield f"{include}, but {folder} does not stand on {folder_of(include.target)}"
        for start, users in RESTRICTED.items():
            if include.target.startswith(start) and not include.source.startswith(users):
                yield f"{include}, which is only for {' and '.join(users)}"


def circles(includes: list[Include]) -> Iterator[str]:
    """A source file and the header of the same name count as one."""
    edges: dict[str, dict[str, Include]] = {}
    for include in includes:
        source, target = os.path.splitext(include.source)[0], os.path.splitext(include.target)[0]
        if include.is_ours and source != target:
            edges.setdefault(source, {}).setdefault(target, include)
    while True:
        try:
            graphlib.TopologicalSorter(edges).prepare()
            return
        except graphlib.CycleError as error:
            circle = error.args[1][::-1]
            steps = [edges[source].pop(target) for source, target in zip(circle, circle[1:])]
            yield "a circle of includes:" + "".join(f"\n    {step}" for step in steps)


def shared_names(root: Path, files: list[str]) -> Iterator[str]:
    """C allows it, but a search, a debugger and a reader each find the wrong one."""
    homes: dict[str, list[str]] = {}
    for file in files:
        for name in TYPE_DEFINITION.findall((root / file).read_text()):
            homes.setdefault(name, []).append(file)
    for name, found in sorted(homes.items()):
        if len(found) > 1:
            yield f"{len(found)} types are named {name}: in {' and '.join(found)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", nargs="?", type=Path, default=Path(__file__).resolve().parents[2])
    root = parser.parse_args().root
    files = sources(root)
    if not files:
        parser.error(f"{root} holds no source files")
    includes = [include for file in files for include in includes_of(root, file)]
    faults = [*against_layers(files, includes), *circles(includes), *shared_names(root, files)]
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()
