"""`bluesky_filter` and `bluesky_sample`, on Jetstream v2 or v1."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from urllib.parse import urlencode

import msgspec

from stook_archive.formats.bluesky import POSTS
from stook_archive.ledger import Progress
from stook_harvesters.capture.channel import Channel, Reply
from stook_harvesters.capture.records import Origin
from stook_harvesters.loop import Capped
from stook_harvesters.problems import Fatal, RateLimited, Transient, Unreachable
from stook_harvesters.sources import Job
from stook_harvesters.sources.bluesky import names
from stook_harvesters.sources.bluesky.answers import error_of
from stook_harvesters.sources.bluesky.client import Client
from stook_harvesters.sources.bluesky.events import Sieve
from stook_harvesters.sources.bluesky.matching import Filter
from stook_harvesters.sources.parsing import read_token
from stook_harvesters.streaming.run import run_stream
from stook_harvesters.streaming.source import Line, ReplaySource, Resumption
from stook_harvesters.streaming.spool import Mark
from stook_messages.errors import BadMessage
from stook_messages.wire import Notice

_DEFAULT_HOST = "wss://jetstream.us-east.bsky.network"
_V2_PATH, _V1_PATH = "/xrpc/network.bsky.jetstream.subscribeEvents", "/subscribe"
_WINDOW_US = 36 * 3600 * 10**6
_LIVE_US = 10 * 10**6  # an event this young is not part of a replay
_POST, _OTHER = Line(is_post=True), Line()


class _Token(msgspec.Struct, forbid_unknown_fields=True):
    track: str = ""
    follow: str = ""
    language: str = ""


class _NoSuchPath(Exception):
    pass


def collect(job: Job) -> None:
    run_stream(job, partial(_Jetstream, job, _filter(job)))


def _filter(job: Job) -> Filter:
    if job.start.type == "bluesky_sample":
        tokens = [read_token(seed, _Token, "language") for seed in job.start.seeds]
    else:
        tokens = [read_token(seed, _Token, "track") for seed in job.start.seeds]
        if not all((token.track + token.follow + token.language).strip(", ") for token in tokens):
            raise BadMessage("a filter needs `track`, `follow` or `language`")
    languages = {frozenset(names.listed(token.language.lower())) for token in tokens}
    if len(languages) > 1:
        raise BadMessage("the seeds of one Bluesky stream must have the same `language`")
    track = ",".join(token.track for token in tokens)
    accounts = [name for token in tokens for name in names.listed(token.follow)]
    follow = _dids(job, accounts) if accounts else []
    if accounts and not follow and not track.strip(", "):
        raise Fatal("token_not_found", "none of the accounts in `follow` is found")
    return Filter(track, follow, next(iter(languages), ()))


def _dids(job: Job, accounts: list[str]) -> list[str]:
    client, found = Client(job), []
    for name in accounts:
        if did := (actor := names.account(name)) and client.followed_did(actor):
            found.append(did)
        else:
            job.loop.commit(Progress(warnings=[Notice("token_not_found", f"{name} is not found")]))
    return found


class _Jetstream(ReplaySource):
    """Resumes by time on both versions, since v2's `seq` holds only on one machine."""

    rewind_us = 30 * 10**6  # events are not quite in order, and hosts' clocks differ

    def __init__(self, job: Job, filter: Filter, channel: Channel) -> None:
        self.stall_seconds = job.settings.stall_seconds or 65  # pings: every 30 s
        self._name = f"jetstream {job.loop.journal.collection.folder} {job.start.id}"
        self._filter = filter
        self._channel = channel
        base = (job.settings.jetstream_url or _DEFAULT_HOST).partition("?")[0]
        base = f"ws{base[4:]}" if base.startswith("http") else base
        named = base.endswith((_V2_PATH, _V1_PATH))
        self._urls = [base] if named else [base + _V2_PATH, base + _V1_PATH]
        self._clock_offset_us = 0

    def connection_name(self) -> str:
        return self._name

    def resume(self, resumption: Resumption) -> None:
        self._sieve = Sieve(
            self._filter, resumption.memory, resumption.through_us, resumption.max_posts
        )
        self._started_us = resumption.started_us
        is_prompt = _now_us() - resumption.started_us < _LIVE_US
        self._starts_live = is_prompt and not resumption.has_connected

    def read(self, line: bytes) -> Line:
        return _POST if line in self._sieve.posts else _OTHER

    @contextmanager
    def connect(self) -> Iterator[tuple[Origin, Iterator[list[bytes]]]]:
        cursor = None if self._starts_live else self._started_us
        self._starts_live = False
        if (through_us := self._sieve.through_us) is not None:
            cursor = max(1, through_us - self.rewind_us)
        with ExitStack() as stack:
            for url in self._urls:
                try:
                    origin, batches = self._open(stack, url, cursor)
                except _NoSuchPath:
                    continue
                yield origin, self._sifted(batches, is_replay=cursor is not None)
                return
        raise Transient("bad_answer", f"there is no Jetstream at {self._urls[-1]}")

    def _open(
        self, stack: ExitStack, url: str, cursor: int | None
    ) -> tuple[Origin, Iterator[list[bytes]]]:
        v2 = url.endswith(_V2_PATH)
        query = {"collections" if v2 else "wantedCollections": POSTS, "cursor": cursor}
        url += "?" + urlencode({name: value for name, value in query.items() if value})
        protocols = ["xrpc.v1.json"] if v2 else []
        opening = self._channel.websocket(url, self.stall_seconds, self._check, protocols)
        return stack.enter_context(opening)

    def _check(self, reply: Reply) -> None:
        if reply.status == 101:
            self._clock_offset_us = int(reply.now.timestamp() * 10**6) - _now_us()
            return
        text = f"Jetstream answered HTTP {reply.status}: {error_of(reply)}"
        if reply.status in (404, 405, 501):
            raise _NoSuchPath
        if reply.status == 429:
            raise RateLimited(None)
        if reply.status == 400:
            raise Fatal("bad_request", text)
        raise Transient("server_error", text)

    def _sifted(self, batches: Iterator[list[bytes]], is_replay: bool) -> Iterator[list[bytes]]:
        sieve, resumed_us = self._sieve, self._sieve.through_us
        sieve.first_us, sieve.outdated, sieve.error = None, False, ""
        self.mark = Mark(resumed_us, behind=is_replay)
        yield []  # so that the spool shows the connection before its first event
        for batch in batches:
            awaits_first = is_replay and sieve.first_us is None
            kept = sieve.sift(batch)
            lost = self._lost(resumed_us) if awaits_first else None
            age_us = _now_us() + self._clock_offset_us - (sieve.through_us or 0)
            behind = bool(batch) and is_replay and age_us > _LIVE_US
            behind = behind or (sieve.first_us is None and (sieve.outdated or bool(resumed_us)))
            self.mark = Mark(sieve.through_us, behind, lost, sieve.keys, sieve.names)
            yield kept
            if sieve.posts_left == 0:
                raise Capped
            if sieve.error:
                raise Unreachable(f"Jetstream ended the stream: {sieve.error}")

    def _lost(self, resumed_us: int | None) -> tuple[int, int] | None:
        """v1 moves an old cursor forward in silence, but then the last event is not repeated."""
        if (first_us := self._sieve.first_us) is None:
            return None
        if resumed_us is not None:
            return (resumed_us, first_us) if first_us > resumed_us else None
        outdated = self._sieve.outdated or first_us - self._started_us > _WINDOW_US
        return (self._started_us, first_us) if outdated else None


def _now_us() -> int:
    return time.time_ns() // 1000
