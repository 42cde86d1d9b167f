"""Which dumps come from one process. The daemon, merge and the library must all agree."""

import re
import shutil
import socket
from urllib.parse import urlencode

import pytest
from harness import wire
from harness.allocators import EXACT_JEMALLOC, TCMALLOC, jemalloc_dump, plain_host
from harness.operate import request
from harness.product import BUILD, ctl, run
from harness.programs import PROGRAMS, cached
from harness.web import LISTEN, Server

MIB = 1 << 20
HOST = socket.gethostname()


def gperftools_dump(folder, mebibytes, *wrapper):
    folder.mkdir(exist_ok=True)
    run(*wrapper, "env", f"LD_PRELOAD={TCMALLOC}", "HEAPPROFILE=tc", plain_host(), "keep", mebibytes, MIB, cwd=folder)
    return folder / "tc.0001.heap"


def growing_dumps(folder):
    """Three of one process, which has kept 1, 2 and 3 MiB by then."""
    jemalloc_dump(plain_host(), folder, ("keep", 3, MIB), f"{EXACT_JEMALLOC},lg_prof_interval:20")
    return sorted(folder.glob("je.*.heap"), key=lambda dump: int(dump.name.split(".")[2]))


def kept(text, function="keep_objects"):
    return sum(int(line.split()[-1]) for line in text.splitlines() if re.search(rf"{function}\b", line))


def totals(daemon, files, function="keep_objects"):
    """What the function has allocated and has in use, by all three."""
    result = []
    for metric in ("alloc_bytes", "inuse_bytes"):
        reading = [word for file in files for word in ("file", file)]
        writing = ("format", "folded", "option", f"--metric={metric}", "write", "/dev/stdout")
        texts = [
            daemon.export("--format=folded", f"--metric={metric}").decode(),
            ctl("merge", "--format=folded", f"--metric={metric}", *reversed(files), "-o", "-").stdout,
            run(BUILD / "bin" / "test-library", *reading, *writing).stdout,
        ]
        (agreed,) = {kept(text, function) for text in texts}
        result.append(agreed)
    return tuple(result)


def process_names(daemon):
    return [row["process"] for row in daemon.json("processes")["processes"]]


def test_a_second_run_under_the_same_name_adds(daemon, tmp_path):
    for _ in range(2):
        daemon.push(gperftools_dump(tmp_path, 20))
    assert kept(daemon.export("--format=folded", "--metric=alloc_bytes").decode()) == 40 * MIB
    assert all(re.fullmatch(f"{HOST}/tc/[0-9a-f]{{12}}", name) for name in process_names(daemon))


def test_a_larger_second_run_without_randomization_adds(daemon, tmp_path):
    for size in (20, 30):
        daemon.push(gperftools_dump(tmp_path, size, "setarch", "-R"))
    assert kept(daemon.export("--format=folded", "--metric=alloc_bytes").decode()) == 50 * MIB


@pytest.mark.parametrize("wrapper", [(), ("setarch", "-R")], ids=["by layout", "without randomization, by folder"])
def test_the_folders_of_three_hosts_add(wrapper, daemon, tmp_path):
    dumps = [gperftools_dump(tmp_path / str(size), size, *wrapper) for size in (10, 20, 30)]
    daemon.push(tmp_path)
    assert totals(daemon, dumps) == (60 * MIB, 60 * MIB)


def test_three_containers_with_one_pid_add(daemon, tmp_path):
    dumps = [
        jemalloc_dump(plain_host(), tmp_path, ("keep", size, MIB)).rename(tmp_path / f"{size}.1.0.f.heap")
        for size in (10, 20, 30)
    ]
    daemon.push(*dumps)
    assert totals(daemon, dumps) == (60 * MIB, 60 * MIB)


@pytest.mark.parametrize(
    "name",
    ["dump.179000000{0}.77.{1}.heap", "dump.179000000{0}.77.a{1}.heap", "je.4026531836.77.{0}.m{0}.heap", "{1}/latest"],
)
def test_one_process_under_names_of_its_own_is_one(name, daemon, tmp_path):
    dumps = []
    for number, dump in enumerate(growing_dumps(tmp_path)):
        dumps.append(tmp_path / name.format(number, 98765 - 11111 * number))
        dumps[-1].parent.mkdir(exist_ok=True)
        dump.rename(dumps[-1])
    assert len(dumps) >= 3
    daemon.push(*dumps)
    assert totals(daemon, dumps) == (3 * MIB, 3 * MIB)
    assert len(process_names(daemon)) == 1


def test_a_forked_child_is_another_process(daemon, tmp_path):
    jemalloc_dump(plain_host(), tmp_path, ("keep", 1, MIB, "fork"))
    shutil.copy(next(tmp_path.glob("je.*")), tmp_path / "je.1.0.f.heap")
    daemon.push(tmp_path)
    assert len(process_names(daemon)) == len(list(tmp_path.iterdir()))


def test_over_http_the_profilers_names_give_order_and_process(start_daemon, tmp_path):
    server = Server(start_daemon(*LISTEN))
    server.daemon.ctl("symbols", "add", plain_host())
    dumps = growing_dumps(tmp_path)
    as_if_forked = shutil.copy(dumps[0], tmp_path / "je.1.0.f.heap")
    as_if_forked.write_text(as_if_forked.read_text() + "\n")
    for dump in [*reversed(dumps), as_if_forked]:
        address = "/api/v1/upload/dumps?" + urlencode({"service": "shop", "name": dump.name})
        assert server.post(address, dump.read_bytes()).status == 200
    for metric in ("alloc_bytes", "inuse_bytes"):
        assert kept(server.daemon.export("--format=folded", f"--metric={metric}").decode()) == (3 + 1) * MIB


@pytest.fixture(scope="module")
def go_runs():
    source = PROGRAMS / "heap_profiles.go"
    return [cached(name, [source], lambda at: run("go", "run", source, cwd=at)) for name in ("go-profiles", "go-again")]


def test_successive_go_profiles_are_differenced(daemon, go_runs):
    last = ctl("merge", "--format=folded", "--metric=alloc_bytes", go_runs[0] / "second.pb.gz", "-o", "-").stdout
    dumps = [go_runs[0] / "first.pb.gz", go_runs[0] / "second.pb.gz"]
    assert not daemon.ctl("push", *dumps).stderr
    allocated, in_use = totals(daemon, dumps, "keepObjects")
    assert allocated == kept(last, "keepObjects") >= in_use > 24 * MIB
    daemon.ctl("push", go_runs[1] / "first.pb.gz")
    assert len(process_names(daemon)) == 2


def test_pyroscope_clients_without_a_session_id_are_told_apart(start_daemon, go_runs):
    server = Server(start_daemon(*LISTEN))
    for folder in go_runs:
        for name in ("first.pb.gz", "second.pb.gz"):
            assert (
                server.post("/ingest?" + urlencode({"name": "api{env=prod}"}), (folder / name).read_bytes()).status
                == 200
            )
    assert [name.rpartition("/")[0] for name in process_names(server.daemon)] == ["127.0.0.1/env=prod"] * 2


def test_push_says_when_nothing_tells_the_process(start_daemon, go_runs):
    server = Server(start_daemon(*LISTEN))
    assert "push --process" in server.ctl("push", go_runs[0] / "first.txt").stderr
    assert not server.ctl("push", "--process", "api", go_runs[0] / "first.txt").stderr


def test_what_the_first_release_sent_is_a_repeat(daemon, tmp_path):
    """Its client stated the process that the name suggests."""
    dump = jemalloc_dump(plain_host(), tmp_path)
    for name, envelope in {
        "je.77.3.f.heap": {"process": f"{HOST}/77", "sequence": 3},
        "dump.1790000000.77.12345.heap": {"process": f"{HOST}/dump.1790000000.77", "sequence": 12345},
        "latest": {},
    }.items():
        assert request(daemon, wire.upload(dump.read_bytes(), **envelope)).receipts
        assert daemon.push(shutil.copy(dump, tmp_path / name))["repeats"] == 1


@pytest.mark.parametrize("has_room", [True, False], ids=["in a temporary file", "without one"])
def test_more_dumps_than_merge_keeps_in_memory_add_up(has_room, tmp_path):
    """Each of the processes holds 1 byte in each stack at first, and then 2."""
    processes, stacks, mapping = 12, 15000, "7ffc00000000-7ffc00021000 rw-p 00000000 00:00 0 [stack]"
    for size in (1, 2):
        rows = "".join(f"  1: {size} [ 1: {size}] @ {0x1000 + 16 * n:#x}\n" for n in range(stacks))
        text = f"heap profile: {stacks}: {stacks * size} [ {stacks}: {stacks * size}] @ heapprofile\n{rows}"
        for process in range(processes):
            (tmp_path / f"p{process}.000{size}.heap").write_text(f"{text}\nMAPPED_LIBRARIES:\n{mapping}\n")
    env = {"TMPDIR": str(tmp_path if has_room else tmp_path / "absent")}
    for metric in ("alloc_bytes", "inuse_bytes"):
        folded = ctl("merge", "-j2", "--format=folded", f"--metric={metric}", tmp_path, "-o", "-", env=env).stdout
        assert [int(line.split()[-1]) for line in folded.splitlines()] == [2 * processes] * stacks


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be"])
def test_a_dump_that_was_saved_as_utf16_is_refused_as_such(encoding, daemon, tmp_path):
    dump = jemalloc_dump(plain_host(), tmp_path)
    dump.write_text(dump.read_text(), encoding=encoding)
    assert "UTF-16" in daemon.ctl("push", dump, status=1).stderr
    assert "UTF-16" in ctl("merge", "--format=folded", dump, "-o", "-", status=1).stderr
