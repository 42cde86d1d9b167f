"""The listings, delete, and what every query says of a selection that is empty or wrong."""

import pytest

from harness import named, raw, wire
from harness.product import ctl
from harness.terminal import on_terminal

ASKING = ["top", "series", "leaks", "services", "labels", "processes", "profiles"]


@pytest.fixture
def fleet(daemon):
    named.push(daemon, {"main;f": 100}, "--process", "p1", "--time", "2024-05-01", "--label", "version=1")
    named.push(daemon, {"main;f": 200}, "--process", "p2", "--time", "2024-05-02", "--label", "version=2")
    named.push(daemon, {"main;f": 300}, "--process", "p2", "--time", "2024-05-03", "--label", "version=2")
    dump = raw.dump(raw.Site((0x1001, 0x2001), size=5000))
    daemon.push("--process", "b1", "--time", "2024-05-04", "-", service="batch", input=dump, text=False)
    return daemon


def test_listings(fleet):
    services = [(row["service"], row["profiles"], row["metric"]) for row in fleet.json("services")["services"]]
    assert services == [("batch", 1, "alloc_bytes"), ("shop", 3, "inuse_bytes")]
    values = [{"value": "1", "profiles": 1}, {"value": "2", "profiles": 2}]
    assert fleet.json("labels")["labels"] == [{"key": "version", "values": values}]
    processes = fleet.json("processes", "--service", "shop")["processes"]
    assert [(row["process"], row["profiles"], row["totals"]["inuse_bytes"]) for row in processes] == [
        ("p2", 2, 300),
        ("p1", 1, 100),
    ]
    (profile,) = fleet.json("profiles", "--until", "2024-05-02")["profiles"]
    assert (profile["time"], profile["labels"], profile["source"]) == (
        "2024-05-01T00:00:00Z",
        {"version": "1"},
        "pprof",
    )
    assert "and 3 more" in fleet.ctl("profiles", "--limit", 1).stdout
    for command, shown in [("services", "batch"), ("labels", "version"), ("processes", "version=2")]:
        assert shown in fleet.ctl(command).stdout


def test_without_a_service_all_are_summed_except_for_the_compiler(fleet):
    answer = fleet.json("top", "--metric", "alloc_bytes")
    assert (answer["total"], answer["selection"]["services"]) == (5400, ["batch", "shop"])
    fleet.push("-", service="cron", input=raw.dump(raw.Site((0x1001,))), text=False)
    assert "--service: batch, cron" in fleet.ctl("export", "-o", "-", status=2).stderr


@pytest.mark.parametrize("command", ASKING)
def test_an_empty_store_says_how_to_fill_it(daemon, command):
    result = daemon.ctl(command)
    assert result.stdout == "" and "memprofctl push" in result.stderr
    assert daemon.json(command)["selection"]["profiles"] == 0


def test_an_empty_selection_says_what_exists(fleet):
    for flags, said in [
        (["--service", "shpo"], "no profile matches --service shpo: the services are: batch, shop"),
        (["--service", "shop", "--where", "version=3"], "version is one of: 1, 2"),
        (["--where", "verison=1"], "none has the label verison, only: version"),
        (
            ["--service", "shop", "--since", "2025-01-01"],
            "shop has 3 profiles, from 2024-05-01T00:00:00Z to 2024-05-03",
        ),
        (["--service", "shop", "--process", "p3", "--profile", "last"], "the newest processes are: p2, p1"),
    ]:
        assert said in fleet.ctl("top", *flags).stderr
        assert said in fleet.ctl("export", "--format", "folded", "-o", "-", *flags, status=1).stderr


def test_a_metric_that_the_data_lacks(fleet):
    message = fleet.ctl("top", "--service", "batch", "--metric", "inuse_bytes", status=1).stderr
    assert "no inuse_bytes" in message and "agent" in message and "they have alloc_bytes" in message
    assert "only MemProf" in fleet.ctl("top", "--service", "shop", "--metric", "cold_bytes", status=1).stderr
    assert "no in-use values" in fleet.ctl("leaks", "--service", "batch").stderr


def test_a_process_that_has_exited_uses_nothing(daemon):
    with wire.Client(daemon.connect(), wire.hello()) as client:
        assert client.ask(wire.upload(named.profile({"main;f": 100}), process="p", exiting=True)).cause is None
    answer = daemon.json("top", "--metric", "inuse_bytes")
    assert answer["total"] == 0 and "have ended" in answer["warnings"][0]
    assert daemon.json("top", "--profile", "last")["total"] == 100
    assert "exited" in daemon.ctl("processes").stdout


def test_a_report_that_still_stands_is_not_picked_as_a_profile(fleet):
    flags = ["--service", "shop", "--since", "2024-05-03T00:01:00Z", "--until", "2024-05-03T00:02:00Z"]
    assert fleet.json("top", *flags)["total"] == 300
    assert "no single profile" in fleet.ctl("delete", "--yes", *flags, "--profile", "last", status=1).stderr


def test_a_bad_value_names_its_flag(fleet):
    bad = {"focus": "(", "ignore": "[", "hide": "*{", "where": "a=~(", "since": "noon", "until": "13/1", "limit": "-1"}
    for flag, value in (bad | {"metric": "heap", "by": "zone", "sort": "size", "profile": "previous"}).items():
        assert f"--{flag}" in fleet.ctl("top", f"--{flag}={value}", status=2).stderr
    assert "--focus" in fleet.ctl("export", "--focus", "f", "-o", "-", status=2).stderr


@pytest.mark.parametrize("command", [*ASKING, "diff", "delete"])
def test_help_has_an_example(command):
    assert f"memprofctl {command} --" in ctl(command, "--help").stdout


def test_delete_wants_a_selection_and_a_yes(fleet):
    assert "say what to delete" in fleet.ctl("delete", "--yes", status=2).stderr
    assert "--service is empty" in fleet.ctl("delete", "--yes", "--service", "", status=2).stderr
    assert "--yes" in fleet.ctl("delete", "--service", "shop", input="y\n", status=2).stderr
    assert "3 profiles" in fleet.ctl("delete", "--service", "shop", "--dry-run").stdout
    status, shown = on_terminal(fleet, "delete", "--service", "shop", typed="\n")
    assert status == 1 and "Delete 3 profiles" in shown and "nothing was deleted" in shown
    assert fleet.json("delete", "--yes", "--process", "nobody", "--profile", "last")["deleted"] == 0
    assert len(fleet.json("profiles")["profiles"]) == 4

    status, shown = on_terminal(fleet, "delete", "--service", "shop", "--profile", "last", typed="y\n")
    assert status == 0 and "Deleted 1 profile." in shown
    assert fleet.json("delete", "--where", "version=1", "--yes")["deleted"] == 1
    assert [row["time"][:10] for row in fleet.json("profiles")["profiles"]] == ["2024-05-04", "2024-05-02"]
