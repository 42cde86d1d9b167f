"""A library of two functions with DWARF, which gives names to made-up dumps."""

from __future__ import annotations

from pathlib import Path

from . import raw, wire
from .product import run

SOURCE = "void allocate(void) {\n}\nvoid serve(void) {\n    allocate();\n}\n"


def build_library(folder: Path) -> tuple[bytes, int, int]:
    """The file, and an address inside each of its functions."""
    (folder / "shop.c").write_text(SOURCE)
    flags = ("-g", "-shared", "-nostdlib", f"-ffile-prefix-map={folder}=/src", f"-Wl,--build-id=0x{raw.BUILD_ID.hex()}")
    run("clang-22", *flags, "shop.c", "-o", "shop", cwd=folder)
    starts = {line.split()[2]: int(line.split()[0], 16) for line in run("nm", folder / "shop").stdout.splitlines()}
    return (folder / "shop").read_bytes(), starts["allocate"] + 5, starts["serve"] + 8


def symbol_file(library: bytes) -> bytes:
    return wire.frame(symbol_file={"name": "shop", "size": len(library)}) + wire.chunk(library) + wire.end()
