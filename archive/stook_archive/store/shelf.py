"""One collection's part of the store, as typed records."""

import hashlib
import os
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence

import msgspec
from isal import isal_zlib

from stook_archive.post import Post
from stook_archive.store.interface import REGROUP, Head, Row, Store, Table, batched
from stook_messages.errors import Unavailable

# Neighbours compress well together, and one post can still be had without reading many.
_BLOCK_BYTES = 32 * 2**10
_encode = msgspec.msgpack.Encoder().encode


class StoredPost(Post, array_like=True, gc=False):
    """A post, with the place of its payload instead of the payload."""

    warc: str = ""  # the time and name of its file; of two copies, the lower wins
    block: str = ""
    start: int = 0
    end: int = 0


class Node(msgspec.Struct, gc=False):
    """A member of a thread: a post, or the id of a missing one."""

    thread: str
    post: StoredPost | None


class Thread(msgspec.Struct, array_like=True, gc=False):
    """A conversation, under a label that outlasts changes of its root: any member's id."""

    root: str
    size: int
    version: int = 0


class State(msgspec.Struct, frozen=True):
    generation: int = 0  # counts rebuilds
    brand_names: frozenset[str] = frozenset()
    brand_ids: frozenset[str] = frozenset()
    brands_warc: str = ""  # ordered like StoredPost.warc
    brands_version: int = 0


class News(msgspec.Struct):
    """What a commit has yet to tell the enricher."""

    source: str
    updated: list[str] = []
    retired: list[str] = []
    everything: bool = False


_decode_post = msgspec.msgpack.Decoder(StoredPost).decode
_decode_thread = msgspec.msgpack.Decoder(Thread).decode


class Shelf:
    """Reads see the latest rows. A commit succeeds only if nobody else's came since `__init__`."""

    def __init__(self, store: Store, collection: str, *, settle: bool = True) -> None:
        self.store = store
        self.collection = collection
        head = store.head(collection, settle=settle)
        self.version = head.version
        # Following the clock keeps versions rising even if the whole store is deleted.
        self.next_version = max(head.version + 1, now_ms())
        self.state = msgspec.msgpack.decode(head.data, type=State) if head.data else State()
        self.part = self._part(self.state.generation)

    def commit(
        self,
        state: State,
        nodes: Mapping[str, Node | None],
        threads: Mapping[str, Thread | None],
        news: News | None,
        aliases: Mapping[str, str] = {},
        moves: Mapping[str, str] = {},
    ) -> bool:
        """None erases a node or a thread, leaving a mark that a stalled writer cannot overwrite.

        `moves` gives a new label to those members of a thread that are not among `nodes`.
        """
        version = self.next_version
        post_rows = [
            Row(key, version, _encode(node.post) if node.post else b"", node.thread)
            if node
            else Row(key, version, b"")
            for key, node in nodes.items()
        ]
        thread_rows = [
            Row(
                label,
                version,
                _encode(Thread(thread.root, thread.size, version)) if thread else b"",
            )
            for label, thread in threads.items()
        ]
        # In this order, a reader that sees a thread's new version also sees all of its posts.
        writes = [
            (Table.POSTS, post_rows),
            (REGROUP, [Row(old, version, b"", new) for old, new in moves.items()]),
            (Table.ALIASES, [Row(key, version, up.encode()) for key, up in aliases.items()]),
            (Table.THREADS, thread_rows),
            (Table.OUTBOX, [Row(str(version), version, _encode(news))] if news else []),
        ]
        head = Head(version, _encode(state))
        return self.store.commit(self.collection, self.version, head, self.part, writes)

    def empty(self) -> bool:
        """Commit a new, empty generation, and delete the earlier ones."""
        generation = self.state.generation + 1
        if not self.commit(State(generation, brands_version=self.next_version), {}, {}, None):
            return False
        for earlier in range(generation):
            self.store.clear(self._part(earlier))
        return True

    def nodes(self, ids: Iterable[str]) -> dict[str, Node]:
        return _nodes(self.store.get(self.part, Table.POSTS, ids))

    def members(self, labels: Iterable[str]) -> dict[str, Node]:
        return _nodes(self.store.members(self.part, labels))

    def all_nodes(self) -> dict[str, Node]:
        return _nodes(self.store.scan(self.part, Table.POSTS))

    def aliases(self, ids: Iterable[str]) -> dict[str, str]:
        """For these ids, and for those that they lead to, another id of the same post."""
        found: dict[str, str] = {}
        while rows := self.store.get(self.part, Table.ALIASES, ids):
            found |= (level := {row.key: row.data.decode() for row in rows})
            ids = [up for up in level.values() if up not in found]
        return found

    def threads(self, labels: Iterable[str]) -> dict[str, Thread]:
        rows = self.store.get(self.part, Table.THREADS, labels)
        return {row.key: _decode_thread(row.data) for row in rows if row.data}

    def all_threads(self) -> Iterator[Thread]:
        rows = self.store.scan(self.part, Table.THREADS)
        return (_decode_thread(row.data) for row in rows if row.data)

    def news(self) -> Iterator[tuple[int, News]]:
        for row in self.store.scan(self.part, Table.OUTBOX):
            yield row.version, msgspec.msgpack.decode(row.data, type=News)

    def forget_news(self, versions: Iterable[int]) -> None:
        self.store.remove(self.part, Table.OUTBOX, map(str, versions))

    def read_to(self, source: str) -> int:
        """How many of a WARC's first bytes are in the store."""
        rows = self.store.get(self.part, Table.WARCS, [source])
        return rows[0].version if rows else 0

    def mark_read(self, source: str, offset: int) -> None:
        self.store.put(self.part, Table.WARCS, [Row(source, offset, b"")])

    def enrichments(self, ids: Iterable[str]) -> dict[str, Row]:
        return {row.key: row for row in self.store.get(self.part, Table.ENRICHMENTS, ids)}

    def put_enrichments(self, rows: Sequence[Row]) -> None:
        self.store.put(self.part, Table.ENRICHMENTS, rows)

    def put_payloads(self, posts: Iterable[Post], warc: str) -> list[StoredPost]:
        """Store payloads, which count only once the posts that point at them are committed."""
        stored: list[StoredPost] = []
        blocks: dict[str, list[bytes]] = {}
        stem, key, end = os.urandom(6).hex(), "", _BLOCK_BYTES
        for p in posts:
            if end >= _BLOCK_BYTES:
                key, end = f"{stem}{len(blocks):x}", 0
                blocks[key] = []
            blocks[key].append(p.payload)
            start, end = end, end + len(p.payload)
            facts = p.id, p.time_ms, p.author, p.parent_id, p.parent_author, p.conversation_id
            rest = p.mentions, b"", p.aliases, p.withheld
            stored.append(StoredPost(*facts, *rest, warc, key, start, end))
        rows = [Row(k, 1, isal_zlib.compress(b"".join(block), 1)) for k, block in blocks.items()]
        self.store.put(self.part, Table.PAYLOADS, rows)
        return stored

    def load_payloads(self, posts: Iterable[Post]) -> None:
        """Give each StoredPost its payload."""
        by_block: dict[str, list[StoredPost]] = {}
        for post in posts:
            if isinstance(post, StoredPost):
                by_block.setdefault(post.block, []).append(post)
        for keys in batched(sorted(by_block), 1000):
            rows = self.store.get(self.part, Table.PAYLOADS, keys)
            if len(rows) < len(keys):
                raise Unavailable(f"collection {self.collection} is being rebuilt; try again")
            for row in rows:
                block = isal_zlib.decompress(row.data, bufsize=2 * _BLOCK_BYTES)
                for post in by_block[row.key]:
                    post.payload = block[post.start : post.end]

    def _part(self, generation: int) -> int:
        return int.from_bytes(
            hashlib.sha256(f"{generation} {self.collection}".encode()).digest()[:6]
        )


def now_ms() -> int:
    return time.time_ns() // 1_000_000


def _nodes(rows: Iterable[Row]) -> dict[str, Node]:
    return {
        row.key: Node(row.group, _decode_post(row.data) if row.data else None)
        for row in rows
        if row.group is not None
    }
