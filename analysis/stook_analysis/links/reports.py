"""Timelines as text, events as tables, and the stories that nobody promoted."""

import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import Any, BinaryIO, NamedTuple, cast
from zoneinfo import ZoneInfo

import msgspec

from stook_analysis.export.columns import Cells, Column, ColumnSet, Kind, iso_time
from stook_analysis.export.delimited import CSV
from stook_analysis.export.layout import Layout, Table
from stook_analysis.links.fields import Json
from stook_analysis.links.rows import Event
from stook_analysis.links.stories import Stories, Timeline, event_fields
from stook_archive.ledger import Gap
from stook_archive.store.interface import batched

_METRIC_WORDS = {
    r"^post_": "",
    r"^total_media_view_unique$": "viewers",
    r"^media_view$": "views",
    r"^clicks_by_type_": "",
    r"^reactions_by_type_total_(.+)": r"“\1” reactions",
    r"_": " ",
}
_FIRST_COLUMNS: dict[str, Kind] = {
    "data_source": "name",
    "article_url": "text",
    "article_slug": "text",
    "time": "time",
    "time_bucket": "count",
    "raw_timestamp": "count",
}


class Moment(NamedTuple):
    time: int
    source: str
    text: str


class Unpromoted(NamedTuple):
    url: str
    title: str | None
    feed: str
    published: datetime
    gaps: int  # times since then in which a source was not being watched


def moments(timeline: Timeline) -> list[Moment]:
    """What happened, for people: a placement or figure is told when it changes."""
    found = [
        Moment(fields["raw_timestamp"], feed, f"published: {fields['rss_title'] or 'no title'}")
        for feed, fields in timeline.article.items()
    ]
    for change in timeline.changes:
        text = f"gap: the page did not load ({change.cause})" if change.cause else "removed"
        found.append(Moment(change.time, change.source, text))
    polls: dict[tuple[int, str], list[Event]] = {}
    for event in timeline.events:
        if "pp_promo_url" in event.fields or "includes_insights" in event.fields:
            polls.setdefault((event.bucket, event.source), []).append(event)
        else:
            found.append(Moment(event.time, event.source, _told(event.fields)))
    last: dict[str, tuple[int, set[str]]] = {}
    for (bucket, source), events in polls.items():
        told = {_told(event.fields): max(event.time, bucket) for event in events}
        since, before = last.get(source, (0, set()))
        now = min(told.values())
        if any(c.source == source and since <= c.time <= now for c in timeline.changes):
            before = set()
        found += [Moment(time, source, text) for text, time in told.items() if text not in before]
        last[source] = now, set(told)
    return sorted(found, key=lambda moment: moment.time)


def _told(fields: Json) -> str:
    if "pp_promo_url" in fields:
        size = f"font {fields['pp_font_size']} px"
        if fields["pp_is_img"]:
            size = f"image {fields['pp_img_width']}x{fields['pp_img_height']}"
        place = f"{fields['pp_pos_y']} px down and {fields['pp_pos_x']} across"
        return f"{place}, {size}: {fields['pp_headline']}"
    if "includes_insights" in fields:
        figures = ((name, n) for name, n in fields.items() if not name.startswith(("fb_", "incl")))
        return ", ".join(_figure(name, n) for name, n in figures) or "no figures"
    author = fields.get("twt_screen_name") or fields.get("post_author")
    text = fields.get("twt_text") or fields.get("post_text") or fields.get("fb_message") or ""
    return f"{f'@{author}: ' if author else ''}{' '.join(text.split())}"


def _figure(name: str, value: object) -> str:
    for pattern, words in _METRIC_WORDS.items():
        name = re.sub(pattern, words, name)
    return f"{name}: {value:,}" if isinstance(value, int) else f"{name}: {value}"


def local_time(seconds: int, zone: ZoneInfo) -> str:
    return f"{datetime.fromtimestamp(seconds, zone):%Y-%m-%d %H:%M %Z}"


def never_promoted(stories: Stories, gaps: Sequence[Gap], since: int = 0) -> Iterator[Unpromoted]:
    """Stories in a feed that no post and no promo page has linked to, newest first."""
    for story in stories.newest_first(since):
        if not stories.is_promoted(story):
            for feed, fields in stories.article(story).items():
                published = datetime.fromtimestamp(fields["raw_timestamp"], UTC)
                blind = sum(gap.end >= published for gap in gaps if gap.cause != "feed_failed")
                yield Unpromoted(story.url, story.title, feed, published, blind)


def export_events(stories: Stories, file: BinaryIO, format: str = "csv", since: int = 0) -> int:
    """A row for each event, and a column for each field that any has. Returns the count."""
    layout: Layout = CSV
    if format == "parquet":
        from stook_analysis.export.parquet import PARQUET

        layout = PARQUET
    kinds = _kinds(_rows(stories, since))
    columns = tuple(Column(name, kind) for name, kind in kinds.items())

    def cells(rows: list[Any]) -> Iterator[Cells]:
        for name, kind in columns:
            values = [row.get(name) for row in rows]
            yield [_as_text(value) for value in values] if kind in ("text", "name") else values

    table, count = Table(ColumnSet(columns, cells)), 0
    with layout.open(file, table) as add:
        for batch in batched(_rows(stories, since), 5000):
            add(layout.rows(cast(Any, batch), table))
            count += len(batch)
    return count


def _rows(stories: Stories, since: int) -> Iterator[Json]:
    for story in stories.newest_first(since):
        for event in stories.events(story):
            time = iso_time(event.time * 1000)
            yield {"data_source": event.source, "time": time, **event_fields(story, event)}


def _kinds(rows: Iterator[Json]) -> dict[str, Kind]:
    types: dict[str, set[type]] = {}
    for shape in {tuple((name, type(value)) for name, value in row.items()) for row in rows}:
        for name, kind in shape:
            types.setdefault(name, set()).update({kind} - {type(None)})
    return _FIRST_COLUMNS | {
        name: _kind(name, types[name]) for name in sorted(types.keys() - _FIRST_COLUMNS.keys())
    }


def _kind(name: str, types: set[type]) -> Kind:
    if types == {bool}:
        return "flag"
    if types == {int}:
        return "count"
    return "name" if name.endswith(("_id", "_id_str")) else "text"


def _as_text(value: object) -> str | None:
    return value if isinstance(value, str | None) else msgspec.json.encode(value).decode()
