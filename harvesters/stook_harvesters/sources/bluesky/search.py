"""`bluesky_search`."""

import re
from dataclasses import dataclass, field
from datetime import datetime

import msgspec

from stook_archive.formats.bluesky import time_ms
from stook_harvesters.capture.channel import Reply
from stook_harvesters.source import Bounds, Feed, Page
from stook_harvesters.sources import Job
from stook_harvesters.sources.bluesky.answers import View, as_time, error_of, parse
from stook_harvesters.sources.bluesky.client import SEARCH, Client, Params
from stook_harvesters.sources.bluesky.paging import Place, step
from stook_harvesters.sources.parsing import read_time, read_token
from stook_messages.errors import BadMessage
from stook_messages.harvest import Seed

# Posts are found by their authors' clocks, and only once they are indexed.
_OVERLAP_MS = 10 * 60_000
_REMEMBERED = 1000
_OPERATORS = re.compile(r'"[^"]*"|(?<!\S)(since|until):(\S+)')


class _Token(msgspec.Struct, forbid_unknown_fields=True):
    query: str = ""
    start_time: str = ""
    end_time: str = ""


class _Results(msgspec.Struct, rename="camel"):
    posts: list[View]
    cursor: str | None = None
    hits_total: int | None = None


_RESULTS = msgspec.json.Decoder(_Results)


@dataclass(kw_only=True)
class _Search(Feed):
    """Its `newest` is the server's latest time for a post. Its `oldest` and tokens are Places."""

    client: Client
    query: str
    _at: Place = field(default_factory=Place)
    _after: int = 0
    _since: int | None = None
    _recent: list[str] = field(default_factory=list)  # new posts push others onto the next page

    def fetch(self, bounds: Bounds, wanted: int | None) -> Reply:
        if saved := bounds.token or bounds.before:
            self._at = msgspec.json.decode(saved, type=Place)
            self._at = self._at if bounds.token else self._at.resumed()
        else:
            self._at = Place(until=_ms(self.end))
        self._after = int(bounds.after or 0)
        floors = _ms(bounds.since), self._after and self._after - _OVERLAP_MS
        self._since = max(filter(None, floors), default=None)
        paging = {"since": _stamp(self._since), "until": _stamp(self._at.until)}
        params: Params = {"q": self.query, "sort": "latest", "limit": min(wanted or 100, 100)}
        return self.client.get(SEARCH, {**params, **paging, "cursor": self._at.cursor})

    def read(self, reply: Reply) -> Page:
        too_deep = reply.status == 400 and self._at.cursor and "cursor" in error_of(reply).message
        page = _Results([]) if too_deep else parse(reply, _RESULTS)
        taken = step(self._at, [post.sort_ms for post in page.posts], page.cursor, page.hits_total)
        arrived, recent = [post.indexed_ms for post in page.posts], set(self._recent)
        new = sum(
            fresh and time > self._after and post.uri not in recent
            for post, fresh, time in zip(page.posts, taken.fresh, arrived, strict=True)
        )
        self._recent = [*self._recent, *(post.uri for post in page.posts)][-_REMEMBERED:]
        following = taken.next
        if following and following.until and following.until <= (self._since or 0):
            following = None
        token = msgspec.json.encode(following).decode() if following else None
        crowded = taken.crowded
        return Page(
            posts=new,
            newest=str(max(self._after, *arrived)) if arrived else None,
            oldest=token,
            oldest_at=as_time(taken.reached) if taken.reached else None,
            next_token=token,
            skipped=(as_time(crowded), as_time(crowded + 1)) if crowded else None,
        )


def collect(job: Job) -> None:
    client = Client(job)
    feeds = [_feed(client, seed) for seed in job.start.seeds]
    for feed in sorted(feeds, key=lambda feed: job.loop.last_checked(feed.key)):
        job.loop.sweep(feed)


def _feed(client: Client, seed: Seed) -> _Search:
    seed_id, token = str(seed.id), read_token(seed, _Token, "query")
    # Left in the query, these would fight the bounds that paging sets.
    given = {name: value for name, value in _OPERATORS.findall(token.query) if name}
    query = _OPERATORS.sub(lambda found: "" if found[1] else found[0], token.query).strip()
    if not query:
        raise BadMessage(f"seed {seed_id!r} needs a `query`")
    start = read_time(seed_id, "start_time", token.start_time or given.get("since", ""))
    end = read_time(seed_id, "end_time", token.end_time or given.get("until", ""))
    key = f"bluesky search {query} {_ms(start) or ''}/{_ms(end) or ''}"
    return _Search(key=key, seed_id=seed_id, client=client, query=query, start=start, end=end)


def _ms(time: datetime | None) -> int | None:
    return time_ms(time.isoformat()) if time else None


def _stamp(unix_ms: int | None) -> str | None:
    if unix_ms is None:
        return None
    return as_time(unix_ms).isoformat(timespec="milliseconds").replace("+00:00", "Z")
