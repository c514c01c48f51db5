"""v1.1 tweets for a table: a whole page in one pass, with no payloads or profile pictures."""

from collections.abc import Callable
from functools import cache
from typing import Generic, TypeVar

from msgspec import Raw, Struct
from msgspec.json import Decoder

from stook_archive.formats import x_v1
from stook_archive.formats.base import ABSENT, BadRecord, Content

_PAGE_BYTES = 2**22  # above any of the API's; an array of `{}` would take 100 times its size


class Skimmed(x_v1.Body, gc=False):
    """A table with more columns has a subclass, and finds it in `Content.context`."""

    user: x_v1.Author | None = None  # type: ignore[assignment]
    retweeted_status: "Skimmed | None" = None  # type: ignore[assignment]
    quoted_status: "Skimmed | None" = None  # type: ignore[assignment]


_Shape = TypeVar("_Shape")


class _Search(Struct, Generic[_Shape], gc=False, forbid_unknown_fields=True):
    statuses: list[_Shape]
    search_metadata: Raw = ABSENT


class Skimmer:
    """Raises BadRecord or DecodeError at anything unusual, which is then to be read in full."""

    def __init__(self, shape: type[Skimmed]) -> None:
        self._tweet: Callable[[bytes], Skimmed] = Decoder(shape).decode
        self._timeline = Decoder(list[shape]).decode  # type: ignore[valid-type]
        self._search = Decoder(_Search[shape]).decode  # type: ignore[valid-type]

    def tweet(self, record: bytes) -> Content:
        return _content(self._tweet(record))

    def page(self, line: bytes) -> list[Content]:
        """Empty if the line is no search page or timeline."""
        if len(line) > _PAGE_BYTES or not line.startswith(x_v1.PAGE_HEADS):
            return []
        tweets = self._timeline(line) if line.startswith(b"[") else self._search(line).statuses
        return [_content(tweet) for tweet in tweets]


skimmer_for = cache(Skimmer)


def _content(tweet: Skimmed) -> Content:
    if (post := x_v1.post_of(tweet, b"")) is None:
        raise BadRecord("not a tweet")
    content = x_v1.describe(post, tweet, x_v1.NAME, None if type(tweet) is Skimmed else tweet)
    if tweet.retweeted_status is not None:
        content.add_reposted(_content(tweet.retweeted_status))
    if tweet.quoted_status is not None:
        content.add_quoted(_content(tweet.quoted_status))
    return content
