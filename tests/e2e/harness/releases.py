"""What a release's recordings hold: a store with its answers, and an exchange on the socket."""

from __future__ import annotations

import io
import json
import struct
from typing import Any

from google.protobuf.json_format import MessageToDict

from . import wire
from .product import ROOT, Daemon

RELEASES = ROOT / "tests" / "e2e" / "releases"


def converse(daemon: Daemon, requests: list[bytes]) -> list[bytes]:
    """What the daemon sends for each request, on one connection."""
    with daemon.connect() as connection, connection.makefile("rb") as stream:

        def ask(request: bytes) -> bytes:
            connection.sendall(request)
            received = b""
            while True:
                head = stream.read(4)
                body = stream.read(struct.unpack("<I", head)[0])
                message = wire.schema().DaemonMessage.FromString(body)
                received += head + body + stream.read(message.chunk.size + message.done.json_size)
                if message.WhichOneof("kind") in ("hello", "done"):
                    return received

        return [ask(request) for request in requests]


def meaning(received: bytes) -> list[Any]:
    """The daemon's messages, with each file's chunks joined, and without what is worded for people."""
    stream, messages, file = io.BytesIO(received), [], b""
    while head := stream.read(4):
        message = wire.schema().DaemonMessage.FromString(stream.read(struct.unpack("<I", head)[0]))
        size = message.ByteSize()
        message.DiscardUnknownFields()
        assert message.ByteSize() == size, "the schema has lost a field"
        if message.HasField("chunk"):
            file += stream.read(message.chunk.size)
            continue
        fields = MessageToDict(message, including_default_value_fields=True)
        fields.get("hello", {}).pop("software", None)
        if message.HasField("done"):
            error = fields["done"].get("error")
            answer = json.loads(stream.read(message.done.json_size) or "{}")
            answer = {key: value for key, value in answer.items() if key not in ("warnings", "explanation")}
            fields = {"error": error and error | {"message": ""}, "answer": answer, "file": file.decode()}
            file = b""
        messages.append(fields)
    return messages


def without_additions(now: Any, then: Any) -> Any:
    """`now`, less the members that later versions may add."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {key: without_additions(now[key], then[key]) for key in then if key in now}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return [without_additions(*pair) for pair in zip(now, then)]
    return now
