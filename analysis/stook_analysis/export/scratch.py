"""What an export must remember of every post. Much goes to disk, so that memory stays level."""

import sqlite3
from collections.abc import Collection, Iterable, Iterator
from contextlib import closing, contextmanager

import msgspec

from stook_archive.store.interface import batched
from stook_messages.errors import StookError

_CACHE_KB = 8192
_IDS_IN_MEMORY = 2**18  # about 25 MB
_LAST_BIT = 2**27 - 1  # of 16 MB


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
    """The latest ids are in memory. One on disk is looked for only if its hash's bit is set."""

    def __init__(self, database: sqlite3.Connection, in_memory: int = _IDS_IN_MEMORY) -> None:
        self._database = database
        self._in_memory = in_memory
        self._latest: set[str] = set()
        self._bits = bytearray()
        database.execute("CREATE TABLE seen (id TEXT PRIMARY KEY) WITHOUT ROWID")

    def first_copies(self, ids: list[str], rows: list[bytes]) -> list[bytes]:
        """The rows whose ids have not come before."""
        first = dict(zip(ids, rows, strict=True))
        if len(first) < len(ids):
            first.update(zip(reversed(ids), reversed(rows), strict=True))
        for post_id in self._add(first):
            del first[post_id]
        return list(first.values())

    def _add(self, ids: Collection[str]) -> set[str]:
        """Gives those that were there already."""
        earlier = self._latest.intersection(ids)
        if self._bits:
            earlier.update(self._stored(ids))
        self._latest.update(ids)
        if len(self._latest) > self._in_memory:
            self._spill()
        return earlier

    def _stored(self, ids: Iterable[str]) -> list[str]:
        bits = self._bits
        likely = [key for key in ids if bits[(bit := hash(key) & _LAST_BIT) >> 3] >> (bit & 7) & 1]
        query = "SELECT seen.id FROM json_each(?) CROSS JOIN seen ON seen.id = value"
        return [row[0] for row in self._database.execute(query, _as_json(likely))]

    def _spill(self) -> None:
        bits = self._bits = self._bits or bytearray(_LAST_BIT // 8 + 1)
        for key in self._latest:
            bit = hash(key) & _LAST_BIT
            bits[bit >> 3] |= 1 << (bit & 7)
        # In order, so that each page of the table is written once.
        for some in batched(sorted(self._latest), 5000):
            insert = "INSERT OR IGNORE INTO seen SELECT value FROM json_each(?)"
            self._database.execute(insert, _as_json(some))
        self._latest = set()


def _as_json(ids: list[str]) -> tuple[str]:
    return (msgspec.json.encode(ids).decode(),)
