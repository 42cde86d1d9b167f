"""What the tests of the daemon's own behaviour share."""

from __future__ import annotations

import contextlib
import os
import signal
from pathlib import Path
from typing import Any, Iterator

from . import raw, wire
from .product import MEMPROFD, Daemon, wait_until


# For a daemon whose answers a snapshot would change. Even the round at its start may come after the first profile.
NO_SNAPSHOTS = ("--snapshot-interval", "0")


def small_dump(size: int = 100) -> bytes:
    return raw.dump(raw.Site((0x1010, 0x2020), size=size))


def wide_dump(stacks: int, size: int = 1) -> bytes:
    """About 180 bytes for each stack."""
    return raw.dump(*(raw.Site((0x1010, 0x1100 + i % 100, 0x2000 + i // 100), size=size) for i in range(stacks)))


def client(daemon: Daemon, *first: bytes) -> wire.Client:
    return wire.Client(daemon.connect(), wire.hello(), *first)


def request(daemon: Daemon, *pieces: bytes) -> wire.Reply:
    with client(daemon, *pieces) as connection:
        return connection.reply()


def store(daemon: Daemon, data: bytes, **envelope: Any) -> wire.Reply:
    reply = request(daemon, wire.upload(data, **envelope))
    assert reply.error is None, reply.error
    return reply


def status(daemon: Daemon) -> Any:
    return request(daemon, wire.query("status")).answer


def counter(daemon: Daemon, name: str) -> int:
    return int(status(daemon)["counters"][name])


def profiles(daemon: Daemon) -> int:
    return int(status(daemon)["store"]["profiles"])


def wait_until_idle(daemon: Daemon) -> None:
    wait_until(lambda: counter(daemon, "jobs") == 0, "the daemon to finish its jobs")


def wait_for_snapshots(daemon: Daemon) -> None:
    """Until none is being made or is due."""
    wait_until(lambda: not (now := status(daemon)["snapshots"])["running"] and not now["next"], "snapshots")


def wait_for_log(daemon: Daemon, text: str, count: int = 1) -> None:
    wait_until(lambda: daemon.log.count(text) >= count, f"{text!r} in the log")


def reload(daemon: Daemon, outcome: str = "settings reloaded") -> None:
    before = daemon.log.count(outcome)
    os.kill(daemon.pid, signal.SIGHUP)
    wait_for_log(daemon, outcome, before + 1)


@contextlib.contextmanager
def frozen(daemon: Daemon) -> Iterator[None]:
    """Whatever clients do meanwhile, the daemon finds all at once."""
    os.kill(daemon.pid, signal.SIGSTOP)
    os.waitpid(daemon.pid, os.WUNTRACED)
    try:
        yield
    finally:
        os.kill(daemon.pid, signal.SIGCONT)


def descriptors(daemon: Daemon) -> int:
    return len(os.listdir(f"/proc/{daemon.pid}/fd"))


def proc_figure(status_file: Path, name: str) -> int:
    return next(int(line.split()[1]) for line in status_file.read_text().splitlines() if line.startswith(f"{name}:"))


def memory_bytes(daemon: Daemon, name: str = "VmRSS") -> int:
    return proc_figure(Path(f"/proc/{daemon.pid}/status"), name) * 1024


def is_sanitized() -> bool:
    """A sanitizer's own memory and threads hide the daemon's."""
    program = MEMPROFD.read_bytes()
    return b"__asan_init" in program or b"__tsan_init" in program
