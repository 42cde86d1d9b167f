"""Real nats-server processes on loopback, and just enough of a client to look at their streams."""

from __future__ import annotations

import contextlib
import json
import shutil
import signal
import socket
import subprocess
import urllib.request
from pathlib import Path
from typing import Any, Iterator

from .operate import profiles, status
from .product import PATIENCE, Daemon, reserved_port, wait_until

NATS_SERVER = shutil.which("nats-server") or "/usr/sbin/nats-server"


class Node:
    """One server. Its ports stay reserved while it is down, so that it can always come back."""

    def __init__(self, folder: Path, config: str = "") -> None:
        folder.mkdir(parents=True)
        self.folder = folder
        self.config = config
        self.ports = contextlib.ExitStack()
        self.port, self.route_port, self.monitor_port = (self.ports.enter_context(reserved_port()) for _ in range(3))
        self.url = f"nats://127.0.0.1:{self.port}"
        self.process: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Node:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
        self.ports.close()

    def start(self) -> Node:
        (self.folder / "conf").write_text(
            f"server_name: {self.folder.name}\nlisten: 127.0.0.1:{self.port}\nhttp: 127.0.0.1:{self.monitor_port}\n"
            f'jetstream {{ store_dir: "{self.folder}" }}\n{self.config}\n'
        )
        with open(self.folder / "log", "wb") as log:
            self.process = subprocess.Popen([NATS_SERVER, "-c", self.folder / "conf"], stdout=log, stderr=log)
        wait_until(self._is_ready, "nats-server to start")
        return self

    def _is_ready(self) -> bool:
        log = (self.folder / "log").read_text()
        assert self.process and self.process.poll() is None, log
        return "Server is ready" in log

    def kill(self) -> None:
        process, self.process = self.process, None
        if process:
            process.kill()
            process.wait()

    def stop(self) -> None:
        """Lets it write everything out first."""
        assert self.process
        self.process.send_signal(signal.SIGINT)
        self.process.wait(PATIENCE)
        self.process = None

    def monitor(self, page: str) -> Any:
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(f"http://127.0.0.1:{self.monitor_port}/{page}", timeout=PATIENCE) as response:
            return json.load(response)

    def stream(self, name: str) -> Any:
        """This server's own view of it, or None."""
        accounts = self.monitor("jsz?streams=1&consumers=1&config=1").get("account_details", [])
        return next((s for account in accounts for s in account.get("stream_detail", []) if s["name"] == name), None)

    def consumers(self, stream: str) -> Any:
        return self.stream(stream).get("consumer_detail", [])

    def publish(self, subject: str, payload: bytes) -> None:
        with socket.create_connection(("127.0.0.1", self.port), PATIENCE) as client, client.makefile("rb") as lines:
            head = f'CONNECT {{"verbose":false}}\r\nPUB {subject} {len(payload)}\r\n'
            client.sendall(head.encode() + payload + b"\r\nPING\r\n")
            assert b"PONG\r\n" in lines

    def request(self, subject: str, payload: bytes = b"") -> Any:
        with socket.create_connection(("127.0.0.1", self.port), PATIENCE) as client, client.makefile("rb") as lines:
            head = f'CONNECT {{"verbose":false}}\r\nSUB answer 1\r\nPUB {subject} answer {len(payload)}\r\n'
            client.sendall(head.encode() + payload + b"\r\n")
            length = next(int(line.split()[-1]) for line in lines if line.startswith(b"MSG "))
            answer = json.loads(lines.read(length))
        assert "error" not in answer, answer
        return answer


@contextlib.contextmanager
def cluster(folder: Path, config: str = "") -> Iterator[list[Node]]:
    """Three servers that have begun to elect a leader."""
    with contextlib.ExitStack() as stack:
        nodes = [stack.enter_context(Node(folder / f"nats{i}")) for i in range(3)]
        for node in nodes:
            routes = ", ".join(f'"nats://127.0.0.1:{other.route_port}"' for other in nodes if other is not node)
            node.config = f"{config}\ncluster {{ name: test, listen: 127.0.0.1:{node.route_port}, routes: [{routes}] }}"
            node.start()
        yield nodes


def consuming(aggregator: Daemon) -> Any:
    return status(aggregator)["consume"]


def wait_until_current(*aggregators: Daemon) -> None:
    for aggregator in aggregators:
        wait_until(lambda: bool(consuming(aggregator)["state"] == "current"), "the aggregator to catch up")


def wait_until_holding(aggregator: Daemon, count: int, build_ids: int = 0) -> None:
    wait_until(lambda: profiles(aggregator) >= count, f"{count} profiles")
    wait_until(lambda: int(status(aggregator)["symbols"]["build_ids"]) >= build_ids, "the symbols")
    wait_until_current(aggregator)
    assert profiles(aggregator) == count
