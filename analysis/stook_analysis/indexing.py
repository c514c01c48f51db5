"""Putting a WARC's posts into the store's threads, and telling what changed."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from itertools import chain
from pathlib import PurePath

from msgspec.structs import replace

from stook_analysis.brands import Brands
from stook_analysis.incremental import plan_arrival, wins
from stook_archive.post import Post
from stook_archive.store import Store
from stook_archive.store.interface import batched
from stook_archive.store.shelf import News, Shelf, State, StoredPost, now_ms
from stook_messages.conversation import MAX_IDS, ConversationUpdated
from stook_messages.errors import StookError, Unavailable
from stook_messages.wire import Ref

POSTS_PER_COMMIT = 100_000
PAYLOAD_BYTES_AT_ONCE = 16 * 2**20
_IDS_AT_ONCE = 500_000
_ABANDONED_MS = 60_000
_SMALL_COMMIT = 2000


class WarcIndexer:
    """Adds one WARC's posts, which must be given in the file's order from `read_to` on."""

    def __init__(self, store: Store, collection: str, path: str, created: datetime) -> None:
        time = f"{created.astimezone(UTC):%Y%m%d%H%M%S%f}"
        self.source = f"{time} {path}"
        self._rank = f"{time} {PurePath(path).name}"
        self._first = Shelf(store, collection)
        self.read_to = self._first.read_to(self.source)
        self.duplicates = 0  # posts given that the store, or this WARC, already had
        self.withheld: list[Post] = []  # those given that have further ids

    def add(self, posts: Iterable[Post]) -> None:
        waiting: dict[str, StoredPost] = {}
        losers: list[StoredPost] = []
        for batch in _by_size(posts):
            # Reversed, so that the first copy stays.
            offered = {post.id: post for post in reversed(batch) if post.id not in waiting}
            held = self._first.nodes(offered)
            known = {key for key, node in held.items() if node.post}
            new = sum(not (post.withheld or key in known) for key, post in offered.items())
            self.duplicates += sum(not post.withheld for post in batch) - new
            self.withheld += (post for post in batch if post.withheld and post.aliases)
            winners = (p for p in reversed(offered.values()) if wins(self._rank, held.get(p.id)))
            waiting |= {post.id: post for post in self._first.put_payloads(winners, self._rank)}
            losers += (_without_payload(p) for p in batch if p.aliases and _adds_to(waiting, p))
            if len(waiting) + len(losers) >= POSTS_PER_COMMIT:
                self._commit([*waiting.values(), *losers])
                waiting, losers = {}, []
        if waiting or losers:
            self._commit([*waiting.values(), *losers])

    def overrule(self, posts: Iterable[Post]) -> None:
        """Store these copies in the place of any other, earlier or later."""
        self._rank = f"!{10**15 - self._first.next_version}"
        self.add(posts)

    def set_brands(self, brands: Brands) -> None:
        """Make these the collection's brands, unless a later WARC has named others."""
        while (shelf := self._shelf()).state.brands_warc < self._rank:
            state, news = replace(shelf.state, brands_warc=self._rank), None
            if brands != brands_of(state):
                state = replace(
                    state,
                    brand_names=brands.names,
                    brand_ids=brands.ids,
                    brands_version=shelf.next_version,
                )
                news = News(self.source, everything=True) if shelf.version else None
            shelf.commit(state, {}, {}, news)

    def finish(self, offset: int) -> None:
        self._first.mark_read(self.source, offset)

    def _commit(self, posts: Sequence[StoredPost]) -> None:
        # Each lost race is another worker's progress, so the loop ends.
        while not self._try_commit(posts):
            if len(posts) > _SMALL_COMMIT:  # a long plan could keep losing to short ones
                for half in batched(posts, len(posts) // 2 + 1):
                    self._commit(half)
                return

    def _try_commit(self, posts: Sequence[StoredPost]) -> bool:
        shelf = self._shelf()
        try:
            plan = plan_arrival(shelf, posts)
        except KeyError:
            if self._shelf().version != shelf.version:
                return False
            raise StookError(
                f"the store is damaged; run stook rebuild --collection {shelf.collection}"
            ) from None
        news = News(self.source, plan.updated, plan.retired) if plan.updated else None
        return shelf.commit(shelf.state, plan.nodes, plan.threads, news, plan.aliases, plan.moves)

    def _shelf(self) -> Shelf:
        shelf = Shelf(self._first.store, self._first.collection)
        if shelf.part != self._first.part:
            raise Unavailable(f"collection {shelf.collection} is being rebuilt; try again")
        return shelf


def _adds_to(waiting: dict[str, StoredPost], copy: Post) -> bool:
    kept = waiting.get(copy.id)
    return kept is None or (kept.parent_id, kept.aliases) != (copy.parent_id, copy.aliases)


def _without_payload(post: Post) -> StoredPost:
    """A copy that loses to every other, and still tells which ids name its post and its parent."""
    links = post.id, post.time_ms, post.author, post.parent_id
    return StoredPost(*links, None, None, (), b"", post.aliases, warc="~")


def brands_of(state: State) -> Brands:
    return Brands(state.brand_names, state.brand_ids)


def updates(store: Store, collection: str, source: str | None) -> Iterator[ConversationUpdated]:
    """Yield what is untold of one WARC, or of all. Each counts as told some steps later.

    Other workers tell of their own WARCs, unless they seem to have abandoned them.
    """
    shelf = Shelf(store, collection)
    pending: dict[int, News] = {}
    count = 0
    for version, news in shelf.news():
        if source in (None, news.source) or version < now_ms() - _ABANDONED_MS:
            pending[version] = news
            count += len(news.updated) + len(news.retired)
        if count >= _IDS_AT_ONCE:
            yield from _tell(shelf, pending)
            pending, count = {}, 0
    if pending:
        yield from _tell(shelf, pending)


def _tell(shelf: Shelf, pending: dict[int, News]) -> Iterator[ConversationUpdated]:
    alive: dict[str, bool] = {}
    for news in pending.values():
        alive |= dict.fromkeys(news.retired, False) | dict.fromkeys(news.updated, True)
    changes: Iterable[tuple[str, bool]] = sorted(alive.items())
    if any(news.everything for news in pending.values()):
        rest = ((thread.root, True) for thread in shelf.all_threads() if thread.root not in alive)
        changes = chain(changes, rest)
    for batch in batched(changes, MAX_IDS):
        yield ConversationUpdated(
            collection=Ref(id=shelf.collection),
            ids=tuple(key for key, lives in batch if lives),
            retired=tuple(key for key, lives in batch if not lives),
        )
    shelf.forget_news(pending)


def _by_size(posts: Iterable[Post]) -> Iterator[list[Post]]:
    batch: list[Post] = []
    size = 0
    for post in posts:
        batch.append(post)
        size += len(post.payload)
        if size >= PAYLOAD_BYTES_AT_ONCE:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
