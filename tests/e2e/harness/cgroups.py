"""A memory cgroup that a test can write. No real one is touched."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from .programs import PROGRAMS, build


class Cgroup:
    """A folder with the files of one memory cgroup, as the kernel's guides to both versions lay them out. A program
    that gets `env` finds every process in it."""

    def __init__(self, folder: Path, limit: int, version: int = 2) -> None:
        self.version, self.group = version, folder / "mount" / "shop"
        self.group.mkdir(parents=True)
        membership, kind = ("0::", "cgroup2 x rw") if version == 2 else ("4:memory:", "cgroup x rw,memory")
        (folder / "cgroup").write_text(f"{membership}/shop\n")
        (folder / "mountinfo").write_text(f"1 0 0:1 / {self.group.parent} rw - {kind}\n")
        (self.group / "cgroup.procs").touch()
        if version == 2:
            (self.group / "memory.max").write_text(f"{limit}\n")
        else:
            (self.group / "memory.stat").write_text(f"cache 0\nhierarchical_memory_limit {limit}\n")
        self.count_kills(4)
        library = build("other_cgroup.so", "gcc", "-shared", "-fPIC", PROGRAMS / "other_cgroup.c")
        self.env = {"LD_PRELOAD": str(library), "OTHER_CGROUP": str(folder), "ASAN_OPTIONS": "verify_asan_link_order=0"}

    def around(self, env: dict[str, str]) -> dict[str, str]:
        """For a program that has libraries preloaded already."""
        return env | self.env | {"LD_PRELOAD": f"{self.env['LD_PRELOAD']} {env['LD_PRELOAD']}"}

    def count_kills(self, kills: int) -> None:
        self.kills = kills
        (self.group / "new").write_text(f"oom 9\noom_kill {kills}\n")
        (self.group / "new").rename(self.group / ("memory.events" if self.version == 2 else "memory.oom_control"))

    def kill_for_memory(self, process: Any) -> None:
        self.count_kills(self.kills + 1)
        process.kill()
        process.wait()
