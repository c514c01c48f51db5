"""The link table of the store. Its rows give the same stories in any order of arrival.

An event is kept under the link as it was seen. Joins are rows of their own, followed on reading.
"""

import hashlib
from collections.abc import Iterable, Iterator
from datetime import datetime
from enum import StrEnum
from itertools import groupby
from typing import Any, TypeVar

import msgspec
from msgspec.msgpack import decode

from stook_archive.post import Post
from stook_archive.store import Row, Store, Table
from stook_archive.store.interface import LAST_KEY
from stook_archive.store.shelf import Shelf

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

    def get(self, kind: Kind, names: Iterable[str], shape: type[_T]) -> dict[str, _T]:
        rows = self._store.get(self.part, Table.LINKS, [f"{kind} {name}" for name in names])
        return {each.key[2:]: decode(each.data, type=shape) for each in rows}

    def values(
        self, kind: Kind, name: str, shape: type[_T], first: str = "", last: str = ""
    ) -> Iterator[_T]:
        """Of the rows under a name, those whose keys go on with `first` to `last`."""
        rows = self._scan(f"{kind} {name} {first}", f"{kind} {name} {last}")
        return (decode(each.data, type=shape) for each in rows)

    def links(self, kind: Kind, name: str) -> Iterator[str]:
        """The links that end the keys under a name."""
        return (each.key.rpartition(" ")[2] for each in self._scan(*[f"{kind} {name} "] * 2))

    def days(self, first: int) -> Iterator[tuple[int, list[str]]]:
        """The links that were seen on each day, from the latest day back to `first`."""
        rows = self._scan(f"{Kind.DAY} ", f"{Kind.DAY} {countdown(first)}")
        for name, same in groupby(rows, lambda each: each.key.split()[1]):
            yield _LAST_DAY - int(name), [each.key.split()[2] for each in same]

    def _scan(self, above: str, last: str) -> Iterator[Row]:
        return self._store.scan(self.part, Table.LINKS, above, last + LAST_KEY)
