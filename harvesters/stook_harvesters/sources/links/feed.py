"""`feed`: RSS and Atom, asked for only if they have changed, and the pages of their entries."""

import calendar
import io
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

import feedparser
import msgspec

from stook_archive.ledger import Cursor, Progress
from stook_archive.links.notes import Entry, note_record
from stook_archive.links.pages import plain_text
from stook_archive.links.urls import canonical_url
from stook_archive.redaction import redact_url
from stook_harvesters.problems import Problem, SeedRefused
from stook_harvesters.sources import Job
from stook_harvesters.sources.fetching import Fetcher
from stook_harvesters.sources.links.polling import flag, missed, on_its_own
from stook_harvesters.sources.links.resolve import resolve
from stook_harvesters.sources.parsing import read_token
from stook_messages.errors import StookError
from stook_messages.wire import Notice

_VALIDATORS = {"etag": "If-None-Match", "last-modified": "If-Modified-Since"}


class _Token(msgspec.Struct, forbid_unknown_fields=True):
    url: str
    full_text: str = "false"


def collect(job: Job) -> None:
    tokens = {str(seed.id): read_token(seed, _Token, "url") for seed in job.start.seeds}
    with Fetcher(job) as fetcher:
        for name, token in tokens.items():
            full_text = flag(name, "full_text", token.full_text)
            name = redact_url(name)
            key = f"feed {name} {redact_url(token.url)} {full_text}"
            if not job.loop.journal.is_done(key):
                with on_its_own(job, name):
                    _poll(job, fetcher, key, name, token.url, full_text)


def _poll(job: Job, fetcher: Fetcher, key: str, name: str, url: str, full_text: bool) -> None:
    earlier = job.loop.journal.cursor(key) or Cursor(seed=name)
    try:
        url, reply = fetcher.read(url, msgspec.json.decode(earlier.newest or "{}"))
        job.loop.commit(Progress(), reply)
        validators = earlier.newest
        entries, unlinked = list[Entry](), 0
        if reply.status != 304:
            entries, unlinked = read_feed(reply.body, reply.headers, url, name, full_text)
            given = {ask: reply.headers[h] for h, ask in _VALIDATORS.items() if h in reply.headers}
            validators = msgspec.json.encode(given).decode()
    except Problem:
        job.loop.commit(missed(job, key, name, "feed_failed"))
        raise
    if entries:
        job.loop.commit_records(Progress(), [note_record(entry) for entry in entries])
    try:
        is_complete = resolve(job, (entry.link for entry in entries), text=not full_text)
    except StookError as error:
        raise SeedRefused("harvest_error", str(error)) from None
    # Without its validators the feed is read again, and the missing pages with it.
    cursor = Cursor(seed=name, newest=validators if is_complete else None, checked=reply.now)
    progress = Progress(cursors={key: cursor}, done=[key])
    if unlinked:
        progress.warnings.append(
            Notice("entries_unlinked", f"Entries with no link: {unlinked}", name)
        )
    job.loop.commit(progress)


def read_feed(
    body: bytes, headers: Mapping[str, str], url: str, name: str, full_text: bool
) -> tuple[list[Entry], int]:
    """The entries that have a link, and how many have none."""
    about = {"content-location": redact_url(url), "content-type": "application/xml"}
    declared = b"encoding" in body.lstrip()[:100].partition(b"?>")[0]
    if not declared:  # a server's default charset is wrong more often than a feed's own
        about["content-type"] = headers.get("content-type", "")
    try:
        feed = feedparser.parse(io.BytesIO(body.lstrip()), response_headers=about)
    except (ValueError, OverflowError, RecursionError) as error:
        raise SeedRefused("not_a_feed", f"the feed cannot be read: {error}") from None
    if not feed.get("version") and not feed.entries:
        raise SeedRefused("not_a_feed", "the answer is neither RSS nor Atom")
    now = datetime.now(UTC)
    entries = [
        Entry(
            at=now,
            source=name,
            link=redact_url(link),
            title=_title_of(item),
            updated=_time_of(item),
            summary=item.get("summary") or "",
            full_text=full_text,
        )
        for item in feed.entries
        if canonical_url(link := item.get("feedburner_origlink") or item.get("link") or "")
    ]
    return entries, len(feed.entries) - len(entries)


def _title_of(item: Any) -> str | None:
    title: str | None = item.get("title")
    is_markup = "html" in item.get("title_detail", {}).get("type", "")
    return plain_text(title) if title and is_markup else title


def _time_of(item: Any) -> datetime | None:
    parts = dict.get(item, "updated_parsed") or item.get("published_parsed")
    if parts and 1970 < parts.tm_year < 3000:
        return datetime.fromtimestamp(calendar.timegm(parts), UTC)
    return None
