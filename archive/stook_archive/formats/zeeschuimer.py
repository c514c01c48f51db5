"""Zeeschuimer's captures of the web client: GraphQL objects around v1.1's fields."""

from typing import Generic, TypeVar

from msgspec import Raw, Struct
from msgspec.json import Decoder

from stook_archive.formats import x, x_v1
from stook_archive.formats.base import ABSENT, Content, Format, embedded
from stook_archive.post import Post

NAME = "zeeschuimer"
T = TypeVar("T")


class _Result(Struct, Generic[T], gc=False):
    result: T | None = None


class _Avatar(Struct, gc=False):
    image_url: str | None = None


class _Account(Struct, gc=False):
    rest_id: x.Id = None
    legacy: x_v1.Profile | None = None
    core: x_v1.Profile | None = None  # where the names are since 2025
    avatar: _Avatar | None = None


class _Core(Struct, gc=False):
    user_results: _Result[_Account] | None = None


class _Note(Struct, gc=False):
    text: str | None = None
    entity_set: Raw = ABSENT


class _Notes(Struct, gc=False):
    note_tweet_results: _Result[_Note] | None = None


class _Embedded(Struct, gc=False):
    result: Raw = ABSENT


class _Node(Struct, gc=False):
    data: "_Node | None" = None  # Zeeschuimer's own wrapper
    tweet: "_Node | None" = None  # TweetWithVisibilityResults
    legacy: Raw = ABSENT
    core: _Core | None = None
    note_tweet: _Notes | None = None
    quoted_status_result: _Embedded | None = None


class _Legacy(x_v1.Body, gc=False):
    retweeted_status_result: _Embedded | None = None


class _AuthorId(Struct, gc=False):
    user_id_str: x.Id = None


_decode_node = Decoder(_Node).decode
_decode_legacy = Decoder(_Legacy).decode
_decode_author_id = Decoder(_AuthorId).decode
_decode_mentions = Decoder(x_v1.Mentions | None).decode
_decode_entities = Decoder(x_v1.Entities | None).decode


def _unwrap(record: bytes) -> tuple[_Node, _Account, _Note]:
    node = _decode_node(record)
    node = node.data or node
    node = node.tweet or node
    users = node.core and node.core.user_results
    notes = node.note_tweet and node.note_tweet.note_tweet_results
    return node, (users and users.result) or _Account(), (notes and notes.result) or _Note()


def _profile(account: _Account) -> x_v1.Profile:
    profile = account.legacy or x_v1.Profile()
    if account.core and account.core.screen_name:
        profile.screen_name, profile.name = account.core.screen_name, account.core.name
    if account.avatar:
        profile.profile_image_url = account.avatar.image_url
    return profile


def _read(record: bytes) -> Post | None:
    node, account, note = _unwrap(record)
    post = x_v1.read_tweet(bytes(node.legacy)) if node.legacy else None
    if post:
        user_id = account.rest_id or _decode_author_id(node.legacy).user_id_str
        post.author = x.user(_profile(account).screen_name, user_id)
        post.payload = record
        if note.entity_set:
            # The long text leaves out the accounts that a reply is addressed to.
            in_note = x_v1.mentioned(_decode_mentions(note.entity_set))
            post.mentions = tuple(dict.fromkeys(post.mentions + in_note))
    return post


def _content(post: Post, context: None = None) -> Content:
    node, account, note = _unwrap(post.payload)
    body = _decode_legacy(node.legacy)
    body.user = _profile(account)
    if note.text:
        entities = _decode_entities(note.entity_set) if note.entity_set else None
        body.extended_tweet = x_v1.Body(full_text=note.text, entities=entities)
    content = x_v1.describe(post, body, NAME)
    if original := embedded((body.retweeted_status_result or _Embedded()).result, ITEM):
        content.add_reposted(original)
    if quoted := embedded((node.quoted_status_result or _Embedded()).result, ITEM):
        content.add_quoted(quoted)
    return content


ITEM = Format(_read, _content)
