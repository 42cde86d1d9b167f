"""A daemon that listens for HTTP on loopback, and plain requests to it."""

from __future__ import annotations

import http.client
import json
import socket
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from .product import PATIENCE, ROOT, Daemon, ctl, run

NODE_TESTS = ROOT / "tests" / "web"
LISTEN = ("--listen", "127.0.0.1:0")


def make_certificate(folder: Path, name: str = "IP:127.0.0.1") -> tuple[Path, Path]:
    """A self-signed certificate and its key."""
    folder.mkdir(exist_ok=True)
    certificate, key = folder / "cert.pem", folder / "key.pem"
    algorithm = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
    subject = ["-subj", "/CN=memprofd", "-addext", f"subjectAltName={name}"]
    run("openssl", "req", "-x509", *algorithm, *subject, "-keyout", key, "-out", certificate)
    return certificate, key


@dataclass
class Response:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @staticmethod
    def of(received: http.client.HTTPResponse) -> Response:
        return Response(received.status, received.headers, received.read())

    @staticmethod
    def read(connection: socket.socket) -> Response:
        received = http.client.HTTPResponse(connection)
        received.begin()
        return Response.of(received)

    @property
    def json(self) -> Any:
        return json.loads(self.body)

    @property
    def refusal(self) -> tuple[int, str]:
        return self.status, self.json["error"]["message"]


class Server:
    """The HTTP side of a daemon that was started with LISTEN."""

    def __init__(self, daemon: Daemon) -> None:
        self.daemon = daemon
        self.url: str = daemon.json("status")["url"]
        self.address = ("::1" if "[" in self.url else "127.0.0.1", urlsplit(self.url).port or 0)

    def request(self, method: str, target: str, body: Any = None, headers: dict[str, str] | None = None) -> Response:
        connection = http.client.HTTPConnection(*self.address, timeout=PATIENCE)
        try:
            connection.request(method, target, body, headers or {})
            return Response.of(connection.getresponse())
        finally:
            connection.close()

    def get(self, target: str, headers: dict[str, str] | None = None) -> Response:
        return self.request("GET", target, None, headers)

    def post(self, target: str, body: Any = b"", headers: dict[str, str] | None = None) -> Response:
        return self.request("POST", target, body, headers)

    def connect(self) -> socket.socket:
        return socket.create_connection(self.address, PATIENCE)

    def start_post(self, target: str, *headers: str) -> socket.socket:
        """Sends a request up to its body."""
        connection = self.connect()
        connection.sendall("\r\n".join([f"POST {target} HTTP/1.1", "Host: localhost", *headers, "", ""]).encode())
        return connection

    def ctl(self, *args: object, **options: Any) -> Any:
        return ctl("--server", self.url, *args, **options)

    def json(self, *args: object, **options: Any) -> Any:
        return json.loads(self.ctl("--json", *args, **options).stdout)
