"""Pyroscope's query service, from a real Connect client, against known values, memprofctl and pprof."""

import json
import re
import string
import subprocess
from dataclasses import replace

import pytest
import yaml
from harness import named, raw, showcase
from harness.connect import QUERIER, Refused, basic, connect_client, drawn_by_grafana, series
from harness.product import MEMPROFCTL, ROOT, Daemon, environment, run, wait_until
from harness.programs import build_memprof
from harness.web import LISTEN, Server

START = 1_767_225_600
IN_USE, ALLOCATED = "memory:inuse_space:bytes:space:bytes", "memory:alloc_space:bytes:space:bytes"
METRICS = {
    IN_USE: "inuse_bytes",
    "memory:inuse_objects:count:space:bytes": "inuse_objects",
    ALLOCATED: "alloc_bytes",
    "memory:alloc_objects:count:space:bytes": "alloc_objects",
    "memory:mapped_space:decbytes:space:bytes": "mapped_bytes",
    "memory:cold_space:decbytes:space:bytes": "cold_bytes",
}
JSON = {"Content-Type": "application/json"}


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    """For four minutes, shop's north grows from 1,500 to 4,500 bytes and reports once a minute, while its south holds
    4,000 and reports twice as often. The service api holds 70 bytes."""
    with Daemon(tmp_path_factory.mktemp("fleet"), *LISTEN) as daemon:

        def report(second, stacks, process, *labels, service="shop"):
            flags = ["--time", START + second, "--process", process, "--interval", "1m"]
            named.push(daemon, stacks, *flags, *(f"--label={label}" for label in labels), service=service)

        for minute in range(4):
            north = {"main;cache": 1000 * (minute + 1), "main;parse;token": 300, "main;parse": 200}
            report(60 * minute, north, "a", "zone=north", "version=1")
            report(60 * minute, {"serve": 70}, "c", service="api")
            for second in (0, 30):
                report(60 * minute + second, {"main;cache": 4000}, "b", "zone=south")
        yield Server(daemon)


@pytest.fixture(scope="module")
def client():
    with connect_client("ours", binary=True) as running:
        yield running


@pytest.fixture
def ask(fleet, client):
    return lambda method, **request: client.call(fleet.url, QUERIER + method, request)


def between(start, end):
    return {"start": str((START + start) * 1000), "end": str((START + end) * 1000)}


def select(start=0, end=240, selector='{service_name="shop"}', type_id=IN_USE):
    return {"profileTypeID": type_id, "labelSelector": selector, **between(start, end)}


def labels_of(message):
    return {pair["name"]: pair["value"] for pair in message["labels"]}


def chart(answer):
    """From each series' label values to its points, with their times in seconds after START."""
    return {
        tuple(labels_of(each).values()): [(int(at["timestamp"]) / 1000 - START, at["value"]) for at in each["points"]]
        for each in answer["series"]
    }


def binary_response(server, method, request):
    """As Profiles Drilldown downloads it."""
    text = " ".join(
        f"{name}: {json.dumps(value) if number < 2 else value}" for number, (name, value) in enumerate(request.items())
    )
    text = text.replace("profileTypeID", "profile_typeID").replace("labelSelector", "label_selector")
    encode = ["protoc", f"--encode=querier.v1.{method}Request", "proto/pyroscope_querier.proto"]
    body = run(*encode, input=text.encode(), text=False, cwd=ROOT).stdout
    return server.post(f"/{QUERIER}{method}", body, {"Content-Type": "application/proto"}).body


def leaves(profile):
    """A pprof profile's only value, by the function that allocates."""
    names = {each["id"]: profile["stringTable"][int(each["name"])] for each in profile["function"]}
    places = {each["id"]: names[each["line"][0]["functionId"]] for each in profile["location"]}
    return {places[each["locationId"][0]]: [int(value) for value in each["value"]] for each in profile["sample"]}


@pytest.mark.parametrize("schemas, binary", [("theirs", True), ("theirs", False), ("ours", False)])
def test_every_method_as_grafana_calls_it(fleet, schemas, binary):
    with connect_client(schemas, binary) as grafana:

        def ask(method, **request):
            return grafana.call(fleet.url, QUERIER + method, request, gzip=not binary)

        assert ask("ProfileTypes", start="1000", end="2000") == {"profileTypes": []}  # its health check
        types = ask("ProfileTypes", **between(0, 240))["profileTypes"]
        assert [each["ID"] for each in types] == list(METRICS)[:4]
        assert all(each["ID"].split(":") == list(each.values())[1:] for each in types)
        names = ask("LabelNames", matchers=[IN_USE + "{}"], **between(0, 240))["names"]
        assert [name for name in names if not name.startswith("__")] == ["service_name", "version", "zone"]
        assert ask("LabelValues", name="zone", matchers=["{}"], **between(0, 240))["names"] == ["north", "south"]
        sets = ask("Series", labelNames=["service_name", "__profile_type__"], **between(0, 240))["labelsSet"]
        assert sorted(tuple(labels_of(each).values()) for each in sets) == sorted(
            (type_id, service) for type_id in list(METRICS)[:4] for service in ("api", "shop")
        )
        assert ask("GetProfileStats") == {
            "dataIngested": True,
            "oldestProfileTime": str(START * 1000),
            "newestProfileTime": str((START + 210) * 1000),
        }
        assert chart(ask("SelectSeries", **select(), step=120)) == {(): [(120, 6000), (240, 8000)]}
        graph = ask("SelectMergeStacktraces", **select(), maxNodes="16384")["flamegraph"]
        assert (graph["names"][0], graph["total"], graph["maxSelf"]) == ("total", "7000", "6500")
        diff = ask("Diff", left=select(0, 60), right=select(180, 240))["flamegraph"]
        assert (diff["leftTicks"], diff["rightTicks"], diff["total"]) == ("5500", "8500", "14000")
        under_parse = {"callSite": [{"name": "main"}, {"name": "parse"}]}
        profile = ask("SelectMergeProfile", **select(), stackTraceSelector=under_parse)
        assert leaves(profile) == {"parse": [200], "token": [300]}
        profile = ask("SelectMergeStacktraces", **select(), format="PROFILE_FORMAT_PPROF")["pprof"]["profile"]
        assert leaves(profile) == {"cache": [6500], "parse": [200], "token": [300]}


@pytest.mark.parametrize("start, end", [(0, 240), (45, 200), (70, 80), (100, 101)])
def test_in_use_values_are_right_for_any_range_and_step(ask, start, end):
    def mean(first, last):
        return pytest.approx(sum(5500 + 1000 * (second // 60) for second in range(first, last)) / (last - first), abs=2)

    assert int(ask("SelectMergeStacktraces", **select(start, end))["flamegraph"]["total"]) == mean(start, end)
    for step in (1, 7, 15, 60, 3600):
        edges = [start, *(second for second in range(start + 1, end) if (START + second) % step == 0), end]
        expected = [(last, mean(first, last)) for first, last in zip(edges, edges[1:])]
        assert chart(ask("SelectSeries", **select(start, end), step=step)) == {(): expected}
    assert ask("LabelValues", name="zone", **between(start, end))["names"] == ["north", "south"]


def test_series_are_grouped_limited_and_narrowed(ask):
    def grouped(*names, **more):
        return chart(ask("SelectSeries", **select(selector="{}"), step=240, groupBy=names, **more))

    assert grouped("service_name") == {("api",): [(240, 70)], ("shop",): [(240, 7000)]}
    assert grouped("zone", "__type__", "version") == {
        ("inuse_space",): [(240, 70)],
        ("north", "inuse_space", "1"): [(240, 3000)],
        ("south", "inuse_space"): [(240, 4000)],
    }
    assert grouped("zone", limit="1") == {("south",): [(240, 4000)]}
    assert grouped("service_name", "zone", stackTraceSelector={"callSite": [{"name": "main"}, {"name": "cache"}]}) == {
        ("api",): [(240, 0)],
        ("shop", "north"): [(240, 2500)],
        ("shop", "south"): [(240, 4000)],
    }
    allocated = ask("SelectSeries", **select(type_id=ALLOCATED), step=120)
    assert chart(allocated) == {(): [(120, 4000 + 2500), (240, 2000)]}


def test_selectors(ask):
    for selector, total in {
        "": 7070,
        '{zone!="north",}': 4070,
        "{service_name=~'sh.*', zone!~`s.*`}": 3000,
        '{zone=""}': 70,
        '{"service_name"="api", __profile_type__="' + IN_USE + '"}': 70,
        '{__type__="alloc_space"}': 0,
        '{zone=" north"}': 0,
    }.items():
        assert ask("SelectMergeStacktraces", **select(selector=selector))["flamegraph"]["total"] == str(total), selector
    either = ['{version="1"}', '{service_name="api"}', '{zone="south", __name__="process_cpu"}']
    sets = ask("Series", matchers=either, labelNames=["zone", "service_name"])["labelsSet"]
    assert [labels_of(each) for each in sets] == [{"service_name": "shop", "zone": "north"}, {"service_name": "api"}]


def test_what_is_not_there_is_empty(ask):
    for request in (select(selector='{service_name="absent"}'), select(type_id=list(METRICS)[4]), select(-900, -600)):
        assert ask("SelectSeries", **request, step=60) == {"series": []}
        assert ask("SelectMergeStacktraces", **request)["flamegraph"]["levels"] == [{"values": ["0"] * 4}]
        assert ask("SelectMergeProfile", **request)["sample"] == []
    diff = ask("Diff", left=select(), right=select(selector='{zone="absent"}'))["flamegraph"]
    assert (diff["leftTicks"], diff["rightTicks"]) == ("7000", "0")


def test_grafana_draws_the_flame_graphs(ask):
    north = select(0, 180, '{zone="north"}')
    boxes = [("total (2500)", 0, 0, 1000), ("main (2500)", 1, 0, 1000), ("cache (2000)", 2, 0, 800)]
    graph = ask("SelectMergeStacktraces", **north)["flamegraph"]
    assert drawn_by_grafana(graph) == boxes + [("parse (500)", 2, 800, 200), ("token (300)", 3, 800, 120)]
    graph = ask("SelectMergeStacktraces", **north, maxNodes="3")["flamegraph"]
    assert drawn_by_grafana(graph) == boxes + [("other (500)", 2, 800, 200)]

    # The left side takes nothing from the right one's labels and range.
    diff = ask("Diff", left=select(0, 60, "{}"), right=select(180, 240, '{version="1"}'))["flamegraph"]
    assert [(text, depth) for text, depth, _, _ in drawn_by_grafana(diff) if text] == [
        ("total (10070)", 0),
        ("main (10000)", 1),
        ("cache (9000)", 2),
        ("parse (1000)", 2),
        ("token (600)", 3),
    ]
    assert [int(value) for value in diff["levels"][1]["values"][7:13]] == [0, 70, 70, 0, 0, 0]


def test_real_programs_totals_agree_with_top_and_pprof_and_fill_the_dashboard(start_daemon, client, tmp_path):
    server = Server(start_daemon(*LISTEN))
    ((sites, segments),) = raw.read(showcase.idle_dump().read_bytes())
    (tmp_path / "aged").write_bytes(raw.write([replace(site, lifetime=300_000) for site in sites], segments))
    server.daemon.push("--binary", build_memprof(showcase.IDLE_SOURCE), tmp_path / "aged", service="tables")
    maps = "import mmap, sys; kept = mmap.mmap(-1, 64 << 20, mmap.MAP_PRIVATE), bytes(9 << 20); sys.stdin.read()"
    flags = ["--socket", server.daemon.socket, "run", "--service", "python", "--interval", "100ms"]
    with subprocess.Popen(
        [MEMPROFCTL, *flags, "--", "/usr/bin/python3", "-c", maps], stdin=subprocess.PIPE, env=environment()
    ):
        wait_until(lambda: server.daemon.json("top", "--service", "python").get("total", 0) > 9 << 20)
    wait_until(lambda: server.daemon.json("processes", "--service", "python")["processes"][0]["exited"])
    end = int(client.call(server.url, QUERIER + "GetProfileStats", {})["newestProfileTime"]) // 1000 + 1
    span = {"start": str((end - 3600) * 1000), "end": str(end * 1000)}

    for type_id, metric in METRICS.items():
        service = "tables" if metric == "cold_bytes" else "python"
        request = {"profileTypeID": type_id, "labelSelector": f'{{service_name="{service}"}}', **span}
        flags = ["--service", service, "--metric", metric, "--since", end - 3600, "--until", end]
        total = server.daemon.json("top", *flags)["total"]
        graph = client.call(server.url, QUERIER + "SelectMergeStacktraces", request | {"maxNodes": "20"})["flamegraph"]
        assert 0 < total == int(graph["total"]) == sum(int(n) for row in graph["levels"] for n in row["values"][2::4])
        (tmp_path / "profile").write_bytes(binary_response(server, "SelectMergeProfile", request))
        listed = run("go", "tool", "pprof", "-top", "-unit=B", "-symbolize=none", tmp_path / "profile").stdout
        assert int(re.search(r"of (\d+)\w* total", listed)[1]) == total
        (chart,) = client.call(server.url, QUERIER + "SelectSeries", request | {"step": 10**10})["series"]
        assert [point["value"] for point in chart["points"]] == [pytest.approx(total, rel=0.001, abs=20)]

    dashboard = json.loads((ROOT / "docs/grafana/dashboard.json").read_text())
    (source,) = yaml.safe_load((ROOT / "docs/grafana/datasource.yaml").read_text())["datasources"]
    chooser, services, _ = dashboard["templating"]["list"]
    assert (chooser["query"], chooser["current"]["value"]) == (source["type"], source["uid"])
    request = {"name": services["query"]["labelName"], "matchers": [services["query"]["profileTypeId"] + "{}"]}
    offered = client.call(server.url, QUERIER + "LabelValues", request)["names"]
    assert offered == ["python", "tables"]
    for panel in dashboard["panels"]:
        filled = string.Template(json.dumps(panel["targets"]))
        (target,) = json.loads(filled.substitute(service=offered[panel["title"] == "Cold"], by="service_name"))
        request = {"profileTypeID": target["profileTypeId"], "labelSelector": target["labelSelector"], **span}
        if target["queryType"] == "metrics":
            request |= {"groupBy": target["groupBy"], "limit": target.get("limit", 0), "step": 60}
            assert client.call(server.url, QUERIER + "SelectSeries", request)["series"], panel["title"]
        else:
            assert drawn_by_grafana(client.call(server.url, QUERIER + "SelectMergeStacktraces", request)["flamegraph"])


def test_tokens_and_tenants(start_daemon, client, tmp_path):
    (tmp_path / "tokens").write_text("sender send\nreader read\n")
    server = Server(start_daemon(*LISTEN, "--token-file", tmp_path / "tokens"))
    for size, tenant in enumerate([{}, {"X-Scope-OrgID": "red"}, {"X-Scope-OrgID": "blue"}]):
        profile = named.profile({"main": 1 << size}, time_ms=START * 1000)
        client.push(server.url, series(profile), headers=basic("", "sender") | tenant)

    def ask(method, request, headers):
        return client.call(server.url, QUERIER + method, request, headers)

    for tenant, total in {"anonymous": "1", "red": "2", "red|blue": "6", "green": "0"}.items():
        headers = basic("grafana", "reader") | {"X-Scope-OrgID": tenant}
        diff = ask("Diff", {"left": select(0, 60), "right": select(0, 30)}, headers)["flamegraph"]
        assert diff["leftTicks"] == diff["rightTicks"] == total
        assert ask("LabelValues", {"name": "service_name"}, headers)["names"] == ["shop"] * (total != "0")
    for headers, refusal in [({}, "Unauthenticated"), (basic("", "sender"), 'PermissionDenied.*right "read"')]:
        with pytest.raises(Refused, match=refusal):
            ask("ProfileTypes", {}, headers)


def test_bad_requests_get_connects_errors_with_the_cause(fleet):
    for method, request, cause in [
        ("SelectSeries", select(type_id="process_cpu:cpu"), '"process_cpu:cpu" is none of ' + IN_USE),
        ("SelectSeries", select(selector="{zone=north}"), "expected a value in quotes at byte 6"),
        ("SelectSeries", select(selector='{zone=~"("}'), "parenthesis"),
        ("SelectSeries", select(selector="{" + 'a="b",' * 101 + "}"), "more than 100 matches"),
        ("SelectSeries", select(60, 0), "in that order"),
        ("SelectSeries", select() | {"step": -1}, "step: -1 is not"),
        ("SelectSeries", select() | {"step": "NaN"}, "is not a number of seconds"),
        ("SelectSeries", select() | {"step": 0.001}, "more than 10000 steps"),
        ("SelectSeries", select() | {"groupBy": ["a,b"]}, "has a comma"),
        ("SelectSeries", select(type_id=ALLOCATED) | {"aggregation": 1}, "has no average"),
        ("SelectMergeStacktraces", select() | {"spanSelector": ["00"]}, "profile, trace or span"),
        ("SelectMergeStacktraces", select() | {"format": 3}, "only a flame graph and pprof"),
        ("SelectMergeProfile", select() | {"start": "yesterday"}, "start: expected a whole number"),
        ("Diff", {"left": select()}, "both left and right"),
        ("Diff", {"left": select(type_id=ALLOCATED), "right": select()}, "the same profile type"),
        ("Diff", dict.fromkeys(["left", "right"], select(type_id=list(METRICS)[4])), "have no mapped_bytes"),
        ("LabelValues", {}, "name: say whose"),
        ("LabelNames", {"matchers": ["{}"] * 33}, "at most 32 matchers"),
        ("LabelNames", {"matchers": [" " * (1 << 20)]}, "larger than 1.00 MiB"),
    ]:
        response = fleet.post(f"/{QUERIER}{method}", json.dumps(request), JSON)
        assert (response.status, response.json["code"]) == (400, "invalid_argument"), cause
        assert cause in response.json["message"]
    response = fleet.post(f"/{QUERIER}SelectHeatmap", b"{}", JSON)
    assert (response.status, response.json["code"]) == (501, "unimplemented") and "Diff" in response.json["message"]


def test_clients_that_hang_up_leave_nothing_behind(fleet, ask):
    body = json.dumps({"matchers": ["{}"] * 32}).encode()
    for _ in range(50):
        headers = ("Content-Type: application/json", f"Content-Length: {len(body)}")
        with fleet.start_post(f"/{QUERIER}Series", *headers) as connection:
            connection.sendall(body)
    assert ask("LabelValues", name="version")["names"] == ["1"]
