"""The thread-builder's and the enricher's handlers, and the two joined without a broker."""

import logging
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Self

import msgspec

from stook_analysis.brands import Brands
from stook_analysis.indexing import WarcIndexer, updates
from stook_analysis.plugins import Enrichment, EnrichmentFailed
from stook_analysis.stored import StoredEnricher
from stook_analysis.withholding import catch_up
from stook_archive.reading import Tally, read_warc_range
from stook_archive.settings import Settings
from stook_archive.store import Row, open_store
from stook_archive.withheld import collection_of
from stook_messages import routing
from stook_messages.conversation import ConversationEnriched, ConversationUpdated
from stook_messages.errors import StookError
from stook_messages.harvest import WarcCreated, WarcGrew
from stook_messages.wire import MAX_MESSAGE_BYTES, Publish, Ref, Wire

log = logging.getLogger(__name__)

PublishMany = Callable[[str, Iterable[Wire]], None]

_MAX_FIELD_BYTES = MAX_MESSAGE_BYTES - 2**16
_SLOW_SECONDS = 0.05
_REST_FACTOR = 6


class ThreadBuilder:
    """Adds the posts of WARCs to the store's conversations, and says which have changed."""

    def __init__(self, settings: Settings, publish: Publish) -> None:
        self.store = open_store(settings)
        self._publish = publish

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.store.close()

    def handle(self, message: WarcCreated | WarcGrew) -> None:
        if source := self.index(message):
            self.announce(message.collection.id, source)

    def index(self, message: WarcCreated | WarcGrew, tally: Tally | None = None) -> str | None:
        """Store what is unread of a WARC. Returns its name in the store, if it can hold posts.

        Without a `tally` to account for the records, those that cannot be read are logged.
        """
        if message.harvest.type == routing.WEB:
            return None
        has_links = message.harvest.type in routing.LINK_TYPES
        if isinstance(message, WarcCreated) and (has_links or message.links):
            from stook_analysis.links.indexing import index_links

            index_links(self.store, message)
        if isinstance(message, WarcGrew):
            path, created, end = Path(message.path), message.date_created, message.end
        else:
            path, created = Path(message.warc.path).expanduser(), message.warc.date_created
            end = max(message.warc.bytes, path.stat().st_size)
        indexer = WarcIndexer(self.store, message.collection.id, str(path), created)
        if brands := Brands.from_specs(message.brands):
            indexer.set_brands(brands)
        # From where the store stands, not where the message starts: an earlier one may be late.
        if indexer.read_to < end:
            account = Tally() if tally is None else tally
            try:
                where = Path(message.open_path) if isinstance(message, WarcGrew) else path
                size = where.stat().st_size
                indexer.add(read_warc_range(where, indexer.read_to, end, account))
            except FileNotFoundError:  # it has been closed and renamed
                size = path.stat().st_size
                indexer.add(read_warc_range(path, indexer.read_to, end, account))
            account.duplicates += indexer.duplicates
            if size >= end:  # else the rest may yet be restored
                indexer.finish(end)
            if tally is None and (account.rejected or account.damaged):
                log.warning("%s: %s", path.name, account.summary())
        if folder := collection_of(path):
            catch_up(self.store, message.collection.id, folder, indexer)
        return indexer.source

    def announce(self, collection: str, source: str | None = None) -> None:
        """Publish the changes that one WARC, or any, has made and nobody has yet published."""
        for update in updates(self.store, collection, source):
            self._publish(routing.CONVERSATION_UPDATED, update)


class Enricher:
    """Stores and publishes the enrichments of conversations that have changed.

    `publish_many`, where there is one, saves waiting for the broker after each conversation.
    """

    def __init__(
        self,
        settings: Settings,
        publish: Publish,
        brands: Brands,
        enrichments: Sequence[Enrichment],
        *,
        publish_many: PublishMany | None = None,
    ) -> None:
        self._store = open_store(settings)
        self._enricher = StoredEnricher(settings, self._store, brands, enrichments)
        self._publish_many = publish_many or partial(_one_by_one, publish)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._store.close()

    def handle(self, message: ConversationUpdated) -> None:
        for rows in self._enricher.refresh(message.collection.id, message.ids):
            messages = (_enriched(message.collection, row) for row in rows)
            self._publish_many(routing.CONVERSATION_ENRICHED, messages)


class InProcess:
    """Both handlers behind one `publish`. All is enriched by the time the `with` block ends.

    Enriching a conversation reads all of it, so after a slow round the next is put off, and
    the changes wait in the store. Otherwise a large, growing thread would take quadratic time.
    """

    def __init__(
        self, settings: Settings, brands: Brands, enrichments: Sequence[Enrichment]
    ) -> None:
        self.builder = ThreadBuilder(settings, self._enrich)
        self._enricher = StoredEnricher(settings, self.builder.store, brands, enrichments)
        self._lock = threading.Lock()
        self._behind: set[str] = set()
        self._rest: threading.Timer | None = None
        self._failure: EnrichmentFailed | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *exception: object) -> None:
        with self._lock, self.builder:
            if self._rest:
                self._rest.cancel()
            try:
                if kind is None:
                    self._catch_up()
            finally:
                self._behind.clear()
        if self._failure and kind is None:
            raise StookError(f"{self._failure}; mend it, then run stook rebuild")

    def publish(self, key: str, message: Wire) -> None:
        if isinstance(message, WarcCreated | WarcGrew):
            self.index(message)
            with self._lock:
                if self._rest is None:
                    self._round()

    def index(self, message: WarcCreated | WarcGrew, tally: Tally | None = None) -> None:
        """Thread a WARC's posts, and leave their enrichment for later."""
        with self._lock:
            if self.builder.index(message, tally):
                self._behind.add(message.collection.id)

    def resume(self, collection: str) -> None:
        """Also enrich what an interrupted process left undone in this collection."""
        with self._lock:
            self._behind.add(collection)

    def _round(self) -> None:
        began = time.monotonic()
        self._catch_up()
        if (seconds := time.monotonic() - began) > _SLOW_SECONDS:
            self._rest = threading.Timer(seconds * _REST_FACTOR, self._wake)
            self._rest.daemon = True
            self._rest.start()

    def _wake(self) -> None:
        with self._lock:
            self._rest = None
            try:
                self._round()
            except StookError as error:
                log.warning("%s; enrichment goes on with the next WARC", error)

    def _catch_up(self) -> None:
        for collection in sorted(self._behind):
            self.builder.announce(collection)
            self._behind.remove(collection)

    def _enrich(self, key: str, message: Wire) -> None:
        assert isinstance(message, ConversationUpdated)
        try:
            for _ in self._enricher.refresh(message.collection.id, message.ids):
                pass
        except EnrichmentFailed as error:  # it must not stop a harvest, or other conversations
            self._failure = self._failure or error


def _one_by_one(publish: Publish, key: str, messages: Iterable[Wire]) -> None:
    for message in messages:
        publish(key, message)


def _enriched(collection: Ref, row: Row) -> ConversationEnriched:
    fields: dict[str, Any] = msgspec.json.decode(row.data)
    return ConversationEnriched(
        collection=collection,
        id=row.key,
        version=row.version,
        enrichments=fields,
        truncated=_cut_to_fit(fields) if len(row.data) > _MAX_FIELD_BYTES else (),
    )


def _cut_to_fit(fields: dict[str, Any]) -> tuple[str, ...]:
    """Halve the longest list, or drop any other longest value, until a message can hold them."""
    cut = set()
    while len(msgspec.json.encode(fields)) > _MAX_FIELD_BYTES:
        name = max(fields, key=lambda name: len(msgspec.json.encode(fields[name])))
        value = fields.pop(name)
        if value and isinstance(value, list):
            fields[name] = value[: len(value) // 2]
        cut.add(name)
    return tuple(sorted(cut))
