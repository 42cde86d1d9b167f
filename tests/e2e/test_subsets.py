"""--split-by, --functions and --stable."""

import json
import os
import re
import shutil
from dataclasses import replace

import pytest
from harness import hints, raw
from harness.hints import LIBRARY, MAIN, OUR_THRESHOLD, SITES
from harness.indexed import Indexed, guid
from harness.product import BUILD, ROOT, ctl, run
from harness.programs import CLANGS, MEMPROF_FLAGS, build, run_memprof

SPLIT = ("--split-by", "compile-unit")


def index_of(folder):
    return {source: folder / name for source, name in json.loads((folder / "index.json").read_text()).items()}


def rewritten_by(folder, action):
    """The names of the files that the action replaces or adds."""
    for path in folder.iterdir():
        os.utime(path, (1, 1))
    action()
    return {path.name.rsplit(".", 2)[0] for path in folder.iterdir() if path.stat().st_mtime != 1}


def dump_with(real, size, **changes):
    """The real dump, with other numbers for the site of that size."""
    ((sites, segments),) = raw.read(real.dump.read_bytes())
    return raw.write([replace(site, **changes) if site.size == size else site for site in sites], segments)


@pytest.mark.parametrize("clang", CLANGS)
def test_a_unit_compiles_the_same_from_its_subset_as_from_the_whole(clang, daemon, tmp_path):
    real = hints.profiled(clang)
    daemon.push(*real.binaries, real.dump)
    daemon.ctl("export", "-o", tmp_path / "whole")
    assert "3 compile units (3 changed)" in daemon.ctl("export", *SPLIT, "-o", tmp_path / "units").stdout
    ctl("merge", *real.binaries, real.dump, *SPLIT, "-o", tmp_path / "merged")
    daemon.ctl("export", *SPLIT, "--stable", *OUR_THRESHOLD, "-o", tmp_path / "stable")
    units, merged, stable = (index_of(tmp_path / name) for name in ("units", "merged", "stable"))
    assert set(units) == {str(MAIN), str(SITES), str(LIBRARY)}
    assert set(Indexed(units[str(LIBRARY)].read_bytes()).records) == {guid("_Z15idle_in_libraryv")}

    for source, subset in units.items():
        assert subset.read_bytes() == merged[source].read_bytes()
        whole, *others = (
            run(f"clang++-{clang}", *hints.use_flags(profile), "-S", "-emit-llvm", source, "-o", "-").stdout
            for profile in (tmp_path / "whole", subset, stable[source])
        )
        assert '"memprof"="cold"' in whole
        assert others == [whole, whole]


def test_only_the_units_that_changed_are_rewritten(tmp_path):
    real, folder = hints.profiled(22), tmp_path / "units"

    def split(dump, *flags):
        return lambda: ctl("merge", *flags, "-", *SPLIT, "-o", folder, input=dump, text=False)

    split(real.dump.read_bytes(), *real.binaries)()
    assert rewritten_by(folder, split(real.dump.read_bytes(), *real.binaries)) == set()
    older = dump_with(real, hints.IDLE_LIBRARY, lifetime=99_000)
    assert rewritten_by(folder, split(older, *real.binaries)) == {"library.cpp"}

    stable = (*real.binaries, "--stable", *OUR_THRESHOLD)
    split(real.dump.read_bytes(), *stable)()
    assert rewritten_by(folder, split(older, *stable)) == set()
    assert rewritten_by(folder, split(dump_with(real, hints.IDLE, lifetime=5), *stable)) == {"sites.cpp"}

    heated = dump_with(real, hints.BUSY, lifetime_density=10**7)
    for version, expected in ((3, {"sites.cpp"}), (4, set())):
        split(real.dump.read_bytes(), *stable, f"--memprof-version={version}")()
        assert rewritten_by(folder, split(heated, *stable, f"--memprof-version={version}")) == expected

    (folder / "mine.memprof").touch()
    split(older, "--binary", real.program)()
    assert set(folder.glob("*.memprof")) == {*index_of(folder).values(), folder / "mine.memprof"}
    assert set(index_of(folder)) == {str(MAIN), str(SITES)}


def test_a_sources_name_cannot_lead_out_of_the_folder(tmp_path):
    moved = (f"-ffile-prefix-map={MAIN}=../../../.hidden $(x)", f"-ffile-prefix-map={SITES}=/a/./b/../c//sites.cpp")
    program = build("moved", "clang++-22", *MEMPROF_FLAGS, "-fdebug-compilation-dir=.", *moved, MAIN, SITES, LIBRARY)
    ctl("merge", "--binary", program, run_memprof(program, tmp_path), *SPLIT, "-o", tmp_path / "units")
    index = index_of(tmp_path / "units")
    assert set(index) == {"../../../.hidden $(x)", "/a/c/sites.cpp", str(LIBRARY)}
    assert all(re.fullmatch(r"\w[\w.-]*", path.name) and path.parent == tmp_path / "units" for path in index.values())


def test_functions_keeps_the_listed_records(daemon, tmp_path):
    real, names = hints.profiled(22), tmp_path / "names"
    daemon.push(*real.binaries, real.dump)
    names.write_bytes(f"\ufeff# wanted\r\n _Z4idlev \r\n\r\n{guid('main'):#x}\r\n_Z4idlev.llvm.7\r\nabsent".encode())
    result = daemon.ctl("export", "--functions", names, "-o", tmp_path / "some")
    assert "2 functions" in result.stdout and "1 of the 3 functions, such as absent" in result.stderr
    assert set(Indexed((tmp_path / "some").read_bytes()).records) == {guid("_Z4idlev"), guid("main")}
    given = hints.hints_given(22, tmp_path / "some", tmp_path)
    assert given[hints.IDLE] == "cold" and hints.IDLE_LIBRARY not in given

    for text, words in (("main\nidle()\n", "line 2"), ("0xZ", "no GUID"), ("", "no function"), ("m\0a\0", "UTF-8")):
        names.write_text(text)
        assert words in daemon.ctl("export", "--functions", names, "-o", "-", status=1).stderr
    for flags in (SPLIT, ("--functions", names, "--format=folded"), ("--functions", names, *SPLIT)):
        daemon.ctl("export", *flags, "-o", "-", status=2)
    assert "--split-by" in daemon.ctl("export", "--split-by", "file", "-o", tmp_path / "none", status=2).stderr
    assert "--functions" in ctl("merge", tmp_path / "some", *SPLIT, "-o", tmp_path / "none", status=1).stderr


@pytest.mark.installed
def test_the_manuals_cmake_example_rebuilds_only_what_changed(tmp_path):
    real, folder, tree = hints.profiled(22), tmp_path / "units", tmp_path / "build"
    run("cmake", "--install", BUILD, "--prefix", tmp_path / "prefix")
    (example,) = re.findall(r"```cmake\n(.*?)```", (ROOT / "docs" / "compiler.md").read_text(), re.DOTALL)
    unprofiled = shutil.copy(hints.SOURCES / "allocator.cpp", tmp_path)
    (tmp_path / "CMakeLists.txt").write_text(
        f"cmake_minimum_required(VERSION 3.21)\nproject(shop CXX)\n"
        f"add_executable(shop {MAIN} {SITES} {LIBRARY} {unprofiled})\n"
        + re.sub(r"/var/\S+ THINLTO", f"{folder} COLD_LIFETIME 1s", example)
    )

    def split_and_build(dump):
        ctl("merge", *real.binaries, "-", *SPLIT, "--stable", *OUR_THRESHOLD, "-o", folder, input=dump, text=False)
        if not tree.exists():
            settings = ("-DCMAKE_CXX_COMPILER=clang++-22", "-DCMAKE_CXX_FLAGS=-O2", "-DCMAKE_PREFIX_PATH=prefix")
            run("cmake", "-B", tree, "-G", "Ninja", *settings, cwd=tmp_path)
        return re.findall(r"(\w+)\.cpp\.o$", run("cmake", "--build", tree).stdout, re.MULTILINE)

    assert len(split_and_build(real.dump.read_bytes())) == 4
    assert hints.hints_printed_by(tree / "shop")[hints.IDLE_LIBRARY] == "cold"
    assert split_and_build(dump_with(real, hints.IDLE_LIBRARY, lifetime=5)) == ["library"]
    assert hints.hints_printed_by(tree / "shop")[hints.IDLE_LIBRARY] == "notcold"
