"""A memory cgroup that a test can write, for a daemon and the programs beside it. The machine's own is not touched:
they run in a mount namespace of their own, in which a plain folder hides the hierarchy."""

from __future__ import annotations

from pathlib import Path

from .product import Daemon


def _own_cgroup() -> tuple[str, str]:
    """Where the hierarchy with the memory controller is mounted, and this process's folder below that."""
    paths = {line.split(":")[1]: line.split(":", 2)[2] for line in Path("/proc/self/cgroup").read_text().splitlines()}
    for line in Path("/proc/self/mountinfo").read_text().splitlines():
        root, point = line.split()[3:5]
        if " - cgroup " in line and "memory" in line.split()[-1].split(","):
            return point, paths["memory"].removeprefix(root)
        if " - cgroup2 " in line and "memory" not in paths:
            return point, paths[""].removeprefix(root)
    raise AssertionError("no memory cgroup is mounted")


class CgroupDaemon(Daemon):
    def __init__(self, folder: Path, limit: int) -> None:
        super().__init__(folder)
        self.mount_point, below = _own_cgroup()
        self.cgroup = folder / "cgroups" / below.lstrip("/")
        self.cgroup.mkdir(parents=True)
        (self.cgroup / "cgroup.procs").touch()
        (self.cgroup / "memory.max").write_text(f"{limit}\n")
        (self.cgroup / "memory.stat").write_text(f"cache 0\nhierarchical_memory_limit {limit}\n")
        self.count_kills(0)

    def count_kills(self, count: int) -> None:
        (self.cgroup / "memory.events").write_text(f"oom {count}\noom_kill {count}\n")
        (self.cgroup / "memory.oom_control").write_text(f"oom_kill_disable 0\nunder_oom 0\noom_kill {count}\n")

    @property
    def argv(self) -> list[str]:
        script = 'mount --bind "$1" "$2" && shift 2 && exec "$@"'
        return ["unshare", "-Urm", "sh", "-c", script, "sh", f"{self.folder}/cgroups", self.mount_point, *super().argv]

    def beside(self, env: dict[str, str]) -> str:
        """The arguments of nsenter that run a command in the daemon's namespaces, with these variables."""
        variables = " ".join(f"{name}={value.replace(' ', ':')}" for name, value in env.items())
        return f"-t {self.pid} -U -m --preserve-credentials env {variables}"
