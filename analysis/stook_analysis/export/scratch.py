"""What an export must remember of every post. It goes to disk, so that memory stays level."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager

import msgspec

from stook_messages.errors import StookError

_CACHE_KB = 8192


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
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self._batch = 0
        database.execute("CREATE TABLE seen (id TEXT PRIMARY KEY, batch INTEGER) WITHOUT ROWID")

    def first_copies(self, ids: list[str], rows: list[bytes]) -> list[bytes]:
        """The rows whose ids have not come before."""
        self._batch += 1
        first = dict(zip(ids, rows, strict=True))
        if len(first) < len(ids):
            first.update(zip(reversed(ids), reversed(rows), strict=True))
        given = self._batch, msgspec.json.encode(sorted(first)).decode()
        insert = "INSERT OR IGNORE INTO seen SELECT value, ? FROM json_each(?)"
        if self._database.execute(insert, given).rowcount < len(first):
            earlier = "SELECT seen.id FROM json_each(?2) CROSS JOIN seen ON seen.id = value"
            for (post_id,) in self._database.execute(f"{earlier} WHERE batch < ?1", given):
                del first[post_id]
        return list(first.values())
