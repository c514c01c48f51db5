"""Which lines of a long ledger are about what, so that a harvest need read only a few.

It holds hashes and offsets, and nothing that the ledger says. It belongs to one edition of the
ledger (see `Ledger.edition`) and covers its first lines; readers take the rest from the ledger.

SQLite has no checksums, and a row that damage hides would pass for "no such line". So everything is
kept twice, and an answer counts only if both copies give it.
"""

import sqlite3
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from enum import IntEnum
from functools import lru_cache, partial
from hashlib import blake2b
from pathlib import Path

from msgspec.json import encode

from stook_archive import ledger
from stook_archive.ledger import Entry, Ledger, Position, StaleIndex

_VERSION = 1  # in the file's name, so that no release opens another's
_SCHEMA = """
CREATE TABLE IF NOT EXISTS lines (
    topic INTEGER, key BLOB, offset INTEGER, PRIMARY KEY (topic, key, offset)
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS again ON lines (topic, key, offset);
CREATE TABLE IF NOT EXISTS covered (offset INTEGER, line INTEGER);
"""
_FAILURES = (sqlite3.Error, UnicodeError, StaleIndex)  # SQLite's message may quote damaged text


def _of_both_copies(test: str) -> str:
    """In one statement, so that no writer comes between them."""
    copies = (
        f"(SELECT group_concat(offset) FROM (SELECT offset FROM lines INDEXED BY {name} "
        f"WHERE topic = ?1 AND offset < ?2 AND {test}))"
        for name in ("sqlite_autoindex_lines_1", "again")
    )
    return f"SELECT {', '.join(copies)}"


_ALL = _of_both_copies("key BETWEEN ?3 AND ?4")
_FIRST = _of_both_copies("key = ?3 ORDER BY 1 LIMIT 1")
_LAST = _of_both_copies("key = ?3 ORDER BY 1 DESC LIMIT 1")


class Topic(IntEnum):
    """What a line is about. Each comment gives the key."""

    OPENED = 1
    POLICY = 2
    WITHHELD = 3
    RUN = 4  # its id
    HARVEST = 5  # a run's start, by the harvest's id
    TYPED = 6  # by its id and type
    REQUEST = 7  # by its `request_key`
    CURSOR = 8  # its key
    REFILLED = 9  # the gap's id
    PURGED = 10  # the WARC's path
    # A line leaves the topics below when a later one settles it or takes its place.
    UNFINISHED = 11  # a run's start, by the run's id
    UNANNOUNCED = 12  # the WARC's id
    MARKED = 13  # a cursor with a `newest`, by the first word of its key, and the key
    UIDS = 14  # a run's start, by its type, its seeds and those of them that it found ids for


def request_key(harvest_id: str | None, requested_at: datetime | None) -> object:
    return harvest_id, requested_at and requested_at.timestamp()


class Index:
    """Answers for the lines before `end`, however far another process has taken the file."""

    def __init__(self, path: Path, edition: str, mode: str) -> None:
        self._ledger, self._edition = Ledger(path), edition
        self._file = self._ledger.work / f"ledger-index-{_VERSION}-{edition}.sqlite"
        self._entry = lru_cache(256)(partial(ledger.entry_at, path))
        address = f"{self._file.absolute().as_uri()}?mode={mode}"
        self._db = sqlite3.connect(address, uri=True, check_same_thread=False)
        weakref.finalize(self, self._db.close)
        self.end = Position()

    @classmethod
    def existing(cls, path: Path) -> "Index | None":
        """The index of the ledger `path`, if it has one that can be trusted. Writes nothing."""
        with suppress(OSError, *_FAILURES):
            if edition := Ledger(path).edition():
                index = cls(path, edition, "ro")
                index._find_end()
                return index
        return None

    @classmethod
    def updated(cls, path: Path, slack_bytes: int) -> "Index | None":
        """One that is at most `slack_bytes` behind, or None. Hold the folder's lock for this."""
        try:
            index = cls(path, Ledger(path).edition(begin=True), "rwc")
            with index._discarding_if_damaged():
                index._db.executescript(_SCHEMA)
                index._find_end()
                if path.stat().st_size - index.end.offset > slack_bytes:
                    index._extend()
        except (OSError, *_FAILURES):  # such as a full disk
            return None
        return index

    def check(self) -> None:
        if self._ledger.edition() != self._edition:
            raise StaleIndex

    def entries(self, topic: Topic, *key: object) -> Iterator[tuple[int, Entry]]:
        """With their offsets, oldest first. Part of a key stands for all that begin with it."""
        first = _hashed(key)
        return self._read(_ALL, topic, first, first + b"\xff" * 25)

    def last(self, topic: Topic, *key: object) -> Iterator[tuple[int, Entry]]:
        """The newest, if there is any."""
        return self._read(_LAST, topic, _hashed(key))

    def _read(self, query: str, topic: Topic, *keys: bytes) -> Iterator[tuple[int, Entry]]:
        with self._discarding_if_damaged():
            for offset in self._offsets(query, topic, self.end.offset, *keys):
                yield offset, self._entry(offset)

    def _offsets(self, query: str, topic: Topic, before: int, *keys: bytes) -> list[int]:
        ((found, again),) = self._db.execute(query, (topic.value, before, *keys)).fetchall()
        if found != again:
            raise StaleIndex
        return sorted(set(map(int, found.split(",")))) if found else []

    @contextmanager
    def _discarding_if_damaged(self) -> Iterator[None]:
        try:
            yield
        except _FAILURES as error:
            if getattr(error, "sqlite_errorcode", None) != sqlite3.SQLITE_BUSY:
                self._ledger.end_edition()
            raise StaleIndex from error

    def _find_end(self) -> None:
        if rows := self._db.execute("SELECT offset, line FROM covered").fetchall():
            if rows != [rows[0]] * 2:
                raise StaleIndex
            self.end = Position(*rows[0])

    def _extend(self) -> None:
        for path in self._ledger.work.glob("ledger-index-*"):
            if self._edition not in path.name:
                path.unlink(missing_ok=True)
        book = Ledger(self._ledger.path, start=self.end)
        with self._db:
            for offset, entry in book.unread_with_offsets():
                self._enter(offset, entry)
            self._db.execute("DELETE FROM covered")
            self._db.executemany("INSERT INTO covered VALUES (?, ?)", [book.position] * 2)
        self.end = book.position

    def _enter(self, offset: int, entry: Entry) -> None:
        match entry:
            case ledger.Opened():
                self._add(offset, Topic.OPENED)
            case ledger.Policy():
                self._add(offset, Topic.POLICY)
            case ledger.Withholding():
                self._add(offset, Topic.WITHHELD)
            case ledger.RunStarted(start=start):
                self._add(offset, Topic.RUN, entry.run)
                self._add(offset, Topic.UNFINISHED, entry.run)
                self._add(offset, Topic.HARVEST, start.id)
                self._add(offset, Topic.TYPED, start.id, start.type)
                self._add(offset, Topic.REQUEST, request_key(start.id, start.requested_at))
            case ledger.Committed():
                self._enter_commit(offset, entry, self._add_to_run(offset, entry.run))
            case ledger.RunYielded():
                self._add_to_run(offset, entry.run)
            case ledger.RunEnded():
                self._add_to_run(offset, entry.run)
                self._drop(Topic.UNFINISHED, entry.run)
            case ledger.Announced():
                self._drop(Topic.UNANNOUNCED, entry.warc)
            case ledger.Purged():
                for warc in entry.warcs:
                    self._add(offset, Topic.PURGED, warc.path)

    def _enter_commit(self, offset: int, entry: ledger.Committed, started_at: int) -> None:
        for key, cursor in entry.progress.cursors.items():
            self._add(offset, Topic.CURSOR, key)
            self._drop(Topic.MARKED, family := key.partition(" ")[0], key)
            if cursor.newest:
                self._add(offset, Topic.MARKED, family, key)
        for gap_id in entry.progress.refilled:
            self._add(offset, Topic.REFILLED, gap_id)
        if entry.warc:
            self._add(offset, Topic.UNANNOUNCED, entry.warc.id)
        if entry.progress.uids and isinstance(began := self._entry(started_at), ledger.RunStarted):
            found = began.start.type, began.start.seeds, sorted(entry.progress.uids)
            self._drop(Topic.UIDS, found, before=started_at)
            self._add(started_at, Topic.UIDS, found)

    def _add_to_run(self, offset: int, run_id: str) -> int:
        """Returns the offset of the run's start."""
        if not (starts := self._offsets(_FIRST, Topic.RUN, offset, _hashed((run_id,)))):
            raise StaleIndex  # or the ledger is damaged, which reading it whole will tell
        self._add(offset, Topic.RUN, run_id)
        return starts[0]

    def _add(self, offset: int, topic: Topic, *key: object) -> None:
        row = topic.value, _hashed(key), offset
        self._db.execute("INSERT OR IGNORE INTO lines VALUES (?, ?, ?)", row)

    def _drop(self, topic: Topic, *key: object, before: int = 2**62) -> None:
        row = topic.value, _hashed(key), before
        self._db.execute("DELETE FROM lines WHERE topic = ? AND key = ? AND offset < ?", row)


def _hashed(key: tuple[object, ...]) -> bytes:
    return b"".join([blake2b(encode(part), digest_size=12).digest() for part in key])
