"""Reading stories and their timelines from the store."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from functools import cached_property
from itertools import chain, islice
from typing import Any, Literal, NamedTuple, Self

from stook_analysis.links.fields import Json, entry_fields
from stook_analysis.links.indexing import DAY_SECONDS
from stook_analysis.links.joins import Joined, Joins
from stook_analysis.links.rows import Event, Kind, LinkTable, Poll, Sighting, digest, stamp
from stook_archive.links.notes import Entry, Visit
from stook_archive.links.pages import Article
from stook_archive.links.rules import bucket_of, zone_of
from stook_archive.links.urls import Matcher, canonical_url, slug
from stook_archive.post import User
from stook_archive.settings import Settings
from stook_archive.store import Store, open_store
from stook_archive.store.interface import batched
from stook_archive.withheld import fingerprint, withheld_by
from stook_messages.errors import StookError
from stook_messages.harvest import LinkRules

DEFAULT_COLLECTION = "links"
END_OF_TIME = 10**11
_LINKS_AT_ONCE = 5000


class AmbiguousSlug(StookError):
    pass


class Story(NamedTuple):
    url: str
    slug: str
    timestamp: int  # of its first sighting
    data_source: str
    title: str | None
    links: tuple[str, ...]  # the digests of all its URLs

    @property
    def searched_text(self) -> str:
        return _folded(f"{self.url} {self.title or ''}")


class Change(NamedTuple):
    """What a poll of a promo page showed of a story that the one before had on it."""

    time: int
    source: str
    kind: Literal["removed", "gap"]
    cause: str | None = None


class Timeline(NamedTuple):
    story: Story
    article: Json  # by the feed's name, if a feed had it
    events: list[Event]  # oldest first
    changes: list[Change]


class Stories:
    """A collection's stories. Use it in a `with` block, for one request or command."""

    def __init__(
        self, settings: Settings, collection: str = DEFAULT_COLLECTION, store: Store | None = None
    ) -> None:
        """A `store` that is given stays open."""
        self.collection = collection
        with ExitStack() as opened:
            store = store or opened.enter_context(closing(open_store(settings)))
            self._withheld = withheld_by(settings, collection)
            self._table = LinkTable(store, collection)
            self._joins = Joins(self._table)
            self.rules = self._table.get(Kind.RULES, [""], LinkRules).get("", LinkRules())
            self.zone = zone_of(self.rules)
            self._opened = opened.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._opened.close()

    @property
    def state(self) -> str:
        """Changes whenever the stories may."""
        return f"{self._table.part} {self._table.version()} {fingerprint(self._withheld)}"

    def find(self, url: str) -> Story | None:
        """By any of its URLs, with or without the scheme, or by its slug."""
        links = self._links(url if "://" in url else f"https://{url.strip()}")
        if found := next(self._stories(links), None):
            return found
        if "://" in url:
            return None
        named = list(self._stories(self._table.links(Kind.SLUG, digest(slug(url)))))
        if len(named) > 1:
            urls = ", ".join(sorted(story.url for story in named)[:10])
            raise AmbiguousSlug(f"several stories have that slug; give one of the URLs {urls}")
        return next(iter(named), None)

    def search(
        self, text: str = "", since: int | None = None, limit: int | None = 50
    ) -> list[Story]:
        """The newest stories whose URL or title has every word of `text`."""
        words, stories = search_words(text), self.newest_first(since or 0)
        found = (story for story in stories if all(map(story.searched_text.__contains__, words)))
        return list(islice(found, limit and min(limit, sys.maxsize)))

    def newest_first(self, since: int = 0) -> Iterator[Story]:
        """A day at a time, so that the newest cost no reading of the rest."""
        for day, links in self._table.days(since // DAY_SECONDS):
            stories = (s for s in self._stories(links) if s.timestamp // DAY_SECONDS == day)
            ordered = sorted(stories, key=lambda story: (-story.timestamp, story.url))
            yield from (story for story in ordered if story.timestamp >= since)

    def timeline(self, url: str) -> Timeline | None:
        if not (story := self.find(url)):
            return None
        events = self.events(story)
        return Timeline(story, self.article(story), events, self._changes(events))

    def events(self, story: Story, start: int = 0, end: int = END_OF_TIME) -> list[Event]:
        """Those in the buckets from `start` to `end`. A post that links twice counts once."""
        found = sorted(self._events(story.links, start, end), key=_event_order)
        once = {(event.source, event.id): event for event in reversed(found)}
        for event in once.values() if self._withheld else ():
            self._drop_withheld_accounts(event.fields)
        return sorted(once.values(), key=_event_order)

    def _drop_withheld_accounts(self, fields: Json) -> None:
        """What X said of them beside another's post. That post's own words stay."""
        if "twt_user_mentions" in fields:
            fields["twt_user_mentions"] = [
                user
                for user in fields["twt_user_mentions"]
                if not self._withheld.has_account(User(user.get("screen_name"), user.get("id_str")))
            ]
            if self._withheld.has_account(User(fields["twt_in_reply_to_screen_name"], None)):
                fields["twt_in_reply_to_screen_name"] = None

    def is_promoted(self, story: Story) -> bool:
        return next(self._events(story.links), None) is not None

    def article(self, story: Story) -> Json:
        entries = self._table.get(Kind.ENTRY, story.links, Entry)
        if not entries:
            return {}
        link, entry = min(entries.items(), key=lambda pair: (pair[1].at, pair[0]))
        visit = self._table.get(Kind.VISIT, [link], Visit).get(link)
        page = self._table.get(Kind.TEXT, [link], Article).get(link)
        final_url = _led_to(entry.link, visit)
        time = int((entry.updated or entry.at).timestamp())
        common = common_fields(story, time, bucket_of(time, self.rules.bucket, self.zone))
        return {entry.source: common | entry_fields(entry, final_url, page, self.zone)}

    def visit(self, key: str) -> tuple[Visit | None, Article | None]:
        """How the link with a key was followed, and its page's text if that was asked for."""
        link = digest(key)
        visit = self._table.get(Kind.VISIT, [link], Visit).get(link)
        return visit, self._table.get(Kind.TEXT, [link], Article).get(link)

    def polls(self, source: str, start: int = 0, end: int = END_OF_TIME) -> Iterator[Poll]:
        return self._table.values(Kind.POLL, digest(source), Poll, stamp(start), stamp(end))

    @cached_property
    def _matchers(self) -> tuple[Matcher, Matcher]:
        """The second finds what was stored under rules that kept its query."""
        return Matcher(self.rules), Matcher()

    def _links(self, url: str) -> list[str]:
        return [digest(key) for matcher in self._matchers if (key := matcher.key(url))]

    def _events(
        self, links: Iterable[str], start: int = 0, end: int = END_OF_TIME
    ) -> Iterator[Event]:
        for link in links if end >= 0 else ():
            stored = self._table.values(Kind.EVENT, link, Event, stamp(start), stamp(end))
            yield from filter(self._may_show, stored)

    def _may_show(self, found: Event | Sighting) -> bool:
        return not (self._withheld and any(map(self._withheld.has_post, found.posts)))

    def _stories(self, links: Iterable[str]) -> Iterator[Story]:
        known: set[str] = set()
        for batch in batched(links, _LINKS_AT_ONCE):
            groups = list(self._joins.of(batch, known))
            members = [link for group in groups for link in group.links]
            sightings = self._table.get(Kind.SIGHTING, members, Sighting)
            titles = self._titles(groups)
            for group in groups:
                seen = [sightings[link] for link in group.links if link in sightings]
                if story := self._story(group, seen, titles.get(group)):
                    yield story

    def _story(self, group: Joined, seen: list[Sighting], title: str | None) -> Story | None:
        links = group.links
        url = group.url or next((each.url for each in seen if each.is_content), None)
        if not (seen and url):
            return None
        times = [(each.time, each.source) for each in seen if self._may_show(each)]
        if len(times) < len(seen):  # the first sighting is withheld, so the next takes its place
            entries = self._table.get(Kind.ENTRY, links, Entry).values()
            times += [(int(entry.appeared.timestamp()), entry.source) for entry in entries]
            times += [(event.time, event.source) for event in self._events(links)]
        return Story(url, slug(url), *min(times), title, links) if times else None

    def _titles(self, groups: list[Joined]) -> dict[Joined, str]:
        """A feed's, or else the page's own. Of several, that of the lowest link."""
        owners = {link: group for group in groups for link in group.links}
        titles: dict[Joined, str] = {}
        for link, entry in sorted(self._table.get(Kind.ENTRY, owners, Entry).items()):
            if entry.title:
                titles.setdefault(owners[link], entry.title)
        untitled = (link for link, group in owners.items() if group not in titles)
        for link, visit in sorted(self._table.get(Kind.VISIT, untitled, Visit).items()):
            if visit.article and visit.article.title:
                titles.setdefault(owners[link], visit.article.title)
        return titles

    def _changes(self, events: list[Event]) -> list[Change]:
        shown: dict[str, dict[int, int]] = {}
        for event in events:
            if "pp_promo_url" in event.fields:
                shown.setdefault(event.source, {}).setdefault(event.bucket, event.time)
        found = (self._changes_on(source, buckets) for source, buckets in shown.items())
        return sorted(chain.from_iterable(found), key=lambda change: change[:3])

    def _changes_on(self, source: str, buckets: dict[int, int]) -> Iterator[Change]:
        """Only a page that loaded can show that a story has left it."""
        state, last = "shown", max(buckets)
        for poll in self.polls(source, min(buckets.values())):
            if poll.error:
                if state == "shown":
                    state = "gap"
                    yield Change(poll.time, source, "gap", poll.error)
            elif poll.bucket in buckets:
                state = "shown"
            elif state != "removed":
                state = "removed"
                yield Change(poll.time, source, "removed")
            if state == "removed" and poll.bucket > last:
                return


def search_words(text: str) -> list[str]:
    return _folded(text).split()


def _folded(text: str) -> str:
    return text.casefold().replace("\0", " ")  # SQLite's search would end the text there


def _led_to(link: str, visit: Visit | None) -> str:
    """The visit may have been for another source's spelling, with that source's tracking."""
    if visit is None or len(visit.hops) == 1:
        return link
    return visit.hops[-1] if visit.hops[0] == link else canonical_url(visit.hops[-1]) or link


def common_fields(story: Story, time: int, bucket: int) -> Json:
    return {
        "article_slug": story.slug,
        "article_url": story.url,
        "time_bucket": bucket,
        "raw_timestamp": time,
    }


def event_fields(story: Story, event: Event) -> Json:
    return common_fields(story, event.time, event.bucket) | event.fields


def _event_order(event: Event) -> tuple[Any, ...]:
    return event.bucket, event.time, event.source, event.id


def story_timeline(settings: Settings, collection: str, url: str) -> Timeline | None:
    with Stories(settings, collection) as stories:
        return stories.timeline(url)
