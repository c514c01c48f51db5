"""The link table of the store. Its rows give the same stories in any order of arrival.

An event is kept under the link as it was seen. Joins are rows of their own, followed on reading.
"""

import hashlib
from collections.abc import Iterable, Iterator
from datetime import datetime
from enum import StrEnum
from itertools import groupby
from operator import itemgetter
from typing import Any, TypeVar

import msgspec
from msgspec.msgpack import Decoder

from stook_archive.post import Post
from stook_archive.store import Row, Store, Table
from stook_archive.store.interface import LAST_KEY
from stook_archive.store.shelf import Shelf, now_ms

_T = TypeVar("_T")
_FAR_FUTURE = 2**60
_LAST_DAY = 10**7


class Kind(StrEnum):
    """The start of a row's key. LINK is the digest of a URL's key."""

    EVENT = "e"  # LINK BUCKET ID: Event
    SIGHTING = "s"  # LINK: the first Sighting
    JOIN = "j"  # LINK: its latest Target
    JOINED = "k"  # TARGET LINK: the way back
    ENTRY = "a"  # LINK: the first feed's Entry
    VISIT = "v"  # LINK: its latest Visit
    TEXT = "t"  # LINK: the latest Article that has a text
    DAY = "d"  # COUNTDOWN LINK: it was seen on that day
    SLUG = "n"  # SLUG LINK
    POLL = "p"  # SOURCE TIME: Poll
    RULES = "r"  # the latest LinkRules
    CHANGED = "c"  # its version rises after any other row is put


class Event(msgspec.Struct, array_like=True, gc=False):
    source: str
    id: str  # the same for every sighting of one happening
    time: int
    bucket: int
    fields: dict[str, Any]
    posts: tuple[Post, ...] = ()  # whose words or links it repeats, without their payloads


class Sighting(msgspec.Struct, array_like=True, gc=False):
    url: str
    is_content: bool
    time: int
    source: str
    posts: tuple[Post, ...] = ()


class Target(msgspec.Struct, array_like=True, gc=False):
    link: str
    url: str


class Poll(msgspec.Struct, array_like=True, gc=False):
    time: int
    bucket: int
    error: str | None
    warc: str
    screenshot: str | None


def digest(text: str) -> str:
    return hashlib.blake2b(text.encode(errors="replace"), digest_size=12).hexdigest()


def stamp(seconds: int) -> str:
    return f"{min(max(seconds, 0), 10**12 - 1):012d}"


def countdown(day: int) -> str:
    """Sorts later days first, since the store scans only forwards."""
    return stamp(_LAST_DAY - day)


def latest(time: datetime) -> int:
    """The version with which a later row wins."""
    return int(time.timestamp() * 1e6)


def earliest(time: datetime) -> int:
    return _FAR_FUTURE - latest(time)


def row(kind: Kind, name: str, version: int, value: object = None) -> Row:
    return Row(f"{kind} {name}", version, msgspec.msgpack.encode(value))


class LinkTable:
    def __init__(self, store: Store, collection: str) -> None:
        self._store = store
        self.part = Shelf(store, collection, settle=False).part

    def put(self, rows: Iterable[Row]) -> None:
        best: dict[str, Row] = {}
        for each in rows:
            if each.version > best.setdefault(each.key, each).version:
                best[each.key] = each
        self._store.put(self.part, Table.LINKS, list(best.values()))
        # Following the clock keeps it rising even if the whole store is deleted.
        changed = row(Kind.CHANGED, "", max(self.version() + 1, now_ms()))
        self._store.put(self.part, Table.LINKS, [changed])

    def version(self) -> int:
        rows = self._store.get(self.part, Table.LINKS, [f"{Kind.CHANGED} "])
        return rows[0].version if rows else 0

    def get(self, kind: Kind, names: Iterable[str], shape: type[_T]) -> dict[str, _T]:
        rows = self._store.get(self.part, Table.LINKS, [f"{kind} {name}" for name in names])
        decode = Decoder(shape).decode
        return {each.key[2:]: decode(each.data) for each in rows}

    def values(
        self, kind: Kind, name: str, shape: type[_T], first: str = "", last: str = ""
    ) -> Iterator[_T]:
        """Of the rows under a name, those whose keys go on with `first` to `last`."""
        rows = self._scan(f"{kind} {name} {first}", f"{kind} {name} {last}")
        return map(Decoder(shape).decode, (each.data for each in rows))

    def links(self, kind: Kind, name: str) -> Iterator[str]:
        """The links that end the keys under a name."""
        return (each.key.rpartition(" ")[2] for each in self._scan(*[f"{kind} {name} "] * 2))

    def days(self, first: int) -> Iterator[tuple[int, list[str]]]:
        """The links that were seen on each day, from the latest day back to `first`."""
        for name, links in self.grouped(Kind.DAY, countdown(first)):
            yield _LAST_DAY - int(name), links

    def grouped(self, kind: Kind, last: str = "") -> Iterator[tuple[str, list[str]]]:
        """Each name up to `last`, with the links that end the keys under it."""
        keys = (each.key.split() for each in self._scan(f"{kind} ", f"{kind} {last}"))
        for name, same in groupby(keys, itemgetter(1)):
            yield name, [key[2] for key in same]

    def _scan(self, above: str, last: str) -> Iterator[Row]:
        return self._store.scan(self.part, Table.LINKS, above, last + LAST_KEY)
