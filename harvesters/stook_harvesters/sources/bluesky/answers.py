"""XRPC's answers: the parts of a post that paging needs, and what each error means."""

from contextlib import suppress
from datetime import datetime, timedelta
from typing import TypeVar

import msgspec

from stook_archive.formats.base import BadRecord
from stook_archive.formats.bluesky import EPOCH, time_ms
from stook_harvesters.capture.channel import Reply
from stook_harvesters.problems import Fatal, RateLimited, SeedInvalid, Transient
from stook_harvesters.sources.parsing import UNREADABLE, decode_json, read_answer, retry_after

_T = TypeVar("_T")

_EARLIEST_MS = 946_684_800_000  # the year 2000; an earlier `createdAt` is some client's mistake


class Link(msgspec.Struct, gc=False):
    uri: str = ""


class _ReplyRef(msgspec.Struct, gc=False):
    root: Link | None = None
    parent: Link | None = None


class _Record(msgspec.Struct, gc=False, rename="camel"):
    created_at: object = None
    reply: _ReplyRef | None = None


class View(msgspec.Struct, gc=False, rename="camel"):
    uri: str
    indexed_at: str
    record: _Record = msgspec.field(default_factory=_Record)
    reply_count: int | None = None

    @property
    def indexed_ms(self) -> int:
        return sane_ms(self.indexed_at) or _EARLIEST_MS

    @property
    def sort_ms(self) -> int | None:
        """Feeds and searches go by the earlier of the author's time and the server's."""
        created = sane_ms(self.record.created_at)
        return created and min(created, sane_ms(self.indexed_at) or created)


class Error(msgspec.Struct):
    error: str = ""
    message: str = ""

    def __str__(self) -> str:
        return (self.message or self.error or "no reason given")[:300]


_ERROR = msgspec.json.Decoder(Error)


def sane_ms(text: object) -> int | None:
    with suppress(BadRecord):
        if isinstance(text, str) and (found := time_ms(text)) >= _EARLIEST_MS:
            return found
    return None


def as_time(unix_ms: int) -> datetime:
    return EPOCH + timedelta(milliseconds=unix_ms)


def error_of(reply: Reply) -> Error:
    try:
        return decode_json(_ERROR, reply.body) if reply.status >= 400 else Error()
    except UNREADABLE:
        return Error()  # a gateway's page


def parse(reply: Reply, decoder: msgspec.json.Decoder[_T]) -> _T:
    check(reply)
    return read_answer(decoder, reply.body, "Bluesky")


def check(reply: Reply) -> None:
    if reply.status == 200:
        return
    text = f"HTTP {reply.status}: {error_of(reply)}"
    if reply.status == 429:
        raise RateLimited(_seconds_to_wait(reply))
    if reply.status >= 500 or reply.status == 408:
        raise Transient("server_error", f"Bluesky answered {text}")
    if reply.status in (401, 403):
        raise Fatal(
            "login_needed",
            f"login needed: Bluesky refused the request ({text}). Set BLUESKY_IDENTIFIER to your "
            "handle and BLUESKY_PASSWORD to an app password",
        )
    if reply.status == 400:
        raise SeedInvalid("bad_request", f"Bluesky rejected the request ({text})")
    raise Fatal("http_error", f"Bluesky answered {text}")


def _seconds_to_wait(reply: Reply) -> float | None:
    if wait := retry_after(reply):
        return wait
    if (reset := reply.headers.get("ratelimit-reset", "")).isdecimal():
        return max(1, int(reset[:12]) - reply.now.timestamp() + 1)
    return None
