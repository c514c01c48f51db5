"""Conversations as `stook threads` prints them, so that its output can be read as posts."""

from collections.abc import Mapping
from functools import partial

from msgspec import Raw, Struct
from msgspec.json import Decoder

from stook_archive.formats.base import ABSENT, Format, Page
from stook_archive.post import Post


class Link(Struct, gc=False):
    """What a line says of a post with aliases, whose payload alone does not place it."""

    parent: str | None = None
    aliases: tuple[str, ...] = ()


class _Conversation(Struct, gc=False):
    tweets: list[Raw] | None = None
    post_links: dict[str, Link] | None = None
    missing_tweet_id: Raw = ABSENT
    withheld: Raw = ABSENT


_decode = Decoder(_Conversation).decode


def restore_link(links: Mapping[str, Link], post: Post) -> None:
    if link := links.get(post.id):
        post.parent_id, post.aliases = link.parent, link.aliases


def _read(record: bytes) -> Page | None:
    conversation = _decode(record)
    if conversation.tweets is not None:
        links = conversation.post_links
        amend = partial(restore_link, links) if links else None
        return Page([bytes(tweet) for tweet in conversation.tweets], amend=amend)
    return Page(others=1) if conversation.missing_tweet_id and not conversation.withheld else None


CONVERSATION = Format(_read)
