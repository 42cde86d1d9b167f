"""What clang does with a snapshot, and that `cold` says so beforehand."""

import math

import pytest
from harness import hints
from harness.hints import BRIEF, BUSY, BUSY_INLINED, BUSY_WRAPPED, IDLE, IDLE_INLINED, IDLE_LIBRARY, IDLE_MALLOC
from harness.hints import IDLE_WRAPPED, OUR_THRESHOLD
from harness.product import ctl, wait_until
from harness.programs import CLANGS

SAMPLED = "heap profile: 1: 8 [1: 8] @ heapprofile\n1: 8 [1: 8] @ 0x10\n\nMAPPED_LIBRARIES:\n0-20 r-xp 0 00:00 0\n"


def cold_in(given):
    return {size for size, hint in given.items() if hint == "cold"}


def current_snapshot(daemon):
    snapshot, expected = daemon.snapshots / "shop.memprof", daemon.export()
    wait_until(lambda: snapshot.exists() and snapshot.read_bytes() == expected, "a snapshot with symbols")
    return snapshot


def rows_by_size(answer):
    return {row["bytes"] // row["objects"]: row for row in answer["rows"]}


@pytest.mark.parametrize("clang", CLANGS)
def test_clang_takes_the_hints_from_a_scheduled_snapshot_that_cold_foretells(clang, start_daemon, tmp_path):
    daemon = start_daemon("--snapshot-interval", "1s")
    real = hints.profiled(clang)
    daemon.push(*real.binaries, real.dump)
    snapshot = current_snapshot(daemon)

    plain, thin = (hints.hints_given(clang, snapshot, tmp_path, thin) for thin in (False, True))
    assert cold_in(plain) == {IDLE, IDLE_INLINED, IDLE_LIBRARY}
    assert cold_in(thin) == cold_in(plain) | {IDLE_WRAPPED}
    if clang == 22:
        assert plain[BUSY] == plain[BUSY_INLINED] == thin[BUSY_WRAPPED] == "notcold"

    rows = rows_by_size(daemon.json("cold", *OUR_THRESHOLD, *(["--hot-hints"] if clang == 19 else [])))
    foretold = {size: row["class"] for size, row in rows.items() if row["delivery"] in ("direct", "inlining")}
    # clang 19 leaves a call that is not cold as it is.
    assert {size: hint for size, hint in foretold.items() if clang == 22 or hint != "notcold"} == plain
    assert {size for size, row in rows.items() if row["class"] == "cold" and row["delivery"] != "none"} == cold_in(thin)
    assert plain[BRIEF] == ("hot" if clang == 19 else "notcold")
    deliveries = [rows[size]["delivery"] for size in (IDLE, IDLE_INLINED, IDLE_WRAPPED, IDLE_MALLOC)]
    assert deliveries == ["direct", "inlining", "cloning", "none"]
    assert (rows[IDLE_MALLOC]["class"], rows[IDLE_MALLOC]["allocator"]) == ("cold", "malloc")


def test_clang_22_reads_version_4_with_all_fields_and_other_thresholds_agree(daemon, tmp_path):
    real = hints.profiled(22)
    daemon.push(*real.binaries, real.dump)
    daemon.ctl("export", "--memprof-version", 4, "--full-schema", "-o", tmp_path / "profile")
    theirs = ["-mllvm", "-memprof-lifetime-access-density-cold-threshold=500", "-mllvm", "-memprof-use-hot-hints"]
    given = hints.hints_given(22, tmp_path / "profile", tmp_path, False, *theirs)
    rows = rows_by_size(daemon.json("cold", *OUR_THRESHOLD, "--cold-density", 500, "--hot-hints"))
    assert {size: row["class"] for size, row in rows.items() if row["delivery"] == "direct"} == given
    assert (given[BUSY_WRAPPED], given[BRIEF]) == ("cold", "hot")


def test_cold_rounds_as_clang_does(daemon, tmp_path):
    """199,999,999 ms is 200,000,000 as a 32-bit float, and 199,999,991 is less."""
    real = hints.profiled(22)
    ours = ctl("merge", *real.binaries, real.dump, "--format", "yaml", "-o", "-").stdout.splitlines()
    lifetimes = {IDLE: 199_999_999, IDLE_LIBRARY: 199_999_991}
    for at, line in enumerate(ours):
        if "TotalSize:" in line and (lifetime := lifetimes.get(int(line.split()[-1]))):
            ours[at - 1] = line.split("TotalSize")[0] + "AllocCount: 200000"
            ours[at + 1] = line.split("TotalSize")[0] + f"TotalLifetime: {lifetime}"
    daemon.push("-", input="\n".join(ours))
    daemon.ctl("export", "-o", tmp_path / "profile")
    given = hints.hints_given(22, tmp_path / "profile", tmp_path)
    foretold = {row["bytes"]: row["class"] for row in daemon.json("cold", *OUR_THRESHOLD)["rows"]}
    assert [given[size] for size in lifetimes] == [foretold[size] for size in lifetimes] == ["cold", "notcold"]


def test_cold_tells_what_flipped_since_the_last_snapshot(start_daemon):
    daemon = start_daemon("--snapshot-interval", "1s", "--snapshot-where", "track!=canary")
    held, hurried = hints.profiled(22), hints.profiled(22, hold_ms=0)
    daemon.push(*held.binaries, held.dump)
    current_snapshot(daemon)
    daemon.push("--label", "track=canary", "-", input=hurried.dump.read_bytes() * 100, text=False)
    daemon.push("-", service="sampled", input=SAMPLED)
    before = daemon.json("cold", *OUR_THRESHOLD)
    assert before["has_snapshot"] and before["flipped"]["contexts"] == before["new"]["contexts"] == 0
    row = rows_by_size(before)[IDLE]
    assert (row["name"], row["line"], row["frames"][1]["function"]) == ("idle()", 6, "main")
    assert row["margin"] == pytest.approx(row["lifetime_ms"] / 1000) == row["lifetime_ratio"]

    assert not daemon.json("cold", *OUR_THRESHOLD, "--where", "track=~.*", "--flipped")["rows"]  # short runs yield
    after = daemon.json("cold", *OUR_THRESHOLD, "--where", "track=canary", "--flipped")
    assert set(rows_by_size(after)) == {IDLE, IDLE_WRAPPED, IDLE_INLINED, IDLE_MALLOC, IDLE_LIBRARY}
    assert {(row["previous_class"], row["class"]) for row in after["rows"]} == {("cold", "notcold")}
    assert after["flipped"] == {"contexts": 5, "bytes": 100 * before["classes"]["cold"]["bytes"]}


def test_cold_lists_filters_and_explains(daemon):
    assert "the store is empty" in daemon.ctl("cold").stderr
    real = hints.profiled(22)
    daemon.push(*real.binaries, real.dump)
    text = daemon.ctl("cold", *OUR_THRESHOLD, "--stacks").stdout
    assert all(words in text for words in ("needs ThinLTO", "none: malloc", "idle_in_library()", "main.cpp:"))
    assert daemon.json("cold")["classes"]["cold"]["contexts"] == 0
    answer = daemon.json("cold", *OUR_THRESHOLD, "--class", "cold", "--ignore", "library", "--limit", 2)
    assert (answer["row_count"], list(rows_by_size(answer))) == (4, [IDLE_MALLOC, IDLE_INLINED])
    rows = daemon.json("cold", *OUR_THRESHOLD, "--sort", "margin")["rows"]
    margins = [row["margin"] or math.inf for row in rows]  # the brief block may have lived for 0 ms
    assert margins == sorted(margins)
    for flag, value in (("--cold-lifetime", "1.5s"), ("--cold-density", "-1"), ("--class", "warm"), ("--class", "hot")):
        assert flag in daemon.ctl("cold", flag, value, status=2).stderr
