"""Which links a collection has followed, as cursors, and the harvests that follow the rest."""

import hashlib
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path

from msgspec.structs import replace

from stook_archive.collection import Collection
from stook_archive.history import History
from stook_archive.ledger import Cursor
from stook_archive.links.notes import Rendering, batches
from stook_archive.links.urls import Matcher
from stook_archive.reading import Tally, read_contents
from stook_archive.redaction import redact_url
from stook_harvesters.web_links import seeds_by_message
from stook_messages.harvest import HarvestStart, LinkRules, Options, WarcCreated
from stook_messages.routing import LINK_RESOLVE

_KINDS = {False: "link", True: "article"}  # by whether the page's text is wanted
_MAX_FAILURES = 10
_PATIENCE = timedelta(minutes=5)  # doubles with each failure


def cursor_key(matcher: Matcher, url: str, *, text: bool = False) -> str:
    name = hashlib.sha256((matcher.key(url) or url).encode(errors="replace")).hexdigest()[:20]
    return f"{_KINDS[text]} {name}"


def after_visit(
    earlier: Cursor | None, url: str, now: datetime, *, failed: bool, was_asked: bool
) -> Cursor:
    """`newest` counts failures. Only a link that is still owed keeps its URL here."""
    failures = int(earlier.newest or 0) + 1 if earlier else 1
    if not was_asked:  # others' failures on its host lengthen its wait, but never give it up
        failures = min(failures, _MAX_FAILURES - 1)
    if failed and failures < _MAX_FAILURES:
        return Cursor(seed=url, newest=str(failures), checked=now)
    return Cursor(seed="")


def is_settled(cursor: Cursor | None) -> bool:
    return cursor is not None and (cursor.newest is None or not _is_due(cursor))


def link_harvests(
    parent: HarvestStart, created: WarcCreated, collection: Collection
) -> Iterator[HarvestStart]:
    """For a WARC's new links, and for earlier links and articles that are due another try."""
    rules = parent.options.links or LinkRules()
    matcher = Matcher(rules)
    wanted: dict[str, dict[str, str]] = {}
    for kind in _KINDS.values():
        owed = collection.look_up(History.marked_cursors, kind)
        wanted[kind] = {key: cursor.seed for key, cursor in owed.items() if _is_due(cursor)}
    for url in filter(matcher.is_wanted, dict.fromkeys(_links_in(Path(created.warc.path)))):
        key = cursor_key(matcher, url, text=rules.article_text)
        if collection.look_up(History.cursor, key) is None:
            wanted[_KINDS[rules.article_text]].setdefault(key, redact_url(url))
    for text, kind in _KINDS.items():
        for part, seeds in enumerate(seeds_by_message(wanted[kind].values())):
            yield HarvestStart(
                id=f"{created.warc.id}-{kind}s{part or ''}",
                parent_id=created.harvest.id,
                type=LINK_RESOLVE,
                path=str(collection.folder),
                collection=created.collection,
                collection_set=created.collection_set,
                options=Options(links=replace(rules, article_text=text)),
                seeds=seeds,
            )


def _is_due(cursor: Cursor) -> bool:
    wait: timedelta = _PATIENCE * (2 ** (int(cursor.newest or 1) - 1) - 1)
    return cursor.checked is None or datetime.now(UTC) >= cursor.checked + wait


def _links_in(path: Path) -> Iterator[str]:
    for content in read_contents([path], Tally()):
        yield from content.urls
    for batch in batches(path):
        for note in batch.notes:
            if isinstance(note, Rendering):
                yield from (anchor.href for anchor in note.anchors)
