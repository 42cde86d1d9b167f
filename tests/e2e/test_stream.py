"""Collectors and aggregators on one JetStream server."""

import base64
import contextlib
import json
import random
import re
import shutil
import signal
import sqlite3
import tarfile

import pytest
from harness import raw
from harness.binaries import copy, shapes
from harness.fleet import Wire, exports, noisy_dump, wait_for_forwarding_problem, wait_until_forwarded
from harness.nats import Node, consuming, wait_until_current, wait_until_holding
from harness.nats_accounts import make_operator
from harness.operate import counter, frozen, profiles, reload, small_dump, store, wait_for_log, wide_dump
from harness.product import MEMPROFD, PATIENCE, ROOT, run, wait_until
from harness.programs import build_memprof, run_memprof
from harness.web import LISTEN, Server, make_certificate

PROFILES, SYMBOLS = "memprofd-profiles", "memprofd-symbols"


@pytest.fixture
def node(tmp_path):
    """Not yet started."""
    with Node(tmp_path / "nats") as made:
        yield made


@pytest.fixture
def start_collector(start_daemon, node):
    return lambda *flags: start_daemon("--forward-to", node.url, *flags)


@pytest.fixture
def start_aggregator(start_daemon, node):
    return lambda *flags: start_daemon("--consume-from", node.url, *flags)


def send(collector, *sizes, service="shop"):
    for size in sizes:
        store(collector, small_dump(size), service=service)
    wait_until_forwarded(collector)


def messages(node, stream=PROFILES):
    return node.stream(stream)["state"]["messages"]


def message(node, sequence):
    stored = node.request(f"$JS.API.STREAM.MSG.GET.{PROFILES}", json.dumps({"seq": sequence}).encode())["message"]
    return stored["subject"], base64.b64decode(stored["data"])


def purge(node):
    node.request(f"$JS.API.STREAM.PURGE.{PROFILES}")


@pytest.mark.threads
def test_both_ends_start_and_work_without_the_broker(node, start_collector, start_aggregator, tmp_path):
    collector, aggregator = start_collector(), start_aggregator(*LISTEN)
    program = build_memprof("containers.cpp")
    collector.push("--binary", program, run_memprof(program, tmp_path))
    store(collector, noisy_dump(1, 30_000), service="in-pieces")
    wait_for_forwarding_problem(collector, "cannot connect")
    wait_until(lambda: consuming(aggregator)["problem"], "a problem")
    assert "cannot read the stream" in aggregator.ctl("services").stderr
    assert "cut off" in aggregator.ctl("status").stdout

    node.start()
    wait_until_holding(aggregator, 2, build_ids=1)
    assert exports(aggregator, "shop") == exports(collector, "shop")
    assert aggregator.json("services") == collector.json("services") | {"shard_warnings": []} and messages(node) > 3
    assert node.stream(PROFILES)["config"]["max_age"] == 7 * 86400 * 10**9
    assert node.stream(SYMBOLS)["config"]["max_age"] == 0
    metrics = Server(aggregator).get("/metrics").body.decode()
    assert "\nmemprofd_consume_current 1\n" in metrics and "\nmemprofd_forward_backlog 0\n" in metrics
    run("promtool", "check", "metrics", input=metrics)

    node.kill()
    wait_until(lambda: consuming(aggregator)["state"] == "cut_off", "the aggregator to notice")
    assert exports(aggregator, "shop") == exports(collector, "shop")


def test_large_bodies_pass_a_small_limit_and_symbols_travel_once(node, start_daemon, start_aggregator, tmp_path):
    node.config = "max_payload: 4096"
    node.start()
    split = copy(shapes("clang++-22", "-gsplit-dwarf -fdebug-compilation-dir=gone"), tmp_path / "split", "*.dwo")
    large = copy(shapes(), tmp_path / "large")
    large.write_bytes(large.read_bytes() + random.Random(1).randbytes(200_000))
    with Wire(node.port) as link:
        first, second = (start_daemon("--forward-to", f"nats://127.0.0.1:{link.port}") for _ in range(2))
        first.ctl("symbols", "add", split, large)
        dumps = [noisy_dump(stacks, stacks) for stacks in [*range(160, 260), 5000]]  # across the limit
        store(first, b"".join(dumps))
        wait_until_forwarded(first)
        before = link.sent_bytes, messages(node, SYMBOLS)
        second.ctl("symbols", "add", split, large)
        first.restart()
        wait_until_forwarded(first, second)
        assert link.sent_bytes - before[0] < 10_000 and messages(node, SYMBOLS) == before[1]

    for shard in ("1/2", "2/2"):
        aggregator = start_aggregator("--shard", shard)
        wait_until_holding(aggregator, len(dumps) * (shard == "2/2"), build_ids=2)
        wait_until(lambda: counter(aggregator, "symbol_files") == 4, "both binaries and the .dwo files")
        assert [row["symbols"] for row in aggregator.json("symbols", "list")["binaries"]].count("dwarf") == 2
    assert aggregator.total() == raw.total(b"".join(dumps))


def test_what_cannot_be_used_is_set_aside(node, start_collector, start_aggregator, tmp_path):
    node.config = "max_payload: 4096"
    node.start()
    collector = start_collector()
    collector.ctl("symbols", "add", shapes())
    send(collector, 1)
    subject, good = message(node, 1)
    store(collector, noisy_dump(1, 500))
    store(collector, wide_dump(1000))
    wait_until_forwarded(collector)
    node.request(f"$JS.API.STREAM.MSG.DELETE.{PROFILES}", b'{"seq": 2}')  # a piece
    flipped = good[:40] + bytes([good[40] ^ 1]) + good[41:]
    for payload in (b"not protobuf", b"", good[:-9], flipped, good):
        node.request(subject, payload)
    node.request("memprofd.symbols.0.0", good)
    send(collector, 2)

    (tmp_path / "conf").write_text("max-dump-size = 100K\n")
    aggregator = start_aggregator("--config", tmp_path / "conf")
    wait_until_holding(aggregator, 2, build_ids=1)
    assert aggregator.total() == 3 and counter(aggregator, "dumps_repeated") == 1
    for cause in ("no longer in the stream", "max-dump-size", "not a Record", "cannot decompress", "the symbol file"):
        assert cause in aggregator.log
    assert b"not protobuf" in [path.read_bytes() for path in (aggregator.state / "set-aside").iterdir()]

    (tmp_path / "conf").write_text("")
    reload(aggregator)
    store(collector, wide_dump(1000))
    wait_until_holding(aggregator, 3)
    aggregator.restart()
    wait_until_current(aggregator)
    assert consuming(aggregator)["set_aside"] == 7 and counter(aggregator, "dumps_repeated") == 0


def test_nothing_is_acknowledged_or_skipped_while_the_store_cannot_be_written(node, start_collector, start_aggregator):
    node.start()
    collector, aggregator = start_collector(), start_aggregator()
    wait_until_current(aggregator)
    run("prlimit", "--pid", aggregator.pid, "--fsize=1:")
    send(collector, 1, 2, 4)
    wait_until(lambda: "store" in (consuming(aggregator)["problem"] or ""), "the failure")
    assert all(c["ack_floor"]["consumer_seq"] == 0 for c in node.consumers(PROFILES))

    run("prlimit", "--pid", aggregator.pid, "--fsize=unlimited:")
    wait_until_holding(aggregator, 3)
    assert aggregator.total() == 7 and consuming(aggregator)["set_aside"] == 0
    wait_until(lambda: any(c["ack_floor"]["stream_seq"] == 3 for c in node.consumers(PROFILES)))


def open_store(daemon):
    return contextlib.closing(sqlite3.connect(daemon.state / "store.db", PATIENCE, isolation_level=None))


def test_a_dump_that_the_store_refuses_takes_no_other_of_its_batch_along(node, start_daemon, start_collector):
    """After the failed commit each is numbered anew, from bytes that must still be there."""
    node.start()
    collector, aggregator = start_collector(), start_daemon()
    aggregator.stop()
    with open_store(aggregator) as database:
        database.execute(
            "CREATE TRIGGER too_large BEFORE INSERT ON block WHEN substr(NEW.data, 1, 1) = x'02'"  # of two stacks
            " BEGIN SELECT zeroblob(1 << 40); END"
        )
    good = [noisy_dump(seed) for seed in range(30)]
    store(collector, b"".join(dump + noisy_dump(seed, 2) for seed, dump in enumerate(good)))
    wait_until_forwarded(collector)
    aggregator.flags = ["--consume-from", node.url]
    wait_until_holding(aggregator.start(), len(good))
    assert aggregator.total() == raw.total(b"".join(good))
    assert consuming(aggregator)["set_aside"] == aggregator.log.count("too large to store") == len(good)


@pytest.mark.threads
@pytest.mark.parametrize("stops", [False, True], ids=["running", "stopping"])
def test_a_dump_that_is_delivered_again_before_its_commit_counts_once(node, start_collector, start_aggregator, stops):
    node.config = "max_payload: 4096"
    node.start()
    collector, aggregator = start_collector(), start_aggregator()
    wait_until_current(aggregator)
    dumps = small_dump(1) + noisy_dump(1, 500) + small_dump(2)  # the second is in pieces

    def refuse_the_first():
        for consumer in node.consumers(PROFILES):
            if consumer["num_redelivered"]:
                return True
            node.publish(f"$JS.ACK.{PROFILES}.{consumer['name']}.1.1.1.0.0", b"-NAK")

    with open_store(aggregator) as database:
        database.execute("BEGIN IMMEDIATE")
        store(collector, dumps)
        wait_until_forwarded(collector)
        wait_until(refuse_the_first, "the broker to deliver it again")
        if stops:
            aggregator.process.send_signal(signal.SIGTERM)
            wait_until(lambda: not aggregator.socket.exists(), "the stop to begin")
    if stops:
        assert aggregator.process.wait(PATIENCE) == 0
        aggregator.start()
    wait_until_holding(aggregator, 3)
    last = messages(node)
    wait_until(lambda: any(c["ack_floor"]["stream_seq"] == last for c in node.consumers(PROFILES)), "the last ack")
    assert aggregator.total() == raw.total(dumps) and consuming(aggregator)["set_aside"] == 0
    assert counter(aggregator, "dumps_repeated") == 0


def restore(daemon, backup, *flags):
    daemon.stop()
    shutil.rmtree(daemon.state)
    with tarfile.open(backup) as archive:
        archive.extractall(daemon.state)
    daemon.flags += flags
    return daemon.start()


def test_from_one_shard_to_two_through_a_backup(node, start_daemon, start_collector, start_aggregator, tmp_path):
    node.start()
    collector, whole = start_collector(), start_aggregator()
    collector.ctl("symbols", "add", shapes())
    send(collector, 1, 2, service="mail")
    send(collector, 10, 20, service="shop")
    wait_until_holding(whole, 4, build_ids=1)
    whole.restart()  # whose bookmark is then sure to be written
    whole.ctl("backup", "-o", tmp_path / "backup.tar")
    purge(node)
    send(collector, 4, service="mail")
    send(collector, 40, service="shop")

    for shard, service, total, other in [("1/2", "mail", 7, "shop"), ("2/2", "shop", 70, "mail")]:
        flags = ["--consume-from", node.url, "--shard", shard, "--snapshot-interval", "10ms"]
        part = restore(start_daemon(), tmp_path / "backup.tar", *flags)
        wait_until_holding(part, 5, build_ids=1)
        assert part.total("alloc_bytes", "--service", service) == total and counter(part, "dumps_repeated") == 0
        assert consuming(part)["missing_before"] is None
        wait_for_log(part, f'"snapshot written" service={service}')
        assert f"service={other}" not in part.log
        assert f"can be deleted there: {other}" in part.ctl("services").stderr
        assert f"{other} belongs to shard" in part.ctl("top", "--service", other).stderr
        part.ctl("delete", "--service", other, "--yes")
        assert f"{other} belongs to shard" in part.ctl("export", "--service", other, "-o", "-", status=1).stderr

    part.flags += ["--shard", "1/1"]
    del part.flags[2:4]
    part.restart()
    wait_until_holding(part, 4)
    assert consuming(part)["missing_before"]


def test_a_new_aggregator_says_when_the_stream_has_aged(node, start_collector, start_aggregator):
    node.start()
    collector = start_collector("--stream-age", "1s")
    send(collector, 1)
    wait_until(lambda: messages(node) == 0, "the profile to age out")
    aggregator = start_aggregator()
    wait_until_current(aggregator)
    assert "does not reach back far enough" in aggregator.log
    aggregator.restart()
    wait_until_current(aggregator)
    assert "may be missing" in aggregator.ctl("status").stdout and consuming(aggregator)["stream_age_ms"] == 1000
    assert aggregator.log.count("does not reach back") == 1


def test_a_running_aggregator_says_when_a_purge_overtakes_it(node, start_collector, start_aggregator):
    node.start()
    collector, stalled, keeping_up = start_collector(), start_aggregator(), start_aggregator()
    wait_until_current(stalled, keeping_up)
    count = 150  # more than the broker sends ahead
    with frozen(stalled):
        store(collector, small_dump(1) * count)
        wait_until_forwarded(collector)
        wait_until_holding(keeping_up, count)
        purge(node)
    send(collector, 2)
    wait_until(lambda: consuming(stalled)["missing_before"], "the loss to be noticed")
    assert "does not reach back far enough" in stalled.log and "may be missing" in stalled.ctl("status").stdout
    assert profiles(stalled) < count
    wait_until_holding(keeping_up, count + 1)
    keeping_up.stop()
    assert "does not reach back" not in keeping_up.log


def test_a_running_aggregator_says_what_aged_out_while_it_was_cut_off(node, start_daemon, start_collector):
    node.start()
    collector = start_collector()
    send(collector, 1)
    with Wire(node.port) as link:
        aggregator = start_daemon("--consume-from", f"nats://127.0.0.1:{link.port}")
        wait_until_holding(aggregator, 1)
        assert consuming(aggregator)["missing_before"] is None
        link.cut()
        send(collector, 2)
        brief = node.stream(PROFILES)["config"] | {"max_age": 10**8, "duplicate_window": 10**8}
        node.request(f"$JS.API.STREAM.UPDATE.{PROFILES}", json.dumps(brief).encode())
        wait_until(lambda: messages(node) == 0, "the profiles to age out")
        link.mend()
        wait_until(lambda: consuming(aggregator)["missing_before"], "the loss to be noticed")
    assert "does not reach back far enough" in aggregator.log and aggregator.total() == 1


def test_a_quiet_shard_misses_nothing_when_the_profiles_of_others_go(node, start_collector, start_aggregator):
    node.start()
    collector, aggregator = start_collector(), start_aggregator("--shard", "1/2")
    wait_until_current(aggregator)
    send(collector, 1, 2, service="shop")
    database = f"file:{aggregator.state}/store.db?mode=ro"
    query = "SELECT 1 FROM bookmark WHERE passed = 2"
    wait_until(lambda: sqlite3.connect(database, uri=True).execute(query).fetchall(), "a heartbeat")
    aggregator.stop()
    purge(node)
    send(collector, 4, service="mail")
    wait_until_holding(aggregator.start(), 1)
    assert consuming(aggregator)["missing_before"] is None


def test_a_broker_that_lost_its_messages_is_noticed_and_refilled(node, start_collector, start_aggregator):
    node.start()
    collector, aggregator = start_collector(), start_aggregator()
    collector.ctl("symbols", "add", shapes())
    send(collector, 1, 2)
    wait_until_holding(aggregator, 2, build_ids=1)
    aggregator.stop()
    send(collector, 4)
    node.kill()
    shutil.rmtree(node.folder / "jetstream")
    node.start()
    send(collector, 8, 16, 32)  # under sequence numbers that the aggregator has passed
    wait_until_holding(aggregator.start(), 5)
    assert "the stream has lost messages" in aggregator.log and aggregator.total() == 63 - 4

    collector.ctl("resend")
    for daemon in (aggregator, start_aggregator()):
        wait_until_holding(daemon, 6, build_ids=1)
        assert daemon.total() == 63


def test_an_empty_stream_is_never_asked_for_a_message(node, start_collector, start_aggregator):
    """That makes nats-server 2.9 panic if the stream is only just being created."""
    node.config = "trace: true"
    node.start()
    collector, aggregator = start_collector(), start_aggregator()
    send(collector, 1)
    wait_until_holding(aggregator, 1)
    aggregator.stop()
    node.kill()
    shutil.rmtree(node.folder / "jetstream")
    node.start()
    wait_until_holding(aggregator.start(), 1)
    collector.ctl("symbols", "add", shapes())
    wait_until_holding(aggregator, 1, build_ids=1)
    before_any_message, published, _ = (node.folder / "log").read_text(errors="replace").partition("PUB memprofd.")
    assert published and "STREAM.INFO" in before_any_message and "PUB $JS.API.STREAM.MSG.GET" not in before_any_message
    assert "the stream has lost messages" in aggregator.log


def test_what_is_sent_straight_to_an_aggregator_reaches_its_replica_and_no_other_fleet(node, start_aggregator):
    node.start()
    one, replica, other = start_aggregator(), start_aggregator(), start_aggregator("--stream-name", "other")
    one.ctl("symbols", "add", shapes())
    send(one, 5)
    send(other, 7)
    wait_until_holding(replica, 1, build_ids=1)
    wait_until_forwarded(replica)
    assert (one.total(), replica.total(), other.total()) == (5, 5, 7)
    assert (messages(node), messages(node, SYMBOLS), messages(node, "other-profiles")) == (1, 2, 1)


@pytest.mark.parametrize("shard, service", [("3/3", "maps"), ("16/16", "cart"), ("4/16", "mail")])
def test_the_owner_of_a_service_is_fixed(node, start_collector, start_aggregator, shard, service):
    node.start()
    collector = start_collector()
    for name in ("maps", "cart", "mail", "shop"):
        send(collector, 1, service=name)
    aggregator = start_aggregator("--shard", shard)
    wait_until_holding(aggregator, 1)
    answer = aggregator.json("services")
    assert [row["service"] for row in answer["services"]] == [service]
    assert len(answer["missing_shards"]) == int(shard.split("/")[1]) - 1


def test_replicas_on_a_lone_server_are_explained(node, start_collector):
    node.start()
    collector = start_collector("--stream-replicas", 3)
    store(collector, small_dump())
    wait_for_forwarding_problem(collector, "replicas > 1 not supported")


@pytest.mark.parametrize(
    "config, wrong, right",
    [
        ('authorization { user: fleet, password: "a b:c" }', b"fleet:no\n", b"\xef\xbb\xbffleet : a b:c \r\n\r\n"),
        ("authorization { token: sesame }", b"no", b"# the fleet's\n  sesame\n"),
    ],
    ids=["password", "token"],
)
def test_credentials_come_from_a_file(node, start_collector, start_aggregator, tmp_path, config, wrong, right):
    node.config = config
    node.start()
    (tmp_path / "secret").write_bytes(wrong)
    collector = start_collector("--upstream-credentials", tmp_path / "secret")
    store(collector, small_dump())
    wait_for_forwarding_problem(collector, "Authorization Violation")
    (tmp_path / "secret").write_bytes(right)
    wait_until_holding(start_aggregator("--upstream-credentials", tmp_path / "secret"), 1)


def test_credentials_with_old_mac_line_endings_are_named(tmp_path):
    (tmp_path / "secret").write_bytes(b"# the fleet's\rsesame\r")
    flags = ["--forward-to=nats://localhost", "--upstream-credentials", tmp_path / "secret"]
    assert "carriage return" in run(MEMPROFD, "--check-config", *flags, status=2).stderr


def test_the_permissions_in_the_manual_are_enough(node, start_collector, start_aggregator, tmp_path):
    rows = re.findall(r"^\| An? (collector|aggregator) \|(.*)\|(.*)\|$", (ROOT / "docs/cluster.md").read_text(), re.M)
    users = []
    for name, *columns in rows:
        publish, subscribe = (re.findall("`(.*?)`", column) for column in columns)
        users.append({"user": name, "password": "p", "permissions": {"publish": publish, "subscribe": subscribe}})
        (tmp_path / name).write_text(f"{name}:p")
    node.config = f"max_payload: 4096\nauthorization: {json.dumps({'users': users})}"
    node.start()
    collector = start_collector("--upstream-credentials", tmp_path / "collector")
    collector.ctl("symbols", "add", shapes())
    store(collector, noisy_dump(1, 500))
    wait_until_forwarded(collector)
    wait_until_holding(start_aggregator("--upstream-credentials", tmp_path / "aggregator"), 1, build_ids=1)
    assert "Violation" not in (node.folder / "log").read_text()


def test_a_creds_file(node, start_collector, start_aggregator, tmp_path):
    node.config, creds = make_operator(tmp_path)
    node.start()
    (tmp_path / "user.creds").write_text(creds)
    (tmp_path / "windows.creds").write_text(creds, "utf-8-sig", newline="\r\n")
    stranger, collector = start_collector(), start_collector("--upstream-credentials", tmp_path / "user.creds")
    store(stranger, small_dump(1))
    wait_for_forwarding_problem(stranger, "Authorization Violation")
    send(collector, 2)
    wait_until_holding(start_aggregator("--upstream-credentials", tmp_path / "windows.creds"), 1)


def test_tls_checks_both_ends(node, start_daemon, tmp_path):
    server, server_key = make_certificate(tmp_path / "server", "DNS:localhost")
    client, client_key = make_certificate(tmp_path / "client", "DNS:collector")
    node.config = (
        f'tls {{ cert_file: "{server}", key_file: "{server_key}", ca_file: "{client}", verify: true, timeout: 60 }}'
    )
    node.start()
    url, trust = f"tls://localhost:{node.port}", ["--upstream-ca", server]
    identity = ["--upstream-cert", client, "--upstream-key", client_key]
    for problem, flags in {
        "self-signed certificate": [url, *identity],
        "mismatch": [f"tls://127.0.0.1:{node.port}", *trust, *identity],
        "cannot connect": [url, *trust],
    }.items():
        refused = start_daemon("--forward-to", *flags)
        store(refused, small_dump(1))
        wait_for_forwarding_problem(refused, problem)
        refused.stop()
    send(start_daemon("--forward-to", url, *trust, *identity), 2)
    aggregator = start_daemon("--consume-from", url, *trust, *identity)
    wait_until_holding(aggregator, 1)
    assert aggregator.total() == 2


def test_tls_never_falls_back_to_plain_text(node, start_daemon):
    node.start()
    collector = start_daemon("--forward-to", f"tls://localhost:{node.port}")
    store(collector, small_dump())
    wait_for_forwarding_problem(collector, "Secure Connection not available")
    assert node.stream(PROFILES) is None


@pytest.mark.parametrize(
    "flags, message",
    [
        ("--consume-from=nats://localhost --forward-to=http://localhost", "leave forward-to out"),
        ("--forward-to=nats://localhost --upstream-ca=/dev/null", "needs https:// or tls://"),
        ("--forward-to=tls://localhost --upstream-ca=/dev/null", "upstream-ca: "),
        ("--forward-to=tls://localhost --upstream-cert=/dev/null", "go together"),
        ("--forward-to=nats://localhost --upstream-credentials=/dev/null", "no token or password"),
        ("--forward-to=nats://localhost/path", "not an address"),
    ],
)
def test_a_mistake_in_the_settings_is_named(flags, message):
    assert message in run(MEMPROFD, "--check-config", *flags.split(), status=2).stderr
