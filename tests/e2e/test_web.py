"""The browser tests in tests/web, against daemons with the profiles of harness/showcase.py.

Chromium runs all of them, and Firefox the BRIEF ones. A build with sanitizers gets only those, in Chromium.
MEMPROFD_LONG=1 runs all in their place.
MEMPROFD_WEB_TESTS=PATTERN runs only those whose titles match.
"""

import contextlib
import json
import os

import pytest
from harness import showcase
from harness.operate import is_sanitized
from harness.product import LONG, MEMPROFCTL, PATIENCE, reserved_port, run
from harness.servers import nginx, public_folder
from harness.web import LISTEN, NODE_TESTS, Server, make_certificate

BRIEF = "behind TLS|deep frame|marks the range|are copied|a click on a moment|on a phone"


def run_node_tests(*args, env=None):
    result = run("node", "--test", "--test-reporter=spec", *args, cwd=NODE_TESTS, env=env, status=None, timeout=1800)
    print(result.stdout + result.stderr)
    assert result.returncode == 0


@contextlib.contextmanager
def reverse_proxy(url):
    """Gives the address at which nginx serves `url` over TLS, under a path."""
    with public_folder() as folder, reserved_port() as port:
        certificate, key = make_certificate(folder)
        tls = f"listen 127.0.0.1:{port} ssl; ssl_certificate {certificate}; ssl_certificate_key {key};"
        with nginx(folder, servers=f"server {{ {tls} location /tools/heap/ {{ proxy_pass {url}/; }} }}"):
            yield f"https://127.0.0.1:{port}/tools/heap"


@pytest.mark.parametrize("browser", ["chromium"] if is_sanitized() else ["chromium", "firefox"])
def test_in_a_browser(start_daemon, tmp_path, browser):
    server = Server(start_daemon(*LISTEN, "--socket-mode", "666", *showcase.FLAGS))
    server.daemon.folder.parent.chmod(0o711)  # nginx has the rights of its user, who must be able to reach the socket
    showcase.fill(server.daemon)
    (tmp_path / "tokens").write_text("page-token read\n")
    empty = Server(start_daemon(*LISTEN, "--token-file", tmp_path / "tokens"))
    with reverse_proxy(server.url) as proxy_url:
        setting = {
            "browser": browser,
            "memprofctl": MEMPROFCTL,
            "url": server.url,
            "socket": server.daemon.socket,
            "proxyUrl": proxy_url,
            "emptyUrl": empty.url,
            "token": "page-token",
            "patience": PATIENCE,
            "oddName": showcase.ODD_NAME,
            "folder": tmp_path,
            "coldSource": showcase.IDLE_SOURCE,
            "coldDump": showcase.idle_dump(),
        }
        titles = "." if LONG or (browser == "chromium" and not is_sanitized()) else BRIEF
        only = f"--test-name-pattern={os.environ.get('MEMPROFD_WEB_TESTS', titles)}"
        run_node_tests(only, "page.test.js", env={"WEB_TEST": json.dumps(setting, default=str)})


def test_the_pure_functions():
    run_node_tests("format.test.js")
