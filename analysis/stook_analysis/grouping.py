"""Sorting packed posts into batches of whole conversations, which any process can then thread."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import compress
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


_encode = msgspec.msgpack.Encoder().encode
_decode_parcel = msgspec.msgpack.Decoder(Parcel).decode
_cut = msgspec.msgpack.Decoder(list[Raw]).decode
_decode_batch = msgspec.msgpack.Decoder(list[_Packed]).decode


def parcel(posts: Sequence[Post], *, join: bool) -> bytes:
    """Posts in a form that passes between processes much faster than objects do."""
    return _encode(
        Parcel(
            [post.id for post in posts],
            [post.parent_id for post in posts],
            [post.parent_id and post.conversation_id for post in posts] if join else [],
            list(map(order_time, posts)),
            _encode(list(map(astuple, posts))),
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

    def add(self, data: bytes) -> int:
        """Take a parcel, and say how many of its posts were here already."""
        posts, numbers = _decode_parcel(data), self._numbers
        new = [numbers.setdefault(key, size := len(numbers)) == size for key in posts.ids]
        self._parent_ids += compress(posts.parent_ids, new)
        self._first_ids += compress(posts.first_ids, new)
        self._times += compress(posts.times, new)
        self._packed += compress(_cut(posts.packed), new)
        return new.count(False)

    def add_embedded(self, data: bytes) -> None:
        posts = _decode_parcel(data)
        for post_id, packed in zip(posts.ids, _cut(posts.packed), strict=True):
            if post_id not in self._numbers:
                self._embedded.setdefault(post_id, packed)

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
        began = self._beginnings()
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
        size = len(numbers)
        self._numbers, self._parent_ids, self._first_ids = {}, [], []
        del numbers
        above = list(range(size))
        _unite(above, enumerate(parents))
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
