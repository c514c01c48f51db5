"""Social Feed Manager's two column sets, each of which takes posts of any format."""

from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from msgspec import DecodeError

from stook_analysis.export import sfm_v1, sfm_v2
from stook_analysis.export.columns import Cells, ColumnSet, iso_time
from stook_archive.formats import x_v2
from stook_archive.reading import Content

# What the two sets both hold.
_TWINS = {
    "id": "id",
    "user_screen_name": "author.username",
    "favorite_count": "public_metrics.like_count",
    "in_reply_to_screen_name": "in_reply_to_username",
    "in_reply_to_status_id": "referenced_tweets.replied_to.id",
    "in_reply_to_user_id": "in_reply_to_user_id",
    "lang": "lang",
    "place": "geo.full_name",
    "possibly_sensitive": "possibly_sensitive",
    "retweet_count": "public_metrics.retweet_count",
    "source": "source",
    "user_id": "author_id",
    "user_created_at": "author.created_at",
    "user_description": "author.description",
    "user_followers_count": "author.public_metrics.followers_count",
    "user_friends_count": "author.public_metrics.following_count",
    "user_listed_count": "author.public_metrics.listed_count",
    "user_location": "author.location",
    "user_name": "author.name",
    "user_statuses_count": "author.public_metrics.tweet_count",
    "user_urls": "author.url",
    "user_verified": "author.verified",
}
_V1 = {column.name: place for place, column in enumerate(sfm_v1.COLUMNS)}
_V2 = {column.name: place for place, column in enumerate(sfm_v2.COLUMNS)}
_PLACES = [(_V1[old], _V2[new]) for old, new in _TWINS.items()]


def _native_v2(content: Content) -> list[Any] | None:
    if content.format == x_v2.NAME:
        with suppress(AttributeError, KeyError, TypeError, DecodeError, RecursionError):
            return sfm_v2.row(content)
    return None


def _v1_row(content: Content) -> list[Any]:
    cells = sfm_v1.row(content)
    if native := _native_v2(content):
        for old, new in _PLACES:
            if native[new] is not None:
                cells[old] = native[new]
    if not cells[_V1["created_at"]]:
        moment = datetime.fromtimestamp(content.post.time_ms // 1000, UTC)
        cells[_V1["created_at"]] = f"{moment:%a %b %d %H:%M:%S %z %Y}"
    return cells


def _v2_row(content: Content) -> list[Any]:
    if native := _native_v2(content):
        return native
    post, reposted, quoted = content.post, content.reposted_author, content.quoted_author
    known = {
        "conversation_id": post.conversation_id,
        "referenced_tweets.retweeted.id": content.reposted_id,
        "referenced_tweets.quoted.id": content.quoted_id,
        "retweeted_user_id": reposted and reposted.user_id,
        "retweeted_username": reposted and reposted.screen_name,
        "quoted_user_id": quoted and quoted.user_id,
        "quoted_username": quoted and quoted.screen_name,
        "created_at": iso_time(post.time_ms).replace("+00:00", ".000Z"),
        "text": sfm_v2.one_line(content.text),
        "public_metrics.reply_count": content.reply_count,
        "public_metrics.quote_count": content.quote_count,
        "entities.hashtags": sfm_v2.listed([f"#{tag}" for tag in content.hashtags]),
        "entities.mentions": sfm_v2.listed(
            [f"@{user.screen_name}" for user in post.mentions if user.screen_name]
        ),
        "entities.urls": sfm_v2.listed(content.urls),
        "attachments.media": sfm_v2.listed([{"url": url} for url in content.media_urls]),
        "author.id": post.author.user_id,
    }
    cells, other = [known.get(name) for name in _V2], sfm_v1.row(content)
    for old, new in _PLACES:
        cells[new] = other[old]
    return cells


def _v1_cells(contents: list[Content]) -> list[Cells]:
    return list(zip(*map(_v1_row, contents), strict=True))


def _v2_cells(contents: list[Content]) -> list[Cells]:
    return list(zip(*map(_v2_row, contents), strict=True))


V1 = ColumnSet(sfm_v1.COLUMNS, _v1_cells)
V2 = ColumnSet(sfm_v2.COLUMNS, _v2_cells)


def columns_for(content: Content | None) -> ColumnSet:
    return V2 if content and content.format == x_v2.NAME else V1
