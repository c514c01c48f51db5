"""Sorting packed posts into batches of whole conversations, which any process can then thread."""

from array import array
from collections.abc import Iterator, Sequence

import msgspec
from msgspec.structs import astuple

from stook_analysis.threads import order_time
from stook_archive.post import Post

BATCH_POSTS = 1000


class _Packed(Post, array_like=True, gc=False):
    pass


class Parcel(msgspec.Struct, array_like=True, gc=False):
    """Posts in columns, which pass between processes much faster than objects do."""

    ids: list[str]
    parent_ids: list[str | None]
    conversation_ids: list[str | None]
    times: list[int]
    packed: list[bytes]


_encode = msgspec.msgpack.Encoder().encode
_decode_parcel = msgspec.msgpack.Decoder(Parcel).decode
_decode_batch = msgspec.msgpack.Decoder(list[_Packed]).decode


def parcel(posts: Sequence[Post]) -> bytes:
    return _encode(
        Parcel(
            [post.id for post in posts],
            [post.parent_id for post in posts],
            [post.conversation_id for post in posts],
            list(map(order_time, posts)),
            list(map(_encode, map(astuple, posts))),
        )
    )


def unpack(batch: bytes) -> Sequence[Post]:
    return _decode_batch(batch)


class Groups:
    """Knows which posts are connected, and nothing of how: that is for the threading rules."""

    def __init__(self, *, join: bool) -> None:
        self._join = join
        self._posts: dict[str, bytes] = {}
        self._times = array("d")
        self._above: dict[str, str] = {}  # a union-find forest of ids
        self._firsts: list[tuple[str, str]] = []  # a reply's parent, and its conversation's id
        self._embedded: dict[str, bytes] = {}

    def add(self, data: bytes) -> int:
        """Take a parcel, and say how many of its posts were here already."""
        new = _decode_parcel(data)
        posts, add_time, unite = self._posts, self._times.append, self._unite
        expected = len(posts) + len(new.ids)
        for post_id, parent_id, first, time, packed in zip(*astuple(new), strict=True):
            if post_id not in posts:
                posts[post_id] = packed
                add_time(time)
                if parent_id is not None:
                    unite(post_id, parent_id)
                    if first and self._join:
                        self._firsts.append((parent_id, first))
        return expected - len(posts)

    def add_embedded(self, data: bytes) -> None:
        new = _decode_parcel(data)
        for post_id, packed in zip(new.ids, new.packed, strict=True):
            if post_id not in self._posts:
                self._embedded.setdefault(post_id, packed)

    def fill_holes(self) -> int:
        """Promote the embedded posts that others reply to, level after level. Says how many."""
        before = len(self._posts)
        wanted = {*self._above, *self._above.values(), *(first for _, first in self._firsts)}
        while ids := sorted(wanted.intersection(self._embedded).difference(self._posts)):
            found = unpack(_batch([self._embedded.pop(post_id) for post_id in ids]))
            self.add(parcel(found))
            replies = [post for post in found if post.parent_id]
            wanted = {post.parent_id or "" for post in replies}
            if self._join:
                wanted.update(post.conversation_id or "" for post in replies)
        self._embedded.clear()
        return len(self._posts) - before

    def batches(self) -> Iterator[bytes]:
        """Use up the posts. The conversations of one batch all began before those of the next."""
        members, began = self._members()
        batch: list[bytes] = []
        last = 0.0
        for group in sorted(range(len(began)), key=began.__getitem__):
            if len(batch) >= BATCH_POSTS and began[group] > last:
                yield _batch(batch)
                batch = []
            batch += members[group]
            last = began[group]
        if batch:
            yield _batch(batch)

    def _members(self) -> tuple[list[list[bytes]], list[float]]:
        """Each group's posts, and the time of its oldest."""
        for parent_id, first in self._firsts:
            if parent_id not in self._posts:
                self._unite(parent_id, first)
        above, top_of = self._above, self._top
        numbers: dict[str, int] = {}
        members: list[list[bytes]] = []
        began: list[float] = []
        for (post_id, packed), time in zip(self._posts.items(), self._times, strict=True):
            top = above.get(post_id, post_id)
            if top in above:
                top = top_of(top)
            number = numbers.setdefault(top, len(began))
            if number == len(began):
                members.append([packed])
                began.append(time)
            else:
                members[number].append(packed)
                if time < began[number]:
                    began[number] = time
        return members, began

    def _unite(self, one: str, other: str) -> None:
        above = self._above
        one = self._top(one) if one in above else one
        other = self._top(other) if other in above else other
        if one != other:
            above[one] = other

    def _top(self, key: str) -> str:
        above = self._above
        while (up := above.get(key)) is not None:
            above[key] = further = above.get(up, up)  # halves the path for the next time
            key = further
        return key


def _batch(packed: list[bytes]) -> bytes:
    return b"\xdd%b%b" % (len(packed).to_bytes(4), b"".join(packed))  # a MessagePack array
