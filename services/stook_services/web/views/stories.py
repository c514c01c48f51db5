"""Stories, and each one's timeline across feeds, home pages and social posts."""

from dataclasses import dataclass
from datetime import datetime

from stook_analysis.links.reports import moments
from stook_analysis.links.rows import Event
from stook_analysis.links.stories import Stories, Story, Timeline
from stook_messages.errors import NotFound
from stook_services.web.index.stories import has_current, kept_stories
from stook_services.web.views.collections import Listing, listing
from stook_services.web.views.context import PAGE_SIZE, Home, time_of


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
    text: str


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
    most = page * PAGE_SIZE + 1
    with home.opened(slug) as opened, Stories(home.settings, opened.id, home.store) as stored:
        if has_current(opened.db, stored):
            found = kept_stories(opened.db, text, most)
        else:
            found = stored.search(text, limit=most)
    return listing(list(map(_view, found)), page)


def story(home: Home, slug: str, url: str, page: int = 1) -> StoryTimeline:
    with Stories(home.settings, home.id_of(slug), home.store) as found:
        if not (timeline := found.timeline(url)):
            raise NotFound(f"there is no story {url}")
    told = [Moment(_time(each.time), each.source, each.text) for each in moments(timeline)]
    return StoryTimeline(_view(timeline.story), listing(told, page), _positions(timeline))


def _view(found: Story) -> StoryView:
    return StoryView(found.url, found.title, _time(found.timestamp), found.data_source)


def _time(seconds: int) -> datetime:
    return time_of(seconds * 1000)


def _positions(timeline: Timeline) -> dict[str, list[Position]]:
    polls: dict[tuple[str, int], list[Event]] = {}
    for event in (event for event in timeline.events if "pp_promo_url" in event.fields):
        polls.setdefault((event.source, event.bucket), []).append(event)
    found: dict[str, list[Position]] = {}
    for (source, _), links in polls.items():
        highest = min(round(link.fields.get("pp_pos_y") or 0) for link in links)
        found.setdefault(source, []).append(Position(_time(links[0].time), highest))
    for change in timeline.changes:
        found[change.source].append(Position(_time(change.time), None, change.kind == "gap"))
    return {name: sorted(places, key=lambda place: place.time) for name, places in found.items()}
