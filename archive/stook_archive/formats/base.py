"""What a format module gives the reader."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

import msgspec

from stook_archive.post import Post, User
from stook_messages.errors import StookError

Kind = Literal["original", "reply", "repost", "quote"]

ABSENT = msgspec.Raw()  # the default of a field that is looked for but not decoded; it is false


class BadRecord(StookError):
    """A record that cannot be read. The text says why, and the reader adds where."""


class Source(msgspec.Struct, frozen=True, gc=False):
    """Where a record was read."""

    name: str  # the file, then each member or WARC record on the way in
    warc: Path | None = None
    record_id: str | None = None
    url: str | None = None  # that a WARC's response came from


class Page(msgspec.Struct, gc=False):
    """A record that is no post itself: an API response, a wrapper or a notice."""

    records: Sequence[bytes] = ()  # each is read in its turn, in whatever format it has
    others: int = 0  # how many things it holds that are not posts
    context: Any = None  # what the contents of its posts draw on
    amend: Callable[[Post], None] | None = None  # gives each post what only the page knows of it


class Content(msgspec.Struct, gc=False):
    """What a post says and shows, in the same terms on every platform.

    Readers give few fields by keyword: with over 15, making one takes ten times as long.
    """

    post: Post
    platform: str
    format: str
    url: str
    text: str  # in full; for a repost, the original's
    language: str | None = None
    hashtags: tuple[str, ...] = ()
    urls: tuple[str, ...] = ()  # expanded, without links to posts
    media_urls: tuple[str, ...] = ()
    user_image_urls: tuple[str, ...] = ()
    author_handle: str | None = None  # in its own letter case
    author_name: str | None = None
    author_followers: int | None = None
    like_count: int | None = None
    repost_count: int | None = None
    reply_count: int | None = None
    quote_count: int | None = None
    quoted_id: str | None = None
    created_at: str | None = None  # v1.1's own string, which can be a second off the id's time
    context: Any = None  # its page's `Includes` in v2, or the `Skimmed` that it was made from
    quoted_author: User | None = None
    reposted: "Content | None" = None
    own_words: tuple[str, tuple[str, ...]] | None = None  # a repost's clipped text and hashtags
    reposted_id: str | None = None
    reposted_author: User | None = None
    shared_by: tuple[User, int] | None = None  # who reposted it and when, in a Bluesky feed
    embedded: tuple[Post, ...] = ()  # posts that came along as context
    source: Source | None = None

    @property
    def kind(self) -> Kind:
        if self.post.parent_id:
            return "reply"
        if self.reposted_id:
            return "repost"
        return "quote" if self.quoted_id else "original"

    def add_reposted(self, original: "Content") -> None:
        """Take the original's words, since a repost's own copy is clipped."""
        self.reposted_id, self.reposted_author = original.post.id, original.post.author
        self.reposted, self.own_words = original, (self.text, self.hashtags)
        self.text, self.hashtags, self.urls = original.text, original.hashtags, original.urls
        self._embed(original)

    def add_quoted(self, quoted: "Content") -> None:
        self.quoted_id, self.quoted_author = quoted.post.id, quoted.post.author
        if quoted.urls:
            self.urls = distinct(self.urls + quoted.urls)
        self._embed(quoted)

    def _embed(self, other: "Content") -> None:
        if other.media_urls:
            self.media_urls = distinct(self.media_urls + other.media_urls)
        self.embedded += (other.post, *other.embedded)


class Format(NamedTuple):
    """One shape of record. `read` gives None for any other, so formats work in any order."""

    read: Callable[[bytes], Post | Page | None]
    content: Callable[[Post, Any], Content] | None = None  # of a post and its page's context
    # Both in one pass, of a record and any context. None leaves it to those two, which also say
    # what is wrong.
    read_content: Callable[..., Content | None] | None = None
    # Completes the ids of posts with aliases, from those read with them and their source's URL.
    settle: Callable[[Sequence[Post], str | None], None] | None = None


def distinct(values: Sequence[str | None]) -> tuple[str, ...]:
    if len(values) == 1 and (only := values[0]):
        return (only,)
    return tuple(dict.fromkeys(filter(None, values)))


def with_field(record: bytes, name: bytes, value: bytes | msgspec.Raw) -> bytes:
    """Add a field to a JSON object that has some, leaving the bytes of those as they are."""
    return b'%b,"%b":%b}' % (record[:-1], name, value)


def embedded(record: bytes | msgspec.Raw, format: Format, context: Any = None) -> Content | None:
    """The content of a post inside another. A stub or a damaged copy costs only the context."""
    if not record or format.content is None:
        return None
    try:
        if format.read_content and (content := format.read_content(bytes(record), context)):
            return content
        post = format.read(bytes(record))
        return format.content(post, context) if isinstance(post, Post) else None
    except (BadRecord, msgspec.ValidationError):
        return None
