"""What a database must do for Stook: keep versioned rows, and commit a set of them at once.

Rows are divided into parts, numbered below 2**48. Of two rows with one key the higher
version stays, so every write is safe to repeat and a slow writer can undo nothing.
"""

from collections.abc import Iterable, Iterator, Sequence
from enum import StrEnum
from itertools import islice
from typing import Protocol, TypeVar

import msgspec

SCHEMA_VERSION = 1
LAST_KEY = "\U0010ffff"


class Table(StrEnum):
    POSTS = "posts"
    THREADS = "threads"
    ALIASES = "aliases"
    PAYLOADS = "payloads"
    ENRICHMENTS = "enrichments"
    WARCS = "warcs"
    OUTBOX = "outbox"
    FANS = "fans"
    LINKS = "links"


class Row(msgspec.Struct, array_like=True, gc=False):
    key: str
    version: int
    data: bytes
    group: str | None = None


class Head(msgspec.Struct, frozen=True):
    """A collection's own record. One that was never committed has version 0."""

    version: int = 0
    data: bytes = b""


# In place of a table: each row moves the older POSTS of the group `key` to its group and version.
REGROUP = None
Writes = Sequence[tuple[Table | None, Sequence[Row]]]


class Store(Protocol):
    """Any method may raise Unavailable. All are safe to call from several threads."""

    def head(self, collection: str, *, settle: bool = True) -> Head:
        """With `settle`, every row that was committed with this head can be read."""

    def commit(self, collection: str, after: int, head: Head, part: int, writes: Writes) -> bool:
        """Replace the head and put the rows, if the head still has version `after`.

        A crash leaves all of it or none. Readers may see it arrive, in the order of `writes`.
        """

    def put(self, part: int, table: Table, rows: Sequence[Row]) -> None: ...

    def get(self, part: int, table: Table, keys: Iterable[str]) -> list[Row]: ...

    def members(self, part: int, groups: Iterable[str]) -> list[Row]:
        """The rows of POSTS in these groups."""

    def scan(
        self, part: int, table: Table, above: str = "", below: str = LAST_KEY
    ) -> Iterator[Row]:
        """Every row between two keys, in key order. Writing meanwhile is allowed."""

    def remove(self, part: int, table: Table, keys: Iterable[str]) -> None: ...

    def clear(self, part: int) -> None: ...

    def erase(self) -> None:
        """Leave no trace of removed rows in the database's files, as far as it allows."""

    def close(self) -> None: ...


_T = TypeVar("_T")


def batched(items: Iterable[_T], size: int) -> Iterator[list[_T]]:
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch
