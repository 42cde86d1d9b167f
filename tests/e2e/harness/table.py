"""Writes a copy of a sampler's table, by lib/base/sampler_table.h."""

from __future__ import annotations

import struct
from typing import NamedTuple, Sequence

from .raw import BUILD_ID

MODULE, STACK = 6, 7
TOUCH = 2
SAMPLE_KIB = 512


class Stack(NamedTuple):
    """Of objects of 1 KiB, which are never touched. The addresses are in the program, leaf first."""

    addresses: tuple[int, ...]
    live_kib: int
    allocated_kib: int
    mapped_bytes: int


def _record(kind: int, content: bytes) -> bytes:
    content += bytes(-len(content) % 8)
    return struct.pack("<II", kind, len(content)) + content


def _stack(stack: Stack, age_ms: int) -> bytes:
    def estimates(kib: int) -> tuple[int, int, int]:
        return kib, kib << 10, (kib << 10) * SAMPLE_KIB

    live = (*estimates(stack.live_kib), 0, stack.mapped_bytes)
    allocated = (*estimates(stack.allocated_kib), stack.allocated_kib // SAMPLE_KIB, 0, 0)
    lives = (stack.live_kib, (stack.allocated_kib - stack.live_kib) * age_ms, stack.allocated_kib, 0)
    words = (*live, *live, 0, *allocated, *lives, *stack.addresses)
    return _record(STACK, struct.pack(f"<{len(words)}Q", *words))


def copy(stacks: Sequence[Stack], started_ms: int, age_ms: int, touch: bool) -> bytes:
    records = _record(MODULE, struct.pack("<II32s", 1, len(BUILD_ID), BUILD_ID) + b"/usr/bin/shop\0")
    records += b"".join(_stack(stack, age_ms) for stack in stacks)
    header = struct.Struct("<8sQ I12x q16x QQ32x 8xQ16x 32x")
    size = header.size + len(records)
    return header.pack(b"\xfepmtabl1", size, TOUCH * touch, started_ms, SAMPLE_KIB << 10, age_ms, age_ms) + records
