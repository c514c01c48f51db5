"""`bluesky_user_timeline`: an account's posts, replies and reposts, followed by its DID."""

from dataclasses import dataclass, field
from functools import partial

import msgspec

from stook_archive.ledger import Cursor, Progress
from stook_harvesters.capture.channel import Reply
from stook_harvesters.problems import SeedRefused
from stook_harvesters.source import Bounds, Feed, Page
from stook_harvesters.sources import Job
from stook_harvesters.sources.bluesky import names
from stook_harvesters.sources.bluesky.answers import View, as_time, error_of, parse, sane_ms
from stook_harvesters.sources.bluesky.client import Client, Params
from stook_messages.harvest import Seed
from stook_messages.seed_file import token_text

# A post takes its place by its author's clock, which is a little behind the server's.
_OVERLAP_MS = 10 * 60_000
_FIRST_PAGE_OF_A_POLL = 25
_REASONS = {
    "AccountTakedown": "suspended",
    "BlockedActor": "unauthorized",
    "BlockedByActor": "unauthorized",
}


class _Profile(msgspec.Struct, rename="camel"):
    did: str
    handle: str = ""
    posts_count: int | None = None


class _Reason(msgspec.Struct, gc=False, rename="camel"):
    indexed_at: str | None = None


class _Item(msgspec.Struct, gc=False):
    post: View
    reason: _Reason | None = None

    @property
    def reposted_ms(self) -> int | None:
        return sane_ms(self.reason.indexed_at) if self.reason else None


class _Items(msgspec.Struct):
    feed: list[_Item]
    cursor: str | None = None


_PROFILE = msgspec.json.Decoder(_Profile)
_ITEMS = msgspec.json.Decoder(_Items)


@dataclass(kw_only=True)
class _AuthorFeed(Feed):
    """Its `newest` is the server's latest time for an item, and its `oldest` a page's cursor."""

    client: Client
    did: str
    named_by: str
    owed: int = 0  # posts that the profile has gained, and that have not been found yet
    _sent: Bounds = field(default_factory=Bounds)

    def fetch(self, bounds: Bounds, wanted: int | None) -> Reply:
        self._sent, cursor = bounds, bounds.token or bounds.before
        most = _FIRST_PAGE_OF_A_POLL if bounds.after and not cursor else 100
        params: Params = {"actor": self.did, "limit": min(wanted or most, most), "cursor": cursor}
        return self.client.get("app.bsky.feed.getAuthorFeed", params)

    def read(self, reply: Reply) -> Page:
        _check_account(reply, self.named_by, self.did)
        page, after = parse(reply, _ITEMS), int(self._sent.after or 0)
        arrived = [item.reposted_ms or item.post.indexed_ms for item in page.feed]
        new = [item for item, time in zip(page.feed, arrived, strict=True) if time > after]
        self.owed -= sum(not item.reposted_ms for item in new)
        places = (item.reposted_ms or item.post.sort_ms for item in reversed(page.feed))
        reached = next(filter(None, places), None)
        # Backdated posts lie anywhere behind the cursor, and only the profile's count tells.
        is_over = reached is not None and reached < after - _OVERLAP_MS and self.owed <= 0
        repeats = page.cursor == (self._sent.token or self._sent.before)
        return Page(
            posts=len(new),
            newest=str(max(after, *arrived)) if arrived else None,
            oldest=page.cursor,
            oldest_at=as_time(reached) if reached else None,
            next_token=None if is_over or repeats else page.cursor or None,
        )


def collect(job: Job) -> None:
    client = Client(job)
    for seed in sorted(job.start.seeds, key=lambda seed: _last_turn(job, seed)):
        if job.loop.journal.is_done(done := _seed_key(seed)):
            continue
        job.loop.remaining()
        try:
            _collect_account(job, client, seed)
        except SeedRefused as refusal:
            job.loop.refuse(str(seed.id), refusal, done)


def _seed_key(seed: Seed) -> str:
    return f"bluesky seed {seed.id} {seed.uid or seed.token}"


def _last_turn(job: Job, seed: Seed) -> float:
    """So that a cap or a failure does not starve the same accounts each time."""
    turn = job.loop.journal.cursor(_seed_key(seed))
    return turn.checked.timestamp() if turn and turn.checked else 0.0


def _collect_account(job: Job, client: Client, seed: Seed) -> None:
    seed_id, named_by = str(seed.id), "uid" if seed.uid else "token"
    typed = "" if seed.token is None else token_text(seed.token)
    actor = names.account(str(seed.uid or typed))
    if not (did := actor and client.followed_did(actor)):
        raise SeedRefused(f"{named_by}_not_found", f"{seed.uid or typed} is not found")

    def read_profile(reply: Reply) -> _Profile:
        _check_account(reply, named_by, typed or did)
        return parse(reply, _PROFILE)

    fetch = partial(client.get, "app.bsky.actor.getProfile", {"actor": did})
    profile, reply = job.loop.ask(fetch, read_profile)
    news = Progress(uids={} if seed.uid else {seed_id: did})
    if profile.handle not in ("", "handle.invalid", names.account(typed)) and (
        seed.uid or actor != did
    ):
        news.token_updates[seed_id] = profile.handle
    job.loop.commit(news, reply)

    feed = _AuthorFeed(
        key=f"bluesky timeline {did}", seed_id=seed_id, client=client, did=did, named_by=named_by
    )
    key = _seed_key(seed)
    turn = job.loop.journal.cursor(key)
    if turn and turn.newest and profile.posts_count:
        feed.owed = profile.posts_count - int(turn.newest)
    job.loop.sweep(feed)
    if job.loop.journal.is_done(feed.key):
        count = None if profile.posts_count is None else str(profile.posts_count)
        turn = Cursor(seed=seed_id, newest=count, checked=reply.now)
        moved = {key: turn} if job.start.options.incremental else {}
        job.loop.commit(Progress(cursors=moved, done=[key]))


def _check_account(reply: Reply, named_by: str, name: str) -> None:
    """With the codes of X's timelines, by which Social Feed Manager switches seeds off."""
    error = error_of(reply)
    gone = error.error == "AccountDeactivated" or "not found" in error.message.lower()
    if reply.status == 400 and (gone or error.error in _REASONS):
        code = f"{named_by}_{_REASONS.get(error.error, 'not_found')}"
        raise SeedRefused(code, f"{name} cannot be read: {error}")
