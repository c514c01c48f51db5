"""The store in one SQLite file, which any number of processes on one machine may share."""

import sqlite3
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import starmap
from operator import attrgetter
from pathlib import Path

from msgspec.structs import astuple

from stook_archive.files import locked, make_folder
from stook_archive.store.interface import (
    LAST_KEY,
    SCHEMA_VERSION,
    Head,
    Row,
    Table,
    Writes,
    batched,
)
from stook_messages.errors import StookError, Unavailable

APPLICATION_ID = int.from_bytes(b"STOK")
_KEYS_AT_ONCE = 500
_COLUMNS = "key, version, data, grp"


class SqliteStore:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._db: sqlite3.Connection | None = None
        self._lock = threading.Lock()

    def head(self, collection: str, *, settle: bool = True) -> Head:
        with self._connection() as db:
            return _head(db, collection)

    def commit(self, collection: str, after: int, head: Head, part: int, writes: Writes) -> bool:
        with self._transaction() as db:
            if _head(db, collection).version != after:
                return False
            db.execute("REPLACE INTO heads VALUES (?, ?, ?)", (collection, head.version, head.data))
            for table, rows in writes:
                if table:
                    _put(db, part, table, rows)
                else:
                    _regroup(db, part, rows)
        return True

    def put(self, part: int, table: Table, rows: Sequence[Row]) -> None:
        if rows:
            with self._transaction() as db:
                _put(db, part, table, rows)

    def get(self, part: int, table: Table, keys: Iterable[str]) -> list[Row]:
        return self._select(part, table, "key", keys)

    def members(self, part: int, groups: Iterable[str]) -> list[Row]:
        return self._select(part, f"{Table.POSTS} INDEXED BY posts_by_group", "grp", groups)

    def scan(
        self, part: int, table: Table, above: str = "", below: str = LAST_KEY
    ) -> Iterator[Row]:
        query = (
            f"SELECT {_COLUMNS} FROM {table} WHERE part = ? AND key > ? AND key < ?"
            " ORDER BY key LIMIT 1000"
        )
        last = above
        while True:
            with self._connection() as db:
                rows = list(starmap(Row, db.execute(query, (part, last, below))))
            if not rows:
                return
            last = rows[-1].key
            yield from rows

    def remove(self, part: int, table: Table, keys: Iterable[str]) -> None:
        pairs = [(part, key) for key in keys]
        with self._transaction() as db:
            db.executemany(f"DELETE FROM {table} WHERE part = ? AND key = ?", pairs)

    def clear(self, part: int) -> None:
        for table in Table:
            with self._transaction() as db:
                db.execute(f"DELETE FROM {table} WHERE part = ?", (part,))

    def erase(self) -> None:
        with self._connection() as db:
            db.execute("VACUUM")  # free pages keep their bytes, and so does the write-ahead log
            if db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                raise Unavailable(f"another program is reading the store {self._path}; try again")

    def close(self) -> None:
        with self._lock:
            if self._db:
                self._db.close()
            self._db = None

    def _select(self, part: int, source: str, column: str, values: Iterable[str]) -> list[Row]:
        rows: list[Row] = []
        ordered = sorted(set(values))  # before the lock, since they may come from a scan
        with self._connection() as db:
            for batch in batched(ordered, _KEYS_AT_ONCE):
                marks = ",".join("?" * len(batch))
                query = f"SELECT {_COLUMNS} FROM {source} WHERE part = ? AND {column} IN ({marks})"
                rows += starmap(Row, db.execute(query, (part, *batch)))
        return rows

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with self._connection() as db, db:
            db.execute("BEGIN IMMEDIATE")
            yield db

    @contextmanager
    def _connection(self) -> Iterator[sqlite3.Connection]:
        with self._lock:
            try:
                self._db = self._db or _open(self._path)
                yield self._db
            except sqlite3.OperationalError as error:
                raise Unavailable(f"the store {self._path} is unavailable: {error}") from None
            except sqlite3.DatabaseError as error:
                raise Unavailable(
                    f"the store {self._path} is damaged ({error}); remove it and run stook rebuild"
                ) from None


def _open(path: Path) -> sqlite3.Connection:
    try:
        make_folder(path.parent)
        # SQLite does not wait for another process that is switching the same file to WAL.
        with locked(path.with_name(f".{path.name}.lock")):
            db = sqlite3.connect(path, timeout=120, isolation_level=None, check_same_thread=False)
            try:
                _prepare(db, path)
            except BaseException:
                db.close()
                raise
    except OSError as error:
        raise Unavailable(f"the store {path} is unavailable: {error.strerror}") from None
    return db


def _prepare(db: sqlite3.Connection, path: Path) -> None:
    owner, version, tables = db.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_master)"
        " FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if tables and owner != APPLICATION_ID:
        raise StookError(f"{path} is another program's database, not a Stook store")
    if version > SCHEMA_VERSION:
        raise StookError(f"{path} has format {version}; upgrade Stook to open it")
    # FULL, because a message is acknowledged as soon as its commit returns.
    db.executescript(
        "PRAGMA page_size = 8192; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
        "PRAGMA cache_size = -32000; PRAGMA journal_size_limit = 67108864;"
    )
    if not tables:
        db.executescript(_schema())


def _schema() -> str:
    has_large_rows = Table.PAYLOADS, Table.FANS
    tables = (
        f"CREATE TABLE {table} (part INTEGER, key TEXT, version INTEGER, data BLOB, grp TEXT,"
        f" PRIMARY KEY (part, key)) {'' if table in has_large_rows else 'WITHOUT ROWID'};"
        for table in Table
    )
    return f"""
        BEGIN;
        CREATE TABLE heads (collection TEXT PRIMARY KEY, version INTEGER, data BLOB);
        {"".join(tables)}
        CREATE INDEX posts_by_group ON {Table.POSTS} (part, grp);
        PRAGMA application_id = {APPLICATION_ID};
        PRAGMA user_version = {SCHEMA_VERSION};
        COMMIT;
    """


def _head(db: sqlite3.Connection, collection: str) -> Head:
    query = "SELECT version, data FROM heads WHERE collection = ?"
    return Head(*db.execute(query, (collection,)).fetchone() or ())


def _put(db: sqlite3.Connection, part: int, table: Table, rows: Sequence[Row]) -> None:
    db.executemany(
        f"INSERT INTO {table} (part, {_COLUMNS}) VALUES ({part:d}, ?, ?, ?, ?)"
        " ON CONFLICT (part, key) DO UPDATE"
        " SET version = excluded.version, data = excluded.data, grp = excluded.grp"
        " WHERE excluded.version > version",
        map(astuple, sorted(rows, key=attrgetter("key"))),
    )


def _regroup(db: sqlite3.Connection, part: int, moves: Sequence[Row]) -> None:
    db.executemany(
        f"UPDATE {Table.POSTS} INDEXED BY posts_by_group SET grp = ?, version = ?"
        " WHERE part = ? AND grp = ? AND version < ?",
        ((move.group, move.version, part, move.key, move.version) for move in moves),
    )
