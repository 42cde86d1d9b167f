"""From a profile of an ordinary build to hints that arrive. What clang really does is the expected value."""

import re
import shlex

import pytest
from harness import hints
from harness.binaries import build_id
from harness.hints import OUR_THRESHOLD
from harness.indexed import Indexed
from harness.product import ctl, run, wait_until
from harness.programs import CLANGS, MEMPROF_FLAGS, PROGRAMS, build, cached, run_memprof
from harness.sampler import run_alone
from harness.web import LISTEN, Server

CALLS, VERSIONS = PROGRAMS / "loop" / "calls.cpp", PROGRAMS / "loop" / "versions.cpp"
EXACT = ("--touch", "--sample-bytes", 1)
PLAIN, CLEAN_UP, BY_NAME, MALLOC, COROUTINE, TAIL_CALLED, WRAPPED, GUARDED, INLINED = range(10001, 10010)
VIRTUAL, UNNAMED, HIDDEN, MERGED, AFTER_IDLE, WRAPPED_AFTER_IDLE, MALLOC_BEFORE = range(10010, 10017)
ALL = set(range(PLAIN, MALLOC_BEFORE + 1))
TABLE, BUFFER, SCRATCH = 20001, 20002, 20003

# What each set of flags adds to the deliveries of any build.
REMEDIES = {
    "": (),
    "--thinlto": ("cloning",),
    "--infallible-new": ("infallible",),
    "--thinlto --infallible-new": ("cloning", "infallible", "cloning_infallible"),
}


def ordinary(clang, *flags):
    return build("calls", f"clang++-{clang}", "-std=c++20", "-O2", "-g", *flags, CALLS)


def hinted(clang, source, profile, *remedy, more=()):
    flags = shlex.split(ctl("flags", "--clang", clang, *OUR_THRESHOLD, *remedy, profile).stdout)
    return build("hinted", f"clang++-{clang}", "-std=c++20", "-O2", source, *more, *flags)


def arriving(program):
    """The sizes that reach operator new with the cold hint."""
    given = hints.hints_printed_by(program, 0, env={"LD_PRELOAD": str(hints.printing_allocator())})
    return {size for size, hint in given.items() if hint == "cold"}


def kept(content):
    return cached("kept-profile", [content], lambda at: (at / "profile").write_bytes(content)) / "profile"


def stable_export(daemon, *flags):
    """Its bytes are the same on every run, so what is built with it is built once."""
    return kept(daemon.export(*OUR_THRESHOLD, "--stable", *flags))


def cold_rows(answer):
    return {row["bytes"] // row["objects"]: row for row in answer["rows"] if row["class"] == "cold"}


def sample(daemon, program, *args, service="shop"):
    daemon.ctl("run", *EXACT, "--service", service, "--", program, *args)


@pytest.mark.parametrize("clang", CLANGS)
def test_what_cold_promises_is_what_arrives(daemon, clang):
    version = ("--memprof-version", 4 if clang == 22 else 3)
    sample(daemon, ordinary(clang))
    answer = daemon.json("cold", *OUR_THRESHOLD, *version, "--limit", 0, "--focus", "^main$")
    rows, profile = cold_rows(answer), stable_export(daemon, *version)
    assert set(rows) == ALL
    for remedy, total in zip(REMEDIES.items(), answer["remedies"]):
        promised = {size for size, row in rows.items() if row["delivery"] in ("direct", "inlining", *remedy[1])}
        assert (
            arriving(hinted(clang, CALLS, profile, *remedy[0].split())) - {MERGED} == promised
        )  # salvage may guess it
        assert total == {"flags": remedy[0], "bytes": sum(promised)}
    assert promised >= {
        PLAIN,
        CLEAN_UP,
        COROUTINE,
        TAIL_CALLED,
        WRAPPED,
        GUARDED,
        INLINED,
        AFTER_IDLE,
        WRAPPED_AFTER_IDLE,
    }
    reasons = {
        MALLOC: "malloc",
        MALLOC_BEFORE: "malloc",
        UNNAMED: "local_callee",
        HIDDEN: "hidden_caller",
        MERGED: "merged_call",
    }
    reasons |= {BY_NAME: "by_name", VIRTUAL: "no_callees"} if clang == 19 else {}
    assert {size: row["reason"] for size, row in rows.items() if row["reason"]} == reasons


def test_thinlto_clones_through_a_virtual_call_into_another_file(daemon):
    main, source = (CALLS.with_name(f"far_{part}.cpp") for part in ("main", "source"))
    sample(daemon, build("far", "clang++-22", "-O2", "-g", main, source))
    assert cold_rows(daemon.json("cold", *OUR_THRESHOLD))[10001]["reason"] == "no_callees"
    assert cold_rows(daemon.json("cold", *OUR_THRESHOLD, "--memprof-version", 4))[10001]["delivery"] == "cloning"
    profile = stable_export(daemon, "--memprof-version", 4)
    assert arriving(hinted(22, main, profile, "--thinlto", more=[source])) == {10001}


def test_the_command_that_cold_names_delivers_wherever_its_flags_stand(start_daemon):
    daemon = start_daemon("--snapshot-cold-lifetime", "1s")
    sample(daemon, ordinary(22))
    (command,) = re.findall(r"^promised .* by `memprofctl (.*)`$", daemon.ctl("cold").stdout, re.M)
    flags = shlex.split(ctl(*command.split(), stable_export(daemon)).stdout)
    assert PLAIN in arriving(build("hinted", "clang++-22", "-std=c++20", "-O2", "-Wl,--as-needed", *flags, CALLS))


def test_the_flags_that_doctor_names_make_more_match(start_daemon):
    daemon = start_daemon("--snapshot-cold-lifetime", "1s")
    sample(daemon, ordinary(22))
    findings = {finding["code"]: finding for finding in daemon.json("doctor")["findings"]}
    assert "no-memprof" not in findings
    fixes = [findings[code]["fix"].rstrip(".").split(" with ")[1].split() for code in ("tail-calls", "merged-calls")]
    sample(daemon, ordinary(22, *fixes[0], *fixes[1]), service="mended")
    assert not {"tail-calls", "merged-calls"} & {
        finding["code"] for finding in daemon.json("doctor", "--service", "mended")["findings"]
    }
    profile = stable_export(daemon, "--service", "mended", "--memprof-version", 4)
    assert arriving(hinted(22, CALLS, profile, "--thinlto")) >= {HIDDEN, MERGED}


def test_a_hinted_build_is_checked_and_feeds_the_next(daemon, tmp_path):
    first, version = tmp_path / "first.memprof", ("--memprof-version", 4)
    run_alone(tmp_path, *EXACT, *OUR_THRESHOLD, *version, "--stable", "-o", first, "--", ordinary(22))
    program = hinted(22, CALLS, kept(first.read_bytes()), "--thinlto")
    delivered = arriving(program)
    assert delivered >= {WRAPPED, VIRTUAL} and ".memprof.1" in run("nm", program).stdout
    sample(daemon, program)
    answer = daemon.json("cold", *OUR_THRESHOLD, "--limit", 0)
    missed = ALL - delivered - {MALLOC, MALLOC_BEFORE}
    assert [answer["check"][f"{what}_bytes"] for what in ("delivered", "missed", "wrong")] == [
        sum(delivered),
        sum(missed),
        0,
    ]
    assert cold_rows(answer)[WRAPPED]["hinted_cold_bytes"] == WRAPPED
    daemon.ctl("cold", *OUR_THRESHOLD, "--fail-below", "40%")
    assert "below 90%" in daemon.ctl("cold", *OUR_THRESHOLD, "--fail-below", "90%", status=1).stderr
    assert "such as 80%" in daemon.ctl("cold", "--fail-below", "0.8", status=2).stderr
    assert daemon.json("cold", *OUR_THRESHOLD, "--cold-density", 0)["check"]["wrong_bytes"] == sum(delivered)
    second = stable_export(daemon, *version)
    assert arriving(hinted(22, CALLS, second, "--thinlto")) >= delivered


def test_a_build_that_has_lost_all_hints_fails_the_check(daemon):
    sample(daemon, ordinary(22))
    assert daemon.json("cold", *OUR_THRESHOLD)["check"] is None
    assert "0.0% of the cold bytes" in daemon.ctl("cold", *OUR_THRESHOLD, "--fail-below", "1%", status=1).stderr
    assert "nothing to check" in daemon.ctl("cold", "--fail-below", "1%", status=1).stderr


def test_a_few_samples_make_nothing_cold(daemon, tmp_path):
    """Each of 200 functions gets 0.08 samples on average, and the table always gets its one."""
    source = tmp_path / "few.c"
    source.write_text(
        "#include <stdlib.h>\n#include <unistd.h>\nvoid *volatile kept;\n"
        + "".join(
            f"__attribute__((noipa)) void small{n}(void) {{ for (int i = 0; i < 100; i++) kept = malloc(200); }}\n"
            for n in range(200)
        )
        + "__attribute__((noipa)) void table(void) { kept = malloc(1 << 20); }\nint main(void) { table();"
        + "".join(f"small{n}();" for n in range(200))
        + "usleep(1200000); }\n"
    )
    for service, debug in (("shop", "-g"), ("bare", "-g0")):
        run("gcc", "-O1", debug, source, "-o", tmp_path / service)
        daemon.ctl("run", "--touch", "--sample-bytes", "256KiB", "--service", service, "--", tmp_path / service)
        rows = daemon.json("top", "--service", service, "--metric", "cold_bytes", *OUR_THRESHOLD)["rows"]
        assert [(row["name"], row["flat"]) for row in rows if row["flat"]] == [("table", 1 << 20)]
    answer = daemon.json("cold", "--service", "shop", *OUR_THRESHOLD)
    assert answer["undersampled"]["contexts"] > 0 and answer["classes"]["cold"]["contexts"] == 1
    assert daemon.json("export", "--service", "shop", *OUR_THRESHOLD, "-o", tmp_path / "out")["cold_bytes"] == 1 << 20


def version_of(number, *flags):
    """2 moves the table down by seven lines. 3 also puts a buffer that is released at once where the cold one was."""
    text = VERSIONS.read_text()
    if number >= 2:
        text = text.replace("// MOVED", "\n" * 7)
    if number >= 3:
        text = text.replace("// ADDED\n", f"\n    delete[]      keep(new char[{SCRATCH}]);\n")  # in the same column
    source = cached("versions", [text], lambda at: (at / "versions.cpp").write_text(text)) / "versions.cpp"
    return source, build("versions", "clang++-22", *(flags or MEMPROF_FLAGS), source)


def dump_of(number, hold_ms):
    program = version_of(number)[1]
    (dump,) = cached("versions-dump", [program, hold_ms], lambda at: run_memprof(program, at, hold_ms)).glob("[!.]*")
    return program, dump


def push(daemon, number, hold_ms, hours_ago):
    program, dump = dump_of(number, hold_ms)
    daemon.push("--binary", program, "--time", f"{hours_ago}h", dump)


def places_of(content):
    """The line offsets of the two functions' allocations, with their bytes."""
    profile = Indexed(content)
    sites = {site for record in profile.records.values() for site in record.allocs}
    return sorted((values[1], profile.stack(stack)[0][1]) for stack, values in sites if 20000 < values[1] < 90000)


def test_an_export_describes_the_newest_build_with_a_long_run(daemon, tmp_path):
    push(daemon, 1, 1100, 3)
    push(daemon, 2, 0, 2)
    answer = daemon.json("cold", *OUR_THRESHOLD)
    assert answer["lead_build"] == build_id(dump_of(1, 0)[0]) and "--build chooses" in " ".join(answer["warnings"])
    assert places_of(daemon.export(*OUR_THRESHOLD)) == [(2 * TABLE, 2), (2 * BUFFER, 2)]
    assert set(cold_rows(answer)) >= {TABLE, BUFFER}

    push(daemon, 2, 1100, 1)
    assert places_of(daemon.export(*OUR_THRESHOLD)) == [(3 * TABLE, 9), (3 * BUFFER, 2)]
    assert places_of(daemon.export(*OUR_THRESHOLD, "--build", build_id(dump_of(1, 0)[0])[:8]))[0] == (3 * TABLE, 2)
    assert "no binary" in daemon.ctl("export", "--build", "nothing", "-o", "-", status=1).stderr
    assert arriving(hinted(19, version_of(2)[0], stable_export(daemon))) == {TABLE, BUFFER}


def test_an_old_version_does_not_make_a_new_buffer_cold(daemon, tmp_path):
    push(daemon, 1, 1100, 2)
    push(daemon, 3, 1100, 1)
    report = daemon.json("export", *OUR_THRESHOLD, "-o", tmp_path / "out")
    assert report["bytes_other_versions"] == daemon.json("cold", *OUR_THRESHOLD)["bytes_other_versions"] == BUFFER
    assert arriving(hinted(22, version_of(3)[0], stable_export(daemon))) == {TABLE, BUFFER}


def test_merge_follows_the_same_rules(daemon, tmp_path):
    arguments = []
    for hours_ago, (number, hold_ms) in enumerate([(3, 0), (2, 0), (2, 1100), (1, 1100)], 1):
        program, dump = dump_of(number, hold_ms)
        copy = tmp_path / str(hours_ago) / dump.name
        copy.parent.mkdir()
        copy.write_bytes(dump.read_bytes())
        run("touch", "-d", f"{hours_ago} hours ago", copy)
        daemon.push("--binary", program, copy)
        arguments += ["--binary", program, copy]
    merged = ctl("merge", *OUR_THRESHOLD, *arguments, "-o", "-", text=False).stdout
    assert merged == daemon.export(*OUR_THRESHOLD) and (4 * TABLE, 9) in places_of(merged)


def test_a_snapshot_outlasts_short_runs_and_tells_of_a_collapse(start_daemon):
    daemon = start_daemon("--snapshot-interval", "1s", "--snapshot-cold-lifetime", "1s", *LISTEN)

    def manifest_of(profiles):
        def published():
            listed = daemon.json("snapshots")["snapshots"]
            return [
                one for one in listed if one["latest"] and one["format"] == "memprof" and one["profiles"] == profiles
            ]

        return wait_until(published, "the snapshot")[0]

    daemon.ctl("symbols", "add", version_of(1)[1])
    push(daemon, 1, 1100, 3)
    first = manifest_of(1)
    push(daemon, 1, 0, 2)
    second = manifest_of(2)
    assert not second["collapsed"] and second["cold_bytes"] == daemon.json("cold")["classes"]["cold"]["bytes"]
    assert second["previous_cold_bytes"] == first["cold_bytes"] >= TABLE + BUFFER
    daemon.ctl("delete", "--service", "shop", "--until", "150m", "--yes")
    third = manifest_of(1)
    assert (third["collapsed"], third["cold_bytes"]) == (True, 0) and "collapsed" in third["warnings"][-1]
    assert "cold bytes collapsed" in daemon.ctl("snapshots").stdout
    wait_until(lambda: b"memprofd_snapshots_collapsed 1\n" in Server(daemon).get("/metrics").body, "the metric")
