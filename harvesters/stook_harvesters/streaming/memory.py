"""What a replayed stream has already kept: its last events, and the names of its posts."""

import sqlite3
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from errno import ENOSPC
from pathlib import Path

import msgspec

from stook_harvesters.streaming.spool import Mark
from stook_messages.errors import StookError

FORMAT_VERSION = 1
_FEWEST_EVENTS = 20_000
_SCHEMA = f"""
PRAGMA user_version = {FORMAT_VERSION};
CREATE TABLE IF NOT EXISTS recent (through_us INTEGER, events BLOB);
CREATE TABLE IF NOT EXISTS held (name TEXT PRIMARY KEY) WITHOUT ROWID;
"""


class Memory:
    """The reading thread calls `note` and the recording thread `store`, so what is on disk
    never runs ahead of the WARC."""

    def __init__(self, path: Path, span_us: int) -> None:
        self.events: set[str] = set()  # those of the last `span_us`, at least
        self.unstored: set[str] = set()  # names on their way to the WARC
        self._path = path
        self._span_us = span_us
        self._recent: deque[tuple[int, Sequence[str]]] = deque()
        self._forgotten_us = 0
        self._lock = threading.Lock()
        self._database: sqlite3.Connection | None = None

    def load(self) -> None:
        with self._using() as database:
            rows = database.execute("SELECT * FROM recent ORDER BY rowid").fetchall()
        for through_us, events in rows:
            self.note(through_us, msgspec.msgpack.decode(events))

    def note(self, through_us: int, events: Sequence[str]) -> None:
        recent = self._recent
        recent.append((through_us, events))
        self.events.update(events)
        while len(self.events) > _FEWEST_EVENTS and recent[0][0] < through_us - self._span_us:
            self._forgotten_us, old = recent.popleft()
            self.events.difference_update(old)

    def holds(self, name: str) -> bool:
        if name in self.unstored:
            return True
        with self._using() as database:
            return bool(database.execute("SELECT 1 FROM held WHERE name = ?", [name]).fetchone())

    def store(self, marks: Sequence[Mark]) -> None:
        """Safe to repeat."""
        if not (events := [event for mark in marks for event in mark.events]):
            return
        names = [name for mark in marks for name in mark.names]
        with self._using() as database, database:
            row = marks[-1].through_us or 0, msgspec.msgpack.encode(events)
            database.execute("INSERT INTO recent VALUES (?, ?)", row)
            database.execute("DELETE FROM recent WHERE through_us < ?", [self._forgotten_us])
            database.execute(
                "INSERT OR IGNORE INTO held SELECT value FROM json_each(?)",
                [msgspec.json.encode(names).decode()],
            )
        self.unstored.difference_update(names)

    def close(self) -> None:
        with self._lock:
            if self._database:
                self._database.close()
            self._database = None

    @contextmanager
    def _using(self) -> Iterator[sqlite3.Connection]:
        with self._lock:
            try:
                self._database = self._database or self._open()
                yield self._database
            except sqlite3.Error as error:
                if error.sqlite_errorcode == sqlite3.SQLITE_FULL:
                    raise OSError(ENOSPC, "No space left on device", str(self._path)) from None
                raise StookError(f"{self._path}: {error}") from None

    def _open(self) -> sqlite3.Connection:
        database = sqlite3.connect(self._path, check_same_thread=False)
        version = database.execute("PRAGMA user_version").fetchone()[0]
        if version > FORMAT_VERSION:
            raise StookError(f"{self._path} was written by a newer Stook; upgrade to read it")
        database.executescript(_SCHEMA)
        return database
