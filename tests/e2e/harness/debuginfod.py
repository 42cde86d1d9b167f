"""A real debuginfod server on loopback."""

from __future__ import annotations

import contextlib
import shutil
import subprocess
from pathlib import Path
from typing import Iterator

from .product import environment, run, wait_until
from .programs import PROGRAMS, build


def listening_addresses(port: int) -> set[str]:
    """As the kernel spells them."""
    rows = [line.split() for table in Path("/proc/net").glob("tcp*") for line in table.read_text().splitlines()]
    return {row[1].partition(":")[0] for row in rows if row[1].endswith(f":{port:04X}") and row[3] == "0A"}


@contextlib.contextmanager
def debuginfod(folder: Path, log: Path, port: int) -> Iterator[str]:
    confinement = build("loopback_only.so", "gcc", "-shared", "-fPIC", PROGRAMS / "loopback_only.c")
    with open(log, "w") as output:
        argv = ["debuginfod", "-F", "-d", ":memory:", "-c", "1", "-C2", "-p", str(port), str(folder)]
        server = subprocess.Popen(argv, stdout=output, stderr=output, env=environment({"LD_PRELOAD": str(confinement)}))
    try:
        addresses = wait_until(lambda: listening_addresses(port), "debuginfod to listen")
        assert addresses <= {"0100007F", "0000000000000000FFFF00000100007F"}
        yield f"http://127.0.0.1:{port}"
    finally:
        server.kill()
        server.wait()


def wait_for_index(url: str, binary: Path, cache: Path) -> None:
    def is_served() -> bool:
        shutil.rmtree(cache, ignore_errors=True)
        env = {"DEBUGINFOD_URLS": url, "DEBUGINFOD_CACHE_PATH": str(cache)}
        return not run("debuginfod-find", "debuginfo", binary, env=env, status=None).returncode

    wait_until(is_served, "debuginfod's index")
