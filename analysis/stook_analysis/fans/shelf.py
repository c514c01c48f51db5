"""A study's part of the store: its facts, and its rankings ready to be shown."""

import time
from collections.abc import Iterable, Iterator
from hashlib import sha256
from typing import TYPE_CHECKING
from zlib import crc32

import msgspec
from msgspec.structs import astuple, replace

from stook_analysis.fans.study import RANKINGS, Cited, Fan, Feature, FeatureCount, Study
from stook_archive.store import Head, Row, Store, Table
from stook_messages.errors import StookError

if TYPE_CHECKING:
    from stook_analysis.fans.facts import Facts
    from stook_analysis.fans.pool import Pool

FORMAT = 1
# Rows of many people load far faster than a row each, and still few are rewritten for a repost.
_SHARDS = 128
_encode = msgspec.msgpack.Encoder().encode


class Summary(msgspec.Struct, frozen=True):
    study: Study
    format: int = FORMAT
    posts: int = 0
    people: dict[str, int] = {}  # reposters, by their state
    superfans: int = 0
    bar: int = 0
    features: list[FeatureCount] = []
    regulars: dict[str, int] = {}  # how many people loyalty ranks, by feature
    ledgers: dict[str, int] = {}  # the stamp of each when it was read
    elsewhere: dict[str, tuple[int, int]] = {}  # other ledgers: stamp, accounts' fingerprint
    collections: tuple[str, ...] = ()  # that it draws on, its own included
    withheld: int = 0  # fingerprint of what they withheld at the last full reading


class _Index(msgspec.Struct, array_like=True):
    """For one ranking. People are places in its roster."""

    cited: list[msgspec.Raw]  # newest first
    posts: dict[str, list[int]]  # by feature, as places in `cited`
    reposters: list[msgspec.Raw]  # of each post
    mapped: dict[str, list[int]] = {}  # by feature, the people whom a matrix file gives it


def study_names(store: Store) -> list[str]:
    return [row.key for row in store.scan(_part("names", ""), Table.FANS)]


class Shelf:
    """A commit succeeds only if nobody else's came since `__init__`."""

    def __init__(self, store: Store, name: str) -> None:
        self._store, self._name = store, name
        self._head_name = f"\x1ffans {name}"  # no collection has such an id
        self._part = _part("study", name)
        head = store.head(self._head_name)
        self._version = head.version
        self.summary = msgspec.msgpack.decode(head.data, type=Summary) if head.data else None
        if self.summary and self.summary.format > FORMAT:
            raise StookError(f"the study {name} has format {self.summary.format}; upgrade Stook")

    def fans(self, features: Iterable[Feature], by: str, limit: int | None = None) -> list[Fan]:
        """Only the people who are listed are decoded."""
        if not (rows := self._store.get(self._part, Table.FANS, [by])):
            return []
        index, roster = msgspec.msgpack.decode(rows[0].data, type=tuple[_Index, list[msgspec.Raw]])
        keys = [one.key for one in features]
        why: dict[int, list[Cited]] = {n: [] for key in keys for n in index.mapped.get(key, ())}
        decode_places = msgspec.msgpack.Decoder(list[int]).decode
        decode_post = msgspec.msgpack.Decoder(Cited).decode
        for post in sorted({post for key in keys for post in index.posts.get(key, ())}):
            cited = decode_post(index.cited[post])
            for place in decode_places(index.reposters[post])[:limit]:
                why.setdefault(place, []).append(cited)
        decode = msgspec.msgpack.Decoder().decode
        return [
            Fan(*decode(roster[place]), posts=tuple(why[place]))  # type: ignore[misc]
            for place in sorted(why)[:limit]
        ]

    def facts(self) -> "Facts":
        from stook_analysis.fans.facts import Facts

        facts, decode = Facts(), msgspec.msgpack.Decoder(Facts).decode
        for row in self._store.get(self._part, Table.FANS, map(str, range(_SHARDS))):
            shard = decode(row.data)
            for field in Facts.__struct_fields__:
                getattr(facts, field).update(getattr(shard, field))
        return facts

    def is_current(self) -> bool:
        return self._store.head(self._head_name, settle=False).version == self._version

    def commit(self, pool: "Pool", summary: Summary) -> bool:
        wanted = dict(_shards(pool.facts))
        wanted |= _rankings(pool)
        for row in self._store.scan(self._part, Table.FANS):
            if wanted.get(row.key) == row.data:
                del wanted[row.key]
        version = max(self._version + 1, time.time_ns() // 1_000_000)
        rows = [Row(key, version, data) for key, data in wanted.items()]
        regulars = {one.key: count for one, count in pool.interested(pool.regulars).items()}
        summary = replace(summary, features=pool.counted(), regulars=regulars)
        self._store.put(_part("names", ""), Table.FANS, [Row(self._name, 1, b"")])
        head, writes = Head(version, _encode(summary)), [(Table.FANS, rows)]
        if not self._store.commit(self._head_name, self._version, head, self._part, writes):
            return False
        self._version, self.summary = version, summary
        return True


def _shards(facts: "Facts") -> Iterator[tuple[str, bytes]]:
    shards = [type(facts)() for _ in range(_SHARDS)]
    for field in facts.__struct_fields__:
        parts = [getattr(shard, field) for shard in shards]
        for key, value in getattr(facts, field).items():
            parts[crc32(key.encode()) % _SHARDS][key] = value
    return ((str(number), _encode(shard)) for number, shard in enumerate(shards))


def _rankings(pool: "Pool") -> Iterator[tuple[str, bytes]]:
    stories = sorted(pool.stories.values(), key=lambda one: (one.time_ms, one.id), reverse=True)
    posts: dict[str, list[int]] = {}
    for place, story in enumerate(stories):
        for feature in pool.features[story.id]:
            posts.setdefault(feature.key, []).append(place)
    regulars = [(pool.fan(one), one) for one in pool.regulars]
    for name, order in RANKINGS.items():
        ranked = [pair for pair in regulars if name == "loyalty" or pair[0].score > pool.bar]
        ranked.sort(key=lambda pair: order(pair[0]))
        reposters: dict[str, list[int]] = {story.id: [] for story in stories}
        mapped: dict[str, list[int]] = {}
        for place, (_, one) in enumerate(ranked):
            for key in one.studied:
                reposters[key].append(place)
            for feature, _ in pool.mapped(one):
                mapped.setdefault(feature.key, []).append(place)
        index = [pool.cited[story.id] for story in stories], posts, list(reposters.values()), mapped
        yield name, _encode((index, [astuple(fan)[:-1] for fan, _ in ranked]))


def _part(kind: str, name: str) -> int:
    return int.from_bytes(sha256(f"fans {kind} {name}".encode()).digest()[:6])
