"""Compact text beside LLVM's MemProf YAML, and the compact form of a BOLT profile beside BOLT's own."""

from __future__ import annotations

from pathlib import Path

import workloads
from harness.bolt import BOLT, bolt_profile
from harness.product import MEMPROFCTL, ctl
from harness.product import run as run_program
from measure import MB, Bench, Cost, cost_of, median_of

PROFDATA = "llvm-profdata-22"


def converting(source: Path, to: str, target: Path, runs: int = 5) -> Cost:
    return median_of(lambda: cost_of(MEMPROFCTL, "convert", "--to", to, "-o", target, source), runs)


def report_size(bench: Bench, work: str, ours: Path, peer_name: str, peer: Path) -> None:
    size, peer_size = ours.stat().st_size, peer.stat().st_size
    ratio = f"{peer_size / size:.1f} times smaller"
    bench.report(work, f"{size / MB:,.2f} MB", f"{peer_name}: {peer_size / MB:,.2f} MB", ratio, bytes=size)


def memprof(bench: Bench) -> None:
    """The dump is a small one because llvm-profdata needs over twenty times its YAML's size to read it."""
    workload = workloads.memprof(workloads.SMALL)
    indexed, text, compact, named, out = (bench.folder / name for name in ("llvm", "yaml", "compact", "named", "out"))
    run_program(PROFDATA, "merge", *workload.dumps, "--profiled-binary", workload.binary, "-o", indexed)
    with open(text, "w") as stream:
        run_program(PROFDATA, "show", "--memory", indexed, stdout=stream)
    ctl("convert", "--to", "compact", "-o", compact, indexed)
    ctl("convert", "--to", "compact", "--binary", workload.binary, "-o", named, *workload.dumps)
    report_size(bench, f"Compact text of a dump of {workload.size / MB:.1f} MB", compact, "LLVM's YAML", text)
    report_size(bench, "The same, with function names", named, "LLVM's YAML", text)

    peer = cost_of(PROFDATA, "merge", text, "-o", out)
    expected = ctl("convert", "--to", "memprof", "-o", "-", out, text=False).stdout
    bench.compare("Compact text to an indexed file", converting(compact, "memprof", out), f"{PROFDATA} on YAML", peer)
    assert out.read_bytes() == expected
    bench.compare("LLVM's YAML to an indexed file", converting(text, "memprof", out, runs=1), PROFDATA, peer)
    assert out.read_bytes() == expected


def bolt(bench: Bench) -> None:
    sources: list[object] = ["-DSERVERS=serve", workloads.MAIN, workloads.SOURCES / "documents.cpp"]
    binary, profile = bolt_profile("documents", sources, workloads.MEDIUM, 0)
    compact, restored = bench.folder / "bolt-compact", bench.folder / "bolt-restored"
    there, back = converting(profile, "compact", compact), converting(compact, "bolt-yaml", restored)
    assert restored.read_bytes() == profile.read_bytes()
    report_size(bench, "Compact form of a BOLT profile", compact, "BOLT's YAML", profile)
    bench.report("BOLT's YAML to the compact form", there, seconds=there.seconds)
    peer = cost_of(BOLT, binary, "-data", restored, "-o", bench.folder / "optimized")
    bench.report("And back", back, f"`{BOLT}`'s whole run on it: {peer}", seconds=back.seconds)


def run(bench: Bench) -> None:
    memprof(bench)
    bolt(bench)
