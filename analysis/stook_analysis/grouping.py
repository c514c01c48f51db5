"""Sorting packed posts into batches of whole conversations, which any process can then thread."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import compress, zip_longest
from math import inf

import msgspec
from msgspec import Raw
from msgspec.structs import astuple

from stook_analysis.threads import order_time
from stook_archive.post import Post

BATCH_POSTS = 1000


class _Packed(Post, array_like=True, gc=False):
    pass


class Parcel(msgspec.Struct, array_like=True, gc=False):
    """Posts, packed, and beside them the few columns that group them."""

    ids: list[str]
    parent_ids: list[str | None]
    first_ids: list[str | None]  # of their conversations; given only where threads are joined
    times: list[float]
    packed: bytes
    aliases: list[tuple[str, ...]]  # empty if no post has any


_encode = msgspec.msgpack.Encoder().encode
_decode_parcel = msgspec.msgpack.Decoder(Parcel).decode
_cut = msgspec.msgpack.Decoder(list[Raw]).decode
_decode_batch = msgspec.msgpack.Decoder(list[_Packed]).decode


def parcel(posts: Sequence[Post], *, join: bool) -> bytes:
    """Posts in a form that passes between processes much faster than objects do."""
    aliases = [post.aliases for post in posts]
    return _encode(
        Parcel(
            [post.id for post in posts],
            [post.parent_id for post in posts],
            [post.parent_id and post.conversation_id for post in posts] if join else [],
            list(map(order_time, posts)),
            _encode(list(map(astuple, posts))),
            aliases if any(aliases) else [],
        )
    )


def unpack(batch: bytes) -> Sequence[Post]:
    return _decode_batch(batch)


class Groups:
    """Knows which posts are connected, and nothing of how: that is for the threading rules."""

    def __init__(self, *, join: bool) -> None:
        self._join = join
        self._numbers: dict[str, int] = {}  # by id; they index the columns
        self._parent_ids: list[str | None] = []
        self._first_ids: list[str | None] = []
        self._times: list[float] = []
        self._packed: list[Raw] = []
        self._embedded: dict[str, Raw] = {}
        # Each distinct id, parent and aliases, with the post itself if that is a duplicate.
        self._copies: dict[tuple[str, str | None, tuple[str, ...]], Raw | None] = {}

    def add(self, data: bytes) -> int:
        """Take a parcel, and say how many of its posts were here already."""
        posts, numbers = _decode_parcel(data), self._numbers
        new = [numbers.setdefault(key, size := len(numbers)) == size for key in posts.ids]
        self._parent_ids += compress(posts.parent_ids, new)
        self._first_ids += compress(posts.first_ids, new)
        self._times += compress(posts.times, new)
        self._packed += compress(packed := _cut(posts.packed), new)
        for index, aliases in enumerate(posts.aliases):
            if aliases:
                copy = posts.ids[index], posts.parent_ids[index], aliases
                self._copies.setdefault(copy, None if new[index] else packed[index])
        return new.count(False)

    def add_embedded(self, data: bytes) -> None:
        posts = _decode_parcel(data)
        for post_id, packed, aliases in zip_longest(posts.ids, _cut(posts.packed), posts.aliases):
            for key in (post_id, *(aliases or ())):
                if key not in self._numbers:
                    self._embedded.setdefault(key, packed)

    def fill_holes(self) -> None:
        """Promote the embedded posts that others reply to, level after level."""
        start = 0
        while start < len(self._numbers):
            wanted = filter(None, self._parent_ids[start:] + self._first_ids[start:])
            start = len(self._numbers)
            found = [self._embedded.pop(key) for key in wanted if key in self._embedded]
            self.add(parcel(unpack(_encode(found)), join=self._join))
        self._embedded.clear()

    def batches(self) -> Iterator[bytes]:
        """Use up the posts. The conversations of one batch all began before those of the next."""
        later = [(self._numbers[copy[0]], raw) for copy, raw in self._copies.items() if raw]
        began = self._beginnings()
        began += [began[number] for number, _ in later]
        self._packed += [raw for _, raw in later]
        order = sorted(range(len(began)), key=began.__getitem__)
        start = 0
        while start < len(order):
            last = min(start + BATCH_POSTS, len(order)) - 1
            end = bisect_right(order, began[order[last]], last, key=began.__getitem__)
            yield _encode([self._packed[number] for number in order[start:end]])
            start = end

    def _beginnings(self) -> list[float]:
        """For each post, the time of the oldest that it is connected with."""
        tops = self._tops()
        oldest = [inf] * len(tops)
        for top, time in zip(tops, self._times, strict=False):
            if time < oldest[top]:
                oldest[top] = time
        return [oldest[top] for top in tops[: len(self._times)]]

    def _tops(self) -> list[int]:
        """For each number, one that stands for its group. Absent posts are numbered last."""
        numbers, present = self._numbers, len(self._numbers)
        parents, firsts = (
            [-1 if key is None else numbers.setdefault(key, len(numbers)) for key in column]
            for column in (self._parent_ids, self._first_ids)
        )
        aliased = [
            (numbers[post_id], numbers.setdefault(key, len(numbers)))
            for post_id, parent_id, aliases in self._copies
            for key in (parent_id or post_id, *aliases)
        ]
        size = len(numbers)
        self._numbers, self._parent_ids, self._first_ids, self._copies = {}, [], [], {}
        del numbers
        above = list(range(size))
        _unite(above, enumerate(parents))
        _unite(above, aliased)
        _unite(above, (pair for pair in zip(parents, firsts, strict=False) if pair[0] >= present))
        while (further := [above[up] for up in above]) != above:
            above = further
        return above


def _unite(above: list[int], pairs: Iterable[tuple[int, int]]) -> None:
    """Union-find, halving each path that it walks."""
    for one, other in pairs:
        if other >= 0:
            while (up := above[one]) != one:
                above[one] = one = above[up]
            while (up := above[other]) != other:
                above[other] = other = above[up]
            above[one] = other
