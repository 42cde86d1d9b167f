"""What the tests of collectors and aggregators share."""

from __future__ import annotations

import contextlib
import random
import socket
import threading
from typing import Any

from . import raw
from .operate import status
from .product import Daemon, wait_until

FORMATS = ("memprof", "pprof", "folded")


def noisy_dump(seed: int, stacks: int = 3) -> bytes:
    """A dump of which about 20 bytes for each stack are left after compression."""
    draw = random.Random(seed).randrange
    return raw.dump(
        *(
            raw.Site((0x1010, 0x2000 + i, draw(0x3000, 1 << 24)), size=draw(1, 1 << 31), lifetime=draw(1 << 31))
            for i in range(stacks)
        )
    )


def forwarding(collector: Daemon) -> Any:
    return status(collector)["forward"]


def wait_until_forwarded(*collectors: Daemon) -> None:
    for collector in collectors:
        wait_until(lambda: not (now := forwarding(collector))["backlog"] and not now["symbols_wait"], "an empty spool")


def wait_for_forwarding_problem(collector: Daemon, text: str) -> None:
    wait_until(lambda: text in (forwarding(collector)["problem"] or ""), f"the problem {text!r}")


def exports(source: Any, service: str, formats: tuple[str, ...] = FORMATS) -> list[bytes]:
    """Of a daemon, or of anything else with ctl()."""
    return [source.ctl("export", "--service", service, "--format", f, "-o", "-", text=False).stdout for f in formats]


class Wire:
    """A TCP relay to a port on loopback, which counts the bytes towards it and can be cut."""

    def __init__(self, target_port: int) -> None:
        self.target = ("127.0.0.1", target_port)
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.port = self.listener.getsockname()[1]
        self.sent_bytes = 0
        self.is_cut = False
        self.ends: list[socket.socket] = []
        self.lock = threading.Lock()
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self) -> Wire:
        return self

    def __exit__(self, *_: object) -> None:
        self.cut()
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()

    def cut(self) -> None:
        with self.lock:
            self.is_cut = True
            for end in self.ends:
                self._break(end)
            self.ends.clear()

    def mend(self) -> None:
        self.is_cut = False

    @staticmethod
    def _break(end: socket.socket) -> None:
        with contextlib.suppress(OSError):
            end.shutdown(socket.SHUT_RDWR)

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=self._relay, args=(self.listener.accept()[0],), daemon=True).start()

    def _relay(self, near: socket.socket) -> None:
        with near, socket.socket() as far:
            with self.lock:
                if self.is_cut or far.connect_ex(self.target) != 0:
                    return
                self.ends += [near, far]
            for end in (near, far):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            back = threading.Thread(target=self._pump, args=(far, near, False), daemon=True)
            back.start()
            self._pump(near, far, True)
            back.join()

    def _pump(self, source: socket.socket, sink: socket.socket, counted: bool) -> None:
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 18):
                with self.lock:
                    self.sent_bytes += len(data) * counted
                sink.sendall(data)
        self._break(source)
        self._break(sink)
