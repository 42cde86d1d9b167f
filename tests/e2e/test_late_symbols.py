"""Dumps that name their binaries by path alone, sent while the binary was away."""

import http.server
import shutil
import threading
from pathlib import Path

import pytest
from harness import raw
from harness.allocators import flat, jemalloc_dump, plain_host
from harness.product import ctl


@pytest.fixture
def orphan(tmp_path):
    """A dump whose program is gone."""
    program = Path(shutil.copy(plain_host(), tmp_path))
    dump = jemalloc_dump(program, tmp_path)
    program.unlink()
    return dump


def finding(daemon):
    (found,) = [row for row in daemon.json("doctor")["findings"] if row["module"] == "heap_host"]
    return found


@pytest.mark.parametrize("way", ["symbols add", "push --binary", "--symbol-path"])
def test_names_can_come_later(way, start_daemon, orphan, tmp_path):
    (late := tmp_path / "late").mkdir()
    daemon = start_daemon("--symbol-path", late)
    daemon.push(orphan)
    assert flat(daemon, "keep_objects", "alloc_bytes") == 0
    assert finding(daemon)["code"] == "missing-symbols"
    assert finding(daemon)["title"] == f"The symbols of {tmp_path}/heap_host are missing"
    if way == "symbols add":
        daemon.ctl("symbols", "add", shutil.copy(plain_host(), tmp_path / "heap_host.unstripped"))
    elif way == "push --binary":
        assert daemon.push("--binary", shutil.copy(plain_host(), tmp_path), orphan)["repeats"] == 1
    else:
        shutil.copy(plain_host(), late)
        daemon.restart()
    assert flat(daemon, "keep_objects", "alloc_bytes") == 4096
    assert "heap_host" not in [row["module"] for row in daemon.json("doctor")["findings"]]


def test_another_build_of_that_name_lends_none(daemon, orphan):
    daemon.push(orphan)
    daemon.ctl("symbols", "add", plain_host("-O0"))
    assert not [stack for stack in daemon.folded() if "_objects" in stack or ";main" in stack]
    assert "another build" in finding(daemon)["title"]
    daemon.ctl("symbols", "add", plain_host())
    assert flat(daemon, "keep_objects", "alloc_bytes") == 4096


def test_merge_takes_a_binary_that_was_copied_after_the_dump(orphan, tmp_path):
    copy = shutil.copy(plain_host(), tmp_path / "heap_host.unstripped")
    assert "keep_objects 4096" in ctl("merge", "--format=folded", "--binary", copy, orphan, "-o", "-").stdout


def test_doctor_blames_the_build_id_only_if_the_file_has_none(daemon, tmp_path):
    program = plain_host("-Wl,--build-id=none")
    daemon.push(jemalloc_dump(program, tmp_path))
    assert finding(daemon)["code"] == "no-build-id" and finding(daemon)["title"].startswith(str(program))


@pytest.mark.parametrize("status, problem", [(404, ""), (401, "error: 401"), (503, "error: 503")])
def test_a_debuginfod_servers_refusal_is_shown(status, problem, start_daemon):
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(status)

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        daemon = start_daemon("--debuginfod", f"http://me:secret@127.0.0.1:{server.server_port}")
        daemon.push("-", input=raw.dump(raw.Site((0x1010,))), text=False)
        (row,) = daemon.json("symbols", "list", "--missing")["binaries"]
        server.shutdown()
    assert problem in row["problem"] and bool(problem) == bool(row["problem"]) and "secret" not in row["problem"]
