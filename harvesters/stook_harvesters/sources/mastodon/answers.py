"""Reads a server's answers: the few fields that harvesting needs, and its errors."""

from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, TypeVar

import msgspec

from stook_harvesters.capture.channel import Reply
from stook_harvesters.problems import RateLimited, SeedInvalid, SeedRefused, Transient
from stook_harvesters.sources.mastodon.logins import HOW_TO_LOG_IN
from stook_harvesters.sources.parsing import UNREADABLE, decode_json, retry_after

_T = TypeVar("_T")
_SNOWFLAKES = range(2**56, 2**61)  # older ids are serial numbers
_SEQUENCE_BITS = 16


class NotFound(SeedRefused):
    pass


class Status(msgspec.Struct, gc=False):
    id: str
    created_at: datetime
    visibility: str = "public"
    in_reply_to_id: str | None = None
    replies_count: int | None = None

    @property
    def has_timed_id(self) -> bool:
        return len(self.id) < 20 and self.id.isdecimal() and int(self.id) in _SNOWFLAKES

    @property
    def arrived(self) -> datetime:
        """When the server got it, which is what orders a feed."""
        if self.has_timed_id:
            return datetime.fromtimestamp((int(self.id) >> _SEQUENCE_BITS) / 1000, UTC)
        return self.created_at.replace(tzinfo=self.created_at.tzinfo or UTC)


class _Error(msgspec.Struct):
    error: Any = ""


STATUS = msgspec.json.Decoder(Status)
STATUSES = msgspec.json.Decoder(list[Status])


def first_id_at(time: datetime) -> int:
    return max(0, int(time.timestamp() * 1000)) << _SEQUENCE_BITS


def id_order(status_id: str) -> tuple[int, str]:
    return len(status_id), status_id


def in_id_order(statuses: Iterable[Status]) -> list[Status]:
    return sorted(statuses, key=lambda status: id_order(status.id))


def login_needed(why: str) -> SeedInvalid:
    return SeedInvalid("login_needed", f"login needed: {why}; {HOW_TO_LOG_IN}")


def parse(reply: Reply, decoder: msgspec.json.Decoder[_T], host: str) -> _T:
    check(reply, host)
    try:
        return decode_json(decoder, reply.body)
    except UNREADABLE as error:
        raise Transient("bad_answer", f"{host} does not answer as Mastodon does: {error}") from None


def check(reply: Reply, host: str) -> None:
    """Raise the Problem that an answer reports, if it is not a success."""
    if reply.status == 200:
        return
    said = f"{host} answered HTTP {reply.status}"
    with suppress(*UNREADABLE):
        said += f": {msgspec.json.decode(reply.body, type=_Error).error}"[:300]
    if reply.status == 429:
        raise RateLimited(_seconds_until_reset(reply))
    if reply.status in (401, 403, 422):
        raise login_needed(said)
    if reply.status in (404, 410):
        raise NotFound("not_found", said)
    # 206 is a feed that is being rebuilt.
    if reply.status >= 500 or reply.status in (206, 408):
        raise Transient("platform_unavailable", said)
    raise SeedInvalid("unknown_error", said)


def _seconds_until_reset(reply: Reply) -> float | None:
    with suppress(ValueError, TypeError):
        reset = datetime.fromisoformat(reply.headers.get("x-ratelimit-reset", ""))
        return max(0.0, (reset - reply.now).total_seconds()) + 1
    return retry_after(reply)
