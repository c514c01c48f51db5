"""Searches for a stream's gap. They reach past its edges, and leave out what is already held."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import cached_property
from pathlib import Path

import msgspec
from msgspec import Raw

from stook_harvesters.capture.channel import Reply
from stook_harvesters.loop import Yield
from stook_harvesters.source import Page
from stook_harvesters.sources import Job
from stook_harvesters.sources.parsing import decode_json
from stook_harvesters.sources.x.client import Params
from stook_harvesters.sources.x.feeds import V2Feed

# A post is recorded after it is made: seconds later from the stream, minutes by another refill.
_RECORDED_WITHIN = timedelta(minutes=10)
_CLOCK_ALLOWANCE = timedelta(minutes=1)
_UNREADABLE = (msgspec.DecodeError, UnicodeError, RecursionError)


class _Post(msgspec.Struct, gc=False):
    id: str


class _Posts(msgspec.Struct):
    data: _Post | list[_Post] = []


_POSTS = msgspec.json.Decoder(_Posts)


class Held:
    """The posts of some time that a stream's WARCs have. They are read at first use."""

    def __init__(self, job: Job, start: datetime, end: datetime) -> None:
        self.span = start, end
        self._job = job
        self._since, self._until = start - _CLOCK_ALLOWANCE, end + _RECORDED_WITHIN

    @cached_property
    def ids(self) -> set[str]:
        return {post for path in self._warcs() for post in self._ids_in(path)}

    def _warcs(self) -> list[Path]:
        journal = self._job.loop.journal
        collection = journal.collection
        runs = [run for run in collection.runs.values() if run.start.id == journal.run.start.id]
        filed = [warc for run in runs for warc in run.warcs if warc.created <= self._until]
        earlier = [warc for warc in filed if warc.created < self._since]
        paths = [collection.folder / warc.path for warc in filed[max(0, len(earlier) - 1) :]]
        return [*paths, *([journal.warc.path] if journal.warc else [])]

    def _ids_in(self, path: Path) -> Iterator[str]:
        from warcio.archiveiterator import ArchiveIterator
        from warcio.exceptions import ArchiveLoadFailed

        # A file that was moved away or damaged costs only some repeats.
        with suppress(FileNotFoundError, ArchiveLoadFailed), path.open("rb") as file:
            for record in ArchiveIterator(file):
                if self._job.control.interrupted:
                    raise Yield
                date = datetime.fromisoformat(record.rec_headers["WARC-Date"])
                if record.rec_type == "response" and self._since <= date <= self._until:
                    for line in record.content_stream().read().split(b"\n"):
                        yield from _ids(line)


@dataclass(kw_only=True)
class RefillFeed(V2Feed):
    held: Held
    is_last: bool  # else another rule's search may find the same posts

    def get(self, params: Params) -> Reply:
        held = self.held.ids
        send = self.client.getter(self.path, params)
        return self.client.channel.fetch(send, lambda body: _without(held, body))

    def read(self, reply: Reply) -> Page:
        page = super().read(reply)
        new = set(_ids(reply.body)) - self.held.ids
        if not self.is_last:
            self.held.ids.update(new)
        return replace(page, posts=len(new))


def _ids(body: bytes) -> list[str]:
    try:
        posts = decode_json(_POSTS, body).data
    except _UNREADABLE:
        return []
    return [post.id for post in posts] if isinstance(posts, list) else [posts.id]


def _without(held: set[str], body: bytes) -> bytes:
    """The posts that stay keep their bytes, and a page with no repeat is not touched."""
    if held.isdisjoint(ids := _ids(body)):
        return body
    try:
        page = msgspec.json.decode(body, type=dict[str, Raw])
        posts = msgspec.json.decode(page["data"], type=list[Raw])
    except _UNREADABLE:
        return body
    new = [post for post, post_id in zip(posts, ids, strict=True) if post_id not in held]
    return msgspec.json.encode({**page, "data": new})
