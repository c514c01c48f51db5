"""Sets of columns, and the default one that serves every platform."""

from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime
from functools import lru_cache, partial
from typing import Any, Literal, NamedTuple

from stook_archive.formats.x_v1_skimming import Skimmed
from stook_archive.post import User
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
    skim: type[Skimmed] = Skimmed  # all that the cells need of a v1.1 tweet


_Reader = Callable[[list[Content]], Cells]
_SIXTY = [f"{number:02}" for number in range(60)]
_CLOCK = [f"{hour}:{minute}" for hour in _SIXTY[:24] for minute in _SIXTY]


@lru_cache(maxsize=2**14)
def _day(days: int) -> str:
    return datetime.fromtimestamp(days * 86_400, UTC).isoformat()[:10]


def iso_time(time_ms: int, separator: str = "T") -> str:
    """To the second. Three times as fast as `datetime`."""
    minutes, second = time_ms // 60_000, _SIXTY[time_ms % 60_000 // 1000]
    return f"{_day(minutes // 1440)}{separator}{_CLOCK[minutes % 1440]}:{second}+00:00"


def _ids(users: list[User | None]) -> Cells:
    return [user and user.user_id for user in users]


def _handles(users: list[User | None]) -> Cells:
    return [user and user.screen_name for user in users]


def _mentions(contents: list[Content]) -> Cells:
    return [
        users and [user.screen_name for user in users if user.screen_name]
        for users in [each.post.mentions for each in contents]
    ]


def _warc_files(contents: list[Content]) -> Cells:
    names: list[str | None] = []
    source = name = None
    for content in contents:
        if content.source is not source:  # a path is slow to give its name
            source = content.source
            name = source.warc.name if source and source.warc else None
        names.append(name)
    return names


# Comprehensions read fields twice as fast as `attrgetter`.
_DEFAULT: dict[str, tuple[Kind, _Reader]] = {
    "platform": ("name", lambda rows: [row.platform for row in rows]),
    "id": ("name", lambda rows: [row.post.id for row in rows]),
    "url": ("name", lambda rows: [row.url for row in rows]),
    "created_at": ("time", lambda rows: [iso_time(row.post.time_ms) for row in rows]),
    "type": ("name", lambda rows: [row.kind for row in rows]),
    "text": ("text", lambda rows: [row.text for row in rows]),
    "language": ("name", lambda rows: [row.language for row in rows]),
    "author_id": ("name", lambda rows: [row.post.author.user_id for row in rows]),
    "author_handle": ("text", lambda rows: [row.author_handle for row in rows]),
    "author_name": ("text", lambda rows: [row.author_name for row in rows]),
    "author_followers": ("count", lambda rows: [row.author_followers for row in rows]),
    "conversation_id": ("name", lambda rows: [row.post.conversation_id for row in rows]),
    "reply_to_id": ("name", lambda rows: [row.post.parent_id for row in rows]),
    "reply_to_author_id": ("name", lambda rows: _ids([row.post.parent_author for row in rows])),
    "reply_to_handle": ("text", lambda rows: _handles([row.post.parent_author for row in rows])),
    "reposted_id": ("name", lambda rows: [row.reposted_id for row in rows]),
    "reposted_author_id": ("name", lambda rows: _ids([row.reposted_author for row in rows])),
    "reposted_handle": ("text", lambda rows: _handles([row.reposted_author for row in rows])),
    "quoted_id": ("name", lambda rows: [row.quoted_id for row in rows]),
    "quoted_author_id": ("name", lambda rows: _ids([row.quoted_author for row in rows])),
    "quoted_handle": ("text", lambda rows: _handles([row.quoted_author for row in rows])),
    "like_count": ("count", lambda rows: [row.like_count for row in rows]),
    "repost_count": ("count", lambda rows: [row.repost_count for row in rows]),
    "reply_count": ("count", lambda rows: [row.reply_count for row in rows]),
    "quote_count": ("count", lambda rows: [row.quote_count for row in rows]),
    "hashtags": ("list", lambda rows: [row.hashtags for row in rows]),
    "mentions": ("list", _mentions),
    "urls": ("list", lambda rows: [row.urls for row in rows]),
    "media_urls": ("list", lambda rows: [row.media_urls for row in rows]),
    "aliases": ("list", lambda rows: [row.post.aliases for row in rows]),
    "warc_file": ("name", _warc_files),
    "warc_record_id": ("name", lambda rows: [row.source and row.source.record_id for row in rows]),
}
DEFAULT_NAMES = tuple(_DEFAULT)


def default_columns(names: Sequence[str] = DEFAULT_NAMES) -> ColumnSet:
    columns = tuple(Column(name, _DEFAULT[name][0]) for name in names)
    return ColumnSet(columns, partial(_cells, tuple(names)))


def _cells(names: Sequence[str], contents: list[Content]) -> list[Cells]:
    return [_DEFAULT[name][1](contents) for name in names]
