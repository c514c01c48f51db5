"""Conversations in the store: enriching them, and reading them out."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from typing import TypeVar

import msgspec

from stook_analysis.brands import Brands
from stook_analysis.enrichments import BRAND_RESPONSE, Fields, enrich
from stook_analysis.indexing import brands_of
from stook_analysis.lines import conversation_line
from stook_analysis.plugins import Enrichment, EnrichmentFailed, plugin_fields
from stook_analysis.threads import Conversation, build_conversations
from stook_analysis.withholding import withhold_in
from stook_archive.post import Post
from stook_archive.settings import Settings
from stook_archive.store import Row, Store, open_store
from stook_archive.store.shelf import Node, Shelf, Thread
from stook_archive.withheld import Withheld, withheld_by

_POSTS_AT_ONCE = 20_000
_LARGE_BYTES = 2**14
_LARGE_REMEMBERED = 10_000
_encode = msgspec.json.Encoder().encode
_decode_fields = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_T = TypeVar("_T")


class StoredEnricher:
    """Keeps stored enrichments up to date, with these brands beside each collection's own."""

    def __init__(
        self, settings: Settings, store: Store, brands: Brands, enrichments: Sequence[Enrichment]
    ) -> None:
        self._settings = settings
        self._store = store
        self._brands = brands
        self._enrichments = enrichments
        # A backlog names a busy conversation again and again, and a large one costs much to repeat.
        self._large_done: dict[tuple[int, str], int] = {}

    def refresh(self, collection: str, ids: Sequence[str]) -> Iterator[list[Row]]:
        """Yield these conversations' enrichments, once they are stored.

        A conversation that is changing again is passed over, since another message will name it.
        One that an enrichment fails on is reported last, so that it holds up no other.
        """
        shelf = Shelf(self._store, collection, settle=False)
        threads = {
            label: thread
            for label, thread in _threads_of(shelf, ids).items()
            if self._large_done.get((shelf.part, thread.root)) != _version(shelf, thread)
        }
        withheld = withheld_by(self._settings, collection)
        # A stored row may be older than the news of a deletion.
        held = {} if withheld else shelf.enrichments(thread.root for thread in threads.values())
        current, stale = [], []
        for label, thread in threads.items():
            row = held.get(thread.root)
            if row and row.version >= _version(shelf, thread):
                current.append(row)
            else:
                stale.append((label, thread.size))
        if current:
            yield current

        failures: list[EnrichmentFailed] = []
        for labels in _by_size(stale):
            rows = self._rows(shelf, _whole(shelf.members(labels), threads), withheld, failures)
            shelf.put_enrichments(rows)
            yield rows
            if len(self._large_done) > _LARGE_REMEMBERED:
                self._large_done.clear()
            large = (row for row in rows if len(row.data) > _LARGE_BYTES)
            self._large_done |= {(shelf.part, row.key): row.version for row in large}
        if failures:
            raise failures[0]

    def _rows(
        self,
        shelf: Shelf,
        whole: Sequence[tuple[Conversation, Thread]],
        withheld: Withheld,
        failures: list[EnrichmentFailed],
    ) -> list[Row]:
        brands = self._brands | brands_of(shelf.state)
        if self._enrichments or withheld:
            shelf.load_payloads(post for found, _ in whole for post in found.posts)
        rows = []
        for stored, thread in whole:
            if not (conversation := withhold_in(stored, withheld) if withheld else stored):
                continue
            fields = enrich(conversation, brands)
            try:
                if self._enrichments:
                    fields |= plugin_fields(conversation, self._enrichments)
            except EnrichmentFailed as error:
                failures[:] = failures or [error]
                continue
            if isinstance(response := fields.get(BRAND_RESPONSE), Post):
                fields[BRAND_RESPONSE] = {"id": response.id}
            rows.append(Row(thread.root, _version(shelf, thread), _encode(fields)))
        return rows


def stored_conversations(settings: Settings, collection_id: str, enriched: bool) -> Iterator[bytes]:
    """The store's conversations, as the lines that `stook threads` prints.

    One that the enricher has not caught up with comes without enrichments.
    """
    with closing(open_store(settings)) as store:
        shelf, withheld = Shelf(store, collection_id), withheld_by(settings, collection_id)
        conversations = build_conversations(_posts(shelf.all_nodes()))
        for batch in _by_size((found, len(found.posts)) for found in conversations):
            fields = _current_fields(shelf, batch) if enriched else {}
            posts = [post for conversation in batch for post in conversation.posts]
            shelf.load_payloads(posts)
            if withheld:
                batch = list(_as_withheld(batch, withheld, fields, brands_of(shelf.state)))
            yield from (conversation_line(found, fields.get(found.id)) for found in batch)
            for post in posts:
                post.payload = b""


def stored_conversation(
    shelf: Shelf, post_id: str, withheld: Withheld
) -> tuple[Conversation, Fields | None] | None:
    """The conversation that a post is in, and its enrichments. Payloads may be left unloaded."""
    members = shelf.members(node.thread for node in shelf.nodes([post_id]).values())
    found = build_conversations(_posts(members))[:1]
    fields = _current_fields(shelf, found)
    if withheld:
        shelf.load_payloads(post for conversation in found for post in conversation.posts)
        found = list(_as_withheld(found, withheld, fields, brands_of(shelf.state)))
    return (found[0], fields.get(found[0].id)) if found else None


def stored_enrichments(shelf: Shelf, thread: Thread) -> Fields | None:
    """As raw JSON, with the first brand response by its id. None until the enricher catches up."""
    row = shelf.enrichments([thread.root]).get(thread.root)
    return _decode_fields(row.data) if row and row.version == _version(shelf, thread) else None


def _as_withheld(
    batch: Sequence[Conversation], withheld: Withheld, fields: dict[str, Fields], brands: Brands
) -> Iterator[Conversation]:
    """Stored enrichments may repeat what has been withheld since, so they are not used."""
    for stored in batch:
        if conversation := withhold_in(stored, withheld):
            if conversation is not stored and stored.id in fields:
                fields[stored.id] = enrich(conversation, brands)
            yield conversation


def _version(shelf: Shelf, thread: Thread) -> int:
    # Both only rise, so the sum is highest for the latest posts with the latest brands.
    return thread.version + shelf.state.brands_version


def _threads_of(shelf: Shelf, ids: Sequence[str]) -> dict[str, Thread]:
    """The threads that these ids are still the roots of, by label."""
    wanted = set(ids)
    # Most threads are labelled with their root, which saves looking the label up.
    found = {k: thread for k, thread in shelf.threads(wanted).items() if thread.root in wanted}
    others = shelf.nodes(wanted - {thread.root for thread in found.values()})
    rest = shelf.threads(node.thread for node in others.values())
    return found | {label: thread for label, thread in rest.items() if thread.root in wanted}


def _posts(nodes: Mapping[str, Node]) -> Iterator[Post]:
    return (node.post for node in nodes.values() if node.post)


def _whole(
    members: Mapping[str, Node], threads: Mapping[str, Thread]
) -> list[tuple[Conversation, Thread]]:
    """The conversations that agree with their threads, as all do unless a commit is under way."""
    whole = []
    for conversation in build_conversations(_posts(members)):
        root = members.get(conversation.root.id)
        thread = threads[root.thread] if root else None
        if thread and (thread.root, thread.size) == (conversation.root.id, len(conversation.posts)):
            whole.append((conversation, thread))
    return whole


def _current_fields(shelf: Shelf, conversations: Sequence[Conversation]) -> dict[str, Fields]:
    ids = [conversation.id for conversation in conversations]
    versions = {thread.root: _version(shelf, thread) for thread in _threads_of(shelf, ids).values()}
    rows = shelf.enrichments(versions)
    return {
        found.id: _with_response(found, _decode_fields(row.data))
        for found in conversations
        if (row := rows.get(found.id)) and row.version == versions[found.id]
    }


def _with_response(conversation: Conversation, fields: Fields) -> Fields:
    reference = bytes(fields.get(BRAND_RESPONSE, b""))
    if reference.startswith(b'{"id":'):
        post_id = msgspec.json.decode(reference)["id"]
        found = (post for post in conversation.posts if post.id == post_id)
        fields[BRAND_RESPONSE] = next(found, fields[BRAND_RESPONSE])
    return fields


def _by_size(sized: Iterable[tuple[_T, int]]) -> Iterator[list[_T]]:
    batch: list[_T] = []
    total = 0
    for item, size in sized:
        batch.append(item)
        total += size
        if total >= _POSTS_AT_ONCE:
            yield batch
            batch, total = [], 0
    if batch:
        yield batch
