"""Sifts Jetstream's events, v1 or v2: what is kept, what is a repeat, and how far it has come."""

import hashlib
from datetime import datetime, timedelta
from typing import Generic, TypeVar

import msgspec

from stook_archive.formats.bluesky import EPOCH, POSTS
from stook_harvesters.sources.bluesky.matching import Filter, Record, Words
from stook_harvesters.sources.parsing import UNREADABLE, decode_json
from stook_harvesters.streaming.memory import Memory

_R = TypeVar("_R")
_MICROSECOND = timedelta(microseconds=1)


class _Body(msgspec.Struct, Generic[_R], gc=False, rename={"witnessed_at": "witnessedAt"}):
    operation: str = ""
    collection: str = ""
    rkey: str = ""
    rev: str = ""
    cid: str | None = None
    record: _R | None = None
    # The rest is v2's.
    did: str = ""
    time: datetime | None = None
    witnessed_at: datetime | None = None
    name: str = ""  # of a notice


class _Event(msgspec.Struct, Generic[_R], gc=False):
    did: str = ""
    time_us: int | None = None
    commit: _Body[_R] | None = None
    payload: _Body[_R] | None = None
    error: str = ""


_decode = msgspec.json.Decoder(_Event[Record]).decode
_LOOSE = msgspec.json.Decoder(_Event[Words])
_NO_BODY: _Body[Record] = _Body()


class Sieve:
    def __init__(
        self, filter: Filter, memory: Memory, through_us: int | None, max_posts: int | None
    ) -> None:
        self.through_us = through_us
        self.first_us: int | None = None  # on this connection
        self.outdated = False  # the server says that it moved the cursor forward
        self.error = ""  # the server's reason for closing
        self.posts_left = max_posts
        self.posts: set[bytes] = set()  # these three are of the last batch
        self.keys: list[str] = []
        self.names: list[str] = []
        self._filter = filter
        self._memory = memory

    def sift(self, frames: list[bytes]) -> list[bytes]:
        """The frames to keep. Every event of the network passes through this loop."""
        self.posts, self.keys, self.names = set(), [], []
        kept: dict[str, bytes] = {}
        matches = self._filter.matches
        latest_us, latest = -1, None  # v1 and v2 spell times differently
        for frame in frames:
            try:
                event = _decode(frame)
            except UNREADABLE:
                event = _decode_loosely(frame)
            if body := event.payload:
                did, time = body.did, body.witnessed_at or body.time
                if time and (latest is None or time > latest):
                    latest = time
            else:
                body, did = event.commit or _NO_BODY, event.did
                if (time_us := event.time_us) is not None and time_us > latest_us:
                    latest_us = time_us
            if self.first_us is None and (latest or latest_us >= 0):
                self.first_us = _microseconds(latest) if latest else latest_us
            if body.operation == "create":
                record = body.record
                if body.collection != POSTS or not record or not matches(did, record):
                    continue
            elif not self._concerns_us(event, body, did):
                continue
            self._keep(kept, frame, did, body)
            if self.posts_left == 0:
                break
        if latest or latest_us >= 0:
            latest_us = _microseconds(latest) if latest else latest_us
            self.through_us = max(latest_us, self.through_us or 0)
        if kept:
            self.keys = list(kept)
            self._memory.note(self.through_us or 0, self.keys)
        return list(kept.values())

    def _concerns_us(self, event: _Event[Record], body: _Body[Record], did: str) -> bool:
        """Edits, deletions and news of accounts count if they touch what is held."""
        if not did:
            self.outdated = self.outdated or body.name == "OutdatedCursor"
            self.error = self.error or event.error
            return not (body.name or event.error)  # junk is kept, for the reader to report
        if body.operation and body.collection != POSTS:
            return False
        if self._filter.takes_all or did in self._filter.follow:
            return True
        if body.record and self._filter.matches(did, body.record):
            return True
        return self._memory.holds(f"{did}/{body.rkey}" if body.operation else did)

    def _keep(self, kept: dict[str, bytes], frame: bytes, did: str, body: _Body[Record]) -> None:
        # Another host sends the same commit with another time and number.
        name = f"{did}/{body.rkey}"
        identity = f"{name} {body.operation} {body.rev} {body.cid}".encode() if body.rkey else frame
        key = hashlib.blake2b(identity, digest_size=10).hexdigest()
        if key in kept or key in self._memory.events:
            return
        kept[key] = frame = frame.rstrip()
        if body.record:
            self.posts.add(frame)
            if self.posts_left:
                self.posts_left -= 1
            if not self._filter.takes_all:
                self.names += (name, did)
                self._memory.unstored.update((name, did))


def _microseconds(time: datetime) -> int:
    return (time.replace(tzinfo=time.tzinfo or EPOCH.tzinfo) - EPOCH) // _MICROSECOND


def _decode_loosely(frame: bytes) -> _Event[Record]:
    """Nobody checks a record against its lexicon on the way here."""
    try:
        event = decode_json(_LOOSE, frame)
    except UNREADABLE:
        return _Event()
    fields = msgspec.to_builtins(event)
    if (body := fields["payload"] or fields["commit"]) and (record := body["record"]):
        langs = record["langs"] if isinstance(record["langs"], list) else []
        body["record"] = {"text": str(record["text"] or ""), "langs": list(map(str, langs))}
    return msgspec.convert(fields, _Event[Record])
