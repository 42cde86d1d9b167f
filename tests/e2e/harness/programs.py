"""Builds and runs the programs that the tests profile. What is built is kept in the build folder."""

from __future__ import annotations

import fcntl
import hashlib
import os
import shutil
import tempfile
from pathlib import Path
from typing import Callable

from .product import BUILD, ROOT, run

PROGRAMS = ROOT / "tests" / "e2e" / "programs"
CACHE = Path(os.environ.get("MEMPROFD_TEST_CACHE", BUILD / "test-cache"))
CLANGS = (19, 22)
DEBUG_FLAGS = ("-O2", "-gmlt", "-fdebug-info-for-profiling")
FRAME_FLAGS = ("-fno-omit-frame-pointer", "-mno-omit-leaf-frame-pointer", "-fno-optimize-sibling-calls")
MEMPROF_FLAGS = (*DEBUG_FLAGS, *FRAME_FLAGS, "-Wl,--build-id", "-fmemory-profile")


def cached(name: str, inputs: list[object], make: Callable[[Path], object]) -> Path:
    """A folder that make() has filled. It is made once for equal inputs; a Path among them counts by its content."""
    digest = hashlib.sha256()
    for item in inputs:
        digest.update(str(item).encode() + b"\0")
        if isinstance(item, Path) and item.is_file():
            digest.update(item.read_bytes())
    folder = CACHE / f"{name}-{digest.hexdigest()[:12]}"
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(f"{folder}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / ".done").exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            make(folder)
            (folder / ".done").touch()
    return folder


def build(name: str, compiler: str, *args: object) -> Path:
    """Runs `compiler args -o name` once. Give source files as Paths, and do not change the result."""
    folder = cached(name, [compiler, *args], lambda at: run(compiler, *args, "-o", name, cwd=at, timeout=900))
    return folder / name


def build_memprof(source: str | Path, *flags: object, clang: int = 22) -> Path:
    """Builds a file of programs/ with MemProf's instrumentation."""
    path = PROGRAMS / source
    compiler = f"clang-{clang}" if path.suffix == ".c" else f"clang++-{clang}"
    return build(path.stem, compiler, *MEMPROF_FLAGS, path, *flags)


def run_memprof(program: Path, folder: Path, *args: object, options: str = "") -> Path:
    """Runs the program once, and returns its dump, folder/memprof.profraw.PID."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder, prefix=".") as own:
        run(program, *args, env={"MEMPROF_OPTIONS": f"log_path={own}/memprof.profraw:{options}"})
        (dump,) = Path(own).iterdir()
        return dump.rename(folder / dump.name)
