"""Builds of programs/shapes, and what LLVM's tools say about a binary."""

from __future__ import annotations

import json
import re
import shutil
from pathlib import Path
from typing import Sequence

from .product import run
from .programs import PROGRAMS, cached

SHAPES = PROGRAMS / "shapes"
Frame = tuple[str, str, int, int, int]  # function, file, line, line offset, column


def build_shapes(folder: Path, compiler: str, flags: str, link: str = "") -> None:
    common = ["-std=c++17", "-O2", "-g", "-ffunction-sections", "-fno-exceptions", *flags.split()]
    run(compiler, *common, "-c", SHAPES / "first.cpp", SHAPES / "second.cpp", cwd=folder)
    run(compiler, *common, "-Wl,--build-id", *link.split(), "first.o", "second.o", "-o", "shapes", cwd=folder)


def shapes(compiler: str = "clang++-22", flags: str = "", link: str = "") -> Path:
    """The program, in a folder of its own with its objects and .dwo files. Do not change them."""
    inputs = [compiler, flags, link, *sorted(SHAPES.iterdir())]
    return cached("shapes", inputs, lambda folder: build_shapes(folder, compiler, flags, link)) / "shapes"


def copy(program: Path, folder: Path, *patterns: str) -> Path:
    """Copies the program, and the files beside it that match."""
    folder.mkdir(parents=True, exist_ok=True)
    for pattern in patterns:
        for path in program.parent.glob(pattern):
            shutil.copy(path, folder)
    return Path(shutil.copy(program, folder))


def packaged(folder: Path, compiler: str = "clang++-22", flags: str = "", tool: str = "llvm-dwp-22") -> Path:
    """A split build in the folder, with its .dwp file beside it. Its .dwo files are gone."""

    def make(built: Path) -> None:
        build_shapes(built, compiler, f"-gsplit-dwarf {flags}")
        run(*tool.split(), "first.dwo", "second.dwo", "-o", "shapes.dwp", cwd=built)
        for path in built.glob("*.dwo"):
            path.unlink()

    inputs = [compiler, flags, tool, *sorted(SHAPES.iterdir())]
    return copy(cached("packaged", inputs, make) / "shapes", folder, "*.dwp")


def split_debug(program: Path, folder: Path) -> tuple[Path, Path]:
    """A stripped copy in the folder, and the debug file that it links to."""
    folder.mkdir(parents=True, exist_ok=True)
    stripped, debug = folder / program.name, folder / f"{program.name}.dbg"
    run("objcopy", "--only-keep-debug", program, debug)
    run("objcopy", "--strip-all", f"--add-gnu-debuglink={debug}", program, stripped)
    return stripped, debug


def build_id(binary: Path) -> str:
    return str(re.findall(r"Build ID: (\w+)", run("readelf", "-n", binary).stdout)[0])


def functions(binary: Path, *flags: str) -> dict[str, range]:
    """The addresses of each function, by its mangled name."""
    rows = (line.split() for line in run("llvm-nm-22", "-P", "--defined-only", *flags, binary).stdout.splitlines())
    return {name: range(int(at, 16), int(at, 16) + int(size, 16)) for name, kind, at, size in rows if kind in "TtWw"}


def section(binary: Path, name: str) -> range:
    """Its offsets in the file."""
    table = run("readelf", "-SW", binary).stdout
    offset, size = re.findall(rf"{re.escape(name)} +\w+ +\w+ (\w+) (\w+)", table)[0]
    return range(int(offset, 16), int(offset, 16) + int(size, 16))


def llvm_frames(binary: Path, addresses: Sequence[int], scratch: Path) -> list[list[Frame]]:
    """Innermost first; empty where no DWARF function covers the address."""
    bare = scratch / "without-symbol-table"  # else llvm-symbolizer takes the outermost name from there
    run("llvm-objcopy-22", "--only-keep-debug", binary, bare)
    run("llvm-objcopy-22", "--strip-all", "--keep-section=.debug_*", bare)
    flags = ["--no-demangle", "--no-debuginfod", "--output-style=JSON", f"--obj={bare}"]
    lines = run("llvm-symbolizer-22", *flags, input="".join(f"{at:#x}\n" for at in addresses)).stdout.splitlines()
    return [
        [
            (f["FunctionName"], f["FileName"], f["Line"], (f["Line"] - f["StartLine"]) % 2**32, f["Column"])
            for f in json.loads(line)["Symbol"]
            if f["FunctionName"]
        ]
        for line in lines
    ]
