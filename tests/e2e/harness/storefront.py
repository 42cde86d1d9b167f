"""Real profiles of a small fleet, for the web page: two versions in two regions, and a MemProf build."""

from __future__ import annotations

from pathlib import Path

from .product import Daemon, run
from .programs import FRAME_FLAGS, PROGRAMS, build, build_memprof, cached, run_memprof

ROUNDS = 12
END = 1_772_442_000  # fixed, as the time of day decides how the dumps fall into the steps of a timeline
INTERVAL = 900  # seconds between a process's dumps


def _jemalloc_dumps(version: int) -> list[Path]:
    program = build(
        "storefront", "clang++-22", "-O2", "-g", *FRAME_FLAGS, "-Wl,--build-id", PROGRAMS / "storefront.cpp"
    )
    options = "prof:true,prof_accum:true,lg_prof_sample:0,prof_prefix:je"
    env = {"LD_PRELOAD": "libjemalloc.so.2", "MALLOC_CONF": options}
    folder = cached(
        "storefront-dumps", [program, version, ROUNDS], lambda at: run(program, version, ROUNDS, cwd=at, env=env)
    )
    return sorted(folder.glob("*.heap"), key=lambda dump: int(dump.name.split(".")[2]))


def push_fleet(daemon: Daemon) -> None:
    """The service "storefront" until END. Version 2.0, which leaks more, replaces 1.9 region by region."""
    for version, name, rounds_ago in [(1, "1.9", 2 * ROUNDS), (2, "2.0", ROUNDS)]:
        dumps = _jemalloc_dumps(version)
        for region, lead in [("eu", 3), ("us", 0)]:
            flags = ["--label", f"version={name}", "--label", f"region={region}", "--process", f"{region}-1/{version}"]
            for index, dump in enumerate(dumps):
                daemon.push(
                    *flags, "--time", END - (rounds_ago + lead - index - 1) * INTERVAL, dump, service="storefront"
                )


def push_memprof(daemon: Daemon) -> None:
    """The service "storefront-memprof": one run of a second or two."""
    program = build_memprof("storefront.cpp")
    folder = cached("storefront-memprof", [program], lambda at: run_memprof(program, at, 2, ROUNDS))
    daemon.push("--binary", program, "--time", "now", *folder.glob("memprof.*"), service="storefront-memprof")
