"""A conversation as one line of JSON. Payloads are spliced in and cut out, never re-encoded."""

import os
from collections.abc import Callable, Iterator, Mapping
from operator import attrgetter
from typing import Any

import msgspec
from msgspec import Raw

from stook_analysis.enrichments import BRAND_RESPONSE, UNAVAILABLE
from stook_analysis.threads import Conversation, Placeholder, placeholder, withheld_placeholder
from stook_archive.formats.conversation import Link, restore_link
from stook_archive.formats.withheld import MARK
from stook_archive.post import Post, User
from stook_messages.errors import StookError

PayloadOf = Callable[[Post], bytes]
_encode = msgspec.json.Encoder().encode
_decode_links = msgspec.json.Decoder(dict[str, Link]).decode
own_payload: PayloadOf = attrgetter("payload")


class _Missing(msgspec.Struct):
    missing_tweet_id: str | int
    screen_name: str | None = None
    user_id: str | int | None = None


def conversation_line(
    conversation: Conversation,
    fields: Mapping[str, Any] | None = None,
    payload_of: PayloadOf = own_payload,
) -> bytes:
    """`depths`, `tweets`, then `fields`, and a line end. `payload_of` never sees a placeholder."""
    return b"".join(line_parts(conversation, fields, payload_of))


def line_parts(
    conversation: Conversation, fields: Mapping[str, Any] | None, payload_of: PayloadOf
) -> Iterator[bytes]:
    """The line in pieces, so that a long one is never held whole."""
    before = b'{"depths":%b,"tweets":[' % _encode(conversation.depths)
    for post in conversation.posts:
        yield before
        yield _payload(post, payload_of) if type(post) is Placeholder else payload_of(post)
        before = b","
    if post.aliases:
        links = {p.id: Link(p.parent_id, p.aliases) for p in conversation.posts if p.aliases}
        fields = {"post_links": links, **(fields or {})}
    yield b"],%b\n" % encode_fields(fields, payload_of)[1:] if fields else b"]}\n"


def encode_fields(fields: Mapping[str, Any], payload_of: PayloadOf = own_payload) -> bytes:
    """Enrichment fields as a JSON object."""
    response = fields.get(BRAND_RESPONSE)
    if isinstance(response, Post):
        fields = {**fields, BRAND_RESPONSE: Raw(_payload(response, payload_of))}
    return _encode(fields)


def _payload(post: Post, payload_of: PayloadOf) -> bytes:
    if not isinstance(post, Placeholder):
        return payload_of(post)
    author = post.author
    return post.written or _encode(
        _Missing(post.id, author.screen_name, author.user_id or UNAVAILABLE)
    )


def read_line(
    line: bytes, parse_post: Callable[[bytes], Post]
) -> tuple[Conversation, dict[str, Raw]]:
    """A line's conversation, as it is written, and its other keys with their values untouched."""
    try:
        fields = decode_raw(line, dict[str, Raw])
        if "tweets" not in fields or "depths" not in fields:
            raise StookError('not a conversation: it needs "tweets" and "depths"')
        depths = msgspec.json.decode(fields.pop("depths"), type=list[int])
        links = _decode_links(fields.pop("post_links")) if "post_links" in fields else {}
        payloads = [bytes(raw) for raw in decode_raw(bytes(fields.pop("tweets")), list[Raw])]
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise StookError(f"not a conversation: {error}") from None
    if not payloads or len(payloads) != len(depths):
        raise StookError(f"a conversation has {len(payloads)} tweets and {len(depths)} depths")

    posts: list[Post] = []
    missing: list[Placeholder] = []
    latest_ms = 2**62
    for payload in reversed(payloads):  # a placeholder is no later than the post after it
        if hole := _read_placeholder(payload, latest_ms):
            missing.append(hole)
        posts.append(hole or parse_post(payload))
        latest_ms = posts[-1].time_ms
        if links:
            restore_link(links, posts[-1])
    posts.reverse()
    root = posts[depths.index(min(depths))]
    return Conversation(root, posts, depths, tuple(reversed(missing))), fields


def _read_placeholder(payload: bytes, latest_ms: int) -> Placeholder | None:
    if b'"missing_tweet_id"' not in payload:
        return None
    try:
        found = msgspec.json.decode(payload, type=_Missing)
        if b'"withheld"' in payload and isinstance(mark := MARK.read(payload), Post):
            return withheld_placeholder(mark)
    except (msgspec.DecodeError, UnicodeError):
        return None
    user_id = None if found.user_id in (None, UNAVAILABLE) else str(found.user_id)
    author = User(found.screen_name.lower() if found.screen_name else None, user_id)
    hole = placeholder(str(found.missing_tweet_id), author, latest_ms)
    hole.written = payload
    return hole


def decode_raw(text: bytes, kind: Any) -> Any:
    """Cut an object or an array into Raw values, even if they hold lone surrogates."""
    try:
        return msgspec.json.decode(text, type=kind)
    except msgspec.ValidationError:
        raise
    except msgspec.DecodeError:
        # Real posts have them and msgspec refuses them, so hide them while it cuts.
        mark = b"\\u0020" + os.urandom(8).hex().encode()
        hidden = text.replace(b"\\ud", mark + b"d").replace(b"\\uD", mark + b"D")
        parts = msgspec.json.decode(hidden, type=kind)
        for key in parts if isinstance(parts, dict) else range(len(parts)):
            parts[key] = Raw(bytes(parts[key]).replace(mark, b"\\u"))
        return parts
