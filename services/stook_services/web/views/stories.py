"""Stories, and each one's timeline across feeds, home pages and social posts."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from stook_analysis.links.rows import Event
from stook_analysis.links.stories import Stories, Story, Timeline
from stook_services.web.views.collections import Listing, listing
from stook_services.web.views.context import PAGE_SIZE, Home, NotFound, time_of

Happening = Literal["published", "promoted", "moved", "removed", "gap", "posted"]


@dataclass
class StoryView:
    url: str
    title: str | None
    first_seen: datetime
    first_source: str


@dataclass
class Moment:
    time: datetime
    source: str
    what: Happening
    text: str | None
    author: str | None = None


@dataclass
class Position:
    time: datetime
    pixels_down: int | None  # of its highest link; absent once it is gone, or the page failed
    is_gap: bool = False


@dataclass
class StoryTimeline:
    story: StoryView
    moments: Listing[Moment]
    positions: dict[str, list[Position]]  # by home page


def stories(home: Home, slug: str, text: str = "", page: int = 1) -> Listing[StoryView]:
    """The newest first. `total` counts only as far as this page."""
    with Stories(home.settings, home.id_of(slug)) as found:
        return listing(list(map(_view, found.search(text, limit=page * PAGE_SIZE + 1))), page)


def story(home: Home, slug: str, url: str, page: int = 1) -> StoryTimeline:
    with Stories(home.settings, home.id_of(slug)) as found:
        if not (timeline := found.timeline(url)):
            raise NotFound(f"there is no story {url}")
    positions, moments = _positions(timeline), _posts(timeline)
    for name, fields in timeline.article.items():
        time = _time(fields["raw_timestamp"])
        moments.append(Moment(time, name, "published", fields.get("rss_title")))
    for source, places in positions.items():
        moments += _moves(source, places)
    moments += (Moment(_time(c.time), c.source, c.kind, c.cause) for c in timeline.changes)
    moments.sort(key=lambda moment: moment.time)
    return StoryTimeline(_view(timeline.story), listing(moments, page), positions)


def _view(found: Story) -> StoryView:
    return StoryView(found.url, found.title, _time(found.timestamp), found.data_source)


def _time(seconds: int) -> datetime:
    return time_of(seconds * 1000)


def _is_link(event: Event) -> bool:
    return "pp_promo_url" in event.fields


def _posts(timeline: Timeline) -> list[Moment]:
    def field(event: Event, *names: str) -> str | None:
        return next(filter(None, map(event.fields.get, names)), None)

    return [
        Moment(
            _time(event.time),
            event.source,
            "posted",
            field(event, "twt_text", "fb_message", "post_text"),
            field(event, "twt_screen_name", "fb_page_id", "post_author"),
        )
        for event in timeline.events
        if not _is_link(event)
    ]


def _positions(timeline: Timeline) -> dict[str, list[Position]]:
    polls: dict[tuple[str, int], list[Event]] = {}
    for event in filter(_is_link, timeline.events):
        polls.setdefault((event.source, event.bucket), []).append(event)
    found: dict[str, list[Position]] = {}
    for (source, _), links in polls.items():
        highest = min(round(link.fields.get("pp_pos_y") or 0) for link in links)
        found.setdefault(source, []).append(Position(_time(links[0].time), highest))
    for change in timeline.changes:
        found[change.source].append(Position(_time(change.time), None, change.kind == "gap"))
    return {name: sorted(places, key=lambda place: place.time) for name, places in found.items()}


def _moves(source: str, places: list[Position]) -> list[Moment]:
    moments, last = [], None
    for place in places:
        if place.pixels_down is not None and place.pixels_down != last:
            what: Happening = "promoted" if last is None else "moved"
            moments.append(Moment(place.time, source, what, f"{place.pixels_down:,} px down"))
        last = last if place.is_gap else place.pixels_down
    return moments
