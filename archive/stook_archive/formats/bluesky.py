"""Bluesky: post views and Jetstream's events.

A post's id is its AT URI. Its time is the server's, since a client may write any `createdAt`.
"""

import re
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from msgspec import Raw, Struct, ValidationError
from msgspec.json import Decoder

from stook_archive.formats.base import ABSENT, BadRecord, Content, Format, Page, distinct, embedded
from stook_archive.post import Post, User

PLATFORM = "bluesky"
POSTS = "app.bsky.feed.post"
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

_LATEST_MS = 253_402_214_400_000  # the last day of the year 9999
_NO_HANDLE = "handle.invalid"
_PERMALINK = re.compile(r"https://bsky\.app/profile/[^/]+/post/")
_TID = re.compile("[2-7a-b][2-7a-z]{12}")  # microseconds and ten more bits, in base 32
_TID_DIGITS = str.maketrans("234567abcdefghijklmnopqrstuvwxyz", "0123456789abcdefghijklmnopqrstuv")
_MENTION = re.compile(rb"@([A-Za-z0-9.-]+)")


class _Link(Struct, gc=False):
    uri: str


class _ReplyRef(Struct, gc=False):
    parent: _Link | None = None
    root: _Link | None = None


class _Span(Struct, gc=False, rename="camel"):
    byte_start: int = 0
    byte_end: int = 0


class _Feature(Struct, gc=False):
    # Anyone may define a feature, with fields of any type.
    did: Any = None
    uri: Any = None
    tag: Any = None


class _Facet(Struct, gc=False):
    index: _Span | None = None
    features: list[_Feature] | None = None


class Record(Struct, gc=False):
    """A post as its author wrote it."""

    text: str | None = None
    reply: _ReplyRef | None = None
    facets: list[_Facet] | None = None
    langs: list[str] | None = None
    tags: list[str] | None = None
    embed: Raw = ABSENT


class _Author(Struct, gc=False, rename="camel"):
    handle: str | None = None
    display_name: str | None = None
    avatar: str | None = None


class _View(Struct, gc=False, rename="camel"):
    uri: str | None = None
    indexed_at: str | None = None
    author: _Author | None = None
    record: Record | None = None
    embed: Raw = ABSENT
    value: Record | None = None  # a quoted post has these two instead
    embeds: list[Raw] | None = None
    like_count: int | None = None
    repost_count: int | None = None
    reply_count: int | None = None
    quote_count: int | None = None


class _Commit(Struct, gc=False):
    collection: str = ""
    rkey: str = ""
    record: Raw = ABSENT
    # Only in v2, where the commit is the whole event.
    did: str | None = None
    time: str | None = None
    name: Raw = ABSENT  # of a notice


class _Event(Struct, gc=False):
    did: str | None = None
    time_us: int | None = None
    commit: _Commit | None = None
    payload: _Commit | None = None


class _Blob(Struct, gc=False, rename={"link": "$link"}):
    link: str | None = None
    ref: "_Blob | None" = None


class _Picture(Struct, gc=False):
    fullsize: str | None = None
    image: _Blob | None = None


class _Embed(Struct, gc=False):
    uri: str | None = None
    external: _Link | None = None
    images: list[_Picture] | None = None
    items: list[_Picture] | None = None
    thumbnail: str | None = None  # of a video
    media: "_Embed | None" = None
    record: Raw = ABSENT


# Not strict: a data frame may have saved 2 as 2.0 or "2".
_decode_view = Decoder(_View, strict=False).decode
_decode_event = Decoder(_Event, strict=False).decode
_decode_record = Decoder(Record, strict=False).decode
_decode_embed = Decoder(_Embed).decode
_NO_EMBED, _NO_AUTHOR = _Embed(), _Author()


def time_ms(text: str) -> int:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise BadRecord(f"{text[:40]!r} is not a time") from None
    seconds = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    return round(seconds * 1e6) // 1000


def did_in(uri: str) -> str:
    return uri[5:].partition("/")[0]


def is_object(raw: Raw) -> bool:
    return bytes(memoryview(raw)[:1]) == b"{"


def _post(uri: str, when_ms: int, handle: str | None, record: Record, payload: bytes) -> Post:
    if not 0 <= when_ms < _LATEST_MS:
        raise BadRecord("the server's time for the post is out of range")
    author = User(handle.lower() if handle and handle != _NO_HANDLE else None, did_in(uri))
    mentions = _mentions(record) if record.facets else ()
    reply = record.reply
    if not (reply and reply.parent):
        return Post(uri, when_ms, author, None, None, uri, mentions, payload)
    parent, root = reply.parent.uri, reply.root.uri if reply.root else None
    did = did_in(parent)
    parent_author = author if did == author.user_id else User(None, did or None)
    return Post(uri, when_ms, author, parent or None, parent_author, root, mentions, payload)


def _mentions(record: Record) -> tuple[User, ...]:
    """A facet has only the DID. The handle is in the text, at offsets that count bytes."""
    found, text = [], b""
    for facet in record.facets or ():
        for feature in facet.features or ():
            if feature.did and isinstance(feature.did, str):
                text, span = text or (record.text or "").encode(), facet.index or _Span()
                named = _MENTION.fullmatch(text[span.byte_start : span.byte_end])
                found.append(User(named[1].decode().lower() if named else None, feature.did))
    return tuple(found)


def _indexed_ms(indexed_at: str, uri: str) -> int:
    """For an old post the server repeats its author's claim, even of the year 0. The record's key
    then tells the time."""
    try:
        if 0 < (when_ms := time_ms(indexed_at)) < _LATEST_MS:
            return when_ms
    except BadRecord:
        pass
    key = uri.rpartition("/")[2]
    return (int(key.translate(_TID_DIGITS), 32) >> 10) // 1000 if _TID.fullmatch(key) else 0


def _view_post(view: _View, payload: bytes) -> Post | None:
    uri, record = view.uri, view.record or view.value
    if not (uri and record and view.indexed_at and uri.startswith("at://") and POSTS in uri):
        return None
    return _post(
        uri, _indexed_ms(view.indexed_at, uri), (view.author or _NO_AUTHOR).handle, record, payload
    )


def _read_view(payload: bytes) -> Post | None:
    return _view_post(_decode_view(payload), payload)


_AddContext = Callable[[Content], None] | None


def _view_content(post: Post, add_context: _AddContext) -> Content:
    return _shown_content(post, _decode_view(post.payload), add_context)


def _read_view_content(payload: bytes, add_context: _AddContext = None) -> Content | None:
    post = _view_post(view := _decode_view(payload), payload)
    return _shown_content(post, view, add_context) if post else None


def _shown_content(post: Post, view: _View, add_context: _AddContext) -> Content:
    record, author = view.record or view.value or Record(), view.author or _NO_AUTHOR
    content = _content(post, "bluesky", record, view.embeds[0] if view.embeds else view.embed)
    content.author_handle = author.handle if post.author.screen_name else None
    content.author_name = author.display_name or None
    content.user_image_urls = (author.avatar,) if author.avatar else ()
    content.like_count, content.repost_count = view.like_count, view.repost_count
    content.reply_count, content.quote_count = view.reply_count, view.quote_count
    if add_context:
        add_context(content)
    return content


def _event_post(payload: bytes) -> tuple[Post, Record] | Page | None:
    event = _decode_event(payload)
    commit = event.payload or event.commit or _Commit()
    did = event.did or commit.did
    if not (did and (event.time_us is not None or commit.time)):
        return Page(others=1) if event.payload and commit.name else None
    if commit.collection != POSTS or not is_object(commit.record):
        return Page(others=1)
    record = _decode_record(commit.record)
    when_ms = time_ms(commit.time) if commit.time else (event.time_us or 0) // 1000
    return _post(f"at://{did}/{POSTS}/{commit.rkey}", when_ms, None, record, payload), record


def _read_event(payload: bytes) -> Post | Page | None:
    found = _event_post(payload)
    return found[0] if isinstance(found, tuple) else found


def _event_content(post: Post, _: None) -> Content:
    found = _event_post(post.payload)
    assert isinstance(found, tuple)
    return _content(post, "jetstream", found[1], ABSENT)


def _read_event_content(payload: bytes, context: None = None) -> Content | None:
    found = _event_post(payload)
    return _content(found[0], "jetstream", found[1], ABSENT) if isinstance(found, tuple) else None


def _content(post: Post, format: str, record: Record, shown: Raw) -> Content:
    """`shown` is the AppView's rendering of the record's embed, where there is one."""
    did = post.author.user_id
    content = Content(
        post=post,
        platform=PLATFORM,
        format=format,
        url=f"https://bsky.app/profile/{did}/post/{post.id.rpartition('/')[2]}",
        text=record.text or "",
        language=record.langs[0] if record.langs else None,
    )
    if not (record.facets or record.tags or record.embed):
        return content
    embed = _embed(shown or record.embed)
    media = embed.media or embed
    content.hashtags = distinct(hashtags(record))
    urls = [*links(record), media.external.uri] if media.external else links(record)
    content.urls = distinct([url for url in urls if not _PERMALINK.match(url)])
    pictures = [_picture_url(did, picture) for picture in media.images or media.items or ()]
    content.media_urls = distinct([*pictures, media.thumbnail])
    if embed.record:
        _add_quote(content, embed.record)
    return content


def hashtags(record: Record) -> list[str]:
    found = [one.tag for facet in record.facets or () for one in facet.features or ()]
    return [tag for tag in (*found, *(record.tags or ())) if isinstance(tag, str)]


def links(record: Record) -> list[str]:
    """In full, as the text shows only their beginnings."""
    found = [one.uri for facet in record.facets or () for one in facet.features or ()]
    return [uri for uri in found if isinstance(uri, str)]


def _embed(raw: Raw) -> _Embed:
    try:
        return _decode_embed(raw) if raw else _NO_EMBED
    except ValidationError:  # other apps invent their own kinds
        return _NO_EMBED


def _picture_url(did: str | None, picture: _Picture) -> str | None:
    if picture.image and picture.image.ref and (blob := picture.image.ref.link):
        return f"https://cdn.bsky.app/img/feed_fullsize/plain/{did}/{blob}@jpeg"
    return picture.fullsize


def _add_quote(content: Content, raw: Raw) -> None:
    target = _embed(raw)
    if not target.uri:  # beside media, the quote is one level down
        raw = target.record
        target = _embed(raw)
    if target.uri and f"/{POSTS}/" in target.uri:  # feeds and lists can be embedded too
        content.quoted_id, content.quoted_author = target.uri, User(None, did_in(target.uri))
        if quoted := embedded(raw, VIEW):
            content.add_quoted(quoted)


VIEW = Format(_read_view, _view_content, _read_view_content)
EVENT = Format(_read_event, _event_content, _read_event_content)
