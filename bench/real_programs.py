"""Builds ninja and leveldb's db_bench with any flags, and keeps the builds. Their sources stay outside the project: in
the folder that MEMPROFD_BENCH_SOURCES names, or else from Debian's source packages."""

from __future__ import annotations

import os
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Sequence

from harness.product import run
from harness.programs import cached

COMPILER = "clang++-22"


@dataclass(frozen=True)
class Project:
    name: str
    package: str
    sources: tuple[str, ...]  # patterns
    left_out: str  # a regular expression for tests, tools and other systems' files
    flags: tuple[str, ...] = ()
    libraries: tuple[str, ...] = ()


NINJA = Project(
    "ninja",
    "ninja-build",
    ("src/*.cc",),
    r"test|bench|win32|\.in\.cc|browse",
    ("-std=c++17", "-DUSE_PPOLL", "-Wno-deprecated"),
)
LEVELDB = Project(
    "leveldb",
    "leveldb",
    ("db/*.cc", "table/*.cc", "util/*.cc", "benchmarks/db_bench.cc"),
    r"_test|windows|leveldbutil|dumpfile|^c\.cc",
    ("-std=c++17", "-I.", "-Iinclude", "-DLEVELDB_PLATFORM_POSIX", "-DHAVE_SNAPPY=1", "-DHAVE_FDATASYNC=1"),
    ("-lsnappy", "-lgmock", "-lgtest", "-pthread"),
)


def _download(package: str, folder: Path) -> None:
    """Uses the system's mirrors with package lists of its own, so it needs neither root nor deb-src lines."""
    mirrors = run("apt-get", "indextargets", "--format", "deb-src $(REPO_URI) $(RELEASE) main", "Label: Debian").stdout
    (folder / "lists" / "partial").mkdir(parents=True)
    (folder / "sources.list").write_text("\n".join(sorted(set(mirrors.splitlines()))) + "\n")
    places = {"Etc::SourceList": "sources.list", "Etc::SourceParts": "none", "State::Lists": "lists", "Cache": "."}
    options = [f"-oDir::{name}={folder / place}" for name, place in places.items()]
    run("apt-get", "-qq", *options, "update", timeout=900)
    run("apt-get", "-qq", *options, "source", package, cwd=folder, timeout=900)


def _source_folder(project: Project) -> Path:
    given = os.environ.get("MEMPROFD_BENCH_SOURCES")
    parent = Path(given) if given else cached(project.package, [], lambda at: _download(project.package, at))
    found = sorted(path for path in parent.glob(f"{project.name}*") if path.is_dir())
    assert found, f"{parent} has no folder whose name starts with {project.name}"
    return found[-1].resolve()


def build(project: Project, compile_flags: Sequence[object], link_flags: Sequence[object], *inputs: Path) -> Path:
    """Builds once for equal flags and equal content of `inputs`."""
    root = _source_folder(project)
    found = sorted(path.relative_to(root) for pattern in project.sources for path in root.glob(pattern))
    sources = [path for path in found if not re.search(project.left_out, path.name)]

    def make(folder: Path) -> None:
        def compile_one(source: Path) -> Path:
            output = folder / f"{source.stem}.o"
            flags = ("-O2", "-DNDEBUG", *project.flags, *compile_flags)
            run(COMPILER, *flags, "-c", source, "-o", output, cwd=root, timeout=3600)
            return output

        with ThreadPoolExecutor(os.cpu_count()) as pool:
            objects = list(pool.map(compile_one, sources))
        run(COMPILER, "-O2", *objects, *link_flags, *project.libraries, "-o", folder / project.name, timeout=3600)

    return cached(project.name, [root, *project.flags, *compile_flags, *link_flags, *inputs], make) / project.name
