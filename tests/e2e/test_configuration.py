"""Flags, the configuration file and reloading."""

import re
import stat

import pytest
from harness import wire
from harness.operate import reload, request, status, store, wide_dump
from harness.product import MEMPROFD, ROOT, run

EXAMPLE = ROOT / "systemd" / "memprofd.conf"


def check(tmp_path, content, **options):
    (tmp_path / "conf").write_bytes(content)
    return run(MEMPROFD, "--config", tmp_path / "conf", "--check-config", **options)


def test_the_help_the_example_and_the_manual_name_the_same_settings():
    flags = set(re.findall(r"^  --([a-z-]+) [A-Z]", run(MEMPROFD, "--help").stdout, re.M))
    assert "socket" in flags
    assert set(re.findall(r"^#?([a-z-]+) = ", EXAMPLE.read_text(), re.M)) == flags
    assert set(re.findall(r"^\| `([a-z-]+)`", (ROOT / "docs" / "configuration.md").read_text(), re.M)) == flags


def test_the_example_is_valid_also_without_its_comment_signs(tmp_path):
    assert "valid" in check(tmp_path, EXAMPLE.read_bytes()).stdout
    uncommented = re.sub(
        rb"(?m)^#(?!tls-|token-|upstream-|peer-token|peer-ca|consume-from)(?=[a-z])", b"", EXAMPLE.read_bytes()
    )
    assert "valid" in check(tmp_path, uncommented).stdout


@pytest.mark.parametrize(
    "content",
    [
        b"\xef\xbb\xbfmax-dump-size = 1K\r\n\r\nlog-level = info\r\n",
        b"[memprofd]\nlog-level=info\n\t  max-dump-size\t=   1 KiB  ",
        b"; one\n# two\nmax-dump-size = 1024 # three\nlog-level = info ; four\n",
        b"max-dump-size = \"1K\"\nlog-level = 'info'\n",
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(start_daemon, tmp_path, content):
    (tmp_path / "conf").write_bytes(content)
    reply = request(start_daemon("--config", tmp_path / "conf"), wire.upload(wide_dump(10)))
    assert "max-dump-size" in reply.error.message and "1.00 KiB" in reply.error.message


@pytest.mark.parametrize(
    "content, message",
    [
        (b"\n# note\nretension = 90d\n", 'line 3: unknown key "retension"'),
        (b"retention = soon", "line 1: retention"),
        (b"State_Dir = /x", 'unknown key "State_Dir"; it is spelled state-dir'),
        (b"--retention=90d", "it is spelled retention"),
        (b"state-dir = ~/state", "line 1: state-dir: no shell expands the ~"),
        (b"socket = $HOME/sock", "line 1: socket: no shell expands the $"),
        (b"retention = 90", 'line 1: retention: "90" needs a unit'),
        (b"keep-detail = 1.5", "needs a unit"),
        (b"retention =", "line 1: retention: it needs a value"),
        (b"retention = 1d\n\nretention = 2d", "line 3: retention is set on line 1 already"),
        (b"workers = 1\nretention 90d\n", "line 2: expected KEY = VALUE"),
        (b"[http]\nlisten = :1", "line 2: listen is in [http]"),
        (b"snapshot-keep = 0", "at least 1"),
        (b"socket-mode = 999", "not a mode"),
        (b"snapshot-where = track", "line 1: snapshot-where"),
        (b"snapshot-hook = cp a b; rm c", "no shell runs it"),
        (b"snapshot-hook = echo $(id)", "no shell runs it"),
        (b"log-level = loud", "error, warning, info, debug"),
        (b"allow-read = @no-such-group", 'allow-read: there is no group "no-such-group"'),
        (b"socket = /" + b"x" * 200, "107 bytes"),
        (b"socket = " + b"x" * 10000, "line 1: it is longer"),
        (b"workers = 1\rretention = 1d\r", "carriage return"),
        ("retention = 1d\n".encode("utf-16"), "UTF-16"),
        ("retention =\u00a01d\n".encode(), "no-break space"),
        (b"\x1b[2J = 1", r'unknown key "\x1b[2J"'),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_mistake_in_the_file_is_named(tmp_path, content, message):
    assert message in check(tmp_path, content, status=2).stderr


@pytest.mark.parametrize(
    "flags, message",
    [
        (["--retension=1d"], "--retension"),
        (["--retention=x"], "--retention"),
        (["start"], '"start"'),
        (["--config=/none"], "/none"),
    ],
)
def test_a_mistake_in_a_flag_is_named(flags, message):
    assert message in run(MEMPROFD, "--check-config", *flags, status=2).stderr


@pytest.mark.threads
def test_sighup_applies_a_good_file_and_keeps_the_settings_after_a_bad_one(start_daemon, tmp_path):
    conf = tmp_path / "conf"
    conf.write_text("max-dump-size = 1K\nsocket-mode = 0604\nmax-series = 1\n")
    daemon = start_daemon("--config", conf, "--max-series", 2)
    assert stat.S_IMODE(daemon.socket.stat().st_mode) == 0o604

    conf.write_text("max-dump-size = 1M\nnonsense = 1\n")
    reload(daemon, "settings not reloaded")
    assert "line 2" in daemon.log and request(daemon, wire.upload(wide_dump(10))).cause == "LIMIT"

    conf.write_text("max-dump-size = 1M\nsocket-mode = 0600\nmax-series = 1\n")
    reload(daemon)
    store(daemon, wide_dump(10), service="one")
    store(daemon, wide_dump(10), service="two")
    assert status(daemon)["store"]["series"] == 2
    assert daemon.log.count("needs a restart") == 1 and "setting=socket-mode" in daemon.log
