"""A server that can be made to spike, fragment and leak."""

from __future__ import annotations

import contextlib
import socket
import subprocess
from typing import Any, Iterator

from .operate import wait_until_idle
from .product import Daemon, environment, wait_until
from .sampler import SOURCES, preloaded, stock

HOST = socket.gethostname()


class Shop:
    def __init__(self, daemon: Daemon, process: Any) -> None:
        self.daemon, self.process = daemon, process
        self.name = f"{HOST}/{process.pid}"
        self.flags = ("--process", self.name)

    def begin(self, command: str) -> None:
        print(command, file=self.process.stdin, flush=True)

    def do(self, *commands: str) -> None:
        for command in commands:
            self.begin(command)
            assert self.process.stdout.readline() == "done\n"

    def exit(self) -> None:
        self.process.stdin.close()
        assert self.process.wait() == 0
        self.wait_for("exited")

    def wait_for(self, state: str = "running") -> Any:
        """Its row in `processes`, once it has that state and its binaries are stored."""
        row = wait_until(lambda: self.daemon.json("processes", *self.flags, "--state", state)["processes"][0], state)
        wait_until_idle(self.daemon)
        return row


@contextlib.contextmanager
def shop(daemon: Daemon, **settings: object) -> Iterator[Shop]:
    """programs/sampled/shop.c under the sampler, with default settings unless others are given."""
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    env = environment(preloaded(daemon.socket, **settings))
    with subprocess.Popen(["shop"], executable=stock("shop.c"), env=env, **pipes) as process:
        try:
            yield Shop(daemon, process)
        finally:
            process.kill()


def line_in_shop(text: str) -> int:
    (number,) = (n for n, line in enumerate((SOURCES / "shop.c").read_text().splitlines(), 1) if text in line)
    return number
