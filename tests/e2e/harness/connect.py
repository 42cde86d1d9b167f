"""Real Connect clients for Pyroscope's services, made from Pyroscope's own schemas or from ours."""

from __future__ import annotations

import base64
import contextlib
import json
import re
import subprocess
from pathlib import Path
from typing import Any, Iterator

import pytest

from .product import ROOT, SAMPLES, run
from .programs import cached
from .web import NODE_TESTS

PYROSCOPE_API = SAMPLES / "public" / "pyroscope-api"
GRAFANA_FLAME_GRAPH = ROOT / "build" / "tools" / "grafana-flamegraph"
PUSH = "push.v1.PusherService/Push"
QUERIER = "querier.v1.QuerierService/"


def descriptor_set(schemas: str) -> Path:
    """Of "ours" or "theirs". Theirs lose the annotations for OpenAPI, whose own schema they do not bring."""
    root = ROOT if schemas == "ours" else PYROSCOPE_API
    files = sorted(root.glob("proto/p*.proto" if schemas == "ours" else "*/v1/*.proto"))
    if not files:
        pytest.skip("Pyroscope's schemas are not there")

    def make(folder: Path) -> None:
        for file in files:
            copy = folder / file.relative_to(root)
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_text(re.sub(r"(?m)^\s*(import|option) \W*gnostic.*| \[\(gnostic.*(?=;)", "", file.read_text()))
        run("protoc", "--include_imports", "-o", "set", *(file.relative_to(root) for file in files), cwd=folder)

    return cached("connect", [schemas, *files], make) / "set"


class Refused(Exception):
    def __init__(self, code: str, message: str) -> None:
        super().__init__(f"{code}: {message}")


class Connect:
    """A running client. Requests and responses are in protobuf's JSON form, whatever goes over the wire."""

    def __init__(self, process: subprocess.Popen[str], binary: bool) -> None:
        self.process = process
        self.binary = binary

    def call(self, url: str, method: str, request: Any, headers: Any = None, gzip: bool = False) -> Any:
        assert self.process.stdin and self.process.stdout
        call = {"url": url, "method": method, "request": request, "binary": self.binary, "gzip": gzip}
        print(json.dumps(call | {"headers": headers or {}}), file=self.process.stdin, flush=True)
        result = json.loads(self.process.stdout.readline())
        if "code" in result:
            raise Refused(result["code"], result["message"])
        return result["response"]

    def push(self, url: str, *all_series: Any, **options: Any) -> None:
        assert self.call(url, PUSH, {"series": all_series}, **options) == {}


@contextlib.contextmanager
def connect_client(schemas: str, binary: bool) -> Iterator[Connect]:
    argv = ["node", str(NODE_TESTS / "connect_client.js"), str(descriptor_set(schemas))]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        yield Connect(process, binary)


def series(*profiles: bytes, **labels: str) -> Any:
    """A RawProfileSeries of the service shop, unless the labels name another."""
    labels = {"__name__": "memory", "service_name": "shop"} | labels
    return {
        "labels": [{"name": name, "value": value} for name, value in labels.items()],
        "samples": [{"rawProfile": base64.b64encode(profile).decode()} for profile in profiles],
    }


def basic(user: str, password: str) -> dict[str, str]:
    return {"Authorization": "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()}


def drawn_by_grafana(graph: Any) -> list[tuple[str, int, int, int]]:
    """The text, depth, left edge and width of each box that Grafana paints on 1,000 pixels."""
    script = NODE_TESTS / "grafana_flame_graph.js"
    painted = json.loads(run("node", script, GRAFANA_FLAME_GRAPH, input=json.dumps(graph)).stdout)
    row_pixels, border_pixels = 22, 0.5
    return [
        (box["text"], box["y"] // row_pixels, round(box["x"] - border_pixels), round(box["width"] + 2 * border_pixels))
        for box in painted
    ]
