"""Profiles programs/hints, and finds out which hints clang really gives it."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .product import run
from .programs import DEBUG_FLAGS, MEMPROF_FLAGS, PROGRAMS, build, cached, run_memprof

SOURCES = PROGRAMS / "hints"
MAIN, SITES, LIBRARY = (SOURCES / f"{name}.cpp" for name in ("main", "sites", "library"))
CLASSES = {1: "cold", 128: "notcold", 254: "hot"}

# The sites, by the size of what they allocate.
IDLE, IDLE_WRAPPED, IDLE_INLINED, IDLE_MALLOC, IDLE_LIBRARY = range(40001, 40006)
BUSY, BUSY_WRAPPED, BUSY_INLINED, BRIEF = 61, 62, 63, 9

# The profiled run is short, so both clang and memprofctl are told that one second is long.
OUR_THRESHOLD = ("--cold-lifetime", "1s")
CLANG_THRESHOLD = ("-mllvm", "-memprof-ave-lifetime-cold-threshold=1")


@dataclass(frozen=True)
class Profiled:
    program: Path
    library: Path
    dump: Path

    @property
    def binaries(self) -> tuple[object, ...]:
        return ("--binary", self.program, "--binary", self.library)


def profiled(clang: int, hold_ms: int = 1100) -> Profiled:
    flags = (*MEMPROF_FLAGS, "-include", SOURCES / "sites.h")  # which makes the header count for the cache
    library = build("libhints.so", f"clang++-{clang}", *flags, "-fPIC", "-shared", LIBRARY)
    program = build("hints", f"clang++-{clang}", *flags, MAIN, SITES, library)
    (dump,) = cached("hints-dump", [program, hold_ms], lambda at: run_memprof(program, at, hold_ms)).glob("[!.]*")
    return Profiled(program, library, dump)


def use_flags(profile: Path) -> tuple[str, ...]:
    return (*DEBUG_FLAGS, f"-fmemory-profile-use={profile}", *CLANG_THRESHOLD)


def printing_allocator() -> Path:
    return build("allocator.so", "clang++-22", "-O2", "-fPIC", "-shared", SOURCES / "allocator.cpp")


def hints_printed_by(program: Path, *args: object, **options: Any) -> dict[int, str]:
    """From size to class. clang 22's "ambiguous" counts as no hint."""
    pairs = (map(int, line.split()) for line in run(program, *args, **options).stdout.splitlines())
    return {size: CLASSES[hint] for size, hint in pairs if hint in CLASSES}


def hints_given(clang: int, profile: Path, folder: Path, thin: bool = False, *flags: object) -> dict[int, str]:
    """Builds the program and its library with the profile, and runs them."""
    compiler, use = f"clang++-{clang}", (*use_flags(profile), *flags)
    allocator = printing_allocator()
    hinted = ("-mllvm", "-optimize-hot-cold-new")
    run(compiler, *use, *hinted, "-fPIC", "-shared", LIBRARY, allocator, "-o", folder / "libhints.so")
    passes = ("-enable-memprof-context-disambiguation", "-optimize-hot-cold-new", "-supports-hot-cold-new")
    link = ("-flto=thin", "-fuse-ld=lld", *(f"-Wl,-mllvm,{name}" for name in passes)) if thin else hinted
    run(compiler, *use, *link, MAIN, SITES, folder / "libhints.so", allocator, "-o", folder / "hinted")
    return hints_printed_by(folder / "hinted")
