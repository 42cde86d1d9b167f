"""Runs programs under the sampler."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from .operate import wait_until_idle
from .product import BUILD, Daemon, ctl, wait_until
from .programs import PROGRAMS, build

SAMPLER = BUILD / "lib" / "libmemprofd-sampler.so"
SOURCES = PROGRAMS / "sampled"
ALLOCATORS = {
    "glibc": "",
    "jemalloc": "libjemalloc.so.2",
    "tcmalloc": "libtcmalloc.so.4",
    "mimalloc": "libmimalloc.so.2",
}
MIB = 1 << 20


def stock(source: str, *flags: object, compiler: str = "gcc") -> Path:
    """A program of programs/sampled, built as anybody would: optimized, and without frame pointers."""
    return build(Path(source).stem, compiler, "-O2", "-g", SOURCES / source, *flags, "-lm")


def plugin(function: str, mibs: int) -> Path:
    return stock("plugin.c", "-shared", "-fPIC", f"-DNAME={function}", f"-DMIBS={mibs}")


def preloaded(socket: Path, library: Path = SAMPLER, **settings: object) -> dict[str, str]:
    """The environment for a program that is not started by `run`. interval="1s" sets MEMPROFD_INTERVAL."""
    settings = {"socket": socket, "service": "shop"} | settings
    return {"LD_PRELOAD": str(library)} | {f"MEMPROFD_{name.upper()}": str(value) for name, value in settings.items()}


def under(allocator: str, *argv: object) -> list[object]:
    """The command with that allocator behind the sampler, which memprofctl itself then need not run on."""
    script = f'LD_PRELOAD="$LD_PRELOAD {ALLOCATORS[allocator]}" exec "$@"'
    return ["sh", "-c", script, "sh", *argv] if ALLOCATORS[allocator] else list(argv)


def run_alone(folder: Path, *args: object, **options: Any) -> Any:
    """`memprofctl run` where there is no daemon."""
    return ctl("--socket", folder / "absent", "run", *args, **options)


def by_leaf(stacks: dict[str, int]) -> dict[str, int]:
    """Sums folded stacks by the name of their innermost function."""
    sums: dict[str, int] = {}
    for stack, value in stacks.items():
        leaf = stack.rpartition(";")[2]
        sums[leaf] = sums.get(leaf, 0) + value
    return sums


def read_folded(path: Path) -> dict[str, int]:
    return {stack: int(value) for stack, _, value in (line.rpartition(" ") for line in path.read_text().splitlines())}


def leaves(daemon: Daemon, metric: str, *selection: object) -> dict[str, int]:
    """By innermost function; nothing while no profile is selected."""
    if not daemon.json("top", *selection)["selection"]["profiles"]:
        return {}
    return by_leaf(daemon.folded("--metric", metric, *selection))


def tables(socket: Path) -> list[Path]:
    return sorted(socket.parent.glob(f"{socket.name}.tables/*/table-*"))


def wait_for_last_reports(daemon: Daemon) -> None:
    """Of programs that have all ended. Their binaries are stored apart from the reports, and can take longer."""
    spares = f"{daemon.socket.name}.tables/*/spare-*"
    wait_until(lambda: not tables(daemon.socket) and not any(daemon.socket.parent.glob(spares)), "the last reports")
    wait_until_idle(daemon)
