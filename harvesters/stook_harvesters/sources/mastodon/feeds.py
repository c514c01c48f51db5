"""`mastodon_tag` and `mastodon_public`, and the paging that all of Mastodon's feeds share."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from urllib.parse import quote, unquote

import msgspec

from stook_archive.ledger import Progress
from stook_harvesters.capture.channel import Reply
from stook_harvesters.source import Bounds, Feed, Page
from stook_harvesters.sources import Job
from stook_harvesters.sources.mastodon import instance
from stook_harvesters.sources.mastodon.addresses import host_of, server_of
from stook_harvesters.sources.mastodon.answers import (
    STATUSES,
    first_id_at,
    id_order,
    in_id_order,
    parse,
)
from stook_harvesters.sources.mastodon.client import Client
from stook_harvesters.sources.parsing import read_token
from stook_messages.errors import BadMessage
from stook_messages.harvest import Seed
from stook_messages.wire import Notice

PAGE_SIZE = 40
_TAG_URL = re.compile(r"(.+?)/tags/([^/?#]+)/?")
_TAG_AT = re.compile(r"(#?[^@/]+)@([^@/]+)")
_NOT_IN_TAGS = re.compile(r"[\s,/?#@.]")
_SIDES: dict[str, list[instance.Side]] = {
    "": ["local", "remote"],
    "local": ["local"],
    "remote": ["remote"],
}


@dataclass(kw_only=True)
class Timeline(Feed):
    """Paged by id, from the newest post down to the cursor. Only an empty page is the end."""

    client: Client
    server: str
    path: str
    params: dict[str, str]
    _has_timed_ids: bool | None = None

    def fetch(self, bounds: Bounds, wanted: int | None) -> Reply:
        if (bounds.since or self.end) and self._has_timed_ids is None:
            # Only Mastodon's own ids tell the time, so a post is looked at first.
            reply = self.client.get(self.server, self.path, {**self.params, "limit": 1})
            if not (newest := parse(reply, STATUSES, host_of(self.server))):
                return reply
            self._has_timed_ids = newest[0].has_timed_id
        after, before = bounds.after, bounds.token or bounds.before
        if self._has_timed_ids:
            if bounds.since:
                after = max(after or "", str(first_id_at(bounds.since) - 1), key=id_order)
            before = before or (str(first_id_at(self.end)) if self.end else None)
        limits = {"limit": min(wanted or PAGE_SIZE, PAGE_SIZE), "since_id": after, "max_id": before}
        params = self.params | {name: str(value) for name, value in limits.items() if value}
        return self.client.get(self.server, self.path, params, self.recorded_part)

    def recorded_part(self, body: bytes) -> bytes:
        return body

    def read(self, reply: Reply) -> Page:
        if not (statuses := in_id_order(parse(reply, STATUSES, host_of(self.server)))):
            return Page()
        oldest, newest = statuses[0], statuses[-1]
        is_last = self.start is not None and oldest.arrived < self.start
        return Page(
            posts=len(self.client.kept(statuses)),
            newest=newest.id,
            oldest=oldest.id,
            oldest_at=oldest.arrived,
            next_token=None if is_last else oldest.id,
        )


class _Token(msgspec.Struct, forbid_unknown_fields=True):
    instance: str = ""
    tag: str = ""
    only: str = ""
    since: str = ""


@dataclass(frozen=True)
class Topic:
    """A hashtag's feed on one server or, with no tag, the server's public feed."""

    seed_id: str
    server: str
    tag: str
    only: str
    since: datetime | None

    @classmethod
    def of(cls, seed: Seed) -> "Topic":
        token = read_token(seed, _Token, "instance")
        if not token.tag and (found := _TAG_URL.fullmatch(token.instance)):
            token.instance, token.tag = found[1], unquote(found[2])
        elif not token.tag and (found := _TAG_AT.fullmatch(token.instance)):
            token.tag, token.instance = found.groups()
        tag, only = token.tag.removeprefix("#").lower(), token.only.lower()
        if not token.instance or token.instance.startswith("#"):
            raise BadMessage(f"seed {seed.id!r} needs an `instance`, such as mastodon.social")
        if _NOT_IN_TAGS.search(tag):
            raise BadMessage(f"seed {seed.id!r}: `tag` must be one hashtag")
        if only not in _SIDES:
            raise BadMessage(f"seed {seed.id!r}: `only` must be local or remote")
        return cls(str(seed.id), server_of(token.instance), tag, only, _time(token.since, seed))

    @property
    def key(self) -> str:
        since = f" since {self.since.isoformat()}" if self.since else ""
        return f"mastodon feed {self.server} #{self.tag} {self.only or 'all'}{since}"

    def timeline(self, client: Client) -> Timeline:
        return Timeline(
            key=self.key,
            seed_id=self.seed_id,
            start=self.since,
            client=client,
            server=self.server,
            path="/api/v1/timelines/" + (f"tag/{quote(self.tag)}" if self.tag else "public"),
            params={self.only: "true"} if self.only else {},
        )

    def check_access(self, client: Client, configuration: instance.Configuration) -> list[Notice]:
        """Raises if the server offers none of the feed, and warns if it offers a part."""
        side = instance.withheld_side(
            configuration,
            self.server,
            _SIDES[self.only],
            tag=bool(self.tag),
            logged_in=self.server in client.tokens,
        )
        text = f"{host_of(self.server)} leaves {side} posts out of this feed"
        return [Notice("feed_partial", text, self.seed_id)] if side else []


def collect(job: Job) -> None:
    topics = [Topic.of(seed) for seed in job.start.seeds]
    for topic in topics:
        if bool(topic.tag) != (job.start.type == "mastodon_tag"):
            need = "takes no" if topic.tag else "needs an `instance` and a"
            raise BadMessage(f"seed {topic.seed_id!r}: {job.start.type} {need} `tag`")
    client = Client(job, (topic.server for topic in topics))
    configurations: dict[str, instance.Configuration] = {}
    for topic in sorted(topics, key=lambda topic: job.loop.last_checked(topic.key)):
        if job.loop.journal.is_done(topic.key):
            continue
        with client.working_on(topic.seed_id, topic.key):
            if topic.server not in configurations:
                configurations[topic.server] = ask_configuration(client, topic.server)
            if warnings := topic.check_access(client, configurations[topic.server]):
                job.loop.commit(Progress(warnings=warnings))
            job.loop.sweep(topic.timeline(client))


def ask_configuration(client: Client, server: str) -> instance.Configuration:
    fetch = partial(client.get, server, instance.PATH)
    found, reply = client.job.loop.ask(fetch, partial(instance.read_configuration, server=server))
    client.job.loop.commit(Progress(), reply)
    return found


def _time(text: str, seed: Seed) -> datetime | None:
    try:
        time = datetime.fromisoformat(text.upper()) if text else None
        return time and time.replace(tzinfo=time.tzinfo or UTC)
    except ValueError:
        raise BadMessage(f"seed {seed.id!r}: `since` must be a date such as 2026-03-01") from None
