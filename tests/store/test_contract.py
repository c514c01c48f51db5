"""What both databases promise."""

import os
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pymongo
import pytest

from stook_archive.settings import Settings
from stook_archive.store import FILE_NAME, Head, Row, Table, mongo, open_store
from stook_archive.store.interface import REGROUP, SCHEMA_VERSION
from stook_messages.errors import StookError, Unavailable
from tests.services import free_port

POSTS = Table.POSTS


def test_the_higher_version_stays_in_either_order(store):
    store.put(1, POSTS, [Row("a", 2, b"new", "g"), Row("b", 1, b"old", "g")])
    store.put(1, POSTS, [Row("a", 1, b"old", "h"), Row("b", 2, b"new", "h")])
    store.put(1, POSTS, [Row("a", 2, b"repeat")])
    assert list(store.scan(1, POSTS)) == [Row("a", 2, b"new", "g"), Row("b", 2, b"new", "h")]
    assert [row.key for row in store.members(1, ["h", "nobody"])] == ["b"]


def test_parts_and_tables_are_apart(store):
    last = 2**48 - 1
    for part in (1, last):
        for table in (POSTS, Table.THREADS):
            store.put(part, table, [Row("k", 1, f"{part} {table}".encode())])
    store.remove(last, POSTS, ["k", "absent"])
    store.clear(1)
    left = [row.data for part in (1, last) for table in Table for row in store.scan(part, table)]
    assert left == [f"{last} threads".encode()]


def test_odd_keys_large_values_and_many_rows(store):
    odd = ["$where", "a.b", "it's", "a\0b", "é", "🦉", "x" * 2000]
    rows = [Row(key, 2**50, b"\0\xff", key) for key in [*odd, *map(str, range(10_500))]]
    store.put(1, POSTS, rows)
    by_key = sorted(rows, key=lambda row: row.key.encode())
    assert list(store.scan(1, POSTS)) == by_key
    assert len(store.get(1, POSTS, [row.key for row in rows] * 2)) == len(rows)
    assert sorted(row.key for row in store.members(1, odd)) == sorted(odd)
    large = Row("large", 1, os.urandom(1000) * 20_000)
    store.put(1, Table.ENRICHMENTS, [large])
    assert store.get(1, Table.ENRICHMENTS, ["large"]) == [large]


def test_a_commit_from_an_old_head_writes_nothing(store):
    assert store.head("c") == Head()
    assert store.commit("c", 0, Head(5, b"first"), 1, [(POSTS, [Row("a", 5, b"")])])
    assert not store.commit("c", 0, Head(6, b"second"), 1, [(POSTS, [Row("b", 6, b"")])])
    assert (store.head("c"), store.head("other")) == (Head(5, b"first"), Head())
    assert [row.key for row in store.scan(1, POSTS)] == ["a"]


def test_regrouping_moves_only_older_rows(store):
    store.put(1, POSTS, [Row("a", 1, b"a", "g"), Row("b", 9, b"b", "g"), Row("c", 1, b"c", "x")])
    store.put(2, POSTS, [other := Row("a", 1, b"", "g")])
    assert store.commit("c", 0, Head(5, b""), 1, [(REGROUP, [Row("g", 5, b"", "h")])])
    assert store.members(1, ["h"]) == [Row("a", 5, b"a", "h")]
    assert store.members(2, ["g"]) == [other]


def test_racing_commits_each_count_once(either, store):
    def count_up(worker):
        with closing(open_store(either)) as own:
            for _ in range(5):
                while True:
                    new = own.head("c").version + 1
                    writes = [(POSTS, [Row(f"{worker} {new}", new, b"")])]
                    if own.commit("c", new - 1, Head(new, b""), 1, writes):
                        break

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(count_up, range(4)))
    assert sorted(row.version for row in store.scan(1, POSTS)) == list(range(1, 21))


def test_a_newer_format_is_refused(either, store, stook):
    store.head("c")
    if either.mongo_url:
        with pymongo.MongoClient(either.mongo_url) as client:
            client.get_database().stook.update_one({}, {"$inc": {"version": 1}})
    else:
        with closing(sqlite3.connect(either.home / FILE_NAME)) as db:
            db.execute(f"PRAGMA user_version = {SCHEMA_VERSION + 1}")
    refusal = f"has format {SCHEMA_VERSION + 1}; upgrade Stook"
    with closing(open_store(either)) as newer, pytest.raises(StookError, match=refusal):
        newer.put(1, POSTS, [Row("a", 1, b"")])
    assert list(store.scan(1, POSTS)) == []


def test_mongodb_finishes_the_commit_of_a_worker_that_died(mongo_url, monkeypatch):
    def die(*arguments):
        raise SystemExit

    with closing(mongo.MongoStore(mongo_url)) as store:
        with monkeypatch.context() as patch, pytest.raises(SystemExit):
            patch.setattr(mongo, "_apply", die)
            store.commit("c", 0, Head(1, b""), 1, [(POSTS, [Row("a", 1, b"kept")])])
        assert store.head("c").version == 1
        assert store.get(1, POSTS, ["a"]) == [Row("a", 1, b"kept")]


@pytest.mark.parametrize(
    ("url", "kind"),
    [
        ("mongodb://u:hunter2@127.0.0.1:{port}/x?serverSelectionTimeoutMS=100", Unavailable),
        ("mongodb://u:hunter2@@127.0.0.1:{port}/x", StookError),
    ],
)
def test_mongodb_errors_never_quote_the_password(tmp_path, url, kind):
    settings = Settings(home=tmp_path, mongo_url=url.format(port=free_port()))
    with (
        pytest.raises(kind, match="STOOK_MONGO_URL") as caught,
        closing(open_store(settings)) as store,
    ):
        store.head("c")
    assert "hunter2" not in str(caught.value)


def test_sqlite_leaves_other_files_alone(tmp_path):
    store = open_store(Settings(home=tmp_path))
    with closing(sqlite3.connect(tmp_path / FILE_NAME)) as db:
        db.execute("CREATE TABLE recipes (name)")
    with pytest.raises(StookError, match="another program's database"):
        store.head("c")
    (tmp_path / FILE_NAME).write_bytes(b"not a database" * 100)
    with pytest.raises(StookError, match="remove it and run stook rebuild"):
        store.head("c")


def test_keys_may_come_from_a_scan(store):
    store.put(1, POSTS, rows := [Row("a", 1, b"", "a"), Row("b", 1, b"", "b")])

    def keys():
        for row in store.scan(1, POSTS):
            yield row.key

    assert store.get(1, POSTS, keys()) == store.members(1, keys()) == rows
    store.remove(1, POSTS, keys())
    assert not list(store.scan(1, POSTS))


def test_a_process_ends_without_waiting_for_the_threads_of_a_closed_client(mongo_url):
    code = """
import sys
from stook_archive.store import mongo
mongo.monitor._shutdown_executors = lambda: print("waited")
(store := mongo.MongoStore(sys.argv[1])).head("owls")
"""
    for ending, said in (("", b"waited\n"), ("store.close()", b"")):
        done = subprocess.run([sys.executable, "-c", code + ending, mongo_url], capture_output=True)
        assert (done.stdout, done.stderr) == (said, b"")
