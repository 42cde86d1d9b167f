"""libmemprofd-cold.so, beside each allocator and in each order."""

import re

import pytest
from harness.allocators import JEMALLOC, TCMALLOC
from harness.product import BUILD, run
from harness.programs import PROGRAMS, build
from harness.sampler import SAMPLER, by_leaf, preloaded, read_folded, run_alone

LIBRARY = BUILD / "lib" / "libmemprofd-cold.so"
RPATH = f"-Wl,-rpath,{LIBRARY.parent}"


def host(*link, flags=()):
    flags = ("-std=c++17", "-O1", "-fsized-deallocation", *flags)
    compiled = build("cold_host.o", "clang++-22", *flags, "-c", PROGRAMS / "cold_host.cpp")
    return build("cold_host", "clang++-22", compiled, *link, RPATH, "-pthread")


def faults(program, **env):
    return set(run(program, env=env).stdout.splitlines())


@pytest.mark.parametrize(
    "link, preload",
    [
        ((LIBRARY,), ""),
        ((LIBRARY, "-static-libstdc++", "-no-pie"), ""),
        ((LIBRARY, "-ljemalloc"), ""),
        (("-ljemalloc", LIBRARY, "-Wl,-z,relro,-z,now"), ""),
        ((LIBRARY,), JEMALLOC),
        ((LIBRARY, "-ltcmalloc"), ""),
    ],
    ids=["glibc", "static libstdc++", "jemalloc behind", "jemalloc ahead", "jemalloc preloaded", "tcmalloc behind"],
)
def test_cold_blocks_share_no_page_with_others_even_once_they_are_freed(link, preload):
    assert faults(host(*link), LD_PRELOAD=preload) == set()


@pytest.mark.parametrize("allocator", ["", JEMALLOC], ids=["glibc", "jemalloc"])
def test_it_works_under_the_sampler(tmp_path, allocator):
    assert faults(host(LIBRARY), **preloaded(tmp_path / "absent") | {"LD_PRELOAD": f"{SAMPLER} {allocator}"}) == set()


def test_the_sampler_counts_the_first_cold_object_and_not_the_allocators_start(tmp_path):
    program = build("first_cold", "g++", "-g", PROGRAMS / "first_cold.cpp", LIBRARY, RPATH)
    run_alone(tmp_path, "--sample-bytes", 1, "-o", tmp_path / "heap.folded", program)
    assert by_leaf(read_folded(tmp_path / "heap.folded"))["main"] == 24


def test_an_operator_delete_that_passes_nothing_on_gets_no_block_of_the_arena():
    assert faults(host(LIBRARY), LD_PRELOAD=TCMALLOC) == {"shared page"}
    for preload in ("", JEMALLOC):
        assert faults(host(LIBRARY, flags=["-DOWN_OPERATORS"]), LD_PRELOAD=preload) == {"shared page"}


def test_it_works_under_a_limit_on_addresses():
    assert run("prlimit", "--as=4000000000", host(LIBRARY)).stdout == ""


def test_the_private_jemalloc_ignores_the_programs_settings(tmp_path):
    result = run(host(LIBRARY), env={"MALLOC_CONF": "prof:true,prof_final:true,stats_print:true"}, cwd=tmp_path)
    assert (result.stdout, result.stderr, list(tmp_path.iterdir())) == ("", "", [])


def test_the_kernel_is_advised_to_reclaim_the_cold_pages(tmp_path):
    source = tmp_path / "idle.cpp"
    source.write_text(
        """#include <cstdio>
        #include <cstring>
        #include <unistd.h>
        enum class __hot_cold_t : unsigned char {};
        void *operator new(size_t, __hot_cold_t);
        int main() {
            void *table = memset(operator new(1 << 20, __hot_cold_t{1}), 1, 1 << 20);
            for (int i = 0; i < 1000; i++)
                operator delete(operator new(8));
            printf("%p", table);
        }"""
    )
    run("clang++-22", source, LIBRARY, RPATH, "-o", tmp_path / "idle")
    result = run("strace", "-e", "trace=madvise", tmp_path / "idle")
    table = int(result.stdout, 16)
    advised = [(int(at, 16), int(size)) for at, size in re.findall(r"\((\w+), (\d+), MADV_COLD\) += 0", result.stderr)]
    assert any(at <= table and table + 2**20 <= at + size for at, size in advised)
