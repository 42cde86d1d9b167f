"""Runs programs/heap_host.c under the real allocators, with or without the agent."""

from __future__ import annotations

import contextlib
import re
import subprocess
from pathlib import Path
from typing import Any, Iterator, Sequence

from .product import BUILD, PATIENCE, Daemon, environment, run, wait_until
from .programs import FRAME_FLAGS, PROGRAMS, build, build_memprof

AGENT = BUILD / "lib" / "libmemprofd-agent.so"
JEMALLOC = "libjemalloc.so.2"
TCMALLOC = "libtcmalloc.so.4"
EXACT_JEMALLOC = "prof:true,prof_accum:true,lg_prof_sample:0"
OFTEN = {"interval": "20ms", "verbose": "1"}
PLAIN_FLAGS = ("-O2", "-g", "-fPIE", "-pie", "-fno-ipa-cp", *FRAME_FLAGS, "-Wl,--build-id")


def plain_host(*flags: object) -> Path:
    return build("heap_host", "gcc", *PLAIN_FLAGS, PROGRAMS / "heap_host.c", *flags)


def host_for(allocator: str) -> Path:
    """The allocator is "jemalloc", "gperftools", "memprof-19" or "memprof-22"."""
    name, _, clang = allocator.partition("-")
    return build_memprof("heap_host.c", clang=int(clang)) if name == "memprof" else plain_host()


def jemalloc_environment(options: str = EXACT_JEMALLOC) -> dict[str, str]:
    return {"LD_PRELOAD": JEMALLOC, "MALLOC_CONF": f"prof_final:true,prof_prefix:je,{options}"}


def jemalloc_dump(
    program: Path, folder: Path, steps: Sequence[object] = ("keep", 4, 1024), options: str = EXACT_JEMALLOC
) -> Path:
    """Runs the program in the folder, and returns its last dump."""
    run(program, *steps, env=jemalloc_environment(options), cwd=folder)
    return max(folder.glob("je.*.f.heap"), key=lambda dump: dump.stat().st_mtime_ns)


def agent_environment(allocator: str, socket: Path, **settings: str) -> dict[str, str]:
    """For a run that records every allocation. interval="1s" sets MEMPROFD_INTERVAL."""
    profiler = {
        "jemalloc": {"LD_PRELOAD": f"{JEMALLOC} {AGENT}", "MALLOC_CONF": EXACT_JEMALLOC},
        "gperftools": {"LD_PRELOAD": f"{TCMALLOC} {AGENT}", "HEAPPROFILE": "tc"},
    }.get(allocator, {"LD_PRELOAD": str(AGENT)})
    settings = {"socket": str(socket), "service": "shop"} | settings
    return profiler | {f"MEMPROFD_{name.upper()}": value for name, value in settings.items()}


@contextlib.contextmanager
def holding(program: Path, steps: str, env: dict[str, str], folder: Path) -> Iterator[Any]:
    """The running host, once it has reached its first `hold`. Its standard error is the file folder/stderr."""
    with open(folder / "stderr", "ab") as stderr:
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": stderr}
        with subprocess.Popen([program, *steps.split()], env=environment(env), cwd=folder, text=True, **pipes) as host:
            try:
                assert host.stdout and host.stdout.readline() == "holding\n", (folder / "stderr").read_text()
                yield host
            finally:
                host.kill()


def finish(host: Any) -> None:
    """Lets the host take its remaining steps, and expects it to end well."""
    output, _ = host.communicate(timeout=PATIENCE)
    assert (host.returncode, output.splitlines()[-1:]) == (0, ["done"])


def flat(daemon: Daemon, function: str, metric: str, *selection: object) -> int:
    """What the function itself allocates."""
    stacks = daemon.folded("--metric", metric, *selection)
    return sum(value for stack, value in stacks.items() if stack.rpartition(";")[2].partition("(")[0] == function)


def said(folder: Path, pattern: str) -> list[Any]:
    return re.findall(pattern, (folder / "stderr").read_text())


def wait_for_agents(folder: Path, count: int) -> None:
    """Waits until verbose agents have started that often, and have each recorded what they inherited. On a busy machine
    a forked child does not wait for that."""
    wait_until(lambda: len(said(folder, "reporting")) >= count, f"{count} agents")


def wait_for_reports(folder: Path, count: int, patience: float = PATIENCE) -> None:
    """Waits until a verbose agent has begun that many more dumps, and the last of them is stored."""

    def stored() -> list[int]:
        return [int(number) for number in said(folder, r"dump (\d+) is stored")]

    # One may be on its way, and the next to be sent is the newest. Yet another may have been begun.
    known = len(stored())
    wait_until(lambda: len(stored()) >= known + 2, "two reports")
    wanted = max(stored()) + 1 + count
    wait_until(lambda: max(stored()) >= wanted, f"{count} reports", patience)


def run_host(allocator: str, daemon: Daemon, folder: Path, steps: str, **settings: str) -> Any:
    env = agent_environment(allocator, daemon.socket, **settings)
    return run(host_for(allocator), *steps.split(), env=env, cwd=folder)
