"""The fixed limits on names, labels, stacks and patterns, and names that look like SQL, markup or paths."""

import pytest
from harness import raw, wire
from harness.operate import profiles, request, small_dump, status, store


def labels(count=1, key="k", value="v"):
    return {"labels": [{"key": key + "x" * i, "value": value} for i in range(count)]}


UPLOADS = {
    "labels": (64, lambda n: wire.upload(small_dump(n), **labels(count=n))),
    "key": (128, lambda n: wire.upload(small_dump(n), **labels(key="k" * n))),
    "value": (512, lambda n: wire.upload(small_dump(n), **labels(value="v" * n))),
    "service": (128, lambda n: wire.upload(small_dump(), service="s" * n)),
    "process": (512, lambda n: wire.upload(small_dump(), process="p" * n)),
}


def test_each_fixed_limit_is_exact_and_named(daemon):
    for name, (limit, upload) in UPLOADS.items():
        assert len(request(daemon, upload(limit)).receipts) == 1, name
        refusal = request(daemon, upload(limit + 1))
        assert refusal.cause == "LIMIT" and not refusal.error.retry, name
        assert name in refusal.error.message and f"limit of {limit}" in refusal.error.message
    assert profiles(daemon) == len(UPLOADS)


def test_a_deep_stack_is_cut_at_its_root_end_and_says_so(daemon):
    sites = [raw.Site(tuple(range(0x1010, 0x1010 + depth)), size=depth) for depth in (1024, 1025, 5000)]
    store(daemon, raw.dump(*sites))
    roots = {stack.partition(";")[0]: size for stack, size in daemon.folded().items()}
    assert roots.pop("[outer frames cut]") == 1025 + 5000
    assert list(roots.values()) == [1024]


@pytest.mark.parametrize(
    "pattern, cause",
    [("(((a{999}){999}){999})", "too large"), ("(" * 100000, "4096 bytes")],
    ids=["repeats", "nesting"],
)
def test_a_pattern_cannot_take_the_daemons_memory_or_stack(daemon, pattern, cause):
    store(daemon, small_dump())
    for parameters in ({"where": f"zone=~{pattern}"}, {"focus": pattern}):
        refusal = request(daemon, wire.query("top", **parameters))
        assert refusal.cause == "LIMIT" and cause in refusal.error.message
    assert status(daemon)["healthy"]


def test_a_slow_pattern_is_stopped(daemon):
    store(daemon, small_dump(), labels=[{"key": "zone", "value": "a" * 64 + "!"}])
    refusal = request(daemon, wire.query("top", where="zone=~(a+)+"))
    assert refusal.cause == "LIMIT" and '"(a+)+" is too slow' in refusal.error.message
    assert not refusal.error.retry


def test_names_stay_text(daemon):
    names = ["'; DROP TABLE profile; --", "' OR ''='", "%", "_", "%s%n", '"$(x)" `y` <b>\\', "a..b", "-rf"]
    for size, name in enumerate(names, 1):
        store(daemon, small_dump(size), service=name, process=name, **labels(value=name))
    for size, name in enumerate(names, 1):
        for flag in (f"--service={name}", f"--process={name}", f"--where=k={name}"):
            assert daemon.total("alloc_bytes", flag) == size, flag
    assert sorted(row["service"] for row in daemon.json("services")["services"]) == sorted(names)
    for name in ("a\x1b[2J", "a\nlevel=error", "a\x9b"):
        for envelope in ({"service": name}, {"process": name}, labels(key=name), labels(value=name)):
            assert request(daemon, wire.upload(small_dump(), **envelope)).cause == "USAGE", envelope
    assert all(line.isprintable() and line.startswith("time=") for line in daemon.log.splitlines())
