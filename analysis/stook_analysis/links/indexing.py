"""Turning a WARC's posts and notes into rows. It is safe to repeat, and needs no network."""

from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from msgspec.structs import replace

from stook_analysis.links import fields
from stook_analysis.links.rows import (
    Event,
    Kind,
    LinkTable,
    Poll,
    Sighting,
    Target,
    countdown,
    digest,
    earliest,
    latest,
    row,
    stamp,
)
from stook_archive.links.notes import Batch, Entry, Note, PageCounts, Rendering, Visit, batches
from stook_archive.links.rules import bucket_of, zone_of
from stook_archive.links.urls import Matcher, slug
from stook_archive.post import Post
from stook_archive.reading import Content, Tally, read_contents
from stook_archive.store import Row, Store
from stook_archive.store.interface import batched
from stook_messages.errors import Unavailable
from stook_messages.harvest import LinkRules, WarcCreated
from stook_messages.routing import LINK_TYPES

_ROWS_AT_ONCE = 20_000
DAY_SECONDS = 86400


def index_links(store: Store, created: WarcCreated) -> None:
    table = LinkTable(store, created.collection.id)
    for rows in batched(Rows(created.links, created.warc.path).of_warc(created), _ROWS_AT_ONCE):
        table.put(rows)
    if LinkTable(store, created.collection.id).part != table.part:
        raise Unavailable(f"collection {created.collection.id} is being rebuilt; try again")


class Rows:
    def __init__(self, rules: LinkRules | None, warc: str) -> None:
        self._path = Path(warc).expanduser()
        self._rules = rules or LinkRules()
        self._matcher = Matcher(self._rules)
        self._zone = zone_of(self._rules)

    def of_warc(self, created: WarcCreated) -> Iterator[Row]:
        if created.links:
            yield row(Kind.RULES, "", latest(created.warc.date_created), self._rules)
        origins: dict[str | None, Batch] = {}
        for batch in batches(self._path):
            counts = [note for note in batch.notes if isinstance(note, PageCounts)]
            origins |= dict.fromkeys(batch.responses, Batch(batch.seed, [], [*counts]))
            for note in batch.notes:
                yield from self.of_note(note)
        if created.links and created.harvest.type not in LINK_TYPES:
            for content in read_contents([self._path], Tally()):
                record = content.source.record_id if content.source else None
                yield from self._of_post(
                    content, origins.get(record) or Batch(None, [], []), created
                )

    def of_note(self, note: Note) -> Iterator[Row]:
        match note:
            case Visit():
                yield from self._of_visit(note)
            case Rendering():
                yield from self._of_rendering(note)
            case Entry() if link := self._link(note.link):
                yield row(Kind.ENTRY, link, earliest(note.at), note)
                yield from self._sighting(note.link, note.appeared, note.source)

    def _of_visit(self, visit: Visit) -> Iterator[Row]:
        if not (link := self._link(visit.hops[0])):
            return
        version, article = latest(visit.at), visit.article
        if article and article.text is not None:
            yield row(Kind.TEXT, link, version, article)
            visit = replace(
                visit, article=replace(article, text=None, html=None, links=(), images=())
            )
        yield row(Kind.VISIT, link, version // 2 if visit.error else version, visit)
        story = self._matcher.story_among(visit.hops, visit.declared)
        if not (story and (target := self._link(story))):
            return
        yield row(Kind.SLUG, f"{digest(slug(story))} {target}", 1)
        # What a page says of itself outranks how far a link to it could be followed.
        yield row(Kind.JOIN, target, 1, Target(target, story))
        own_hops = [hop for hop in visit.hops[1:] if self._matcher.story_among([hop], None)]
        for source in filter(None, [link, *map(self._link, own_hops)]):
            if source != target or not visit.error:
                yield row(Kind.JOIN, source, version, Target(target, story))
            if source != target:
                yield row(Kind.JOINED, f"{target} {source}", 1)

    def _of_rendering(self, page: Rendering) -> Iterator[Row]:
        time = int(page.at.timestamp())
        bucket = self._bucket(time)
        poll = Poll(time, bucket, page.error, str(self._path), page.screenshot)
        yield row(Kind.POLL, f"{digest(page.source)} {stamp(time)} {latest(page.at)}", 1, poll)
        for anchor in page.anchors:
            name = f"{bucket} {anchor.x} {anchor.y} {anchor.picture is None} {anchor.text}"
            event = Event(page.source, name, time, bucket, fields.anchor_fields(anchor, page.url))
            yield from self._event(anchor.href, event, page.at)

    def _of_post(self, content: Content, origin: Batch, created: WarcCreated) -> Iterator[Row]:
        post, time = content.post, content.post.time_ms // 1000
        name = origin.seed or content.author_handle or created.harvest.id
        counts = next((note for note in origin.notes if isinstance(note, PageCounts)), None)
        source, event_id, bucket = f"{content.platform}_{name}", post.id, self._bucket(time)
        if counts and counts.insights:
            bucket = self._bucket(int(counts.at.timestamp()))
            source, event_id = f"facebook_insights_{name}", f"{bucket} {post.id}"
        posts = tuple(replace(each, payload=b"", mentions=()) for each in (post, *content.embedded))
        for url in filter(self._matcher.is_wanted, content.urls):
            match content.platform:
                case "twitter":
                    said = fields.tweet_fields(content, name)
                case "facebook":
                    said = fields.facebook_fields(content, name, url, counts)
                case _:
                    said = fields.post_fields(content)
            event = Event(source, event_id, time, bucket, said, posts)
            yield from self._event(url, event, created.warc.date_created)

    def _event(self, url: str, event: Event, seen: datetime) -> Iterator[Row]:
        if link := self._link(url):
            name = f"{link} {stamp(event.bucket)} {digest(f'{event.source} {event.id}')}"
            yield row(Kind.EVENT, name, earliest(seen), event)
            at = datetime.fromtimestamp(event.time, UTC)
            yield from self._sighting(url, at, event.source, event.posts)

    def _sighting(
        self, url: str, at: datetime, source: str, posts: tuple[Post, ...] = ()
    ) -> Iterator[Row]:
        link, canonical, time = self._link(url), self._matcher.canonical(url), int(at.timestamp())
        assert link and canonical
        seen = Sighting(canonical, self._matcher.is_content(url), time, source, posts)
        # The digest settles a tie within one second, whichever row comes first.
        tie = int(digest(f"{source} {canonical}")[:4], 16)
        yield row(Kind.SIGHTING, link, earliest(at.replace(microsecond=tie)), seen)
        yield row(Kind.DAY, f"{countdown(time // DAY_SECONDS)} {link}", 1)
        if seen.is_content:
            yield row(Kind.SLUG, f"{digest(slug(canonical))} {link}", 1)

    def _link(self, url: str) -> str | None:
        key = self._matcher.key(url)
        return key and digest(key)

    def _bucket(self, time: int) -> int:
        return bucket_of(time, self._rules.bucket, self._zone)
