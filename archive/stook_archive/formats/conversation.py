"""Conversations as `stook threads` prints them, so that its output can be read as posts."""

from msgspec import Raw, Struct
from msgspec.json import Decoder

from stook_archive.formats.base import ABSENT, Format, Page


class _Conversation(Struct, gc=False):
    tweets: list[Raw] | None = None
    missing_tweet_id: Raw = ABSENT


_decode = Decoder(_Conversation).decode


def _read(record: bytes) -> Page | None:
    conversation = _decode(record)
    if conversation.tweets is not None:
        return Page([bytes(tweet) for tweet in conversation.tweets])
    return Page(others=1) if conversation.missing_tweet_id else None


CONVERSATION = Format(_read)
