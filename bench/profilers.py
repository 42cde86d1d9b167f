"""The settings that the sampler's benchmarks share."""

from __future__ import annotations

import contextlib
import tempfile
from pathlib import Path
from typing import Iterator

from harness.product import Daemon
from harness.programs import build
from harness.sampler import ALLOCATORS

PROGRAMS = Path(__file__).resolve().parent / "programs"
JEMALLOC = {"LD_PRELOAD": ALLOCATORS["jemalloc"]}
JEMALLOC_PROFILING = JEMALLOC | {"MALLOC_CONF": "prof:true"}


def calls_program() -> Path:
    return build("calls", "gcc", "-O2", "-g", PROGRAMS / "calls.c")


@contextlib.contextmanager
def sampling_daemon(folder: Path) -> Iterator[Daemon]:
    """Its socket, and so the samplers' tables, are in memory, as they are under /run."""
    daemon = Daemon(folder / "daemon")
    with tempfile.TemporaryDirectory(dir="/dev/shm") as memory:
        daemon.socket = Path(memory) / "sock"
        with daemon:
            yield daemon
