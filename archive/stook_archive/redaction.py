"""Keeps secrets out of what is recorded."""

import re
from urllib.parse import quote, unquote

MASK = b"REDACTED"
# Shorter values are placeholders, and replacing them would damage ordinary text.
_SHORTEST_SECRET = 6
_SHORTEST_IN_POSTS = 16

_HEADERS = re.compile(
    rb"^((?:proxy-)?authorization|(?:set-)?cookie2?|x-csrf-token|x-guest-token|x-api-key)"
    rb":[^\r\n]*(?:\r?\n[ \t][^\r\n]*)*",
    re.IGNORECASE | re.MULTILINE,
)
_PARAMETERS = re.compile(
    rb"([?&](?:access_token|client_secret|password|oauth_(?:token|signature|consumer_key))=)"
    rb"[^&#\s>]*",
    re.IGNORECASE,
)
_USER_INFO = re.compile(rb"((?:http|ws)s?://)[^/?#\s@]+@", re.IGNORECASE)


def split_http(block: bytes) -> tuple[bytes, bytes]:
    """An HTTP message's head, with its blank line, and its body."""
    blank = re.search(rb"\n\r?\n", block)
    end = blank.end() if blank else len(block)
    return block[:end], block[end:]


def redact_http(block: bytes) -> bytes:
    """Blank the headers and URL parameters that carry secrets. The body is untouched."""
    head, body = split_http(block)
    return _redact_urls(_HEADERS.sub(rb"\1: " + MASK, head)) + body


def redact_url(url: str) -> str:
    return _redact_urls(url.encode(errors="replace")).decode()


def redact_form(body: bytes) -> bytes:
    return _redact_urls(b"&" + body)[1:]


def _redact_urls(data: bytes) -> bytes:
    return _USER_INFO.sub(rb"\1", _PARAMETERS.sub(rb"\1" + MASK, data))


class Secrets:
    """The secret values that one harvest knows, to be removed wherever a server repeats them."""

    def __init__(self) -> None:
        self._values: list[bytes] = []

    def add(self, *values: str | None) -> None:
        known = set(self._values)
        for value in values:
            if value and len(value) >= _SHORTEST_SECRET:
                spellings = value, quote(value, safe=""), unquote(value), value.replace("/", r"\/")
                known.update(spelling.encode(errors="replace") for spelling in spellings)
        self._values = sorted(known, key=len, reverse=True)

    def scrub(self, data: bytes, *, posts: bool = False) -> bytes:
        for value in self._values:
            if not posts or len(value) >= _SHORTEST_IN_POSTS:
                data = data.replace(value, MASK)
        return data

    def scrub_text(self, text: str) -> str:
        return redact_url(self.scrub(text.encode(errors="replace")).decode(errors="replace"))
