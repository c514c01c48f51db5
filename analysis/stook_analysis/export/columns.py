"""Sets of columns, and the default one that serves every platform."""

from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime
from functools import lru_cache, partial
from operator import attrgetter
from typing import Any, Literal, NamedTuple

from stook_archive.reading import Content

# A `name` is text from a small vocabulary, or an id; `text` is what somebody typed.
Kind = Literal["name", "text", "list", "time", "count", "flag"]
Cells = Sequence[Any]  # of one column; None is an empty cell


class Column(NamedTuple):
    name: str
    kind: Kind


class ColumnSet(NamedTuple):
    """Works a column at a time, which is several times faster than a row at a time."""

    columns: tuple[Column, ...]
    cells: Callable[[list[Content]], Iterable[Cells]]


_Reader = Callable[[list[Content]], Cells]
_MINUTES = [f"{minute // 60:02}:{minute % 60:02}" for minute in range(3600)]


@lru_cache(maxsize=4096)
def _hour(hours: int) -> str:
    return datetime.fromtimestamp(hours * 3600, UTC).isoformat()[:14]


def iso_time(time_ms: int) -> str:
    """To the second. Three times as fast as `datetime`."""
    return f"{_hour(time_ms // 3_600_000)}{_MINUTES[time_ms // 1000 % 3600]}+00:00"


def _field(path: str) -> _Reader:
    get = attrgetter(path)
    return lambda contents: list(map(get, contents))


def _id_of(path: str) -> _Reader:
    get = attrgetter(path)
    return lambda contents: [user and user.user_id for user in map(get, contents)]


def _handle_of(path: str) -> _Reader:
    get = attrgetter(path)
    return lambda contents: [user and user.screen_name for user in map(get, contents)]


def _mentions(contents: list[Content]) -> Cells:
    return [
        users and [user.screen_name for user in users if user.screen_name]
        for users in map(attrgetter("post.mentions"), contents)
    ]


def _warc_files(contents: list[Content]) -> Cells:
    sources = [content.source for content in contents]
    return [source.warc.name if source and source.warc else None for source in sources]


_DEFAULT: dict[str, tuple[Kind, _Reader]] = {
    "platform": ("name", _field("platform")),
    "id": ("name", _field("post.id")),
    "url": ("name", _field("url")),
    "created_at": ("time", lambda contents: [iso_time(each.post.time_ms) for each in contents]),
    "type": ("name", _field("kind")),
    "text": ("text", _field("text")),
    "language": ("name", _field("language")),
    "author_id": ("name", _field("post.author.user_id")),
    "author_handle": ("text", _field("author_handle")),
    "author_name": ("text", _field("author_name")),
    "author_followers": ("count", _field("author_followers")),
    "conversation_id": ("name", _field("post.conversation_id")),
    "reply_to_id": ("name", _field("post.parent_id")),
    "reply_to_author_id": ("name", _id_of("post.parent_author")),
    "reply_to_handle": ("text", _handle_of("post.parent_author")),
    "reposted_id": ("name", _field("reposted_id")),
    "reposted_author_id": ("name", _id_of("reposted_author")),
    "reposted_handle": ("text", _handle_of("reposted_author")),
    "quoted_id": ("name", _field("quoted_id")),
    "quoted_author_id": ("name", _id_of("quoted_author")),
    "quoted_handle": ("text", _handle_of("quoted_author")),
    "like_count": ("count", _field("like_count")),
    "repost_count": ("count", _field("repost_count")),
    "reply_count": ("count", _field("reply_count")),
    "quote_count": ("count", _field("quote_count")),
    "hashtags": ("list", _field("hashtags")),
    "mentions": ("list", _mentions),
    "urls": ("list", _field("urls")),
    "media_urls": ("list", _field("media_urls")),
    "aliases": ("list", _field("post.aliases")),
    "warc_file": ("name", _warc_files),
    "warc_record_id": (
        "name",
        lambda contents: [each.source and each.source.record_id for each in contents],
    ),
}
DEFAULT_NAMES = tuple(_DEFAULT)


def default_columns(names: Sequence[str] = DEFAULT_NAMES) -> ColumnSet:
    columns = tuple(Column(name, _DEFAULT[name][0]) for name in names)
    return ColumnSet(columns, partial(_cells, tuple(names)))


def _cells(names: Sequence[str], contents: list[Content]) -> list[Cells]:
    return [_DEFAULT[name][1](contents) for name in names]
