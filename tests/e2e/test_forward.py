"""A collector and its spool, with another memprofd upstream."""

import os
import re
import shutil
import socket

import pytest
from harness import named, raw, wire
from harness.binaries import copy, shapes, split_debug
from harness.fleet import Wire, exports, forwarding, noisy_dump, wait_for_forwarding_problem, wait_until_forwarded
from harness.operate import counter, profiles, request, small_dump, store, wait_for_log, wide_dump
from harness.product import MEMPROFD, ctl, run, wait_until
from harness.programs import build_memprof, run_memprof
from harness.web import LISTEN, Server, make_certificate


@pytest.fixture
def centre(start_daemon):
    return start_daemon(*LISTEN)


@pytest.fixture
def link(centre):
    with Wire(Server(centre).address[1]) as relay:
        yield relay


@pytest.fixture
def start_collector(start_daemon, link):
    return lambda *flags: start_daemon("--forward-to", f"http://127.0.0.1:{link.port}", *flags)


def listed(daemon):
    rows = daemon.json("profiles", "--limit", 0)["profiles"]
    return [{key: value for key, value in row.items() if "arrived" not in key} for row in rows]


@pytest.mark.threads
def test_the_centre_gets_what_the_collector_has(start_collector, centre, link, tmp_path):
    collector = start_collector()
    program = build_memprof("containers.cpp")
    dumps = [run_memprof(program, tmp_path) for _ in range(2)]
    (tmp_path / "two").write_bytes(dumps[0].read_bytes() * 2)
    os.utime(dumps[0], (1e9, 1e9))
    collector.push(*dumps, tmp_path / "two", "--label", "zone=eu 1")
    named.push(collector, {"main;keep": 700}, "--process", "a", "--interval", "1m", service="go")
    store(collector, wide_dump(5000), service="wide", process="p", sequence=7, time_ms=86_400_000, dropped=2)
    collector.ctl("symbols", "add", program)  # late
    wait_until_forwarded(collector)

    assert listed(centre) == listed(collector) and profiles(centre) == 6
    assert exports(centre, "shop") == exports(collector, "shop")
    assert centre.folded("--service", "go") == {"main;keep": 700}
    assert forwarding(collector)["sent_bytes"] < counter(collector, "dump_bytes") / 4
    assert "6 profiles" in next(line for line in collector.ctl("status").stdout.splitlines() if "Forwarded" in line)


def test_the_backlog_outlasts_an_absent_centre_and_a_kill(start_collector, centre, link):
    link.cut()
    collector = start_collector()
    for size in range(1, 21):
        store(collector, small_dump(size))
    wait_for_forwarding_problem(collector, "no answer from")
    assert forwarding(collector)["backlog"] == 20 and forwarding(collector)["backlog_since"]
    assert "20 profiles" in next(line for line in collector.ctl("status").stdout.splitlines() if "Backlog" in line)
    assert collector.total() == 210

    collector.kill()
    link.mend()
    wait_until_forwarded(collector.start())
    assert centre.total() == 210 and counter(centre, "dumps_repeated") == 0
    assert forwarding(collector)["problem"] is None


def test_a_backup_holds_the_backlog(start_collector, centre, link, tmp_path):
    link.cut()
    lost, restored = start_collector(), start_collector()
    for size in range(1, 5):
        store(lost, small_dump(size))
    lost.ctl("backup", "-o", tmp_path / "backup.tar")
    lost.kill()
    restored.stop()
    shutil.rmtree(restored.state)
    restored.state.mkdir(mode=0o700)
    run("tar", "-xf", tmp_path / "backup.tar", "-C", restored.state)
    link.mend()
    wait_until_forwarded(restored.start())
    assert centre.total() == 10


def test_a_stop_sends_what_is_left(start_collector, centre):
    collector = start_collector("--stop-timeout", "1h")
    store(collector, b"".join(small_dump(size) for size in range(1, 101)))
    collector.stop()
    assert centre.total() == 5050


def test_a_stop_does_not_wait_for_a_silent_centre_past_its_timeout(start_daemon):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        collector = start_daemon("--forward-to", f"http://127.0.0.1:{silent.getsockname()[1]}", "--stop-timeout=50ms")
        store(collector, small_dump())
        with silent.accept()[0]:
            collector.stop()
    assert len(list((collector.state / "spool").iterdir())) == 1


def test_a_full_spool_refuses_and_drops_nothing(start_collector, centre, link):
    link.cut()
    collector = start_collector("--spool-size", "20K")
    reply = request(collector, wire.upload(b"".join(small_dump(size) for size in range(1, 11))))
    assert len(reply.receipts) == 5 == profiles(collector)
    assert reply.error.retry and "spool-size" in reply.error.message
    collector.ctl("status", "--check", status=1)

    link.mend()
    wait_until_forwarded(collector)
    assert centre.total() == 15
    store(collector, noisy_dump(1, 3000))  # alone it is larger than the spool
    wait_until_forwarded(collector)
    assert profiles(centre) == 6
    assert sum(path.stat().st_size for path in (collector.state / "spool").iterdir()) <= 20 << 10


def test_what_was_sent_can_be_sent_again(start_collector, centre, link, start_daemon):
    collector = start_collector()
    collector.ctl("symbols", "add", shapes())
    for size in (1, 2, 4):
        store(collector, small_dump(size))
    wait_until_forwarded(collector)
    collector.restart()
    assert collector.json("resend", "--since", "2999-01-01")["profiles"] == 0
    assert "3 profiles will be sent again" in collector.ctl("resend").stdout
    wait_until_forwarded(collector)
    assert (centre.total(), counter(centre, "dumps_repeated")) == (7, 3)

    empty = start_daemon(*LISTEN)
    link.target = Server(empty).address
    link.cut()
    link.mend()
    collector.ctl("resend", "--since", "1h")
    wait_until_forwarded(collector)
    assert empty.total() == 7 and counter(empty, "symbol_files") == 1
    assert "no forward-to" in centre.ctl("resend", status=1).stderr


@pytest.mark.parametrize(
    "selection, left",
    [("--where zone=~a|b", 4), ("--host h1", 5), ("--since 2 --until 3", 5), ("--profile first", 6), ("--since 0", 0)],
)
def test_resending_does_not_undo_a_delete_but_pushing_again_does(start_collector, centre, link, selection, left):
    def push_all():
        for i, zone in enumerate("abc"):
            labels = [{"key": "zone", "value": zone}]
            store(collector, small_dump(1 << i), process=f"h{i}/1", labels=labels, time_ms=1000 * (i + 1))
        wait_until_forwarded(collector)

    collector = start_collector()
    push_all()
    centre.ctl("delete", "--yes", *selection.split())
    link.cut()
    assert collector.json("resend")["profiles"] == 3
    collector.restart()
    link.mend()
    wait_until_forwarded(collector)
    assert centre.json("top", "--metric", "alloc_bytes")["total"] == left
    push_all()
    assert centre.total() == 7


def test_what_was_sent_goes_after_spool_keep(start_collector, centre):
    collector = start_collector("--spool-keep", "100ms")
    store(collector, small_dump())
    wait_until(lambda: not any((collector.state / "spool").iterdir()), "an empty folder")
    assert centre.total() == 100 and collector.json("resend")["profiles"] == 0


def test_a_refused_or_damaged_profile_does_not_block_the_rest(start_collector, start_daemon, link):
    strict = start_daemon(*LISTEN, "--max-dump-size", "1K")
    link.target = Server(strict).address
    link.cut()
    collector = start_collector()
    large = noisy_dump(1, 40_000)
    for dump in (small_dump(1), small_dump(2), large, small_dump(4)):
        store(collector, dump)
    collector.stop()
    files = sorted((collector.state / "spool").iterdir())
    files[1].write_bytes(files[1].read_bytes()[:-1])
    link.mend()
    wait_until_forwarded(collector.start())
    assert strict.total() == 5 and forwarding(collector)["refused"] == 2
    assert re.search("the last refusal: .* max-dump-size", collector.ctl("status").stdout)
    assert "max-dump-size" in collector.log and files[1].with_suffix(".damaged").exists()

    strict.flags = list(LISTEN)
    strict.restart()
    link.target = Server(strict).address
    collector.ctl("resend")
    wait_until_forwarded(collector)
    assert strict.total() == 5 + raw.total(large)


def test_symbols_travel_once_for_each_build_id(start_collector, centre, link, tmp_path):
    first, second = start_collector(), start_collector()
    stripped, _ = split_debug(shapes(), tmp_path / "apart")
    split = copy(shapes("clang++-22", "-gsplit-dwarf -fdebug-compilation-dir=gone"), tmp_path / "split", "*.dwo")
    first.ctl("symbols", "add", stripped, split)
    wait_until_forwarded(first)
    assert counter(centre, "symbol_files") == 5
    assert [row["symbols"] for row in centre.json("symbols", "list")["binaries"]] == ["dwarf", "dwarf"]

    second.ctl("symbols", "add", shapes(), split)
    first.restart()
    wait_until_forwarded(first, second)
    assert forwarding(first)["symbol_files_sent"] == forwarding(second)["symbol_files_sent"] == 0


def test_a_centre_that_lacks_symbols_gets_them_with_the_next_profile(start_collector, start_daemon, link, tmp_path):
    collector = start_collector()
    program = build_memprof("containers.cpp")
    collector.ctl("symbols", "add", program)
    wait_until_forwarded(collector)
    empty = start_daemon(*LISTEN)
    link.target = Server(empty).address
    link.cut()
    link.mend()
    collector.push(run_memprof(program, tmp_path))
    wait_until_forwarded(collector)
    assert exports(empty, "shop") == exports(collector, "shop")


def test_tls_and_a_token_and_that_a_wrong_one_loses_nothing(start_daemon, tmp_path):
    certificate, key = make_certificate(tmp_path)
    (tmp_path / "tokens").write_text("right send\n")
    centre = start_daemon(*LISTEN, "--tls-cert", certificate, "--tls-key", key, "--token-file", tmp_path / "tokens")
    (tmp_path / "token").write_text("wrong\n")
    flags = ["--forward-to", Server(centre).url, "--upstream-credentials", tmp_path / "token"]
    trusting, wary = start_daemon(*flags, "--upstream-ca", certificate), start_daemon(*flags)
    store(wary, small_dump(1))
    store(trusting, small_dump(2))
    tokenless = start_daemon(*flags[:2], "--upstream-ca", certificate)
    store(tokenless, small_dump(4))
    wait_for_forwarding_problem(wary, "upstream-ca may be needed")
    wait_for_forwarding_problem(trusting, f"does not know the token in {tmp_path}/token")
    wait_for_forwarding_problem(tokenless, "needs a token: set upstream-credentials")

    (tmp_path / "token").write_bytes(b"\xef\xbb\xbf right \r\n")
    wait_until_forwarded(trusting)
    wait_for_log(trusting, "forwarding again")
    assert centre.total() == 2 and forwarding(wary)["backlog"] == 1


def test_a_wrong_path_loses_nothing(start_daemon, centre):
    collector = start_daemon("--forward-to", Server(centre).url + "/elsewhere")
    store(collector, small_dump())
    wait_until(lambda: forwarding(collector)["problem"], "a problem")
    assert (forwarding(collector)["backlog"], forwarding(collector)["refused"]) == (1, 0)


def test_a_wrong_scheme_is_named(start_daemon, centre, tmp_path):
    certificate, key = make_certificate(tmp_path)
    secure = start_daemon(*LISTEN, "--tls-cert", certificate, "--tls-key", key)
    for daemon, wrong, right in [(centre, "https://", "http://"), (secure, "http://", "https://")]:
        refusal = ctl("--server", Server(daemon).url.replace(right, wrong), "status", status=1)
        assert f"does it take {right}?" in refusal.stderr


@pytest.mark.parametrize("length, words", [(1, "names this daemon itself"), (3, "has come back")])
def test_a_loop_is_named_and_holds_the_profile_until_it_is_opened(start_daemon, centre, link, length, words):
    ring = [start_daemon(*LISTEN, "--forward-to", f"http://127.0.0.1:{link.port}")]
    while len(ring) < length:
        ring.append(start_daemon(*LISTEN, "--forward-to", Server(ring[-1]).url))
    link.target = Server(ring[-1]).address
    outside = start_daemon("--forward-to", Server(ring[-1]).url)
    store(outside, small_dump())
    wait_for_forwarding_problem(ring[0], words)
    assert forwarding(ring[0])["backlog"] == 1 and not any(counter(each, "dumps_repeated") for each in ring)

    link.target = Server(centre).address
    link.cut()
    link.mend()
    wait_until_forwarded(ring[0])
    assert centre.total() == 100


@pytest.mark.parametrize(
    "flags, message",
    [
        ("--forward-to=localhost:4040", "does not start with http://"),
        ("--forward-to=http://", "not an address"),
        ("--forward-to=http://localhost:99999", "not an address"),
        ("--forward-to=http://localhost:1,http://localhost:2", "several addresses"),
        ("--forward-to=nats://localhost,tls://localhost", "all nats:// or all tls://"),
        ("--forward-to=nats://user:secret@localhost", "upstream-credentials"),
        ("--forward-to=http://localhost --upstream-ca=/dev/null", "needs https:// or tls://"),
        ("--forward-to=https://localhost --upstream-ca=/none", "upstream-ca: cannot read /none"),
        ("--forward-to=https://localhost --upstream-ca=/dev/null", "holds no certificate"),
        ("--forward-to=http://localhost --upstream-credentials=/dev/null", "there is no token"),
        ("--consume-from=http://localhost", "takes nats:// or tls://"),
        ("--shard=1/2", "shard needs consume-from"),
        ("--shard=0/2", "from 1 to N"),
        ("--shard=3/2", "from 1 to N"),
        ("--shard=1/17", "at most 16"),
        ("--stream-name=a.b", "letters, digits"),
    ],
)
def test_a_mistake_in_the_settings_is_named(flags, message):
    complaint = run(MEMPROFD, "--check-config", *flags.split(), status=2).stderr
    assert message in complaint and "secret" not in complaint


def test_a_refused_profile_is_kept_past_spool_keep_until_it_is_taken(start_collector, start_daemon, link):
    strict = start_daemon(*LISTEN, "--max-dump-size", "1K")
    link.target = Server(strict).address
    collector = start_collector("--spool-keep", "1ms")
    for dump in (noisy_dump(1, 40_000), small_dump(4)):
        store(collector, dump)
    wait_until(lambda: forwarding(collector)["sent"] == 1 and forwarding(collector)["kept"] == 0)
    collector.restart()
    assert "1 profile" in re.search(".* kept after a refusal", collector.ctl("status").stdout)[0]

    strict.flags = list(LISTEN)
    strict.restart()
    link.target = Server(strict).address
    assert collector.json("resend", "--since", "1s")["profiles"] == 1
    wait_until_forwarded(collector)
    assert strict.total() == collector.total() and forwarding(collector)["refused_kept"] == 0
