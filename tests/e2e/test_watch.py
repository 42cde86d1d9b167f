"""memprofctl watch: files that are still being written, files that grow, and restarts of either side."""

import contextlib
import gzip
import json
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import raw
from harness.allocators import EXACT_JEMALLOC, finish, flat, holding, jemalloc_environment, plain_host
from harness.product import MEMPROFCTL, environment, wait_until
from harness.programs import PROGRAMS, build, build_memprof, run_memprof
from harness.raw import Site

TEXT = b"""heap profile: 3: 700 [3: 700] @ heapprofile
     1:   100 [     1:   100] @ 0x401011
     2:   600 [     2:   600] @ 0x401021

MAPPED_LIBRARIES:
00400000-00402000 r-xp 00000000 00:00 0           /no/such/program
"""


def dump_of(size):
    return raw.dump(Site((0x1010,), size=size))


def wait_for_name(daemon, function):
    """A binary is sent after the receipt that asks for it."""
    wait_until(lambda: any(function in stack for stack in daemon.folded()), function)


class Watch:
    def __init__(self, output):
        self.output = output

    @property
    def receipts(self):
        return [json.loads(line) for line in self.output.read_text().split("\n")[:-1]]

    @property
    def messages(self):
        return self.output.with_suffix(".err").read_text()

    def await_receipts(self, count):
        wait_until(lambda: len(self.receipts) >= count, f"{count} receipts")
        return self.receipts


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "dumps").mkdir()
    return tmp_path / "dumps"


@contextlib.contextmanager
def watching(daemon, folder, *flags, env=None):
    output = folder.parent / "watch.out"
    argv = [MEMPROFCTL, "--socket", daemon.socket, "--json", "watch", *flags, folder]
    with open(output, "w") as out, open(output.with_suffix(".err"), "w") as err:
        with subprocess.Popen(argv, stdout=out, stderr=err, env=environment(env)) as process:
            try:
                yield Watch(output)
            finally:
                process.terminate()
    assert process.returncode == 0, Watch(output).messages


def test_sends_each_dump_of_a_growing_file_once_it_is_whole(daemon, folder):
    path = folder / "memprof.profraw.7"
    with watching(daemon, folder, "--delete") as watch:
        with open(path, "wb", buffering=0) as file:
            file.write(dump_of(1) + dump_of(10)[:100])
            watch.await_receipts(1)
            (folder / "memprof.profraw.8").write_bytes(dump_of(100))
            wait_until(lambda: list(folder.iterdir()) == [path], "the closed file to go, and the open one to stay")
            file.write(dump_of(10)[100:])
            watch.await_receipts(3)
        wait_until(lambda: not path.exists(), "the file to go")
        assert "cut short" not in watch.messages and not any(receipt["repeat"] for receipt in watch.receipts)
    assert daemon.total() == 111


def test_waits_for_the_writer_of_a_text_profile(daemon, folder):
    with watching(daemon, folder, "--delete") as watch:
        with open(folder / "tc.0001.heap", "wb", buffering=0) as file:
            file.write(TEXT[: TEXT.index(b"00400000")])
            (folder / "other.1").write_bytes(dump_of(1))
            wait_until(lambda: not (folder / "other.1").exists(), "a later file to be done with")
            assert len(watch.receipts) == 1
            file.write(TEXT[TEXT.index(b"00400000") :])
        assert watch.await_receipts(2)[1]["size"] == len(TEXT)


def test_nothing_is_lost_or_doubled_when_either_side_restarts(daemon, folder):
    (folder / "memprof.profraw.1").write_bytes(dump_of(1))
    with watching(daemon, folder) as watch:
        watch.await_receipts(1)
        daemon.kill()
        (folder / "below").mkdir()
        (folder / "below" / "memprof.profraw.2").write_bytes(dump_of(10))
        wait_until(lambda: "trying again" in watch.messages, "a retry")
        daemon.start()
        watch.await_receipts(2)
    with open(folder / "memprof.profraw.1", "ab") as file:
        file.write(dump_of(100))
    with watching(daemon, folder) as watch:
        assert sorted(receipt["repeat"] for receipt in watch.await_receipts(3)) == [False, True, True]
    assert daemon.json("push", folder)["repeats"] == 3
    assert daemon.total() == 111


def test_a_file_that_is_written_anew_is_sent_from_its_start(daemon, folder):
    path = folder / "memprof.profraw.7"
    path.write_bytes(dump_of(1))
    with watching(daemon, folder) as watch:
        watch.await_receipts(1)
        path.write_bytes(dump_of(10) + dump_of(100))
        watch.await_receipts(3)
    assert daemon.total() == 111


def test_a_refused_file_is_reported_once_and_kept(daemon, folder):
    cut = folder / "memprof.profraw.1"
    cut.write_bytes(dump_of(1) + dump_of(10)[:-8])
    with watching(daemon, folder, "--delete") as watch:
        wait_until(lambda: "cut short" in watch.messages, "the refusal")
        (folder / "memprof.profraw.2").write_bytes(dump_of(100))
        wait_until(lambda: list(folder.iterdir()) == [cut], "the good file to go")
        assert watch.messages.count("cut short") == 1
    assert daemon.total() == 101


def test_names_the_dumps_of_a_real_program(daemon, folder):
    program = build_memprof("loop/versions.cpp")
    with watching(daemon, folder, "--binary", program) as watch:
        run_memprof(program, folder, 10)
        watch.await_receipts(1)
        wait_for_name(daemon, "load()")
    assert [size for stack, size in daemon.folded().items() if "load()" in stack] == [20001]


def test_the_binary_is_sent_again_to_a_daemon_that_has_lost_it(daemon, folder):
    program = build_memprof("loop/versions.cpp")
    with watching(daemon, folder, "--binary", program, "--delete") as watch:
        for count in (1, 2):
            run_memprof(program, folder, 10)
            watch.await_receipts(count)
            wait_for_name(daemon, "load()")
            daemon.stop()
            shutil.rmtree(daemon.state)
            daemon.start()


def test_works_where_leases_are_refused(daemon, folder):
    library = build("no_leases.so", "gcc", "-shared", "-fPIC", PROGRAMS / "no_leases.c")
    env = {"LD_PRELOAD": str(library), "ASAN_OPTIONS": "verify_asan_link_order=0"}
    (folder / "memprof.profraw.7").write_bytes(dump_of(1))
    with watching(daemon, folder, "--delete", env=env) as watch:
        watch.await_receipts(1)
        (folder / "tc.0001.heap").write_bytes(TEXT)
        wait_until(lambda: not (folder / "tc.0001.heap").exists(), "the text dump to be sent and deleted")
    assert daemon.total() == 701


def test_a_compressed_file_is_sent_once_and_deleted(daemon, folder):
    with watching(daemon, folder, "--delete") as watch:
        (folder / "memprof.profraw.7.gz").write_bytes(gzip.compress(dump_of(1) + dump_of(10)))
        wait_until(lambda: not list(folder.iterdir()), "the file to go")
    assert (len(watch.receipts), daemon.total()) == (2, 11)


def test_a_process_keeps_its_names_after_an_upgrade_has_removed_its_binary(daemon, folder, tmp_path):
    program = Path(shutil.copy(plain_host(), tmp_path))
    env = jemalloc_environment(f"{EXACT_JEMALLOC},lg_prof_interval:20,prof_prefix:{folder}/je")
    with watching(daemon, folder) as watch:
        with holding(program, f"keep 2 {1 << 20} hold churn 1 4096", env, tmp_path) as host:
            watch.await_receipts(len(list(folder.iterdir())))
            wait_for_name(daemon, "keep_objects")
            program.unlink()
            finish(host)
        watch.await_receipts(len(list(folder.iterdir())))
    assert flat(daemon, "churn_objects", "alloc_bytes") == 4096
    assert flat(daemon, "keep_objects", "alloc_bytes") == 2 << 20
