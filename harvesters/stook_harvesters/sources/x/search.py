"""`twitter_search`, `twitter_search_2` and `twitter_academic_search`."""

import re
from datetime import UTC, datetime, timedelta

import msgspec

from stook_harvesters.source import Feed
from stook_harvesters.sources import Job
from stook_harvesters.sources.parsing import read_time, read_token
from stook_harvesters.sources.x.client import XClient, uses_v1
from stook_harvesters.sources.x.feeds import RECENT, SfmState, V1Feed, V2Feed, cursor_at
from stook_harvesters.sources.x.queries import search_from_v1, with_geocode
from stook_messages.errors import BadMessage


class _Token(msgspec.Struct, forbid_unknown_fields=True):
    query: str = ""
    geocode: str = ""
    start_time: str = ""
    end_time: str = ""
    limit: str = ""
    since_id: str = ""  # where to start, until the search has a cursor


def collect(job: Job) -> None:
    start = job.start
    full_archive = not uses_v1(start) and (
        start.type == "twitter_academic_search" or start.options.twitter_academic_search
    )
    tokens = [(str(seed.id), read_token(seed, _Token, "query")) for seed in start.seeds]
    client = XClient(start, job.settings, job.channel, app_only=full_archive)
    state = SfmState(job.loop.journal.collection.folder)
    feeds = []
    for seed_id, token in tokens:
        if not (token.query or token.geocode):
            raise BadMessage(f"seed {seed_id!r} needs a `query`")
        if token.limit.strip("0"):
            if not token.limit.isdecimal():
                raise BadMessage(f"seed {seed_id!r}: `limit` must be a whole number")
            job.loop.max_posts = min(filter(None, (job.loop.max_posts, int(token.limit))))
        feed = _feed(job, client, seed_id, token, full_archive)
        old_name = ":".join(filter(None, (token.query, token.geocode)))
        feed.inherited = state.cursor(seed_id, old_name, token.query)
        if token.since_id:
            if not re.fullmatch("[0-9]{1,19}", token.since_id):
                raise BadMessage(f"seed {seed_id!r}: `since_id` must be a post id")
            feed.inherited = cursor_at(seed_id, token.since_id)
        feeds.append(feed)
    for feed in sorted(feeds, key=lambda feed: job.loop.last_checked(feed.key)):
        job.loop.sweep(feed)


def recent_search(
    client: XClient, seed_id: str, query: str, start: datetime | None, end: datetime | None
) -> V2Feed:
    return V2Feed(
        key=_key("recent", query, start, end),
        seed_id=seed_id,
        client=client,
        path="/2/tweets/search/recent",
        params={"query": query},
        window=RECENT,
        start=start,
        # X refuses an end that is not yet in the past.
        end=end if end and end < datetime.now(UTC) - timedelta(seconds=15) else None,
    )


def _feed(job: Job, client: XClient, seed_id: str, token: _Token, full_archive: bool) -> Feed:
    if uses_v1(job.start):
        if token.start_time or token.end_time:
            raise BadMessage("API v1.1 takes since:YYYY-MM-DD and until: in the query, not times")
        return V1Feed(
            key=f"x search v1.1 {token.query} {token.geocode}".strip(),
            seed_id=seed_id,
            client=client,
            path="/1.1/search/tweets.json",
            params={"q": token.query, "geocode": token.geocode or None, "result_type": "recent"},
            window=RECENT,
        )
    query, since, until = token.query, token.start_time, token.end_time
    original = job.start.type == "twitter_search"
    if original:
        search = search_from_v1(query)
        query, since, until = search.query, since or search.since or "", until or search.until or ""
    if token.geocode:
        query = with_geocode(query, token.geocode, latitude_first=original)
    start, end = read_time(seed_id, "start_time", since), read_time(seed_id, "end_time", until)
    feed = recent_search(client, seed_id, query, start, end)
    if full_archive:
        feed.key, feed.path = _key("all", query, start, end), "/2/tweets/search/all"
        feed.window, feed.pause_seconds = None, 1.0
    return feed


def _key(reach: str, query: str, start: datetime | None, end: datetime | None) -> str:
    times = "/".join(time.isoformat() if time else "" for time in (start, end))
    return f"x search {reach} {query} {times}" if start or end else f"x search {reach} {query}"
