"""The settings that the sampler's benchmarks share."""

from __future__ import annotations

from pathlib import Path

from harness.sampler import ALLOCATORS

PROGRAMS = Path(__file__).resolve().parent / "programs"
JEMALLOC = {"LD_PRELOAD": ALLOCATORS["jemalloc"]}
JEMALLOC_PROFILING = JEMALLOC | {"MALLOC_CONF": "prof:true"}
