"""Tokens, TLS, and what keeps other sites out."""

import os
import signal
import socket

import pytest
from harness import raw
from harness.operate import counter, frozen, store
from harness.product import MEMPROFD, Daemon, run, wait_until
from harness.servers import UNPRIVILEGED, expose
from harness.web import LISTEN, Server, make_certificate

DUMP = raw.dump(raw.Site((0x1100,), size=8))
TOKENS = "# who may do what\nsender-1 send\nreader-1 read  # the page\nadmin-1 admin\nall-1 send, read, admin\n"
ROUTES = {
    "send": [("POST", "/api/v1/upload/dumps?service=shop", DUMP), ("POST", "/ingest?name=shop", DUMP)],
    "read": [("GET", "/api/v1/top", None), ("GET", "/metrics", None)],
    "admin": [("POST", "/api/v1/verify", None)],
}


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


@pytest.fixture
def token_file(tmp_path):
    (tmp_path / "tokens").write_text(TOKENS)
    return tmp_path / "tokens"


@pytest.fixture
def guarded(start_daemon, token_file):
    return Server(start_daemon(*LISTEN, "--token-file", token_file))


def test_each_right_opens_its_own_routes_alone(guarded):
    for right, routes in ROUTES.items():
        for method, target, body in routes:
            statuses = {
                token: guarded.request(method, target, body, bearer(token) if token else None).status
                for token in ("", "all-", "all-11", "sender-1", "reader-1", "admin-1", "all-1")
            }
            known = {token: 200 if token.startswith((right, "all")) else 403 for token in list(statuses)[3:]}
            assert statuses == {"": 401, "all-": 401, "all-11": 401} | known, target
    assert guarded.get("/api/v1/top").headers["WWW-Authenticate"].startswith("Bearer")
    assert guarded.get("/").status == guarded.get("/healthz").status == 200


def test_memprofctl_takes_its_token_from_a_file_or_the_environment(guarded, tmp_path):
    assert "--token-file or MEMPROFD_TOKEN" in guarded.ctl("services", status=1).stderr
    guarded.ctl("services", env={"MEMPROFD_TOKEN": "reader-1"})
    (tmp_path / "token").write_bytes(b"\xef\xbb\xbf sender-1 \r\n\r\n")
    (tmp_path / "dump").write_bytes(DUMP)
    guarded.ctl("--token-file", tmp_path / "token", "push", "--service", "shop", tmp_path / "dump")
    assert guarded.daemon.total() == 8
    refused = guarded.ctl("push", "--service", "shop", tmp_path / "dump", env={"MEMPROFD_TOKEN": "reader-1"}, status=1)
    assert 'lacks the right "send"' in refused.stderr
    assert "one token alone" in guarded.ctl("services", env={"MEMPROFD_TOKEN": "a\r\nX: y"}, status=2).stderr


def test_a_reload_replaces_the_tokens_unless_the_file_is_wrong(guarded, token_file):
    token_file.write_text("reader-2 reed\n")
    guarded.daemon.process.send_signal(signal.SIGHUP)
    wait_until(lambda: "line 1" in guarded.daemon.log)
    assert guarded.get("/metrics", bearer("reader-1")).status == 200
    token_file.write_text("reader-2 read\n")
    guarded.daemon.process.send_signal(signal.SIGHUP)
    wait_until(lambda: guarded.get("/metrics", bearer("reader-2")).status == 200)
    assert guarded.get("/metrics", bearer("reader-1")).status == 401
    assert "reader-" not in guarded.daemon.log


@pytest.mark.parametrize(
    "flags, message",
    [
        (["--listen", "0.0.0.0:4040"], "needs tokens"),
        (["--listen", ":4040"], "needs tokens"),
        (["--listen", "[::]:4040"], "needs tokens"),
        (["--listen", "4040"], "is not HOST:PORT"),
        (["--listen", "127.0.0.1:65536"], "is not HOST:PORT"),
        ([*LISTEN, "--token-file", "/dev/null"], "there is no token"),
        ([*LISTEN, "--tls-cert", "/dev/null"], "both --tls-cert and --tls-key"),
        ([*LISTEN, "--tls-cert", "/dev/null", "--tls-key", "/dev/null"], "not a PEM certificate"),
    ],
)
def test_unsafe_or_wrong_settings_are_refused(flags, message):
    assert message in run(MEMPROFD, "--check-config", *flags, status=2).stderr


def test_a_port_in_use_is_named(start_daemon, tmp_path):
    host, port = Server(start_daemon(*LISTEN)).address
    refused = run(*Daemon(tmp_path, "--listen", f"{host}:{port}").argv, status=1)
    assert f"port {port}" in refused.stderr and "in use" in refused.stderr


def test_tls_is_verified_and_a_reload_renews_the_certificate(start_daemon, tmp_path):
    certificate, key = make_certificate(tmp_path / "live")
    server = Server(start_daemon(*LISTEN, "--tls-cert", certificate, "--tls-key", key, "--max-dump-size", "1M"))
    assert server.url.startswith("https://")
    push = ["--ca-file", certificate, "push", "--service", "shop", "-"]
    server.ctl(*push, input=DUMP, text=False)
    assert b"max-dump-size" in server.ctl(*push, input=b"heap_v2/1\n" + bytes(99 << 20), text=False, status=1).stderr
    assert server.json("top", env={"MEMPROFD_CA_FILE": str(certificate)})["total"] == 8
    assert "cannot trust" in server.ctl("top", status=1).stderr

    old = tmp_path / "old.pem"
    old.write_bytes(certificate.read_bytes())
    make_certificate(tmp_path / "live")
    server.daemon.process.send_signal(signal.SIGHUP)
    wait_until(lambda: server.ctl("--ca-file", certificate, "top", status=None).returncode == 0)
    assert "cannot trust" in server.ctl("--ca-file", old, "top", status=1).stderr


def test_a_certificate_for_another_name_is_refused(start_daemon, tmp_path):
    certificate, key = make_certificate(tmp_path, "DNS:other.example")
    server = Server(start_daemon(*LISTEN, "--tls-cert", certificate, "--tls-key", key))
    assert "cannot trust" in server.ctl("--ca-file", certificate, "top", status=1).stderr


def test_other_sites_can_neither_read_nor_write(start_daemon):
    server = Server(start_daemon(*LISTEN))
    for headers in (
        {"Origin": "https://other.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        {"Host": "other.example", "Origin": "http://other.example", "Sec-Fetch-Site": "same-origin"},
        {"Host": "127.0.0.1.other.example"},
    ):
        for method, target, body in sum(ROUTES.values(), []):
            assert server.request(method, target, body, headers).status == 403, (headers, target)
    assert server.daemon.json("services")["services"] == []
    for headers in ({"Origin": server.url}, {"Sec-Fetch-Site": "none"}, {"Host": "localhost:9"}, {"Host": "[::1]:9"}):
        assert server.get("/api/v1/top", headers).status == 200
    page = server.get("/", {"Sec-Fetch-Site": "cross-site"})
    assert page.status == 200 and "default-src 'none'" in page.headers["Content-Security-Policy"]
    assert "unsafe" not in page.headers["Content-Security-Policy"]
    assert server.get("/../CMakeLists.txt").status == 404


@pytest.mark.parametrize("host", ["127.0.0.1", "[::1]"])
@pytest.mark.parametrize(
    "flags, reachable, allowed",
    [
        ((), True, ""),
        (("--socket-mode", "0666"), False, ""),
        (("--socket-mode", "0666"), True, "read send"),
        (("--socket-mode", "0666", "--allow-send", "root"), True, "read"),
        (("--socket-mode", "0666", "--allow-admin", "nobody"), True, "read send admin"),
    ],
)
def test_without_tokens_a_user_has_its_rights_on_the_socket(start_daemon, tmp_path, host, flags, reachable, allowed):
    server = Server(start_daemon("--listen", f"{host}:0", *flags))
    if reachable:
        expose(server.daemon)
    store(server.daemon, DUMP)

    def status(target, body=None):
        argv = ["curl", "-gs", "--noproxy", "*", "-o", os.devnull, "-w", "%{http_code}", server.url + target]
        argv += [] if body is None else ["--data-binary", "@-"]
        return int(run(*argv, input=body or b"", text=False, cwd="/", **UNPRIVILEGED).stdout)

    got = {
        "read": status("/api/v1/top"),
        "send": status("/api/v1/upload/dumps?service=shop", DUMP),
        "admin": status("/api/v1/verify", b""),
    }
    # Only root can ask as another user. The daemon's own may do everything.
    assert got == {right: 200 if right in allowed or not UNPRIVILEGED else 403 for right in got}
    assert status("/healthz") == 200 and server.post("/api/v1/verify").status == 200


def test_a_connection_whose_user_cannot_be_told_has_no_rights(start_daemon):
    server = Server(start_daemon(*LISTEN))
    store(server.daemon, DUMP)
    request = b"POST /api/v1/upload/dumps?service=other HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n"
    with frozen(server.daemon), socket.create_connection(server.address) as closed:
        closed.sendall(request % len(DUMP) + DUMP)  # the kernel shows a closed socket as root's
    assert server.get("/api/v1/top").status == 200
    wait_until(lambda: counter(server.daemon, "connections") == 1 and counter(server.daemon, "in_flight_bytes") == 0)
    assert [row["service"] for row in server.daemon.json("services")["services"]] == ["shop"]
