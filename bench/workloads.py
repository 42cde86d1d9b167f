"""Real dumps of the programs in programs/. Every run is a process of its own, with address randomization."""

from __future__ import annotations

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Callable

from harness import raw
from harness.product import ROOT, run
from harness.programs import FRAME_FLAGS, build, cached, run_memprof


def _copy_of_sources() -> Path:
    """In the cache, so that checkouts which share one (MEMPROFD_TEST_CACHE) also share the workloads."""
    texts = {path.name: path.read_text() for path in sorted((ROOT / "bench" / "programs").glob("documents*"))}
    return cached("documents-sources", [texts], lambda at: [(at / name).write_text(texts[name]) for name in texts])


SOURCES = _copy_of_sources()
MAIN = SOURCES / "documents_main.cpp"
# clang 19's dumps are read by both llvm-profdata 19 and 22.
COMPILER = "clang++-19"
PLAIN = ("-O2", "-g", *FRAME_FLAGS)
MEMPROF = (*PLAIN, "-fmemory-profile")

# Requests that give a dump of about 0.4, 1, 2, 8 and 50 MB.
TINY, TENTH, SMALL, MEDIUM, LARGE = 10, 60, 160, 700, 6900


@dataclass(frozen=True)
class Workload:
    binary: Path
    dumps: list[Path]

    @property
    def size(self) -> int:
        return sum(dump.stat().st_size for dump in self.dumps)

    @cached_property
    def allocated_bytes(self) -> int:
        """Of raw MemProf dumps, read without memprofd."""
        return sum(raw.total(dump.read_bytes()) for dump in self.dumps)

    def from_more_processes(self, folder: Path, copies: int) -> Workload:
        """The same dumps under more pids, so that each copy counts."""
        folder.mkdir()
        links = [folder / f"memprof.profraw.{pid}" for pid in range(1, copies * len(self.dumps) + 1)]
        for link, dump in zip(links, self.dumps * copies):
            link.symlink_to(dump)
        return Workload(self.binary, links)


def _link(flags: tuple[str, ...]) -> Path:
    library = build("documents.o", COMPILER, *flags, "-c", SOURCES / "documents.cpp")
    return build("documents", COMPILER, *flags, "-Wl,--build-id", "-DSERVERS=serve", MAIN, library)


def _link_copies(copies: int) -> Path:
    """The service linked in many times over, each copy with code and DWARF of its own."""
    library = build("documents.o", COMPILER, *MEMPROF, "-c", SOURCES / "documents.cpp")
    names = [f"serve{i}" for i in range(copies)]

    def make(at: Path) -> None:
        run("ld", "-r", "--force-group-allocation", library, "-o", "whole.o", cwd=at)
        for i, name in enumerate(names):
            # A namespace of its own, in symbols and DWARF alike, keeps a copy's functions apart from the others'.
            copy = (at / "whole.o").read_bytes().replace(b"nlohmann", b"json%04d" % i)
            (at / name).write_bytes(copy.replace(b"documents.cpp", b"unit%05d.cpp" % i))
            run("objcopy", f"--redefine-sym=serve={name}", f"--keep-global-symbol={name}", name, cwd=at)
        servers = f"-DSERVERS={','.join(names)}"
        run(COMPILER, *MEMPROF, "-fuse-ld=lld", "-Wl,--build-id", servers, MAIN, *names, "-o", "documents", cwd=at)
        for name in names:
            (at / name).unlink()

    return cached("documents-copies", [library, MAIN, copies], make) / "documents"


def _run_all(runs: int, run_one: Callable[[int], object]) -> None:
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(run_one, range(runs)))


def _fleet(name: str, binary: Path, size: int, runs: int, run_one: Callable[[Path, int], object]) -> Workload:
    folder = cached(name, [binary, size, runs], lambda at: _run_all(runs, lambda seed: run_one(at, seed)))
    return Workload(binary, sorted(folder.glob("[!.]*")))


def plain_service() -> Path:
    return _link(PLAIN)


def memprof(requests: int, runs: int = 1, copies: int = 1) -> Workload:
    binary = _link(MEMPROF) if copies == 1 else _link_copies(copies)
    return _fleet("memprof", binary, requests, runs, lambda at, seed: run_memprof(binary, at, requests, seed))


def jemalloc(folder: Path, runs: int, requests: int = 10) -> Workload:
    """Never cached: a library that has been touched since a dump gives that dump no names."""
    binary = plain_service()
    options = "prof:true,prof_accum:true,prof_final:true,lg_prof_sample:0,prof_prefix:je"
    env = {"LD_PRELOAD": "libjemalloc.so.2", "MALLOC_CONF": options}
    folder.mkdir()
    _run_all(runs, lambda seed: run(binary, requests, seed, cwd=folder, env=env))
    return Workload(binary, sorted(folder.iterdir()))


def go(runs: int) -> Workload:
    source = ROOT / "bench" / "programs" / "heap.go"
    binary = (
        cached("heap", [source.read_text()], lambda at: run("go", "build", "-o", at / "heap", source, timeout=900))
        / "heap"
    )
    return _fleet("go", binary, 0, runs, lambda at, seed: run(binary, seed, at / f"heap-{seed}.pb.gz"))
