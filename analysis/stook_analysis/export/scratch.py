"""What an export must remember of every post. Much goes to disk, so that memory stays level."""

import sqlite3
from collections.abc import Collection, Iterable, Iterator
from contextlib import closing, contextmanager

import msgspec

from stook_archive.store.interface import batched
from stook_messages.errors import StookError

_CACHE_KB = 8192
_IDS_IN_MEMORY = 2**18  # about 25 MB


@contextmanager
def scratch_database() -> Iterator[sqlite3.Connection]:
    """A database with no name, whose file is gone however the process ends."""
    try:
        with closing(sqlite3.connect("", isolation_level=None)) as database:
            database.executescript(
                f"PRAGMA journal_mode = OFF; PRAGMA cache_size = -{_CACHE_KB}; BEGIN"
            )
            yield database
    except sqlite3.OperationalError as error:
        raise StookError(f"the export's temporary file (see TMPDIR): {error}") from None


class Seen:
    def __init__(self, database: sqlite3.Connection, in_memory: int = _IDS_IN_MEMORY) -> None:
        self._database = database
        self._in_memory = in_memory
        self._batch = 0
        self._few: set[str] | None = set()  # until there are too many for memory
        database.execute("CREATE TABLE seen (id TEXT PRIMARY KEY, batch INTEGER) WITHOUT ROWID")

    def first_copies(self, ids: list[str], rows: list[bytes]) -> list[bytes]:
        """The rows whose ids have not come before."""
        first = dict(zip(ids, rows, strict=True))
        if len(first) < len(ids):
            first.update(zip(reversed(ids), reversed(rows), strict=True))
        for post_id in self._add(first):
            del first[post_id]
        return list(first.values())

    def _add(self, ids: Collection[str]) -> Iterable[str]:
        """Gives those that were there already."""
        if (few := self._few) is None:
            return self._store(ids)
        earlier = few.intersection(ids)
        few.update(ids)
        if len(few) > self._in_memory:
            self._few = None
            for some in batched(sorted(few), 5000):
                self._store(some)
        return earlier

    def _store(self, ids: Collection[str]) -> Iterable[str]:
        self._batch += 1
        given = self._batch, msgspec.json.encode(sorted(ids)).decode()
        insert = "INSERT OR IGNORE INTO seen SELECT value, ? FROM json_each(?)"
        if self._database.execute(insert, given).rowcount == len(ids):
            return ()
        query = "SELECT seen.id FROM json_each(?2) CROSS JOIN seen ON seen.id = value"
        return [row[0] for row in self._database.execute(f"{query} WHERE batch < ?1", given)]
