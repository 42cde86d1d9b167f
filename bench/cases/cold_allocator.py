"""What the cold allocator adds to calls that are not cold."""

from __future__ import annotations

from harness.product import BUILD, ROOT
from harness.product import run as run_program
from harness.programs import build
from measure import Bench

SOURCE = ROOT / "bench" / "programs" / "hinted_calls.cpp"
LINKED = ("-DHINTED", f"-L{BUILD / 'lib'}", f"-Wl,-rpath,{BUILD / 'lib'}", "-lmemprofd-cold")


def run(bench: Bench) -> None:
    for name, allocator in (("glibc", ()), ("jemalloc", ("-Wl,--no-as-needed", "-ljemalloc"))):
        programs = [build("hinted_calls", "clang++-22", "-O2", SOURCE, *flags, *allocator) for flags in (LINKED, ())]
        ours, plain = (min(float(run_program(program).stdout) for _ in range(5)) for program in programs)
        work = f"A `new` that is not cold and its `delete`, on {name}"
        bench.report(work, f"{ours:.1f} ns", f"without the cold allocator: {plain:.1f} ns", f"{ours - plain:+.1f} ns")
