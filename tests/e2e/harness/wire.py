"""A client of the socket protocol, made from proto/memprofd.proto alone."""

from __future__ import annotations

import functools
import json
import runpy
import socket
import struct
from types import SimpleNamespace
from typing import Any

from .product import ROOT, run
from .programs import cached


@functools.cache
def schema() -> Any:
    source = ROOT / "proto" / "memprofd.proto"
    folder = cached("wire", [source], lambda at: run("protoc", "-I", source.parent, f"--python_out={at}", source))
    return SimpleNamespace(**runpy.run_path(str(folder / "memprofd_pb2.py")))


def frame(**kind: Any) -> bytes:
    """One message, such as frame(hello={"version": 1})."""
    data: bytes = schema().ClientMessage(**kind).SerializeToString()
    return struct.pack("<I", len(data)) + data


def hello() -> bytes:
    return frame(hello={"version": 1})


def chunk(data: bytes) -> bytes:
    return frame(chunk={"size": len(data)}) + data


def end() -> bytes:
    return frame(end={})


def begin_upload(size: int = 0, service: str = "shop", **envelope: Any) -> bytes:
    return frame(upload={"envelope": {"service": service, **envelope}, "size": size})


def upload(data: bytes, **envelope: Any) -> bytes:
    return begin_upload(len(data), **envelope) + chunk(data) + end()


def query(command: str, **parameters: str) -> bytes:
    return frame(query={"command": command, "parameters": [{"name": k, "value": v} for k, v in parameters.items()]})


class Reply:
    """All that the daemon sent up to a Done."""

    def __init__(self) -> None:
        self.receipts: list[Any] = []
        self.file = b""
        self.answer: Any = None
        self.error: Any = None

    @property
    def cause(self) -> str | None:
        return schema().Error.Cause.Name(self.error.cause) if self.error else None


class Client:
    def __init__(self, connection: socket.socket, *first: bytes) -> None:
        self.socket = connection
        self.input = connection.makefile("rb")
        self.send(*first)

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *_: object) -> None:
        self.input.close()
        self.socket.close()

    def send(self, *pieces: bytes) -> None:
        try:
            self.socket.sendall(b"".join(pieces))
        except (BrokenPipeError, ConnectionResetError):
            pass  # an early refusal, which reply() gives

    def message(self) -> Any:
        (length,) = struct.unpack("<I", self.input.read(4))
        return schema().DaemonMessage.FromString(self.input.read(length))

    def reply(self) -> Reply:
        reply = Reply()
        while (message := self.message()).WhichOneof("kind") != "done":
            if message.HasField("receipt"):
                reply.receipts.append(message.receipt)
            reply.file += self.input.read(message.chunk.size)
        reply.error = message.done.error if message.done.HasField("error") else None
        reply.answer = json.loads(self.input.read(message.done.json_size) or "null")
        return reply

    def ask(self, *pieces: bytes) -> Reply:
        self.send(*pieces)
        return self.reply()

    def is_closed(self) -> bool:
        """Waits for the next byte, or for the daemon to close the connection."""
        try:
            return self.input.read(1) == b""
        except ConnectionResetError:
            return True
