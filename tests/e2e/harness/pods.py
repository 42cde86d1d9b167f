"""A made-up fleet. Each pod has a host and a pod label of its own, and sends a jemalloc dump of 50 stacks a minute."""

from __future__ import annotations

import functools
import itertools
import random
from typing import Iterable, Iterator

from . import wire
from .operate import client
from .product import Daemon

MINUTE_MS = 60_000
STACKS = 50
DEPTH = 12
KINDS = 16  # of pods, each of which runs other stacks
SENDERS = 64
MAP = "\nMAPPED_LIBRARIES:\n00400000-00500000 r-xp 00000000 08:01 7 /srv/shop\n"


def in_use(pod: int, minute: int) -> int:
    return STACKS * 64 * (1 + pod % KINDS + minute % 3)


def allocated(pod: int, minute: int) -> int:
    """Up to and in that minute."""
    return STACKS * 64 * 100 * (1 + pod % KINDS) * (minute + 1)


@functools.cache
def addresses(stack: int) -> str:
    chance = random.Random(stack)
    return " ".join(hex(0x401000 + 16 * chance.randrange(2000)) for _ in range(DEPTH))


@functools.lru_cache(1000)
def dump(kind: int, minute: int) -> bytes:
    held, total = in_use(kind, minute) // STACKS, allocated(kind, minute) // STACKS
    text = f"heap_v2/1\n  t*: {STACKS * held // 64}: {STACKS * held} [{STACKS * total // 64}: {STACKS * total}]\n"
    for stack in range(kind * 10, kind * 10 + STACKS):
        text += f"@ {addresses(stack)}\n  t*: {held // 64}: {held} [{total // 64}: {total}]\n"
    return (text + MAP).encode()


def report(pod: int, minute: int, time_ms: int, service: str = "shop", interval_ms: int = MINUTE_MS) -> bytes:
    labels = {"host": f"host-{pod}", "pod": f"pod-{pod}", "zone": f"z{pod % 4}", "version": str(pod % 3)}
    return wire.upload(
        dump(pod % KINDS, minute),
        service=service,
        process=f"host-{pod}/1",
        labels=[{"key": key, "value": value} for key, value in labels.items()],
        sequence=minute,
        time_ms=time_ms,
        interval_ms=interval_ms,
    )


def reports(pods: int, minutes: Iterable[int], start_ms: int, first_pod: int = 0) -> Iterator[bytes]:
    """In the order of their times, which are spread evenly over each minute."""
    for minute in minutes:
        for pod in range(pods):
            yield report(first_pod + pod, minute, start_ms + minute * MINUTE_MS + pod * MINUTE_MS // pods)


def send(daemon: Daemon, uploads: Iterator[bytes]) -> None:
    """As fast as the daemon takes them."""
    senders = [client(daemon) for _ in range(SENDERS)]
    while batch := list(itertools.islice(uploads, 4 * SENDERS)):
        for sender, upload in zip(itertools.cycle(senders), batch):
            sender.send(upload)
        for sender, _ in zip(itertools.cycle(senders), batch):
            error = sender.reply().error
            assert error is None, error
    for sender in senders:
        sender.__exit__()
