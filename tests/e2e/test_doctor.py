"""Each finding appears for a program that really has the fault, and goes when its fix is applied."""

import pytest
from harness.binaries import build_id
from harness.product import run
from harness.programs import CLANGS, FRAME_FLAGS, PROGRAMS, build, build_memprof, run_memprof

MIB = 1 << 20
SOURCE = PROGRAMS / "ailments.cpp"


@pytest.fixture
def examine(daemon, tmp_path):
    """Profiles the program under a service of its own, and gives the errors and warnings by code."""
    services = iter(range(100))

    def examine(program, *args, options="", symbols=True):
        service = f"run{next(services)}"
        dump = run_memprof(program, tmp_path, *args, options=options)
        daemon.push(dump, *(["--binary", program] if symbols else []), service=service)
        findings = daemon.json("doctor", "--service", service)["findings"]
        return {finding["code"]: finding for finding in findings if finding["severity"] != "note"}

    return examine


def built_with(*flags):
    return build("ailments", "clang++-22", "-O2", "-fmemory-profile", *flags, SOURCE)


@pytest.mark.parametrize("clang", CLANGS)
def test_missing_symbols(daemon, examine, clang):
    program = build_memprof(SOURCE, clang=clang)
    (finding,) = examine(program, symbols=False).values()
    assert (finding["code"], finding["severity"], finding["build_id"]) == (
        "missing-symbols",
        "error",
        build_id(program),
    )
    assert finding["bytes"] == finding["total_bytes"] == daemon.total()
    text = daemon.ctl("doctor").stdout
    assert f"error: The symbols of the program {build_id(program)} are missing" in text and "symbols add" in text
    assert examine(program, "thread") == {}


def test_no_dwarf_and_no_build_id(examine):
    assert "-gmlt -fdebug-info-for-profiling" in examine(built_with(*FRAME_FLAGS))["no-dwarf"]["fix"]
    anonymous = build_memprof(SOURCE, "-Wl,--build-id=none")
    assert "-Wl,--build-id" in examine(anonymous, symbols=False)["no-build-id"]["fix"]


def test_plain_gmlt(examine):
    (finding,) = examine(built_with("-gmlt", *FRAME_FLAGS)).values()
    assert (finding["code"], finding["severity"]) == ("plain-gmlt", "error") and finding["bytes"] >= MIB
    assert str(SOURCE) in finding["title"] and "-fdebug-info-for-profiling" in finding["fix"]
    assert examine(built_with("-g", *FRAME_FLAGS)) == {}


def test_cut_stacks(examine):
    program = build_memprof(SOURCE)
    (finding,) = examine(program, "deep").values()
    assert (finding["title"], finding["bytes"]) == ("Stacks are cut at 30 frames", MIB)
    assert "malloc_context_size=255" in finding["fix"]
    assert "at 35 frames" in examine(program, "deep", options="malloc_context_size=35")["cut-stacks"]["title"]
    assert examine(program, "deep", options="malloc_context_size=255") == {}


def test_a_library_without_frame_pointers(daemon, examine):
    library = run("g++", "-print-file-name=libstdc++.so.6").stdout.strip()
    program = build_memprof(SOURCE)
    assert examine(program, "string", symbols=False)["no-frame-pointers"]["build_id"] == build_id(library)
    daemon.ctl("symbols", "add", library)
    finding = examine(program, "string")["no-frame-pointers"]
    assert "libstdc++.so.6" in finding["title"] and "-fno-omit-frame-pointer" in finding["fix"]
    assert MIB <= finding["bytes"] < 2 * MIB
    assert examine(build_memprof(SOURCE, "-std=c++20"), "string") == {}


def test_a_program_without_frame_pointers(examine):
    finding = examine(built_with("-g", "-fomit-frame-pointer"), "deep")["no-frame-pointers"]
    assert finding["module"] == "ailments" and "-fno-omit-frame-pointer" in finding["fix"]


def test_repeated_dumps(examine):
    (finding,) = examine(build_memprof(SOURCE), "dump").values()
    assert finding["code"] == "repeated-dumps" and "libmemprofd-agent.so" in finding["fix"]


def test_malloc_gets_no_hints(daemon, examine):
    examine(build_memprof(SOURCE), "malloc")
    assert {row["code"]: row["bytes"] for row in daemon.json("doctor")["findings"]}["malloc"] == 4 * MIB


def test_sampled_profiles_and_an_empty_store(daemon, tmp_path):
    assert daemon.json("doctor")["warnings"]
    (tmp_path / "heap").write_text(
        "heap profile: 1: 4096 [1: 4096] @ heapprofile\n1: 4096 [1: 4096] @ 0x401001\n\n"
        "MAPPED_LIBRARIES:\n00400000-00500000 r-xp 00000000 00:00 1 /gone/server\n"
    )
    daemon.push(tmp_path / "heap")
    findings = {finding["code"]: finding for finding in daemon.json("doctor")["findings"]}
    assert set(findings) == {"missing-symbols", "no-memprof"}
    assert (findings["missing-symbols"]["module"], findings["missing-symbols"]["bytes"]) == ("server", 4096)


def test_libraries_that_lack_the_same_share_their_advice(daemon, tmp_path):
    (tmp_path / "heap").write_text(
        "heap profile: 1: 4096 [1: 4096] @ heapprofile\n1: 4096 [1: 4096] @ 0x401001 0x601001\n\nMAPPED_LIBRARIES:\n"
        "00400000-00500000 r-xp 00000000 00:00 1 /gone/libone.so\n"
        "00600000-00700000 r-xp 00000000 00:00 2 /gone/libtwo.so\n"
    )
    daemon.push(tmp_path / "heap")
    text = daemon.ctl("doctor").stdout
    assert "libone.so are missing" in text and "libtwo.so are missing" in text and text.count("symbols add") == 1
