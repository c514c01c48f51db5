"""API v2: a post, bare or as twarc flattens it, in both vocabularies."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from msgspec import Raw, Struct, ValidationError
from msgspec.json import Decoder

from stook_archive.formats import x
from stook_archive.formats.base import (
    ABSENT,
    Content,
    Format,
    distinct,
    embedded,
)
from stook_archive.post import Post, User

if TYPE_CHECKING:
    from stook_archive.formats.x_v2_responses import Includes

NAME = "x-v2"


class Account(Struct, gc=False):
    id: x.Id = None
    username: str | None = None


class _Mentions(Struct, gc=False):
    mentions: list[Account] | None = None


class Mentioning(Struct, gc=False):
    entities: _Mentions | None = None


class _Reference(Struct, gc=False):
    type: str | None = None
    id: x.Id = None
    text: Raw = ABSENT  # only when flattened


class _Head(Struct, gc=False):
    id: x.Id = None
    created_at: str | None = None
    author_id: x.Id = None
    conversation_id: x.Id = None
    in_reply_to_user_id: x.Id = None
    in_reply_to_user: Account | None = None
    # Any of these makes it v1.1.
    id_str: Raw = ABSENT
    user: Raw = ABSENT
    full_text: Raw = ABSENT
    sender_id: Raw = ABSENT
    in_reply_to_status_id: x.Id = None
    in_reply_to_status_id_str: x.Id = None


class _Post(_Head, gc=False):
    text: Raw = ABSENT
    author: Account | None = None
    referenced_tweets: list[_Reference] | None = None
    referenced_posts: list[_Reference] | None = None
    entities: _Mentions | None = None
    note_tweet: Mentioning | None = None
    note_post: Mentioning | None = None


class _Link(Struct, gc=False):
    url: str | None = None
    expanded_url: str | None = None


class _Hashtag(Struct, gc=False):
    tag: str | None = None


class _Entities(_Mentions, gc=False):
    hashtags: list[_Hashtag] | None = None
    urls: list[_Link] | None = None


class _Note(Struct, gc=False):
    text: str | None = None
    entities: _Entities | None = None


class _Metrics(Struct, gc=False):
    like_count: x.Count = None
    retweet_count: x.Count = None
    repost_count: x.Count = None
    reply_count: x.Count = None
    quote_count: x.Count = None
    followers_count: x.Count = None


class _Profile(Account, gc=False):
    name: str | None = None
    profile_image_url: str | None = None
    profile_banner_url: str | None = None
    public_metrics: _Metrics | None = None


class _Medium(Struct, gc=False):
    url: str | None = None
    preview_image_url: str | None = None


class _Attachments(Struct, gc=False):
    media_keys: list[str] | None = None
    media: list[_Medium] | None = None


class _Body(_Head, gc=False):
    text: str | None = None
    lang: str | None = None
    entities: _Entities | None = None
    note_tweet: _Note | None = None
    note_post: _Note | None = None
    attachments: _Attachments | None = None
    public_metrics: _Metrics | None = None
    author: _Profile | None = None
    referenced_tweets: list[Raw] | None = None
    referenced_posts: list[Raw] | None = None


_decode_post = Decoder(_Post).decode
_decode_body = Decoder(_Body).decode
_decode_reference = Decoder(_Reference).decode
_decode_medium = Decoder(_Medium).decode
_NO_NOTE, _NO_PROFILE, _NO_METRICS = _Note(), _Profile(), _Metrics()


def _read_post(record: bytes) -> Post | None:
    post = _decode_post(record)
    return _post(post, post.referenced_tweets or post.referenced_posts or (), record)


def _post(post: _Post | _Body, references: Sequence[_Reference], record: bytes) -> Post | None:
    if not (post.id and (post.text or post.author_id)) or _is_v1(post):
        return None
    post_id = x.exact_id(post.id)
    author = _user(post.author, post.author_id)
    note = post.note_tweet or post.note_post
    entities = (note and note.entities) or post.entities
    named = (entities and entities.mentions) or ()
    mentions = tuple([x.user(one.username, one.id) for one in named])
    parent_id = parent_author = None
    for reference in references:
        if reference.type == "replied_to":
            parent_id = x.exact_id(reference.id, "referenced_tweets.id")
            parent_author = _user(post.in_reply_to_user, post.in_reply_to_user_id)
    if parent_author and parent_author.user_id and not parent_author.screen_name:
        same = (user for user in (author, *mentions) if user.user_id == parent_author.user_id)
        parent_author = next(same, parent_author)
    conversation = post.conversation_id
    return Post(
        post_id,
        x.time_ms(post_id, post.created_at),
        author,
        parent_id,
        parent_author,
        x.exact_id(conversation, "conversation_id") if conversation else None,
        mentions,
        record,
    )


def _is_v1(post: _Head) -> bool:
    replies = post.in_reply_to_status_id or post.in_reply_to_status_id_str
    return bool(post.id_str or post.user or post.full_text or post.sender_id or replies)


def _user(account: Account | None, user_id: x.Id) -> User:
    return x.user(account.username, user_id or account.id) if account else x.user(None, user_id)


def _read_content(record: bytes, includes: "Includes | None" = None) -> Content | None:
    try:
        body, references = _body(record)
    except ValidationError:
        return None
    post = _post(body, references, record)
    return None if post is None else _describe(post, body, references, includes)


def _content(post: Post, includes: "Includes | None") -> Content:
    return _describe(post, *_body(post.payload), includes)


def _body(record: bytes) -> tuple[_Body, list[_Reference]]:
    body = _decode_body(record)
    return body, list(map(_decode_reference, body.referenced_tweets or body.referenced_posts or ()))


def _describe(
    post: Post, body: _Body, references: list[_Reference], includes: "Includes | None"
) -> Content:
    note = body.note_tweet or body.note_post or _NO_NOTE
    author, counts = body.author or _NO_PROFILE, body.public_metrics or _NO_METRICS
    url, text = x.post_url(post.id, author.username), note.text or body.text or ""
    content = Content(post, x.PLATFORM, NAME, url, text, body.lang)
    if entities := note.entities or body.entities:
        if tags := entities.hashtags:
            content.hashtags = distinct([tag.tag for tag in tags])
        if links := entities.urls:
            content.urls = x.outside_links([link.expanded_url or link.url for link in links])
    if body.attachments:
        content.media_urls = _media_urls(body.attachments, includes)
    pictures = author.profile_image_url, author.profile_banner_url
    content.user_image_urls = (*filter(None, pictures),)
    content.author_handle, content.author_name = author.username, author.name
    content.context = includes
    x.set_counts(
        content,
        (author.public_metrics or _NO_METRICS).followers_count,
        counts.like_count,
        counts.repost_count if counts.retweet_count is None else counts.retweet_count,
        counts.reply_count,
        counts.quote_count,
    )
    if references:
        raws = body.referenced_tweets or body.referenced_posts or ()
        for reference, raw in zip(references, raws, strict=True):
            _add_reference(content, reference, raw, includes)
    return content


def _media_urls(attachments: _Attachments, includes: "Includes | None") -> tuple[str, ...]:
    media = attachments.media or []
    if includes and not media:
        found = filter(None, map(includes.media.get, attachments.media_keys or ()))
        media = [_decode_medium(raw) for raw in found]
    return distinct([medium.url or medium.preview_image_url for medium in media])


def _add_reference(
    content: Content, reference: _Reference, raw: Raw, includes: "Includes | None"
) -> None:
    post_id = str(reference.id)
    if reference.text:
        other = embedded(raw, POST, includes)
    else:
        other = includes.content(post_id) if includes else None
    if reference.type == "retweeted":
        content.reposted_id = post_id
        if other:
            content.add_reposted(other)
    elif reference.type == "quoted":
        content.quoted_id = post_id
        if other:
            content.add_quoted(other)
    elif other:
        content.embedded += (other.post, *other.embedded)


POST = Format(_read_post, _content, _read_content)
