"""Posts over time, text search, and where a post lies in the WARCs."""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import msgspec

from stook_analysis.export.selection import Period
from stook_archive.care.scrubbing import as_withheld
from stook_archive.reading.records import hide_lone_surrogates, restore_lone_surrogates
from stook_archive.store.shelf import Shelf
from stook_messages.errors import NotFound
from stook_services.web.index.database import (
    SERIAL_BITS,
    STEPS,
    PostRow,
    first_key,
    posts_where,
)
from stook_services.web.index.words import match_expression
from stook_services.web.totals import GapView
from stook_services.web.views.context import PAGE_SIZE, Home, Opened, time_of, web_url

_MOST_BARS = 100
_WIDTHS = (60, 300, 900, 3600, 10800, 21600, 86400, *(86400 * n for n in (2, 7, 14, 30, 91, 365)))


@dataclass
class PostView:
    id: str
    time: datetime
    handle: str | None
    name: str | None
    text: str
    kind: str
    url: str | None


@dataclass
class Found:
    posts: list[PostView]
    next: str | None  # give it as `before` for older posts


@dataclass
class Bar:
    start: datetime
    posts: int


@dataclass
class Activity:
    seconds_per_bar: int
    bars: list[Bar]
    gaps: list[GapView]  # the open ones among the bars


@dataclass
class Record:
    post: PostView
    warc: str
    warc_sha256: str | None  # absent while a stream is writing the file
    record_id: str | None
    offset: int | None
    length: int | None
    headers: list[tuple[str, str]]
    json: str | None  # the post's own part of the record; absent until it is in the store


def post_view(row: PostRow) -> PostView:
    url = web_url(row.url)
    return PostView(row.id, time_of(row.time_ms), row.handle, row.name, row.text, row.kind, url)


def search(
    home: Home, slug: str, text: str = "", since: str = "", until: str = "", before: int = 0
) -> Found:
    """The newest posts that match. Matches are not counted, since that would read them all."""
    expression, period = match_expression(text), Period.between(since or None, until or None)
    low, high = _keys(period)
    source = "words" if expression else "posts"
    query = f"SELECT rowid FROM {source} WHERE rowid >= :low AND rowid < :high"
    query += " AND words MATCH :words" if expression else ""
    query += f" ORDER BY rowid DESC LIMIT {PAGE_SIZE + 1}"
    values = {"low": low, "high": min(high, before or high), "words": expression}
    with home.opened(slug) as opened:
        keys = [key for (key,) in opened.db.execute(query, values)]
        rows = sorted(posts_where(opened.db, "key", keys[:PAGE_SIZE]), reverse=True)
        posts = [post_view(row) for row in rows if not row.is_withheld(opened.withheld)]
    return Found(posts, str(keys[PAGE_SIZE - 1]) if len(keys) > PAGE_SIZE else None)


def activity(home: Home, slug: str, since: str = "", until: str = "") -> Activity:
    """Posts by the time that they were written, in UTC."""
    period = Period.between(since or None, until or None)
    with home.folders(slug) as folders:
        gaps = [gap for gap in home.ledgers.totals(folders).gaps() if not gap.refilled]
    with home.opened(slug) as opened:
        times = [int(t.timestamp()) for gap in gaps for t in (gap.start, gap.end) if t]
        times += _first_and_last(opened)
        first, last = max(min(times, default=1), 0), max(times, default=0)
        first, last = int(max(first, period.start)), int(min(last, period.end))
        if first > last:
            return Activity(_WIDTHS[0], [], [])
        fitting = (width for width in _WIDTHS if (last - first) // width < _MOST_BARS)
        width = next(fitting, _WIDTHS[-1])
        step = max(step for step in STEPS if step <= width)
        starts = range(first - first % width, last + 1, width)
        query = "SELECT sum(posts) FROM counts WHERE step = ? AND start >= ? AND start < ?"
        sums = (opened.db.execute(query, (step, t, t + width)).fetchone()[0] for t in starts)
        bars = [Bar(time_of(t * 1000), n or 0) for t, n in zip(starts, sums, strict=True)]
    begin, end = bars[0].start, time_of((starts[-1] + width) * 1000)
    return Activity(width, bars, [g for g in gaps if g.end > begin and (g.start or begin) < end])


def record(home: Home, slug: str, post_id: str) -> Record:
    """The rest of the record is never shown: it holds other posts, which may be withheld."""
    with home.opened(slug) as opened:
        rows = posts_where(opened.db, "id", [post_id])
        if not rows or (row := rows[0]).is_withheld(opened.withheld):
            raise NotFound(f"the index of {opened.id} has no post {post_id}")
        path, sha256, offset, length, headers = opened.db.execute(
            "SELECT path, sha256, offset, length, headers FROM warcs LEFT JOIN records"
            " ON warc = number AND id = ? WHERE number = ?",
            (row.record, row.warc),
        ).fetchone()
        fields = msgspec.json.decode(headers or b"[]", type=list[tuple[str, str]])
        path = Path(path)
        if path.is_relative_to(home.settings.home):
            path = path.relative_to(home.settings.home)
        payload = _payload(home, opened, post_id)
    return Record(post_view(row), str(path), sha256, row.record, offset, length, fields, payload)


def _payload(home: Home, opened: Opened, post_id: str) -> str | None:
    shelf = Shelf(home.store, opened.id, settle=False)
    node = shelf.nodes([post_id]).get(post_id)
    if not (node and node.post):
        return None
    shelf.load_payloads([node.post])
    post = as_withheld(node.post, opened.withheld) if opened.withheld else node.post
    if post.withheld:
        raise NotFound(f"the index of {opened.id} has no post {post_id}")
    indented = msgspec.json.format(hide_lone_surrogates(post.payload), indent=2)
    return restore_lone_surrogates(indented).decode(errors="replace")


def _keys(period: Period) -> tuple[int, int]:
    low = first_key(int(max(period.start, 0)) * 1000)
    return low, first_key(int(min(period.end, 2**40)) * 1000 + 999) + 2**SERIAL_BITS


def _first_and_last(opened: Opened) -> list[int]:
    query = "SELECT (SELECT min(key) FROM posts), (SELECT max(key) FROM posts)"
    keys = opened.db.execute(query).fetchone()
    return [(key >> SERIAL_BITS) // 1000 for key in keys if key is not None]
