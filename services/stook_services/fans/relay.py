"""Passes the thread-builder's news of a WARC on to the studies that draw on its collection.

A second queue on `warc_created` itself would keep a harvester from noticing that the
thread-builder's queue is gone.
"""

from collections.abc import Iterator

from stook_analysis.fans.shelf import Shelf, study_names
from stook_archive.store import Store
from stook_messages import routing
from stook_messages.harvest import WarcCreated, WarcGrew
from stook_messages.wire import Publish


def studies_of(store: Store, collection: str) -> Iterator[str]:
    for name in study_names(store):
        summary = Shelf(store, name).summary
        if summary and collection in summary.collections:
            yield name


def relay(store: Store, publish: Publish, message: WarcCreated | WarcGrew) -> None:
    if any(studies_of(store, message.collection.id)):
        is_open = isinstance(message, WarcGrew)
        publish(routing.FANS_WARC_GREW if is_open else routing.FANS_WARC_CREATED, message)
