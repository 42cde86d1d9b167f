"""POST /ingest, from the real Node.js clients and in the Go client's form."""

import gzip
import json
from urllib.parse import urlencode

import pytest
from harness import named
from harness.product import run
from harness.web import LISTEN, NODE_TESTS, Server

FORM = {"Content-Type": "multipart/form-data; boundary=cut"}
PROFILE = gzip.compress(named.profile({"main;work": 1000}))
START_NS = 1_767_225_600 * 10**9


def form(**parts):
    head = b'--cut\r\nContent-Disposition: form-data; name="%s"; filename="part"\r\n\r\n'
    return b"".join(head % name.encode() + data + b"\r\n" for name, data in parts.items()) + b"--cut--\r\n"


@pytest.fixture
def server(start_daemon):
    return Server(start_daemon(*LISTEN))


@pytest.mark.parametrize("client", ["pyroscope-0.4", "pyroscope-0.6"])
def test_the_node_client(start_daemon, tmp_path, client):
    (tmp_path / "tokens").write_text("node-token send\n")
    server = Server(start_daemon(*LISTEN, "--token-file", tmp_path / "tokens"))
    sent = json.loads(run("node", NODE_TESTS / "pyroscope_app.js", client, server.url, "node-token").stdout)
    assert sent["status"] == 200 and sent["bytes"] > 10 << 20
    assert sent["multipart"] == (client == "pyroscope-0.4")
    (stored,) = server.daemon.json("profiles")["profiles"]
    assert (stored["service"], stored["labels"]["region"]) == ("shop.api", "eu")
    assert stored["process"].startswith("127.0.0.1/")
    top = server.daemon.json("top", "--service", "shop.api")
    assert (top["metric"], top["total"]) == ("inuse_bytes", sent["bytes"])
    assert "fillCache" in top["rows"][0]["name"]


def test_the_go_client_sends_differences_and_nanoseconds(server):
    for session, minute in [("a", 0), ("a", 1), ("a", 1), ("b", 1)]:
        times = {"from": START_NS + minute * 60 * 10**9, "until": START_NS + (minute + 1) * 60 * 10**9}
        query = urlencode({"name": f"api{{__session_id__={session},env=prod}}", "spyName": "gospy", **times})
        assert server.post(f"/ingest?{query}", form(profile=PROFILE, sample_type_config=b"{}"), FORM).status == 200
    stored = server.daemon.json("profiles", "--service", "api")["profiles"]
    assert sorted(row["time"] for row in stored) == ["2026-01-01T00:01:00Z"] + ["2026-01-01T00:02:00Z"] * 2
    assert all(row["labels"] == {"env": "prod"} for row in stored)
    assert server.daemon.total("alloc_bytes", "--service", "api") == 3 * 1000
    assert server.daemon.total("inuse_bytes", "--service", "api") == 2 * 1000


def test_a_form_may_be_cut_anywhere(server):
    body = form(sample_type_config=b"{}", profile=PROFILE)
    assert server.post("/ingest?name=api", (bytes([byte]) for byte in body), FORM).status == 200
    assert server.daemon.total("alloc_bytes", "--service", "api") == 1000


def test_what_cannot_be_used_is_refused_with_the_reason(server):
    for query, body, headers, message in [
        ("", PROFILE, {}, "name the service"),
        ("name=api{a=b", PROFILE, {}, "closing brace"),
        ("name=api&format=jfr", PROFILE, {}, "pprof"),
        ("name=api&until=now", PROFILE, {}, "until"),
        ("name=api", form(other=PROFILE), FORM, 'no part named "profile"'),
        ("name=api", form(profile=PROFILE, prev_profile=PROFILE), FORM, "too old"),
        ("name=api", form(profile=PROFILE)[:-12], FORM, "last boundary"),
        ("name=api", form(profile=PROFILE), {"Content-Type": "multipart/form-data"}, "boundary"),
        ("name=api", form(other=bytes(2 << 20), profile=PROFILE), FORM, "more than 1.00 MiB"),
    ]:
        assert message in server.post(f"/ingest?{query}", body, headers).refusal[1]
    assert server.daemon.json("profiles", "--service", "api")["profiles"] == []
