"""The query behind the flame graph."""

import random
from collections import Counter
from urllib.parse import urlencode

import pytest
from harness import raw
from harness.web import LISTEN, Server


def random_dump(seed, stacks):
    numbers = random.Random(seed)
    places = range(0x1000, 0x1060, 16)
    distinct = {tuple(numbers.choices(places, k=numbers.randint(1, 9))) for _ in range(stacks)}
    return raw.dump(*(raw.Site(pcs, size=int(numbers.paretovariate(0.8))) for pcs in sorted(distinct)))


@pytest.fixture
def server(start_daemon):
    server = Server(start_daemon(*LISTEN))
    for side in (1, 2):
        server.post(f"/api/v1/upload/dumps?service=shop&label=side={side}", random_dump(side, 6000))
    return server


def flame(server, **params):
    """The answer, and its nodes by their paths of names."""
    answer = server.get("/api/v1/flame?" + urlencode({name.replace("_", "-"): v for name, v in params.items()})).json
    paths = [()]
    for node in answer["nodes"][1:]:
        paths.append(paths[node["parent"]] + (answer["frames"][node["frame"]]["function"],))
    assert len(set(paths)) == len(paths)
    return answer, dict(zip(paths, answer["nodes"]))


def model(daemon, side, inverted=False):
    """The total and the own value of every path, from the folded export."""
    totals, own = Counter(), Counter()
    for stack, value in daemon.folded("--where", f"side={side}").items():
        names = tuple(stack.split(";"))[:: -1 if inverted else 1]
        own[names] += value
        totals.update({names[:depth]: value for depth in range(len(names) + 1)})
    return totals, own


@pytest.mark.parametrize("inverted, depth", [(False, 2), (True, 3), (False, 4)])
def test_trimming_and_zooming_keep_every_total(server, inverted, depth):
    totals, own = model(server.daemon, 1, inverted)
    _, nodes = flame(server, where="side=1", inverted=int(inverted), min_share=0.001)
    assert set(nodes) == {path for path, total in totals.items() if total >= 0.001 * totals[()]} != set(totals)
    assert all((node["value"], node["self"]) == (totals[path], own[path]) for path, node in nodes.items())

    top = min((path for path in nodes if len(path) == depth), key=totals.get)
    answer, nodes = flame(server, where="side=1", inverted=int(inverted), min_share=0.001, zoom=nodes[top]["id"])
    below = {path for path, total in totals.items() if path[:depth] == top and total >= 0.001 * totals[top]}
    assert set(nodes) == {top[:end] for end in range(depth)} | below and list(nodes)[answer["zoom"]] == top
    assert all(node["value"] == totals[path] for path, node in nodes.items())


def test_a_comparison_holds_both_sides_and_stays_within_its_limit(server):
    (base, _), (compared, _) = model(server.daemon, 1), model(server.daemon, 2)
    _, nodes = flame(server, where="side=2", base_where="side=1", min_share=0)
    assert 100 < len(nodes) <= 8000 < len(base | compared)
    assert all((node["base"], node["value"]) == (base[path], compared[path]) for path, node in nodes.items())


def test_wrong_parameters_are_named(server):
    for query, message in [
        ("metric=mean_lifetime", "is a mean"),
        ("zoom=main", "--zoom"),
        ("min-share=2", "--min-share"),
    ]:
        assert message in server.get(f"/api/v1/flame?{query}").refusal[1]
    assert flame(server, zoom="0123456789abcdef")[0]["zoom"] == 0


def test_the_html_export_does_not_depend_on_the_order_of_arrival(server, start_daemon):
    other = start_daemon()
    for side in (2, 1):
        other.push("--time", "2026-01-01", "-", input=random_dump(side, 300), text=False, service="order")
        server.daemon.push("--time", "2026-01-01", "-", input=random_dump(3 - side, 300), text=False, service="order")
    flags = ["--service", "order", "--format", "html"]
    assert other.export(*flags) == server.daemon.export(*flags)
