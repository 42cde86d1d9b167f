"""Writes pprof heap profiles of made-up functions, for tests that need in-use values with names."""

from __future__ import annotations

from typing import Mapping

from .product import Daemon

TYPES = [("alloc_objects", "count"), ("alloc_space", "bytes"), ("inuse_objects", "count"), ("inuse_space", "bytes")]


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _varint(value >> 7)


def _message(*fields: tuple[int, int | bytes]) -> bytes:
    return b"".join(
        _varint(tag << 3) + _varint(value)
        if isinstance(value, int)
        else _varint(tag << 3 | 2) + _varint(len(value)) + value
        for tag, value in fields
    )


def profile(
    stacks: Mapping[str, int], time_ms: int = 0, duration_ms: int = 0, types: list[tuple[str, str]] = TYPES
) -> bytes:
    """From "root;...;leaf" to the bytes of one object that is in use. A frame is NAME or NAME@FILE:LINE."""
    strings = {"": 0}
    frames: dict[str, int] = {}

    def text(value: str) -> int:
        return strings.setdefault(value, len(strings))

    fields: list[tuple[int, int | bytes]] = [(1, _message((1, text(name)), (2, text(unit)))) for name, unit in types]
    fields += [(tag, ms * 10**6) for tag, ms in [(9, time_ms), (10, duration_ms)] if ms]
    for stack, size in stacks.items():
        ids = [frames.setdefault(frame, len(frames) + 1) for frame in reversed(stack.split(";")) if frame]
        fields.append((2, _message(*((1, frame) for frame in ids), *((2, value) for value in (1, size) * 2))))
    for frame, number in frames.items():
        name, _, place = frame.partition("@")
        file, _, line = place.partition(":")
        fields.append((4, _message((1, number), (4, _message((1, number), (2, int(line or 0)))))))
        fields.append((5, _message((1, number), (2, text(name)), (3, text(name)), (4, text(file)))))
    return _message(*fields, *((6, value.encode()) for value in strings))


def push(daemon: Daemon, stacks: Mapping[str, int], *flags: object, service: str = "shop") -> None:
    daemon.ctl("push", "--service", service, *flags, "-", input=profile(stacks), text=False)
