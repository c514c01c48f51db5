"""Social Feed Manager's two column sets, each of which takes posts of any format."""

from collections.abc import Sequence
from typing import Any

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


def _v1_cells(contents: list[Content]) -> Sequence[Cells]:
    columns: list[Cells] = list(zip(*map(sfm_v1.row, contents), strict=True))
    if any(content.format == x_v2.NAME for content in contents):
        native = sfm_v2.cells([sfm_v2.fields_of(content) for content in contents])
        for old, new in _PLACES:
            columns[old] = sfm_v2.filled_from(native[new], columns[old])
    return columns


def _v2_cells(contents: list[Content]) -> Sequence[Cells]:
    posts = [sfm_v2.fields_of(content) for content in contents]
    columns = sfm_v2.cells(posts)
    for number, post in enumerate(posts):
        if not post:
            for name, cell in _in_v2_terms(contents[number]).items():
                columns[_V2[name]][number] = cell
    return columns


def _in_v2_terms(content: Content) -> dict[str, Any]:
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
    other = sfm_v1.row(content)
    return known | {new: other[_V1[old]] for old, new in _TWINS.items()}


V1 = ColumnSet(sfm_v1.COLUMNS, _v1_cells, sfm_v1.Tweet)
V2 = ColumnSet(sfm_v2.COLUMNS, _v2_cells, sfm_v1.Tweet)


def columns_for(content: Content | None) -> ColumnSet:
    return V2 if content and content.format == x_v2.NAME else V1
