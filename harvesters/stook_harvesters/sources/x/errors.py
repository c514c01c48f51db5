"""Reads X's error answers, of both API versions."""

from typing import Any, TypeVar

import msgspec

from stook_harvesters.capture.channel import Reply
from stook_harvesters.problems import Fatal, RateLimited, SeedInvalid, Transient
from stook_harvesters.sources.parsing import UNREADABLE, read_answer, retry_after

_T = TypeVar("_T")


class Error(msgspec.Struct):
    """An error answer, or one of the `errors` in any answer."""

    title: str = ""
    detail: str = ""
    message: str = ""
    error: str = ""
    type: str = ""
    code: Any = None
    value: Any = None
    parameters: Any = None
    connection_issue: str = ""
    errors: list["Error"] = []

    @property
    def name(self) -> str:
        return self.type.rpartition("/")[2]

    @property
    def codes(self) -> list[Any]:
        return [error.code for error in self.errors]

    @property
    def text(self) -> str:
        details = [error.message or error.detail or error.title for error in self.errors[:3]]
        own = self.detail or self.message or self.error or self.title
        return ("; ".join(filter(None, details)) or own)[:500]


def error_of(reply: Reply) -> Error:
    try:
        return msgspec.json.decode(reply.body, type=Error)
    except UNREADABLE:
        return Error()


def parse(reply: Reply, decoder: msgspec.json.Decoder[_T]) -> _T:
    check(reply)
    return read_answer(decoder, reply.body, "X")


def check(reply: Reply) -> None:
    """Raise the Problem that an answer reports, if it is not a success."""
    if 200 <= reply.status < 300:
        return
    error = error_of(reply)
    said = f"HTTP {reply.status}" + (f": {error.text}" if error.text else "")
    if reply.status == 402:
        raise Fatal("credits_depleted", f"the X account's prepaid credits are spent ({said})")
    if error.name == "spend-cap-reached":
        raise Fatal("spend_cap_reached", f"the X account's spending cap is reached ({said})")
    if error.name == "usage-capped" or error.title == "UsageCapExceeded":
        raise Fatal("usage_capped", f"the X project's usage cap is reached ({said})")
    if reply.status in (420, 429):
        raise RateLimited(_seconds_until_reset(reply))
    if reply.status == 401 or any(code in (32, 89, 215) for code in error.codes):
        raise Fatal("bad_credentials", f"login needed: X rejected the credentials ({said})")
    if 453 in error.codes:
        raise Fatal("api_retired", f"X has retired API v1.1; remove `options.api` ({said})")
    if reply.status == 403:
        code = "harvest_" + (error.title or "Forbidden").replace(" ", "_")
        raise Fatal(code, f"login needed: X refuses these credentials this request ({said})")
    if reply.status >= 500 or reply.status in (408, 409):
        raise Transient("platform_unavailable", f"X is unavailable ({said})")
    if reply.status == 400:
        raise SeedInvalid("harvest_Invalid_Request", f"X rejected the request ({said})")
    raise Fatal("unknown_error", f"X answered {said}")


def _seconds_until_reset(reply: Reply) -> float | None:
    reset = reply.headers.get("x-rate-limit-reset", "")
    # With requests left, the limit that was hit is a shorter one than the headers describe.
    if reply.headers.get("x-rate-limit-remaining", "0") == "0" and reset.isdecimal():
        return max(0, int(reset[:12]) - reply.now.timestamp()) + 1
    return retry_after(reply)
