"""series, diff and leaks."""

import itertools
import time

import pytest

from harness import named, raw, wire
from harness.operate import client, store
from harness.product import wait_until
from harness.programs import build_memprof, run_memprof

HOUR = 3600
START = 480000 * HOUR


def report(daemon, process, seconds, stacks, *labels):
    flags = [word for label in labels for word in ("--label", label)]
    named.push(daemon, stacks, "--process", process, "--time", START + seconds, *flags)


def allocate(daemon, process, seconds, size, *flags):
    dump = raw.dump(raw.Site((0x1001, 0x2001), size=size))
    daemon.push("--process", process, "--time", START + seconds, *flags, "-", input=dump, text=False)


def changes(daemon, *flags):
    return [(row["name"], row["change"]) for row in daemon.json("diff", *flags)["rows"] if row["change"]]


def points(answer):
    return {
        series["group"]: [(point["time_ms"] // 1000 - START, point["value"]) for point in series["points"]]
        for series in answer["series"]
    }


def test_series_sums_allocations_by_step_and_label(daemon):
    for process, seconds, size, zone in [(1, 10, 100, "a"), (2, 20, 20, "b"), (3, 2 * HOUR, 3, "a")]:
        allocate(daemon, process, seconds, size, "--label", f"zone={zone}")
    assert points(daemon.json("series", "--step", "1h")) == {"": [(0, 120), (2 * HOUR, 3)]}
    by_zone = {"a": [(0, 100), (2 * HOUR, 3)], "b": [(0, 20)]}
    assert points(daemon.json("series", "--step", "1h", "--by", "zone")) == by_zone
    assert points(daemon.json("series", "--step", "1h", "--by", "zone", "--focus", "0x")) == by_zone
    assert "█" in daemon.ctl("series").stdout
    assert "█ ▁" in daemon.ctl("series", "--step", "1h", "--by", "zone").stdout
    assert "120 B" in daemon.ctl("series", "--step", "1h", "--points").stdout
    assert "no selected profile has the label zoen" in daemon.ctl("series", "--by", "zoen").stderr
    assert "--step" in daemon.ctl("series", "--step", "10ms", status=2).stderr


def test_series_adds_memory_in_use_over_processes_only(daemon):
    for seconds in (0, 30, 60, 90):
        report(daemon, "often", seconds, {"main;f": 100})
    report(daemon, "seldom", 0, {"main;g": 20})
    assert points(daemon.json("series", "--step", "1m")) == {"": [(0, 120), (60, 120)]}
    assert points(daemon.json("series", "--step", "1m", "--ignore", "^f$")) == {"": [(0, 20), (60, 20)]}
    (service,) = daemon.json("services")["services"]
    assert set(service["trend"]["values"]) == {120}


def test_services_and_top_agree_on_the_memory_in_use(daemon):
    def in_use(*flags):
        (service,) = daemon.json("services", *flags)["services"]
        assert service["inuse_bytes"] == daemon.json("top", "--metric", "inuse_bytes", *flags)["total"]
        return service["inuse_bytes"]

    for seconds, size in [(0, 100), (HOUR, 100), (HOUR + 30, 700)]:
        report(daemon, "one", seconds, {"main;f": size})
    assert in_use() == 700 and in_use("--since", START + HOUR, "--until", START + HOUR + 60) == 400
    assert " 700 B " in daemon.ctl("services").stdout
    last = {"process": "one", "time_ms": (START + HOUR + 40) * 1000, "exiting": True}
    store(daemon, named.profile({"main;f": 900}), **last)
    assert in_use() == 0


def test_a_range_between_two_reports_is_empty_except_for_memory_in_use(daemon):
    report(daemon, "one", 0, {"main;f": 100})
    between = ("--since", START + 10, "--until", START + 20)
    assert daemon.json("top", *between)["total"] == 100
    for command in ("top", "series"):
        assert "no profile matches" in daemon.ctl(command, *between, "--metric", "alloc_bytes").stderr
    for flags in ((), ("--format", "folded", "--metric", "alloc_bytes")):
        assert "no profile matches" in daemon.ctl("export", *between, *flags, "-o", "-", status=1).stderr


def test_a_process_with_a_short_interval_has_five_seconds_for_its_next_report(daemon):
    store(daemon, named.profile({"main;f": 100}), process="one", time_ms=START * 1000, interval_ms=20)
    states = [daemon.json("processes", "--until", START + seconds)["processes"][0]["state"] for seconds in (5, 6)]
    assert states == ["running", "vanished"]


def test_diff_matches_two_builds_by_name(daemon, tmp_path):
    for version, clang, args in [(1, 19, []), (2, 22, ["twice"])]:
        program = build_memprof("ledger.cpp", clang=clang)
        daemon.push("--label", f"version={version}", "--binary", program, run_memprof(program, tmp_path, *args))
    flags = ["--where", "version=2", "--base-where", "version=1", "--focus", "ledger::"]
    assert changes(daemon, *flags) == [("ledger::with_new()", 1000000)]
    assert "+977 KiB" in daemon.ctl("diff", *flags).stdout
    assert "ledger::with_new()" in daemon.ctl("diff", *flags, "--by", "stack").stdout


@pytest.fixture
def releases(daemon):
    report(daemon, "old", 0, {"main;cache": 1000, "main;log": 500, "main;gone": 30}, "version=1", "zone=a")
    report(daemon, "far", 0, {"main;cache": 99999}, "version=1", "zone=b")
    report(daemon, "crashed", HOUR, {"main;cache": 5}, "version=2", "zone=a")
    for process in ("new-1", "new-2"):
        report(daemon, process, 9 * HOUR, {"main;cache": 1783, "main;log": 50, "main;new": 3}, "version=2", "zone=a")
    return ["--where", "zone=a", "--where", "version=2", "--base-where", "version=1"]


def test_diff_keeps_the_other_labels_and_sorts_by_size(daemon, releases):
    assert changes(daemon, *releases) == [("cache", 2566), ("log", -400), ("gone", -30), ("new", 6)]
    assert changes(daemon, *releases, "--per", "process") == [("cache", 783), ("log", -450), ("gone", -30), ("new", 3)]
    assert changes(daemon, *releases, "--by", "label:zone") == [("a", 2142)]


@pytest.mark.parametrize("allowed, status", [("19.9%", 1), ("20%", 0), ("305", 1), ("306 B", 0), ("1KiB", 0), ("x", 2)])
def test_fail_above(daemon, releases, allowed, status):
    result = daemon.ctl("diff", *releases, "--per", "process", "--fail-above", allowed, status=status)
    assert ("--fail-above" in result.stderr) == (status != 0)


def test_diff_refuses_what_it_cannot_compare(daemon, releases):
    assert "--base-where" in daemon.ctl("diff", status=2).stderr
    mistyped = daemon.ctl("diff", "--base-where", "version=3", "--fail-above", "5%", status=1).stderr
    assert "the base" in mistyped and "version is one of: 1, 2" in mistyped
    assert "--base-since" in daemon.ctl("diff", "--base-since", "soon", status=2).stderr
    assert "--per hour" in daemon.ctl("diff", *releases, "--per", "hour", status=2).stderr


def test_the_base_range_ends_where_the_main_one_starts(daemon):
    for hour in range(5):
        allocate(daemon, hour, hour * HOUR, 1000 if hour < 4 else 1500)
    flags = ["--since", START + 4 * HOUR, "--until", START + 5 * HOUR, "--base-since", START]
    assert daemon.json("diff", *flags)["change"] == -2500
    assert daemon.json("diff", *flags, "--per", "hour")["change"] == 500
    assert daemon.json("diff", *flags, "--base-own-time")["base_total"] == 5500


def test_a_last_profile_is_compared_with_earlier_ones_of_its_process(daemon):
    for minute, size in enumerate([10, 200, 3000, 40000]):
        report(daemon, "other", minute * 60 - 1, {"main;g": 7})
        report(daemon, "killed", minute * 60, {"main;f": size})
    assert daemon.json("top", "--process", "other", "--profile", "last")["total"] == 7
    assert changes(daemon, "--profile", "last") == [("f", 37000)]
    assert changes(daemon, "--profile", "last", "--base-profile", "first") == [("f", 39990)]
    assert changes(daemon, "--process", "killed", "--profile", "last~1", "--base-profile", "previous") == [("f", 2800)]
    newest, other = daemon.json("profiles", "--limit", 2)["profiles"]
    assert changes(daemon, "--profile", newest["id"], "--base-profile", other["id"]) == [("f", 40000), ("g", -7)]
    assert "first of its process" in daemon.ctl("diff", "--profile", "first", status=1).stderr
    assert "only 8 profiles" in daemon.ctl("top", "--profile", "last~8", status=1).stderr


def test_leaks_are_told_from_caches_and_sawteeth(daemon):
    for minute in range(16):
        stacks = {"main;leak": 1000 * minute, "main;cache": 90000 * min(minute, 6), "main;saw": 70000 * (minute % 4)}
        report(daemon, "web-1", minute * 60, stacks | {"main;flat": 10**9, "main;drip": 10 + minute})
    for minute in range(8):
        report(daemon, "web-2", minute * 60, {"main;leak": 100 + 50 * minute})
        report(daemon, f"short-{minute}", minute * 60, {"main;restarts": 10**minute})
    answer = daemon.json("leaks")
    found = [(row["name"], row["growth_bytes"], row["bytes"], row["processes"]) for row in answer["rows"]]
    assert found == [("leak", 15350, 15450, 2), ("drip", 15, 25, 1)]
    assert (answer["rows"][0]["process"], answer["rows"][0]["bytes_per_hour"]) == ("web-1", pytest.approx(63000))
    assert answer["processes_examined"] == 2
    assert "2 stacks grow steadily, in 2 of 2 processes" in daemon.ctl("leaks").stdout
    assert "No stack grows" in daemon.ctl("leaks", "--focus", "cache").stdout
    assert "newest 1 of 10" in daemon.ctl("leaks", "--max-processes", 1).stderr
    assert "8 in-use reports" in daemon.ctl("leaks", "--process", "short-1").stderr


def live(daemon, process, minutes, stacks_at, **envelope):
    """A report for each of the minutes, from a process that started a minute before the first."""
    envelope |= {"process": process, "interval_ms": 60_000, "started_ms": (START + 60 * (minutes[0] - 1)) * 1000}
    exits = envelope.pop("exits", False)
    uploads = [
        wire.upload(
            named.profile(stacks_at(minute)),
            time_ms=(START + 60 * minute) * 1000,
            exiting=exits and minute == minutes[-1],
            **envelope,
        )
        for minute in minutes
    ]
    with client(daemon, *uploads) as connection:
        assert all(connection.reply().error is None for _ in uploads)


def test_one_old_leaker_among_fifty_is_found_with_its_start_and_the_time_that_is_left(daemon):
    memory = [{"kind": "RESIDENT", "bytes": 400 * 10**6}, {"kind": "LIMIT", "bytes": 1000 * 10**6}]
    live(daemon, "old", range(100), lambda minute: {"main;f": 10**7 + 10**6 * max(minute - 60, 0)}, memory=memory)
    for process in range(49):
        live(daemon, f"new-{process}", range(92, 101), lambda minute: {"main;f": 10**7})
    answer = daemon.json("leaks", "--until", START + 100 * 60 + 1)
    assert (answer["processes_examined"], answer["processes_leaking"]) == (50, 1)
    ((leaker,),) = (row["leakers"] for row in answer["rows"])
    assert (leaker["process"], leaker["since"]) == ("old", "2024-10-04T01:00:00Z")
    assert (leaker["bytes_per_hour"], leaker["hours_to_limit"]) == pytest.approx((60 * 10**6, 10))
    assert daemon.json("leaks")["rows"][0]["hours_to_limit"] is None, "it has long been silent"


def test_a_cache_that_is_still_filling_is_known_from_an_older_process(daemon):
    live(daemon, "young", range(80, 100), lambda minute: {"main;cache": 10**6 * (minute - 79)})
    assert daemon.json("leaks")["row_count"] == 1
    live(daemon, "old", range(100), lambda minute: {"main;cache": 10**6 * min(minute + 1, 30)})
    assert daemon.json("leaks")["row_count"] == 0


def test_a_version_that_was_rolled_out_is_taken_at_full_strength_and_at_a_like_age(daemon):
    pids = itertools.count()

    def version(number, first, last, size_at_age, **more):
        labels = [{"key": "version", "value": str(number)}]
        name = f"web/{next(pids)}"
        live(
            daemon,
            name,
            range(first, last + 1),
            lambda now: {"main;f": size_at_age(now - first)},
            labels=labels,
            **more,
        )

    for last in (50, 53, 56):
        version(1, 0, last, lambda age: 1000 + age, exits=True)
        version(2, 57, 70, lambda age: 2000 + age)
    version(3, 10, 10, lambda age: 3000, exits=True)
    flags = ("diff", "--where", "version=2", "--base-where", "version=1")
    answer = daemon.json(*flags)
    assert (answer["total"], answer["base_total"]) == (3 * 2013, 3 * 1013)
    assert answer["base"]["age_ms"] == answer["selection"]["age_ms"] == 14 * 60_000
    assert "like age" in answer["warnings"][0]
    empty = daemon.ctl("diff", "--where", "version=2", "--base-where", "version=3", "--metric", "inuse_bytes", status=1)
    assert "the base" in empty.stderr and "--base-profile last" in empty.stderr


def test_a_version_that_ran_for_longer_than_keep_detail_is_compared_as_any_other(start_daemon):
    daemon = start_daemon("--keep-detail", "1d")
    now = (int(time.time()) - START) // 60
    for version, size, minutes in ((0, 10, [0, 1]), (1, 1000, [0, now - 31, now - 30]), (2, 1500, [now - 9, now - 8])):
        for process in range(2 + (version == 1)):
            flags = {"labels": [{"key": "version", "value": str(version)}], "exits": version < 2}
            live(daemon, f"v{version}/{process}", minutes, lambda _: {"main;f": size}, **flags)
    wait_until(lambda: not daemon.json("processes", "--until", START + HOUR)["processes"], "the hour to be summed")
    flags = ("diff", "--where", "version=2", "--base-where")
    answer = daemon.json(*flags, "version=1")
    assert (answer["total"], answer["base_total"], answer["base"]["coarse"]) == (3000, 3000, True)
    assert daemon.json(*flags, "version=1", "--per", "process")["change"] == 500
    assert "--base-since" in daemon.ctl(*flags, "version=0", status=1).stderr


def test_an_answer_past_keep_detail_covers_whole_hours_and_says_so(daemon):
    for process in range(6):
        allocate(daemon, process, process * 60, 100)
    first_two = ("top", "--since", START, "--until", START + 120)
    answer = daemon.json(*first_two)
    assert (answer["total"], answer["selection"]["coarse"]) == (200, False)

    daemon.flags = ["--keep-detail", "1d"]
    daemon.restart()
    wait_until(lambda: daemon.json(*first_two)["selection"]["coarse"], "the hour to be summed")
    assert daemon.json(*first_two)["total"] == 600
    assert "whole hours" in daemon.ctl(*first_two).stderr
    allocate(daemon, 0, 0, 100)
    assert daemon.json("top")["total"] == 600, "a repeat is still known"
