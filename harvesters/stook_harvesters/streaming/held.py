"""What a stream already has around a gap, so that a refill does not archive it again."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path

import msgspec
from msgspec import Raw

from stook_archive.history import History
from stook_harvesters.loop import Yield
from stook_harvesters.sources import Job
from stook_harvesters.sources.parsing import UNREADABLE

# A post is recorded after it is made: seconds later from the stream, minutes by another refill.
_RECORDED_WITHIN = timedelta(minutes=10)
_CLOCK_ALLOWANCE = timedelta(minutes=1)


class Held:
    """`read_ids` gives the ids of the posts in a stream's line or in a page, in their order."""

    def __init__(self, job: Job, read_ids: Callable[[bytes], list[str]]) -> None:
        self._job = job
        self._read_ids = read_ids
        self._span: tuple[datetime, datetime] | None = None
        self._ids: set[str] | None = None

    def look_at(self, start: datetime, end: datetime) -> None:
        if (span := (start - _CLOCK_ALLOWANCE, end + _RECORDED_WITHIN)) != self._span:
            self._span, self._ids = span, None

    def ids(self) -> set[str]:
        """The WARCs are read at the first call for each time."""
        if self._ids is None:
            assert self._span
            paths = self._warcs(*self._span)
            self._ids = {post for path in paths for post in self._ids_in(path, *self._span)}
        return self._ids

    def new_in(self, page: bytes) -> set[str]:
        return set(self._listed(page)) - self.ids()

    def cut_from(self, page: bytes, field: str | None = None) -> bytes:
        """A page is an array of posts, or has one in `field`. Those that stay keep their bytes."""
        held, ids = self.ids(), self._listed(page)
        if held.isdisjoint(ids):
            return page
        with suppress(*UNREADABLE):
            fields = msgspec.json.decode(page, type=dict[str, Raw]) if field else {}
            posts = msgspec.json.decode(fields[field] if field else page, type=list[Raw])
            new = [post for post, post_id in zip(posts, ids, strict=True) if post_id not in held]
            return msgspec.json.encode({**fields, field: new} if field else new)
        return page

    def _listed(self, body: bytes) -> list[str]:
        with suppress(*UNREADABLE):
            return self._read_ids(body)
        return []

    def _warcs(self, since: datetime, until: datetime) -> list[Path]:
        journal = self._job.loop.journal
        collection = journal.collection
        runs = collection.look_up(History.runs_of, journal.run.start.id)
        filed = [warc for run in runs for warc in run.warcs if warc.created <= until]
        earlier = sum(warc.created < since for warc in filed)
        paths = [collection.folder / warc.path for warc in filed[max(0, earlier - 1) :]]
        return [*paths, *([journal.warc.path] if journal.warc else [])]

    def _ids_in(self, path: Path, since: datetime, until: datetime) -> Iterator[str]:
        from warcio.archiveiterator import ArchiveIterator
        from warcio.exceptions import ArchiveLoadFailed

        # A file that was moved away or damaged costs only some repeats.
        with suppress(FileNotFoundError, ArchiveLoadFailed), path.open("rb") as file:
            for record in ArchiveIterator(file):
                if self._job.control.interrupted:
                    raise Yield
                date = datetime.fromisoformat(record.rec_headers["WARC-Date"])
                if record.rec_type == "response" and since <= date <= until:
                    for line in record.content_stream().read().split(b"\n"):
                        yield from self._listed(line)
