"""Reading what every source is given: seed tokens, and the JSON of answers."""

from datetime import UTC, datetime
from typing import TypeVar

import msgspec

from stook_harvesters.capture.channel import Reply
from stook_harvesters.problems import Transient
from stook_messages.errors import BadMessage
from stook_messages.harvest import Seed
from stook_messages.seed_file import token_text

UNREADABLE = (msgspec.DecodeError, UnicodeError, RecursionError)

_T = TypeVar("_T", bound=msgspec.Struct)
_V = TypeVar("_V")


def read_token(seed: Seed, kind: type[_T], main_field: str) -> _T:
    """A bare token stands for `main_field`. Lists and numbers are read as they would be typed."""
    fields = seed.token if isinstance(seed.token, dict) else {main_field: seed.token}
    texts = {
        name.lower(): ",".join(map(token_text, value if isinstance(value, list) else [value]))
        for name, value in fields.items()
        if value is not None
    }
    try:
        return msgspec.convert(texts, kind)
    except msgspec.ValidationError as error:
        known = ", ".join(kind.__struct_fields__)
        raise BadMessage(f"seed {seed.id!r}: {error}; its token takes {known}") from None


def decode_json(decoder: msgspec.json.Decoder[_V], data: bytes) -> _V:
    try:
        return decoder.decode(data)
    except msgspec.DecodeError:
        from stook_archive.reading.records import without_lone_surrogates

        return decoder.decode(without_lone_surrogates(data))


def read_answer(decoder: msgspec.json.Decoder[_V], body: bytes, platform: str) -> _V:
    """An answer that cannot be read is worth another try."""
    try:
        return decode_json(decoder, body)
    except UNREADABLE as error:
        raise Transient("bad_answer", f"{platform}'s answer cannot be read: {error}") from None


def retry_after(reply: Reply) -> int | None:
    """In seconds, and one more, since the server has rounded them."""
    seconds = reply.headers.get("retry-after", "")
    return int(seconds[:9]) + 1 if seconds.isdecimal() else None


def read_time(seed_id: str, name: str, text: str) -> datetime | None:
    if not text:
        return None
    try:
        time = datetime.fromisoformat(text)
        return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise BadMessage(
            f"seed {seed_id!r}: `{name}` must look like 2024-05-01 or 2024-05-01T12:00:00Z"
        ) from None
