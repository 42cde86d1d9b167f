"""What real profilers write beyond the plain case: cut dumps, compressed ones, other languages and other writers."""

import gzip
import http.server
import json
import re
import runpy
import subprocess
import threading

import pytest
from harness import named, raw
from harness.allocators import EXACT_JEMALLOC, PLAIN_FLAGS, TCMALLOC, flat, jemalloc_dump, plain_host
from harness.binaries import build_id, functions
from harness.operate import is_sanitized
from harness.product import MEMPROFCTL, ROOT, ctl, run
from harness.programs import PROGRAMS, build, cached

REMAINDER = "[stacks that gperftools left out]"
COMPRESSORS = {
    "gz": gzip.compress,
    "zst": lambda data: run("zstd", "-c", input=data, text=False).stdout,
}


@pytest.fixture(scope="module")
def cut_dumps():
    program = build("many_stacks", "gcc", *PLAIN_FLAGS, PROGRAMS / "many_stacks.c", "-ltcmalloc")
    env = {"LD_PRELOAD": TCMALLOC, "HEAPPROFILE": "tc"}
    folder = cached("cut-dumps", [program], lambda at: run(program, env=env, cwd=at))
    return sorted(folder.glob("tc.*.heap"))[:3]


def title_of(dump):
    """In-use objects and bytes, then allocated ones."""
    return [int(number) for number in re.findall(r"\d+", dump.read_text().partition("\n")[0])]


def test_a_dump_that_gperftools_cut_keeps_its_totals(daemon, cut_dumps):
    dump = cut_dumps[0]
    daemon.push(dump)
    metrics = ("inuse_objects", "inuse_bytes", "alloc_objects", "alloc_bytes")
    assert [daemon.total(metric) for metric in metrics] == title_of(dump)
    stacks = daemon.folded("--metric", "alloc_bytes")
    assert stacks.pop(REMAINDER) > 4096 * 100
    assert all("main;" in stack for stack in stacks if re.search("left|right", stack)), "no stack is half there"


@pytest.fixture(params=["merge", "daemon"])
def allocated(request):
    """A function from dumps to the bytes that they have allocated, by stack."""

    def by_merge(*dumps):
        lines = ctl("merge", "--format=folded", "--metric=alloc_bytes", *dumps, "-o", "-").stdout.splitlines()
        return {stack: int(value) for stack, value in (line.rsplit(" ", 1) for line in lines)}

    def by_daemon(*dumps):
        daemon = request.getfixturevalue("daemon")
        daemon.push(*dumps)
        return daemon.folded("--metric=alloc_bytes")

    return by_merge if request.param == "merge" else by_daemon


def test_stacks_that_come_and_go_between_cut_dumps_count_once(allocated, cut_dumps):
    assert sum(allocated(*cut_dumps).values()) == title_of(cut_dumps[-1])[3]


def test_what_follows_a_reset_counts_whole(allocated, tmp_path):
    program = build("resets_profile", "gcc", *PLAIN_FLAGS, PROGRAMS / "resets_profile.c", "-ljemalloc")
    run(program, env={"MALLOC_CONF": EXACT_JEMALLOC}, cwd=tmp_path)
    leaves = {stack.rpartition(";")[2]: value for stack, value in allocated(*tmp_path.glob("jeprof.*")).items()}
    assert (leaves["load_settings"], leaves["serve"]) == (2 << 20, 9 << 20)


def test_stacks_that_lose_their_binary_between_dumps_count_once(allocated, tmp_path):
    last = jemalloc_dump(plain_host(), tmp_path, ("keep", 3, 1 << 20), f"{EXACT_JEMALLOC},lg_prof_interval:20")
    total = json.loads(ctl("--json", "show", last).stdout)["alloc_bytes"]
    last.write_text(last.read_text().replace(f"{plain_host()}\n", f"{plain_host()} (deleted)\n"))
    stacks = allocated(last, min(tmp_path.glob("je.*.i*.heap")))
    assert total - len(stacks) <= sum(stacks.values()) <= total, "each stack's share is rounded down"


@pytest.mark.parametrize("kind", COMPRESSORS)
def test_a_compressed_dump_is_its_plain_form(kind, daemon, tmp_path):
    dump = jemalloc_dump(plain_host(), tmp_path)
    packed = tmp_path / f"{dump.name}.{kind}"
    packed.write_bytes(COMPRESSORS[kind](dump.read_bytes()))
    daemon.push(packed)
    assert flat(daemon, "keep_objects", "alloc_bytes") == 4096
    assert daemon.push(dump)["repeats"] == 1
    daemon.push("-", input=packed.read_bytes(), text=False, service="piped")
    assert flat(daemon, "keep_objects", "alloc_bytes", "--service", "piped") == 4096
    assert json.loads(ctl("--json", "show", packed).stdout)["format"] == "jemalloc"

    packed.write_bytes(packed.read_bytes()[:-9])
    assert "data is cut off" in daemon.ctl("push", packed, status=1).stderr


@pytest.mark.parametrize("kind", COMPRESSORS)
def test_a_compressed_file_may_hold_several_raw_dumps_or_a_pprof_profile(kind, daemon, tmp_path):
    dumps = raw.dump(raw.Site((0x1010,), size=1)) + raw.dump(raw.Site((0x1010,), size=10))
    (tmp_path / "raw").write_bytes(COMPRESSORS[kind](dumps))
    (tmp_path / "pprof").write_bytes(COMPRESSORS[kind](named.profile({"main": 100})))
    assert daemon.push(tmp_path)["stored"] == 3
    assert daemon.total() == 111


@pytest.mark.parametrize("how", ["file", "pipe", "zstd"])
def test_gigabytes_of_zeros_are_refused_in_little_memory(how, daemon, tmp_path):
    zeros = tmp_path / "zeros"
    with open(zeros, "wb") as file:
        if how == "zstd":
            file.write(COMPRESSORS["zst"](bytes(1 << 24)) * 128)
        else:
            file.truncate(2 << 30)
    push = ("time", "-f", "%M", MEMPROFCTL, "--socket", daemon.socket, "push")
    with subprocess.Popen(["cat", zeros], stdout=subprocess.PIPE) as cat:
        message = run(*push, "-" if how == "pipe" else zeros, stdin=cat.stdout, status=1).stderr
    assert "not a heap profile" in message
    assert is_sanitized() or int(message.split()[-1]) < 64 * 1024


@pytest.mark.parametrize("scheme", [(), ("-Csymbol-mangling-version=v0",)], ids=["default", "v0"])
def test_rust_names_are_readable_and_its_allocator_is_cut(scheme, daemon, tmp_path):
    program = build("shelf", "rustc", "-g", "-Copt-level=1", *scheme, PROGRAMS / "shelf.rs")
    daemon.push(jemalloc_dump(program, tmp_path, ()))
    stacks = {size: stack.split(";") for stack, size in daemon.folded("--metric", "inuse_bytes").items()}
    for size, caller in ((1 << 20, "Shelf<(T|u64)>>?::fill"), (2 << 20, "shelf::shelf::boxed")):
        assert not [
            name for name in stacks[size] if re.search(r"^_R|^_ZN|\$|::h[0-9a-f]{16}|raw_vec|alloc::alloc", name)
        ]
        own = daemon.folded("--metric", "inuse_bytes", "--skip-std")
        assert [n for stack, n in own.items() if re.search(f"{caller}$", stack)] == [size]


def test_a_jemalloc_with_a_prefix_is_cut_too(daemon, tmp_path):
    def rename(at):
        archive = run("gcc", "-print-file-name=libjemalloc_pic.a").stdout.strip()
        own = re.findall(r"^\w+ [TDBRV] (je_\w+|malloc|calloc|realloc|free)$", run("nm", archive).stdout, re.M)
        (at / "names").write_text("".join(f"{name} shop_{name}\n" for name in set(own)))
        run("objcopy", "--redefine-syms=names", archive, "libshop.a", cwd=at)
        wrap = "void *shop_calloc(size_t, size_t); void *volatile sink;"
        (at / "main.c").write_text(f"#include <stddef.h>\n{wrap}\nint main(void) {{ sink = shop_calloc(4, 1024); }}")
        run("gcc", *PLAIN_FLAGS, "main.c", "libshop.a", "-lm", "-o", "prefixed", cwd=at)

    program = cached("prefixed-jemalloc", [], rename) / "prefixed"
    run(program, env={"MALLOC_CONF": "prof:true,lg_prof_sample:0,prof_final:true"}, cwd=tmp_path)
    daemon.push(*tmp_path.glob("jeprof.*"))
    assert flat(daemon, "main", "inuse_bytes") == 4096


@pytest.mark.parametrize("flags", [(), ("-fuse-ld=lld", "-B/usr/lib/llvm-22/bin"), ("-no-pie",)], ids=str)
def test_code_that_was_moved_to_anonymous_memory_has_its_names(flags, daemon, tmp_path):
    program = build("moved_code", "gcc", *PLAIN_FLAGS, PROGRAMS / "moved_code.c", *flags)
    daemon.push(jemalloc_dump(program, tmp_path, ()))
    assert flat(daemon, "load_table", "inuse_bytes") == 1 << 20


def test_jemalloc_pprofs_addresses_are_those_of_the_file(daemon):
    """It writes each mapping from 0 to 2^64. With lld, a function's address is not its offset in the file."""
    program = plain_host("-fuse-ld=lld", "-B/usr/lib/llvm-22/bin")
    source = ROOT / "proto" / "pprof.proto"
    folder = cached("pprof", [source], lambda at: run("protoc", "-I", source.parent, f"--python_out={at}", source))
    profile = runpy.run_path(str(folder / "pprof_pb2.py"))["Profile"](
        string_table=["", "inuse_space", "bytes", str(program), build_id(program)],
        sample_type=[{"type": 1, "unit": 2}],
        mapping=[{"id": 1, "memory_limit": 2**64 - 1, "filename": 3, "build_id": 4}],
        location=[{"id": 1, "mapping_id": 1, "address": functions(program)["keep_objects"][0] + 1}],
        sample=[{"location_id": [1], "value": [4096]}],
    )
    daemon.push("--binary", program, "-", input=gzip.compress(profile.SerializeToString()), text=False)
    assert daemon.folded() == {"keep_objects": 4096}
    assert "have no inuse_objects" in daemon.ctl("top", "--metric", "inuse_objects", status=1).stderr
    for command in ("top", "processes", "profiles", "services", "series", "doctor"):
        daemon.ctl(command)
    daemon.push("-", input=daemon.export("--format", "pprof"), text=False, service="again")
    assert "have no inuse_objects" in daemon.ctl("top", "--service=again", "--metric=inuse_objects", status=1).stderr


def test_jeprof_raw_carries_its_names(daemon, tmp_path):
    dump = jemalloc_dump(plain_host(), tmp_path)

    class Handler(http.server.BaseHTTPRequestHandler):
        def answer(self, body):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(body)

        def do_GET(self):
            pages = {"heap": dump.read_bytes(), "symbol": b"num_symbols: 1\n", "cmdline": b"shop"}
            self.answer(pages[self.path.rpartition("/")[2]])

        def do_POST(self):
            addresses = self.rfile.read(int(self.headers["Content-Length"])).split(b"+")
            self.answer(b"".join(b"%s\tserved--inlined\n" % address for address in addresses))

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/pprof/heap"
        text = run("jeprof", "--raw", url, env={"JEPROF_TMPDIR": str(tmp_path)}, cwd=tmp_path).stdout
        server.shutdown()
    daemon.push("-", input=text)
    daemon.push(dump, service="plain")
    stacks = daemon.folded("--service", "shop")
    assert sum(stacks.values()) == daemon.total("inuse_bytes", "--service", "plain")
    assert all(re.fullmatch("(served;inlined;?)+", stack) for stack in stacks)
