"""Ids, times and addresses, which all of X's formats share."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime

from stook_archive.formats.base import BadRecord, Content, distinct
from stook_archive.post import User

PLATFORM = "twitter"
SNOWFLAKE_EPOCH_MS = 1_288_834_974_657
NOBODY = User(None, None)

# A float is how a spreadsheet or a data frame leaves an id. It is decoded so as to be named.
Id = str | int | float | None
Count = int | str | float | None

_FIRST_SNOWFLAKE = 2**40  # ids were serial numbers, far below this, until November 2010
_PERMALINK = re.compile(
    r"https?://(?:(?:www|mobile)\.)?(?:twitter|x)\.com/(?:#!/)?(?:\w+|i/web)/status(?:es)?/\d", re.I
)


def snowflake_ms(post_id: str | int) -> int:
    """The Unix time that an id carries."""
    return (int(post_id) >> 22) + SNOWFLAKE_EPOCH_MS


def first_id_at(unix_ms: int) -> int:
    """The lowest id that a post of this time can have."""
    return max(0, unix_ms - SNOWFLAKE_EPOCH_MS) << 22


def exact_id(value: Id, field: str = "id") -> str:
    """A post's id as a string. One that has lost digits would name another post."""
    text = value if type(value) is str else str(value)
    if text.isdigit() and text.isascii() and len(text) <= 20:
        return text
    raise BadRecord(f"`{field}` is {text[:40]!r}, not a whole number; was it rounded on saving?")


def time_ms(post_id: str, created_at: str | None) -> int:
    number = int(post_id)
    if number >= _FIRST_SNOWFLAKE or not created_at:
        return (number >> 22) + SNOWFLAKE_EPOCH_MS
    return round(parse_time(created_at).timestamp() * 1000)


def parse_time(text: str) -> datetime:
    """Read `Wed Apr 06 12:54:10 +0000 2016` or ISO 8601."""
    try:
        if text[:1].isdigit():
            moment = datetime.fromisoformat(text.replace(" +", "+"))
        else:
            from email.utils import parsedate_to_datetime  # slow to import, and seldom needed

            moment = parsedate_to_datetime(text)
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise BadRecord(f"{text[:40]!r} is not a time") from None


def user(screen_name: str | None, user_id: Id) -> User:
    if type(user_id) is not str:
        user_id = None if user_id is None else exact_id(user_id, "user id")
    elif user_id == "-1":  # how account archives name any account that is gone
        user_id = None
    return User(screen_name.lower() if screen_name else None, user_id or None)


def count(value: Count) -> int | None:
    """Account archives spell counts as strings, and early tweets as `100+`."""
    if value is None or type(value) is int:
        return value
    if isinstance(value, str):
        return int(value) if value.isdecimal() and len(value) < 19 else None
    return int(value)


def set_counts(
    content: Content, followers: Count, likes: Count, reposts: Count, replies: Count, quotes: Count
) -> None:
    """Nearly all counts are whole numbers or absent, and testing that here spares a call each."""
    content.author_followers = followers if type(followers) is int else count(followers)
    content.like_count = likes if type(likes) is int else count(likes)
    content.repost_count = reposts if type(reposts) is int else count(reposts)
    if replies is not None:
        content.reply_count = replies if type(replies) is int else count(replies)
    if quotes is not None:
        content.quote_count = quotes if type(quotes) is int else count(quotes)


def post_url(post_id: str, screen_name: str | None = None) -> str:
    return f"https://twitter.com/{screen_name or 'i/web'}/status/{post_id}"


def outside_links(urls: Iterable[str | None]) -> tuple[str, ...]:
    return distinct([url for url in urls if url and not _PERMALINK.match(url)])
