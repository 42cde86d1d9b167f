"""Reads indexed MemProf profiles, versions 3 and 4, independently of the product, and compares them by content."""

from __future__ import annotations

import hashlib
import struct
import tempfile
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Iterable

from .product import run
from .raw import without_stray_addresses

Frame = tuple[int, int, int]  # GUID, line offset, column: all that clang compares
Stack = tuple[Frame, ...]  # leaf first
Values = tuple[int, ...]  # in the order of the schema

MAGIC = 0x8169666F72706CFF
CLANG_SCHEMA = (1, 5, 10, 23)  # count, bytes, lifetime, lifetime access density
WIDE_TAGS = {2, 3, 4, 5, 10, 19, 20, 23, 27}
SUMS, MINIMA, MAXIMA = {1, 2, 5, 10, 20, 23}, {3, 6, 11, 21, 24}, {4, 7, 12, 22, 25}


def guid(name: str) -> int:
    return int.from_bytes(hashlib.md5(name.encode()).digest()[:8], "little")


@dataclass
class Record:
    allocs: list[tuple[int, Values]] = field(default_factory=list)  # stack id and values
    calls: list[tuple[int, tuple[int, ...]]] = field(default_factory=list)  # stack id and callees


class Indexed:
    """Records are found through the bucket index, as clang finds them."""

    def __init__(self, data: bytes) -> None:
        self.data = data
        magic, container, _, _, _, self.at = struct.unpack_from("<6Q", data)
        assert magic == MAGIC and container >> 62 & 1
        self.container = container & 0xFFFFFFFF
        self.version, radix_at, chains_at, buckets_at = self._take("4Q")
        assert self.version in (3, 4)
        self.summary = self._take(f"{self._take('QI')[1]}Q") if self.version == 4 else ()
        self.schema = self._take(f"{self._take('Q')[0]}Q")
        self.frames = list(struct.iter_unpack("<QIIB", data[self.at : radix_at]))
        self.radix = memoryview(data[radix_at:chains_at]).cast("i").tolist()
        self.at = buckets_at
        self.bucket_count, count = self._take("2Q")
        self.records: dict[int, Record] = {}
        for bucket, self.at in enumerate(self._take(f"{self.bucket_count}Q")):
            for _ in range(self._take("H")[0] if self.at else 0):
                hashed, key_size, size, key = self._take("4Q")
                assert (hashed, key_size, key % self.bucket_count) == (key, 8, bucket)
                end = self.at + size
                self.records[key] = self._record()
                assert self.at == end
        assert len(self.records) == count
        self._places = [(function, line & 0xFFFF, column) for function, line, column, _ in self.frames]

    def _take(self, layout: str) -> tuple[int, ...]:
        values = struct.unpack_from("<" + layout, self.data, self.at)
        self.at += struct.calcsize("<" + layout)
        return values

    def _record(self) -> Record:
        site = struct.Struct("<I" + "".join("Q" if tag in WIDE_TAGS else "I" for tag in self.schema))
        size = self._take("Q")[0] * site.size
        record = Record([(row[0], row[1:]) for row in site.iter_unpack(self.data[self.at : self.at + size])])
        self.at += size
        for _ in range(self._take("Q")[0]):
            (stack,) = self._take("I")
            record.calls.append((stack, self._take(f"{self._take('Q')[0]}Q") if self.version == 4 else ()))
        return record

    def frame_ids(self, stack: int) -> list[int]:
        ids, at = [], stack
        for _ in range(self.radix[stack]):
            at += 1
            if self.radix[at] < 0:
                at -= self.radix[at]
            ids.append(self.radix[at])
        return ids

    def stack(self, stack: int) -> Stack:
        """With line offsets masked, and without inline flags."""
        return tuple(map(self._places.__getitem__, self.frame_ids(stack)))

    def leaf_chain(self, stack: int) -> list[int]:
        """The functions of the innermost chain of inlined calls."""
        ids = self.frame_ids(stack)
        end = next((i for i, frame in enumerate(ids) if not self.frames[frame][3]), len(ids))
        return [self.frames[frame][0] for frame in ids[: end + 1]]


@dataclass
class Content:
    """What a merged profile should say: each context's sums and the records that hold it, and the call sites."""

    schema: tuple[int, ...] = CLANG_SCHEMA
    sums: dict[Stack, Values] = field(default_factory=dict)
    holders: dict[Stack, set[int]] = field(default_factory=dict)
    calls: dict[tuple[int, Stack], set[int]] = field(default_factory=dict)  # to their callees
    parts: dict[Stack, list[Values]] = field(default_factory=dict, compare=False)  # of the sums

    def _combine(self, a: Values, b: Values) -> Values:
        return tuple(
            x + y if tag in SUMS else min(x, y) if tag in MINIMA else max(x, y) for tag, x, y in zip(self.schema, a, b)
        )

    def add(self, profile: Indexed) -> Content:
        """Takes a site's values from the record of its leaf alone, which lists it once for each time that this
        function occurs in the leaf's chain, or just once."""
        self.schema = profile.schema
        kept = [tag in SUMS | MINIMA | MAXIMA for tag in self.schema]
        holders: dict[int, set[int]] = {}
        listed: Counter[tuple[int, Values]] = Counter()
        for function, record in profile.records.items():
            for stack, values in record.allocs:
                holders.setdefault(stack, set()).add(function)
                if profile.frames[profile.radix[stack + 1 - min(profile.radix[stack + 1], 0)]][0] == function:
                    listed[stack, values] += 1
            for stack, callees in record.calls:
                self.calls.setdefault((function, profile.stack(stack)), set()).update(callees)
        contexts = {stack: profile.stack(stack) for stack in holders}
        for stack, functions in holders.items():
            self.holders.setdefault(contexts[stack], set()).update(functions)
        for (stack, values), times in listed.items():
            context = contexts[stack]
            values = values if all(kept) else tuple(value * keep for value, keep in zip(values, kept))
            repeats = profile.leaf_chain(stack).count(context[0][0]) if times > 1 else 1
            for _ in range(-(-times // repeats)):
                self.parts.setdefault(context, []).append(values)
                known = self.sums.get(context)
                self.sums[context] = self._combine(known, values) if known else values
        return self


def content(*files: bytes) -> Content:
    result = Content()
    for data in files:
        result.add(Indexed(data))
    return result


def _allow_held_means(found: Content, expected: Content) -> None:
    """Lifetime and density may differ from the plain sum for a context of several parts, within their means."""
    count_at = expected.schema.index(1)
    for context, parts in expected.parts.items():
        if len(parts) > 1 and context in found.sums:
            ours, sums = found.sums[context], list(expected.sums[context])
            for at in (expected.schema.index(10), expected.schema.index(23)):
                totals = [part[at] * ours[count_at] // part[count_at] for part in parts if part[count_at]]
                if totals and min(totals) <= ours[at] <= max(totals) + 1:
                    sums[at] = ours[at]
            expected.sums[context] = tuple(sums)


def assert_same(ours: bytes, references: Iterable[bytes]) -> Content:
    """Checks that ours is the sum of the references, and lists each site once, with the same values everywhere."""
    profile, expected = Indexed(ours), content(*references)
    found = Content().add(profile)
    assert len({site for record in profile.records.values() for site in record.allocs}) == len(found.holders)
    assert sum(len(record.allocs) for record in profile.records.values()) == sum(map(len, found.holders.values()))
    assert sum(len(record.calls) for record in profile.records.values()) == len(found.calls)
    assert all(line <= 0xFFFF for _, line, _, _ in profile.frames)
    _allow_held_means(found, expected)
    if not any(expected.calls.values()):  # llvm-profdata derives no callees from stacks
        expected.calls = {site: found.calls.get(site, set()) for site in expected.calls}
    for part in ("schema", "sums", "holders", "calls"):
        same = getattr(found, part) == getattr(expected, part)  # pytest would take minutes to show the difference
        assert same, f"the {part} differ: {len(getattr(found, part))} against {len(getattr(expected, part))}"
    return found


def by_llvm(source: Path, *flags: object, binary: Path | None = None) -> bytes:
    """What llvm-profdata makes of one raw dump, or of YAML."""
    symbols = ["--profiled-binary", binary] if binary else []
    with tempfile.TemporaryDirectory() as folder:
        if binary:
            dump, source = source.read_bytes(), Path(folder, "dump")
            source.write_bytes(without_stray_addresses(dump))
        run("llvm-profdata-22", "merge", source, *symbols, *flags, "-o", Path(folder, "out"))
        return Path(folder, "out").read_bytes()
