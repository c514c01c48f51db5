"""Reading stories and their timelines from the store."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import chain
from typing import Any, Literal, NamedTuple, Self

from stook_analysis.links.fields import Json, entry_fields
from stook_analysis.links.indexing import DAY_SECONDS
from stook_analysis.links.rows import Event, Kind, LinkTable, Poll, Sighting, Target, digest, stamp
from stook_archive.links.notes import Entry, Visit
from stook_archive.links.pages import Article
from stook_archive.links.rules import bucket_of, zone_of
from stook_archive.links.urls import Matcher, canonical_url, slug
from stook_archive.post import User
from stook_archive.settings import Settings
from stook_archive.store import open_store
from stook_archive.withheld import withheld_by
from stook_messages.errors import StookError
from stook_messages.harvest import LinkRules

DEFAULT_COLLECTION = "links"
END_OF_TIME = 10**11


class AmbiguousSlug(StookError):
    pass


class Story(NamedTuple):
    url: str
    slug: str
    timestamp: int  # of its first sighting
    data_source: str
    title: str | None
    links: tuple[str, ...]  # the digests of all its URLs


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

    def __init__(self, settings: Settings, collection: str = DEFAULT_COLLECTION) -> None:
        self._store = open_store(settings)
        self.collection = collection
        try:
            self._withheld = withheld_by(settings, collection)
            self._table = LinkTable(self._store, collection)
            self.rules = self._table.get(Kind.RULES, [""], LinkRules).get("", LinkRules())
        except BaseException:
            self._store.close()
            raise
        self.zone = zone_of(self.rules)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._store.close()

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
        words, found = text.casefold().split(), list[Story]()
        for story in self.newest_first(since or 0):
            if len(found) == limit:
                break
            if all(word in f"{story.url} {story.title or ''}".casefold() for word in words):
                found.append(story)
        return found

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
        for link in links:
            if link not in known:
                members, url = self._joined(link)
                known.update(members)
                if story := self._story(members, url):
                    yield story

    def _joined(self, link: str) -> tuple[tuple[str, ...], str | None]:
        """All links that lead where this one does, and the URL there."""
        way: dict[str, Target] = {}
        while link not in way and (target := self._table.get(Kind.JOIN, [link], Target).get(link)):
            way[link], link = target, target.link
        # Pages may name each other as canonical; most circles are one page that names itself.
        circle = list(way.values())[list(way).index(link) :] if link in way else []
        members = dict.fromkeys([link])
        pending = [link]
        while pending:
            end = pending.pop()
            earlier = self._table.get(Kind.JOIN, self._table.links(Kind.JOINED, end), Target)
            news = [name for name, to in earlier.items() if to.link == end and name not in members]
            members |= dict.fromkeys(news)
            pending += news
        return tuple(sorted(members)), min((target.url for target in circle), default=None)

    def _story(self, links: tuple[str, ...], url: str | None) -> Story | None:
        seen = self._table.get(Kind.SIGHTING, links, Sighting).values()
        url = url or next((each.url for each in seen if each.is_content), None)
        if not (seen and url):
            return None
        times = [(each.time, each.source) for each in seen if self._may_show(each)]
        if len(times) < len(seen):  # the first sighting is withheld, so the next takes its place
            entries = self._table.get(Kind.ENTRY, links, Entry).values()
            times += [(int(entry.appeared.timestamp()), entry.source) for entry in entries]
            times += [(event.time, event.source) for event in self._events(links)]
        return Story(url, slug(url), *min(times), self._title(links), links) if times else None

    def _title(self, links: tuple[str, ...]) -> str | None:
        entries = sorted(self._table.get(Kind.ENTRY, links, Entry).items())
        if title := next(filter(None, (entry.title for _, entry in entries)), None):
            return title
        visits = sorted(self._table.get(Kind.VISIT, links, Visit).items())
        return next(filter(None, (v.article.title for _, v in visits if v.article)), None)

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
