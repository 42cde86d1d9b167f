"""A store that is damaged, newer or foreign is reported, and left as it is."""

import contextlib
import sqlite3

import pytest
from harness import wire
from harness.operate import request, small_dump, status, store, wide_dump
from harness.product import run

PAGE = 8192


def sql(path, statement):
    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as database:
        return database.execute(statement).fetchall()


def overwrite(path, offset, data):
    with open(path, "r+b") as file:
        file.seek(offset)
        file.write(data)


def page_of(path, table):
    return (sql(path, f"SELECT rootpage FROM sqlite_schema WHERE name = '{table}'")[0][0] - 1) * PAGE


def files(daemon):
    """The index of the log is only a cache."""
    paths = daemon.state.glob("store.db*")
    return {path.name: data for path in paths if not path.name.endswith("-shm") and (data := path.read_bytes())}


def assert_refused_untouched(daemon, message):
    before = files(daemon)
    complaint = run(*daemon.argv, status=1).stderr
    assert message in complaint and str(daemon.state / "store.db") in complaint
    assert files(daemon) == before


HARMS = {
    "its header": (lambda path: overwrite(path, 0, b"not a database!!"), "damaged"),
    "a page": (lambda path: overwrite(path, page_of(path, "block"), b"\xff" * PAGE), "damaged"),
    "its end": (lambda path: path.write_bytes(path.read_bytes()[: -2 * PAGE]), "damaged"),
    "all but a byte": (lambda path: path.write_bytes(b"S"), "damaged"),
    "a table": (lambda path: sql(path, "DROP TABLE state"), "damaged"),
    "newer": (lambda path: sql(path, "PRAGMA user_version = 999"), "a newer memprofd wrote this store"),
    "foreign": (lambda path: sql(path, "PRAGMA application_id = 7"), "not a memprofd store"),
}


@pytest.mark.parametrize("harm", HARMS)
def test_it_is_refused_at_the_start(daemon, harm):
    store(daemon, wide_dump(500))
    daemon.stop()
    do_harm, message = HARMS[harm]
    do_harm(daemon.state / "store.db")
    assert_refused_untouched(daemon, message)


@pytest.mark.parametrize("harm", ["emptied", "removed", "newer"])
def test_a_log_that_a_crash_left_is_kept_too(daemon, harm):
    store(daemon, wide_dump(500))
    path = daemon.state / "store.db"
    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as other:
        other.execute("PRAGMA user_version = 999" if harm == "newer" else "UPDATE state SET last_id = last_id + 1")
        daemon.kill()
        left = files(daemon)
    for name, data in left.items():
        (daemon.state / name).write_bytes(data)
    if harm == "emptied":
        path.write_bytes(b"")
    elif harm == "removed":
        path.unlink()
    assert "store.db-wal" in left
    assert_refused_untouched(daemon, "a newer memprofd" if harm == "newer" else "its log")


def test_damage_that_is_met_later_stops_all_writing(start_daemon):
    daemon = start_daemon("--snapshot-interval", 0)  # a snapshot would have the page in its cache before it is damaged
    store(daemon, wide_dump(500))
    daemon.restart()
    path = daemon.state / "store.db"
    overwrite(path, page_of(path, "block"), b"\xff" * PAGE)
    assert daemon.json("verify", status=1)["problem_count"] > 0
    damaged = path.read_bytes()
    assert request(daemon, wire.query("export", format="folded")).cause == "DAMAGED"
    refusal = request(daemon, wire.upload(small_dump()))
    assert refusal.cause == "DAMAGED" and "restore a backup" in refusal.error.message
    assert not status(daemon)["healthy"]
    daemon.stop()
    assert path.read_bytes() == damaged
