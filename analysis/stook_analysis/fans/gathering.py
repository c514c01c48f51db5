"""Reading a study's facts out of WARCs, in one pass and on every core."""

import re
from collections.abc import Iterable, Mapping
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import msgspec

from stook_analysis.fans.facts import Facts, Story, mark
from stook_analysis.fans.study import Study
from stook_archive.formats.people import People, read_people
from stook_archive.post import User
from stook_archive.reading import Content, Tally, usable_cores, without_lone_surrogates
from stook_archive.reading.chunks import Chunk
from stook_archive.reading.containers import range_events
from stook_archive.reading.pipeline import map_chunks
from stook_archive.reading.records import Reading
from stook_archive.reading.walking import Report
from stook_archive.reading.workers import Workers


class Span(NamedTuple):
    """Bytes of a WARC."""

    path: Path
    start: int
    end: int
    captured_ms: int  # 0 for an import, whose counts are as old as its posts
    chooses: bool  # every post of the account that is in it is studied


class _Batch(msgspec.Struct):
    sightings: list[tuple[str, str | None, int | None, int, int]] = []  # the last is a mark
    reposts: list[tuple[str, str, int]] = []
    stories: dict[tuple[str, bool], Story] = {}
    lists: list[tuple[People, int]] = []


class _Gatherer:
    def __init__(self, study: Study, spans: Iterable[Span]) -> None:
        self.platform = study.platform
        self.spans: Mapping[Path | None, Span] = {span.path: span for span in spans}
        self._handle, self._id = study.account, study.account_id or study.account
        name = re.escape(study.account.partition("@")[0])
        self._find_names = re.compile(rf"@(?<![\w@]@){name}(?!\w)", re.I | re.A).findall
        self._prefix = f"rt @{study.account}:"

    def is_account(self, user: User | None) -> bool:
        return user is not None and (user.user_id == self._id or user.screen_name == self._handle)

    def add(self, batch: _Batch, content: Content, span: Span) -> None:
        post = content.post
        seen_ms = max(span.captured_ms, post.time_ms)
        if content.shared_by:
            self._add_shared(batch, content, span, *content.shared_by)
        if self.is_account(post.author):
            if not content.reposted_id:
                _add_story(batch, content, seen_ms, span)
            return
        if not (key := _key(post.author)):
            return
        mentions = 0
        if not content.reposted_id:
            mentions = self._mentions(content)
        elif self._reposts_account(content):
            mentions = 1
            batch.reposts.append((key, content.reposted_id, post.time_ms))
            if content.reposted:
                _add_story(batch, content.reposted, seen_ms, span)
            else:
                named = Story(content.reposted_id, post.time_ms)
                batch.stories.setdefault((named.id, span.chooses), named)
        its_mark = mark(post.id, post.time_ms, mentions)
        handle, followers = content.author_handle, content.author_followers
        batch.sightings.append((key, handle, followers, seen_ms, its_mark))

    def _add_shared(
        self, batch: _Batch, original: Content, span: Span, user: User, time_ms: int
    ) -> None:
        if (key := _key(user)) and not self.is_account(user):
            is_ours = self.is_account(original.post.author)
            its_mark = mark(original.post.id, time_ms, is_ours)
            batch.sightings.append((key, user.screen_name, None, time_ms, its_mark))
            if is_ours:
                batch.reposts.append((key, original.post.id, time_ms))

    def _reposts_account(self, content: Content) -> bool:
        if content.reposted_author:
            return self.is_account(content.reposted_author)
        return content.text[: len(self._prefix)].lower() == self._prefix

    def _mentions(self, content: Content) -> int:
        named = content.post.mentions
        linked = sum(map(self.is_account, named)) if named else 0
        # Only on X does the bare name in a text always mean this account.
        if (linked or self.platform == "twitter") and "@" in content.text:
            return max(linked, len(self._find_names(content.text)))
        return linked


def gather(facts: Facts, study: Study, spans: list[Span], tally: Tally) -> None:
    events = chain.from_iterable(range_events(span.path, span.start, span.end) for span in spans)
    marks: dict[str, list[int]] = {}
    with Workers(_Gatherer(study, spans), usable_cores()) as workers:
        for batch in map_chunks(events, tally, workers, _read):
            _merge(facts, batch, marks)
    for key, new in marks.items():
        facts.people[key].add_marks(new, study.window)


def _merge(facts: Facts, batch: _Batch, marks: dict[str, list[int]]) -> None:
    for key, handle, followers, seen_ms, its_mark in batch.sightings:
        person = facts.person(key)
        if (seen_ms >= person.seen_ms or person.followers is None) and person.see(
            handle, followers, seen_ms
        ):
            person.protected = False
        marks.setdefault(key, []).append(its_mark)
    for key, post_id, time_ms in batch.reposts:
        facts.people[key].add_repost(post_id, time_ms)
    for (post_id, is_chosen), story in batch.stories.items():
        facts.add_story(story)
        if is_chosen:
            facts.chosen.setdefault(post_id, 0)
    for people, seen_ms in batch.lists:
        for profile in people.profiles:
            if its_key := _key(profile.user):
                person = facts.person(its_key)
                if person.see(profile.handle, profile.followers, seen_ms):
                    person.protected = profile.protected
                if people.reposted_id:
                    person.add_repost(people.reposted_id, 0)


def _read(gatherer: _Gatherer, chunks: list[Chunk]) -> tuple[list[Report], _Batch]:
    reports, batch = [], _Batch()
    for chunk in chunks:
        reading, span = Reading(chunk, contents=True), gatherer.spans[chunk.source.warc]
        reports.append(reading.report)
        for content in reading.contents:
            if content.platform == gatherer.platform:
                gatherer.add(batch, content, span)
        if not reading.posts and chunk.source.url and chunk.size:
            try:
                if people := read_people(chunk.source.url, without_lone_surrogates(chunk.read())):
                    batch.lists.append((people, span.captured_ms))
            except (ValueError, msgspec.DecodeError, RecursionError) as error:
                reading.report.rejects.append((1, f"not a list of people: {error}"))
    return reports, batch


def _add_story(batch: _Batch, content: Content, seen_ms: int, span: Span) -> None:
    post = content.post
    known = batch.stories.get((post.id, span.chooses))
    story = Story(
        post.id,
        post.time_ms,
        content.url,
        content.text,
        content.hashtags,
        tuple(dict.fromkeys(user.screen_name for user in post.mentions if user.screen_name)),
        content.urls,
        post.aliases,
        content.repost_count or 0,
        content.like_count or 0,
        seen_ms,
    )
    batch.stories[post.id, span.chooses] = known.with_copy(story) if known else story


def _key(user: User) -> str | None:
    return user.user_id or (user.screen_name and f"@{user.screen_name}")
