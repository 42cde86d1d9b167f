"""Writes and reads raw MemProf dumps, independently of the product, for numbers that no short run can give."""

from __future__ import annotations

import struct
from dataclasses import dataclass, replace
from typing import Iterator, Sequence

MAGIC = 0xFF6D70726F667281
BUILD_ID = bytes(range(1, 21))
MIB = struct.Struct("<IQQQQIIIIQIIIIIIIIQQIIQII")
HISTOGRAM = struct.Struct("<IQ")
SEGMENT = struct.Struct("<QQQQ32s")


@dataclass(frozen=True)
class Segment:
    build_id: bytes = BUILD_ID
    bias: int = 0x550000000000
    start: int = 0x550000001000
    end: int = 0x550010000000


@dataclass(frozen=True)
class Site:
    """A stack, leaf first, and its totals."""

    pcs: tuple[int, ...]
    count: int = 1
    size: int = 100
    lifetime: int = 0
    lifetime_density: int = 0
    accesses: int = 0
    histogram_cells: int = 0


def _section(count: int, entries: bytes) -> bytes:
    return struct.pack("<Q", count) + entries + bytes(-len(entries) % 8)


def _mib(site: Site, version: int) -> bytes:
    def each(total: int) -> tuple[int, int]:
        return (total // max(site.count, 1) % 2**32,) * 2

    fields = MIB.pack(
        *(site.count, site.accesses, *each(site.accesses), site.size, *each(site.size), 0, 0),
        *(site.lifetime, *each(site.lifetime), *[0] * 10, site.lifetime_density, *each(site.lifetime_density)),
    )
    if version < 4:
        return fields
    return fields + HISTOGRAM.pack(site.histogram_cells, 0) + b"\1" * site.histogram_cells * (8 if version == 4 else 2)


def write(sites: Sequence[Site], segments: Sequence[Segment], version: int = 5) -> bytes:
    """One dump. The sites hold run-time addresses."""
    mapped = b"".join(SEGMENT.pack(s.start, s.end, s.bias, len(s.build_id), s.build_id) for s in segments)
    mibs = b"".join(struct.pack("<Q", i) + _mib(site, version) for i, site in enumerate(sites, 1))
    stacks = b"".join(struct.pack(f"<{2 + len(s.pcs)}Q", i, len(s.pcs), *s.pcs) for i, s in enumerate(sites, 1))
    first, second, third = _section(len(segments), mapped), _section(len(sites), mibs), _section(len(sites), stacks)
    offsets = (48, 48 + len(first), 48 + len(first) + len(second))
    return struct.pack("<6Q", MAGIC, version, offsets[2] + len(third), *offsets) + first + second + third


def dump(*sites: Site, build_id: bytes = BUILD_ID, bias: int = Segment.bias, version: int = 5) -> bytes:
    """One dump of a program with one module. The sites hold addresses in its file, from 0x1000 up."""
    moved = [replace(site, pcs=tuple(pc + bias for pc in site.pcs)) for site in sites]
    return write(moved, [Segment(build_id, bias, bias + 0x1000, bias + 0x10000000)], version)


def read(data: bytes) -> Iterator[tuple[list[Site], list[Segment]]]:
    """Each dump of a file, in the form that write() takes."""
    while data:
        magic, version, size, segments_at, mibs_at, stacks_at = struct.unpack_from("<6Q", data)
        assert magic == MAGIC

        def word(at: int) -> int:
            return int.from_bytes(data[at : at + 8], "little")

        rows = (SEGMENT.unpack_from(data, segments_at + 8 + 64 * i) for i in range(word(segments_at)))
        segments = [Segment(build_id[:length], bias, start, end) for start, end, bias, length, build_id in rows]
        stacks, at = {}, stacks_at + 8
        for _ in range(word(stacks_at)):
            stacks[word(at)] = struct.unpack_from(f"<{word(at + 8)}Q", data, at + 16)
            at += 16 + 8 * word(at + 8)
        sites, at = [], mibs_at + 8
        for _ in range(word(mibs_at)):
            mib = MIB.unpack_from(data, at + 8)
            cells = HISTOGRAM.unpack_from(data, at + 8 + MIB.size)[0] if version > 3 else 0
            sites.append(Site(stacks[word(at)], mib[0], mib[4], mib[9], mib[22], mib[1], cells))
            at += 8 + MIB.size + (HISTOGRAM.size if version > 3 else 0) + cells * (8 if version == 4 else 2)
        yield sites, segments
        data = data[size:]


def total(data: bytes, field: str = "size") -> int:
    """A field of Site, summed over all dumps of a file."""
    return sum(getattr(site, field) for sites, _ in read(data) for site in sites)


def without_stray_addresses(data: bytes) -> bytes:
    """One dump, with the small numbers that lie in no module moved far out of every file's range.

    Past a function without a frame pointer, a stack holds whatever numbers the unwinder met. llvm-profdata takes a
    small one for an address in the program's file, and gives it a function that never ran there."""
    ((_, segments),) = read(data)
    changed = bytearray(data)
    words = memoryview(changed)[struct.unpack_from("<6Q", data)[5] :].cast("Q")
    at = 1
    for _ in range(words[0]):
        first, at = at + 2, at + 2 + words[at + 1]
        for i in range(first, at):
            if words[i] < 1 << 32 and not any(each.start <= words[i] <= each.end for each in segments):
                words[i] |= 1 << 60
    return bytes(changed)
