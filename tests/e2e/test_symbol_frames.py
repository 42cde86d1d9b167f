"""The frames of every byte of code in really built programs, against LLVM's."""

import hashlib
import json
import random
import shutil
from pathlib import Path

import pytest
from harness.binaries import SHAPES, copy, functions, llvm_frames, packaged, section, shapes, split_debug
from harness.product import BUILD, LONG, run
from harness.programs import cached

LLD = "-fuse-ld=lld"
AARCH64 = "--target=aarch64-linux-gnu"


def symbolize(numbers, *files, kind="address"):
    text = "".join(f"{number}\n" for number in numbers)
    return json.loads(run(BUILD / "bin" / "test-symbolize", kind, *files, input=text).stdout)


def frames(addresses, *files, kind="address"):
    answer = symbolize(addresses, *files, kind=kind)
    assert (answer["symbols"], answer["problem"]) == ("dwarf", "")
    return [[tuple(frame[1:6]) for frame in chain if frame[0] == "dwarf"] for chain in answer["chains"]]


def names(answer):
    return [(chain[0][0], chain[0][1]) for chain in answer["chains"]]


def code(binary):
    """Every address in a function and the one after it, less most of the long one."""
    spans = functions(binary).values()
    return sorted({at for span in spans if span for at in [*span[:1000], span.stop]})


def guid(name):
    return f"{int.from_bytes(hashlib.md5(name.encode()).digest()[:8], 'little'):x}"


def assert_same(addresses, ours, theirs):
    wrong = [(hex(at), mine, other) for at, mine, other in zip(addresses, ours, theirs, strict=True) if mine != other]
    assert wrong[:2] == [], f"{len(wrong)} of {len(addresses)} differ"
    assert max(len(chain) for chain in ours) >= 5


BUILDS = {
    "clang 22": ("clang++-22", "", ""),
    "clang 19, not PIE": ("clang++-19", "-fno-pie", "-no-pie"),
    "clang 22, DWARF 4, zlib": ("clang++-22", "-gdwarf-4 -gz=zlib", ""),
    "clang 22, zstd": ("clang++-22", "-gz=zstd", LLD),
    "clang 22, 64-bit DWARF": ("clang++-22", "-gdwarf64", LLD),
    "clang 22, line tables only": ("clang++-22", "-gmlt -fdebug-info-for-profiling", ""),
    "clang 22, LTO": ("clang++-22", "-flto", LLD),
    "clang 22, folded functions": ("clang++-22", "", f"{LLD} -Wl,--icf=all"),
    "clang 22, shared library": ("clang++-22", "-fPIC", "-shared"),
    "clang 22, AArch64": ("clang++-22", f"{AARCH64} -fPIC", f"{LLD} -nostdlib -shared"),
    "clang 22, 32 bits": ("clang++-22", "-m32 -fPIC", f"{LLD} -nostdlib -shared"),
    "clang 22, split": ("clang++-22", "-gsplit-dwarf", ""),
    "clang 19, split, DWARF 4": ("clang++-19", "-gsplit-dwarf -gdwarf-4", ""),
    "clang 22, split, zstd, type units": ("clang++-22", "-gsplit-dwarf -gz=zstd -fdebug-types-section", LLD),
    "clang 22, split in the objects": ("clang++-22", "-gsplit-dwarf=single", ""),
    "clang 22, split with inlining": ("clang++-22", "-gsplit-dwarf -fsplit-dwarf-inlining", ""),
    "gcc": ("g++", "", ""),
    "gcc, DWARF 3": ("g++", "-gdwarf-3", ""),
    "gcc, LTO": ("g++", "-flto", ""),
    "gcc, split": ("g++", "-gsplit-dwarf", ""),
    "gcc, split, type units": ("g++", "-gsplit-dwarf -fdebug-types-section", ""),
}


@pytest.mark.parametrize("name", BUILDS)
def test_frames_are_llvms(name, tmp_path):
    binary = shapes(*BUILDS[name])
    addresses = code(binary)
    assert_same(addresses, frames(addresses, binary), llvm_frames(binary, addresses, tmp_path))


def test_sections_compressed_in_the_old_way(tmp_path):
    binary = shapes("g++")
    run("objcopy", "--compress-debug-sections=zlib-gnu", binary, tmp_path / "old")
    assert frames(code(binary), tmp_path / "old") == frames(code(binary), binary)


def test_a_skeleton_that_libdw_mistakes_is_explained():
    binary = shapes("clang++-19", "-gsplit-dwarf -fsplit-dwarf-inlining -gdwarf-4")
    answer = symbolize([functions(binary)["main"].start], binary)
    assert names(answer) == [("symbol", "main")] and "use -gdwarf-5" in answer["problem"]


def test_guids_and_inline_flags():
    binary = shapes()
    chains = symbolize(functions(binary)["main"], binary)["chains"]
    assert {(chain[-1][1], chain[-1][7]) for chain in chains} == {("main", "db956436e78dd5fa")}
    for chain in symbolize(functions(binary)["plain_name"], binary)["chains"]:
        assert [frame[6] for frame in chain] == [True] * (len(chain) - 1) + [False]
        assert [frame[7] for frame in chain] == [guid(frame[1]) for frame in chain]


@pytest.mark.parametrize(
    "compiler, flags, linker", [("clang++-22", "", ""), ("clang++-22", "", LLD), ("g++", "-gdwarf-4", "")]
)
def test_discarded_code_hides_nothing(compiler, flags, linker, tmp_path):
    """LLVM is wrong here too, so the reference is a link that discards nothing."""
    whole, collected = shapes(compiler, flags), shapes(compiler, flags, f"{linker} -Wl,--gc-sections")
    before, after = functions(whole), functions(collected)
    kept = [name for name in after if name in before and len(after[name]) == len(before[name])]
    assert "_Z9discardedi" not in after and after["main"].stop < len(before["_Z9discardedi"])
    addresses = {at: old for name in kept for at, old in zip(after[name], before[name])}
    assert_same(addresses, frames(addresses, collected), llvm_frames(whole, list(addresses.values()), tmp_path))


@pytest.mark.parametrize("place", [".", ".debug"])
def test_a_debug_link_is_followed(place, tmp_path):
    binary = shapes()
    stripped, debug = split_debug(binary, tmp_path)
    (tmp_path / place).mkdir(exist_ok=True)
    debug.rename(tmp_path / place / debug.name)
    assert frames(code(binary), stripped) == frames(code(binary), binary)


def test_a_debug_file_of_another_build_is_not_used(tmp_path):
    stripped, debug = split_debug(shapes(), tmp_path)
    shutil.copy(shapes("g++"), debug)
    assert symbolize([], stripped)["symbols"] == "dynamic"


def test_offsets_are_placed_by_the_program_not_by_its_debug_file(tmp_path):
    binary = shapes(link=LLD)
    addresses = functions(binary)["main"]
    text = run("llvm-objdump-22", "-h", binary).stdout.split(" .text ")[1].split()[1]
    offsets = [at - int(text, 16) + section(binary, ".text").start for at in addresses]
    assert offsets[0] != addresses[0]
    stripped, debug = split_debug(binary, tmp_path)
    assert frames(offsets, debug, stripped, kind="offset") == frames(addresses, binary)

    alone = symbolize(offsets[:1], debug, kind="offset")
    assert names(alone) == [("unknown", f"shapes.dbg+{offsets[0]:#x}")]
    assert "add the program itself" in alone["problem"]
    assert names(symbolize([1, 2**40], binary, kind="offset"))[1] == ("unknown", f"shapes+{2**40:#x}")


def test_a_symbol_names_only_its_own_bytes(tmp_path):
    library = shapes("clang++-22", "-fPIC", "-shared")
    spans = functions(library)
    hidden = spans["_ZL20with_inner_functionsi"].start
    probes = [spans["plain_name"].start, spans["plain_name"].stop - 1, hidden, 2**64 - 1]
    run("objcopy", "--strip-all", library, tmp_path / "dynamic.so")
    run("objcopy", "--strip-debug", library, tmp_path / "table.so")

    answer = symbolize(probes, tmp_path / "dynamic.so")
    assert answer["symbols"] == "dynamic"
    assert names(answer) == [
        ("symbol", "plain_name"),
        ("symbol", "plain_name"),
        ("unknown", f"dynamic.so+{hidden:#x}"),
        ("unknown", "dynamic.so+0xffffffffffffffff"),
    ]
    answer = symbolize(probes, tmp_path / "dynamic.so", tmp_path / "table.so")
    assert (answer["symbols"], names(answer)[2]) == ("table", ("symbol", "_ZL20with_inner_functionsi"))


def test_the_plainest_alias_names_a_function(tmp_path):
    libc = shutil.copy(run("gcc", "-print-file-name=libc.so.6").stdout.strip(), tmp_path)
    run("objcopy", "--remove-section=.gnu_debuglink", "--remove-section=.note.gnu.build-id", libc)
    (tmp_path / "note").write_bytes(bytes([4, 0, 0, 0, 4, 0, 0, 0, 3, 0, 0, 0]) + b"GNU\0none")
    run("objcopy", f"--add-section=.note.id={tmp_path / 'note'}", libc)  # so that no installed debug file fits
    malloc = next(span for name, span in functions(libc, "-D").items() if name.startswith("__libc_malloc@"))
    assert names(symbolize([malloc.start + 1], libc)) == [("symbol", "malloc")]


@pytest.fixture
def split(tmp_path):
    """A split build that has moved: its .dwo files are where it lies, and nowhere else."""
    return copy(shapes("clang++-22", "-gsplit-dwarf -gz=zlib -fdebug-compilation-dir=gone"), tmp_path, "*.dwo")


def test_a_missing_or_stale_dwo_file_is_named(split, tmp_path):
    probes = [functions(split)[name].start for name in ("main", "plain_name")]
    assert [chain[-1][0] for chain in frames(probes, split)] == ["main", "plain_name"]
    for spoil in (lambda path: shutil.copy(shapes("g++", "-gsplit-dwarf").parent / path.name, path), Path.unlink):
        spoil(tmp_path / "second.dwo")
        answer = symbolize(probes, split)
        assert names(answer) == [("dwarf", "main"), ("symbol", "plain_name")]
        assert answer["symbols"] == "partial" and "second.dwo is missing or of another build" in answer["problem"]


PACKAGES = {
    "clang 22": ("clang++-22", "", "llvm-dwp-22"),
    "clang 22, type units": ("clang++-22", "-fdebug-types-section", "llvm-dwp-22"),
    "clang 22, 64-bit string offsets": ("clang++-22", "", "llvm-dwp-22 --dwarf64-str-offsets-promotion=always"),
    "clang 19, DWARF 4": ("clang++-19", "-gdwarf-4", "llvm-dwp-19"),
    "gcc": ("g++", "", "llvm-dwp-22"),
    "gcc, DWARF 4, GNU's dwp": ("g++", "-gdwarf-4", "dwp"),
}


@pytest.mark.parametrize("name", PACKAGES)
def test_a_dwp_file_gives_the_frames_of_an_unsplit_build(name, tmp_path):
    compiler, flags, tool = PACKAGES[name]
    binary, unsplit = packaged(tmp_path, compiler, flags, tool), shapes(compiler, flags)
    assert functions(binary) == functions(unsplit)
    assert_same(code(binary), frames(code(binary), binary), llvm_frames(unsplit, code(binary), tmp_path))


def test_a_compressed_dwp_file_beside_a_stripped_program(tmp_path):
    binary = packaged(tmp_path / "build")
    stripped, debug = split_debug(binary, tmp_path)
    run("objcopy", "--compress-debug-sections=zstd", f"{binary}.dwp", f"{stripped}.dwp")
    assert frames(code(binary), stripped) == frames(code(binary), debug) == frames(code(binary), binary)
    assert symbolize([], stripped, kind="units") == symbolize([], shapes(), kind="units")


def test_a_stale_or_damaged_dwp_file_is_passed_over(split, tmp_path):
    expected = frames(code(split), split)
    package = Path(shutil.copy(f"{packaged(tmp_path / 'other', 'g++')}.dwp", tmp_path))
    assert frames(code(split), split) == expected
    data, index = bytearray(package.read_bytes()), section(package, ".debug_cu_index")
    data[index.start : index.stop] = b"\xee" * len(index)
    package.write_bytes(data)
    assert frames(code(split), split) == expected
    (tmp_path / "first.dwo").unlink()
    assert "no .dwp file of this build" in symbolize(code(split), split)["problem"]


def test_dwarf_that_dwz_shared_out(tmp_path):
    binary = shapes("g++")
    shrunk = copy(binary, tmp_path)
    run("dwz", "-m", "common.debug", shrunk, shutil.copy(binary, tmp_path / "twin"), cwd=tmp_path)
    assert frames(code(binary), shrunk) == frames(code(binary), binary)
    (tmp_path / "common.debug").unlink()
    answer = symbolize([functions(binary)["main"].start], shrunk)
    assert names(answer) == [("symbol", "main")] and "common.debug is missing" in answer["problem"]


@pytest.mark.parametrize("build", ["clang 22", "clang 22, split"])
def test_units_list_what_they_define_or_inline(build):
    units = symbolize([], shapes(*BUILDS[build]), kind="units")
    first, second = (set(units.pop(str(SHAPES / name))) for name in ("first.cpp", "second.cpp"))
    assert not units
    assert {guid("main"), guid("_Z9discardedi")} <= first - second
    assert {guid("plain_name"), guid("_ZN6shapes4nestILi4EEEii")} <= second - first
    assert {guid("_ZN6shapes7in_bothEi"), guid("_ZN6shapes4nestILi0EEEii")} <= first & second


def test_units_that_gcc_compiled_are_left_out():
    assert symbolize([], shapes(*BUILDS["gcc"]), kind="units") == {}


@pytest.mark.parametrize("name", [".debug_info", ".debug_abbrev", ".debug_line", ".debug_rnglists", ".symtab"])
def test_damage_costs_only_names(name, tmp_path):
    binary = shapes()
    sound, place, addresses = binary.read_bytes(), section(binary, name), code(binary)[::50]
    rng = random.Random(name)
    problems = set()
    for round in range(400 if LONG else 6):
        data = bytearray(sound)
        for at in place[:64] if round == 0 else rng.sample(place, 8):
            data[at] = rng.randrange(256)
        (tmp_path / "damaged").write_bytes(data)
        answer = symbolize(addresses, tmp_path / "damaged")
        assert len(answer["chains"]) == len(addresses) and all(answer["chains"])
        problems.add(answer["problem"].partition(":")[0])
    assert problems - {""} == (set() if name == ".symtab" else {"its DWARF is damaged"})


def test_a_template_heavy_program(tmp_path):
    source = """#include <nlohmann/json.hpp>
        int main(int, char **argv) { return nlohmann::json::parse(argv[0]).dump().size(); }"""

    def make(folder):
        run("clang++-22", "-O2", "-g", "-Wl,--build-id", "-xc++", "-", "-o", "json", input=source, cwd=folder)

    binary = cached("json", [source], make) / "json"
    addresses = code(binary)[:: 1 if LONG else 11]
    assert_same(addresses, frames(addresses, binary), llvm_frames(binary, addresses, tmp_path))


def test_offsets_in_a_second_code_segment():
    binary = shapes(link="-Wl,--section-start=far_code=0x400000")
    addresses = functions(binary)["plain_name"]
    assert addresses.start == 0x400000 and run("readelf", "-lW", binary).stdout.count(" R E ") == 2
    found = frames(section(binary, "far_code"), binary, kind="offset")
    assert found == frames(addresses, binary) and {chain[-1][0] for chain in found} == {"plain_name"}


def test_a_crash_of_the_symbolizer_leaves_the_symbol_table(tmp_path):
    tool = shutil.copy(BUILD / "bin" / "test-symbolize", tmp_path)
    stand_in = tmp_path / "memprofd-symbolizer"
    stand_in.write_text(f'#!/bin/sh\nmkdir "$0.ran" && kill -SEGV $$\nexec "{BUILD}/bin/memprofd-symbolizer"\n')
    stand_in.chmod(0o755)
    answer = json.loads(run(tool, "address", shapes(), input=str(functions(shapes())["main"].start)).stdout)
    assert names(answer) == [("symbol", "main")] and "crashed with signal 11" in answer["problem"]
