"""What all messages share: the base type, the codec and the publisher's interface."""

import re
from collections.abc import Callable
from datetime import datetime
from typing import Annotated, TypeVar

import msgspec

from stook_messages.errors import BadMessage

MAX_MESSAGE_BYTES = 16 * 2**20  # RabbitMQ's own default limit

Name = Annotated[str, msgspec.Meta(min_length=1, max_length=200)]
Time = Annotated[datetime, msgspec.Meta(tz=True)]


class Wire(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Absent fields are left out, because a null crashes Social Feed Manager's UI."""


class Ref(Wire, frozen=True):
    id: Name


class Notice(Wire, frozen=True):
    code: str
    message: str
    seed_id: str | None = None


Publish = Callable[[str, Wire], None]
"""Sends a message under a routing key. It returns once delivery is safe, or raises Unavailable."""

_T = TypeVar("_T")


def encode(message: Wire) -> bytes:
    return msgspec.json.encode(message)


def decode(body: bytes, kind: type[_T]) -> _T:
    """Decode a message. Errors name the field and never quote its value."""
    if len(body) > MAX_MESSAGE_BYTES:
        raise BadMessage(f"the message is larger than {MAX_MESSAGE_BYTES >> 20} MiB")
    try:
        return msgspec.json.decode(body, type=kind, strict=False)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise BadMessage(_with_line(str(error), body)) from None
    except RecursionError:
        raise BadMessage("the message is nested too deeply") from None


def _with_line(text: str, body: bytes) -> str:
    """msgspec counts bytes, and people count lines."""
    if text == "Input data was truncated":
        return "the JSON is empty, or a closing bracket or quote is missing"
    if found := re.search(r"\(byte (\d+)\)$", text):
        lines = body[: int(found[1])].decode(errors="replace").split("\n")
        return f"{text[: found.start()]}(line {len(lines)}, column {len(lines[-1]) + 1})"
    return text
