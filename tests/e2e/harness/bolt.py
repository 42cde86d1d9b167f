"""Makes real BOLT profiles with pseudo probes."""

from __future__ import annotations

import subprocess
from pathlib import Path

from .product import run, wait_until
from .programs import build, cached

BOLT = "llvm-bolt-22"
FLAGS = ("-O2", "-g", "-fpseudo-probe-for-profiling", "-fuse-ld=lld", "-Wl,--emit-relocs")


def _write_yaml(binary: Path, at: Path) -> None:
    """BOLT 22 writes the whole file and may then abort or hang, so it is stopped as soon as the file is closed."""
    profile = at / "profile.yaml"
    argv = [BOLT, str(binary), "-data", "counts", "-w", profile.name, "--profile-write-pseudo-probes", "-o", "unused"]
    with subprocess.Popen(argv, cwd=at, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as bolt:
        try:
            wait_until(lambda: profile.exists() and profile.read_bytes().endswith(b"\n...\n"), "BOLT's profile")
        finally:
            bolt.kill()


def bolt_profile(name: str, build_args: list[object], *run_args: object) -> tuple[Path, Path]:
    """Builds a program, runs it instrumented, and returns it with its YAML profile."""
    binary = build(name, "clang++-22", *FLAGS, *build_args)

    def make(at: Path) -> None:
        run(BOLT, binary, "-instrument", f"--instrumentation-file={at}/counts", "-o", at / "instrumented")
        run(at / "instrumented", *run_args)
        _write_yaml(binary, at)

    return binary, cached(f"{name}-bolt", [binary, *run_args], make) / "profile.yaml"
