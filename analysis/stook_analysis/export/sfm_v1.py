"""Social Feed Manager's columns for API v1.1, which are those of twarc's json2csv."""

from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import msgspec
from msgspec import Struct

from stook_analysis.export.columns import Column, Kind, iso_time
from stook_archive.formats import x, x_v1
from stook_archive.formats.x_v1_skimming import Skimmed
from stook_archive.reading import Content, without_lone_surrogates

_COLUMNS: dict[str, Kind] = {
    "id": "name",
    "tweet_url": "name",
    "created_at": "name",
    "parsed_created_at": "time",
    "user_screen_name": "text",
    "text": "text",
    "tweet_type": "name",
    "coordinates": "name",
    "hashtags": "text",
    "media": "name",
    "urls": "name",
    "favorite_count": "count",
    "in_reply_to_screen_name": "text",
    "in_reply_to_status_id": "name",
    "in_reply_to_user_id": "name",
    "lang": "name",
    "place": "text",
    "possibly_sensitive": "flag",
    "retweet_count": "count",
    "retweet_or_quote_id": "name",
    "retweet_or_quote_screen_name": "text",
    "retweet_or_quote_user_id": "name",
    "source": "text",
    "user_id": "name",
    "user_created_at": "name",
    "user_default_profile_image": "flag",
    "user_description": "text",
    "user_favourites_count": "count",
    "user_followers_count": "count",
    "user_friends_count": "count",
    "user_listed_count": "count",
    "user_location": "text",
    "user_name": "text",
    "user_statuses_count": "count",
    "user_time_zone": "name",
    "user_urls": "name",
    "user_verified": "flag",
}
COLUMNS = tuple(Column(*column) for column in _COLUMNS.items())


class _UserEntities(Struct, gc=False):
    url: x_v1.Entities | None = None


class _Account(x_v1.Author, gc=False):
    location: str | None = None
    description: str | None = None
    entities: _UserEntities | None = None
    friends_count: int | None = None
    listed_count: int | None = None
    created_at: str | None = None
    favourites_count: int | None = None
    time_zone: str | None = None
    verified: bool | None = None
    statuses_count: int | None = None
    default_profile_image: bool | None = None


class _Place(Struct, gc=False):
    full_name: str | None = None


class _Point(Struct, gc=False):
    coordinates: tuple[float, float] | None = None


class Tweet(Skimmed, gc=False):
    """With the fields that `Content` leaves out."""

    coordinates: _Point | None = None
    place: _Place | None = None
    possibly_sensitive: bool | None = None
    source: str | None = None
    user: _Account | None = None


_decode = msgspec.json.Decoder(Tweet, strict=False).decode
_decode_fields = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_encode = msgspec.json.Encoder().encode
_NO_TWEET, _NO_ACCOUNT = Tweet(), _Account()


def row(content: Content) -> list[Any]:
    """A post of another format fills the columns that all formats share."""
    post, context = content.post, content.context
    tweet = context if type(context) is Tweet else _tweet(content)
    user, parent, kind = tweet.user or _NO_ACCOUNT, post.parent_author or x.NOBODY, content.kind
    repost, point = tweet.retweeted_status, tweet.coordinates and tweet.coordinates.coordinates
    other = content.reposted_author if content.reposted_id else content.quoted_author
    named = repost or tweet.quoted_status
    addressee = tweet.in_reply_to_user_id_str
    media, links = _media_and_links(content, tweet)
    return [
        post.id,
        content.url,
        tweet.created_at or _v1_time(post.time_ms),
        iso_time(post.time_ms, " "),
        content.author_handle,
        _one_line(content.text),
        "retweet" if kind == "repost" else kind,
        point and f"{point[0]:f} {point[1]:f}",
        " ".join(content.hashtags),
        media,
        links,
        x.count(repost.favorite_count) if repost else content.like_count,
        tweet.in_reply_to_screen_name or parent.screen_name,
        post.parent_id,
        addressee if addressee and type(addressee) is str else parent.user_id,
        content.language,
        tweet.place and tweet.place.full_name,
        tweet.possibly_sensitive,
        content.repost_count,
        content.reposted_id or content.quoted_id,
        named.user.screen_name if named and named.user else other and other.screen_name,
        other and other.user_id,
        tweet.source,
        post.author.user_id,
        user.created_at,
        user.default_profile_image,
        _one_line(user.description),
        user.favourites_count,
        content.author_followers,
        user.friends_count,
        user.listed_count,
        _one_line(user.location),
        _one_line(content.author_name),
        user.statuses_count,
        user.time_zone,
        _links(user.entities.url) if user.entities else "",
        user.verified,
    ]


def _tweet(content: Content) -> Tweet:
    """Of a post that was not skimmed."""
    if content.format != x_v1.NAME:
        return _NO_TWEET
    with suppress(RecursionError):
        try:
            return _decode(content.post.payload)
        except msgspec.DecodeError:
            whole = msgspec.Raw(without_lone_surrogates(content.post.payload))
        return _decode(_encode(_sound(whole, b"", b"")))
    return _NO_TWEET


def _sound(value: msgspec.Raw, before: bytes, after: bytes) -> object:
    """A value in a tweet, less its parts of an unheard-of shape, which cost only their cells."""
    with suppress(msgspec.ValidationError):
        _decode(b"%b%b%b" % (before, value, after))
        return value
    with suppress(msgspec.ValidationError):
        _decode(b"%b{}%b" % (before, after))
        return {
            name: _sound(inner, b"%b{%b:" % (before, _encode(name)), b"}" + after)
            for name, inner in _decode_fields(value).items()
        }
    return None


def _v1_time(time_ms: int) -> str:
    return f"{datetime.fromtimestamp(time_ms // 1000, UTC):%a %b %d %H:%M:%S %z %Y}"


def _media_and_links(content: Content, tweet: Tweet) -> tuple[str, str]:
    # A retweet's own entities stop where its text is clipped.
    if tweet is _NO_TWEET or content.reposted_id:
        media = " ".join(content.media_urls).replace("http://pbs.", "https://pbs.")
        return media, " ".join(content.urls)
    long = tweet.extended_tweet or tweet
    holder = long.extended_entities or long.entities
    if holder is None or not holder.media:
        return "", _links(long.entities)
    media = " ".join([medium.media_url_https or medium.media_url or "" for medium in holder.media])
    return media, _links(long.entities)


def _links(entities: x_v1.Entities | None) -> str:
    if not (entities and entities.urls):
        return ""
    return " ".join([link.expanded_url for link in entities.urls if link.expanded_url])


def _one_line(text: str | None) -> str | None:
    return text and text.replace("\n", " ").replace("\r", "")
