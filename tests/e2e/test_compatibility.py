"""The stores and clients of each release still work. record_release.py makes the recordings."""

import json
import re
import shutil
import sys

import pytest
from harness.allocators import AGENT, agent_environment, finish, flat, holding, host_for, jemalloc_dump, plain_host
from harness.allocators import wait_for_agents
from harness.last_release import is_in_history, last_release
from harness.operate import small_dump
from harness.product import LONG, MEMPROFD, ROOT, run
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


@pytest.mark.parametrize("allocator", ["memprof-22", "jemalloc", "gperftools"])
@pytest.mark.skipif(not is_in_history(), reason="this checkout lacks the last release's source")
def test_the_last_releases_agent_reports_with_its_symbols(daemon, tmp_path, allocator):
    env = agent_environment(allocator, daemon.socket, verbose="1")
    agent = last_release("memprofd-agent") / "lib" / AGENT.name
    env["LD_PRELOAD"] = env["LD_PRELOAD"].replace(str(AGENT), str(agent))
    with holding(host_for(allocator), "keep 10 4096 fork hold keep 5 4096", env, tmp_path) as host:
        wait_for_agents(tmp_path, 2)
        finish(host)
    assert flat(daemon, "keep_objects", "alloc_objects") == 15
    assert [row["exited"] for row in daemon.json("processes")["processes"]] == [True, True]


@pytest.mark.skipif(not LONG, reason="it builds all of the last release")
def test_the_last_releases_memprofctl_pushes_and_asks(daemon, tmp_path):
    def old(*args):
        return run(last_release() / "bin/memprofctl", "--socket", daemon.socket, *args).stdout

    old("push", "--service=shop", "--label=zone=eu", jemalloc_dump(plain_host(), tmp_path, ("keep", 4, 1024)))
    assert flat(daemon, "keep_objects", "alloc_bytes") == 4096
    assert old("export", "--format", "folded", "-o", "-") == daemon.export("--format", "folded").decode()
    shown = {"top": "keep_objects", "services": "shop", "profiles": "shop", "status": "1 dump"}
    for command, text in shown.items():
        assert text in old(command)
    for command in ("processes", "series", "labels", "leaks", "doctor", "snapshots"):
        assert json.loads(old("--json", command)).keys() == daemon.json(command).keys()
        old(command)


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
