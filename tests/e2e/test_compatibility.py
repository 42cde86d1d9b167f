"""The stores and clients of each release still work. record_release.py makes the recordings."""

import json
import re
import shutil
import sys

import pytest
from harness.operate import small_dump
from harness.product import MEMPROFD, ROOT, run
from harness.releases import RELEASES, converse, meaning, without_additions

VERSIONS = sorted(folder.name for folder in RELEASES.iterdir())


def replay(daemon, recording):
    exchange = json.loads(recording.read_text())
    replies = converse(daemon, [bytes.fromhex(step["sent"]) for step in exchange])
    then, now = [meaning(bytes.fromhex(step["received"])) for step in exchange], [meaning(reply) for reply in replies]
    assert without_additions(now, then) == then


def test_this_version_is_recorded():
    assert run(MEMPROFD, "--version").stdout.split()[1] in VERSIONS


@pytest.mark.parametrize("version", VERSIONS)
def test_a_releases_store_gives_its_answers_knows_its_repeats_and_takes_more(daemon, version):
    daemon.stop()
    shutil.rmtree(daemon.state)
    run("tar", "-xzf", RELEASES / version / "store.tar.gz", "--no-same-owner", "-C", daemon.folder)
    daemon.start()
    daemon.ctl("verify")
    replay(daemon, RELEASES / version / "store.json")
    daemon.ctl("verify")


@pytest.mark.parametrize("version", VERSIONS)
def test_a_releases_client_gets_the_same_replies(daemon, version):
    replay(daemon, RELEASES / version / "protocol.json")


def test_the_manuals_client(daemon, tmp_path):
    (tmp_path / "client.py").write_text(
        re.search(r"```python\n(.*?)```", (ROOT / "docs/protocol.md").read_text(), re.S)[1]
    )
    (tmp_path / "dump").write_bytes(small_dump(123))
    run("protoc", "-I", ROOT / "proto", f"--python_out={tmp_path}", "memprofd.proto")
    for word in ("stored", "repeat"):
        assert (
            run(sys.executable, "client.py", daemon.socket, "shop", "dump", cwd=tmp_path).stdout
            == f"{word} memprof\n123\n"
        )
