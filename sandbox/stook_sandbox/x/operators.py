"""What each term of a query matches."""

import math
import re
from collections.abc import Callable
from datetime import UTC, datetime
from zlib import crc32

from stook_sandbox.x.model import Post, first_id_at, tokens
from stook_sandbox.x.world import World

Test = Callable[[Post], bool]
# Makes a test from an operator's value, or raises ValueError.
Operator = Callable[[World, str], Test]

_EARTH_RADIUS_KM = 6371
_KM_PER_MILE = 1.609344
_WIDEST_KM = 25 * _KM_PER_MILE
_SIGNS = {
    "#": ("hashtags", "tag"),
    "$": ("cashtags", "tag"),
    "@": ("mentions", "username"),
}


def word(text: str) -> Test:
    """A keyword, #hashtag, $cashtag or @mention."""
    if text[0] not in _SIGNS:
        return phrase(text)
    (kind, key), wanted = _SIGNS[text[0]], text[1:].casefold()
    return lambda post: any(each[key].casefold() == wanted for each in post.entities(kind))


def phrase(text: str) -> Test:
    wanted = tokens(text)
    return lambda post: not wanted.isspace() and wanted in post.words


def _account(of: Callable[[Post], str | None]) -> Operator:
    def operator(world: World, value: str) -> Test:
        name = value.removeprefix("@")
        if not re.fullmatch(r"[A-Za-z0-9_]{1,15}|[0-9]{1,19}", name):
            raise ValueError("it is neither a username nor a user id")
        return lambda post: (user := world.find_user(name)) is not None and of(post) == user.id

    return operator


def _field(name: str) -> Operator:
    return lambda world, value: lambda post: post.fields.get(name) == value


def _reference(kind: str) -> Operator:
    return lambda world, value: lambda post: post.reference(kind) == value


def _url(world: World, value: str) -> Test:
    wanted = tokens(value)
    return lambda post: any(
        wanted in tokens(f"{url['url']} {url.get('expanded_url')}") for url in post.entities("urls")
    )


def _has_media(*kinds: str) -> Callable[[World, Post], object]:
    return lambda world, post: any(
        media["type"] in kinds for media in world.media_of(post.original or post)
    )


_IS: dict[str, Callable[[World, Post], object]] = {
    "retweet": lambda world, post: post.reference("retweeted"),
    "reply": lambda world, post: post.reference("replied_to"),
    "quote": lambda world, post: post.reference("quoted"),
    "verified": lambda world, post: post.author.fields.get("verified"),
    "nullcast": lambda world, post: False,
}
_HAS: dict[str, Callable[[World, Post], object]] = {
    "hashtags": lambda world, post: post.entities("hashtags"),
    "cashtags": lambda world, post: post.entities("cashtags"),
    "mentions": lambda world, post: post.entities("mentions"),
    "links": lambda world, post: post.entities("urls"),
    "media": _has_media("photo", "video", "animated_gif"),
    "images": _has_media("photo"),
    "videos": _has_media("video"),
    "video_link": _has_media("video"),
    "geo": lambda world, post: post.fields.get("geo"),
}
_FILTERS = _HAS | {
    "retweets": _IS["retweet"],
    "nativeretweets": _IS["retweet"],
    "replies": _IS["reply"],
    "quote": _IS["quote"],
    "verified": _IS["verified"],
    "native_video": _HAS["videos"],
    "safe": lambda world, post: not post.fields.get("possibly_sensitive"),
}


def _one_of(table: dict[str, Callable[[World, Post], object]], *, wanted: bool = True) -> Operator:
    def operator(world: World, value: str) -> Test:
        if value not in table:
            raise ValueError(f"it is not one of {', '.join(table)}")
        return lambda post: bool(table[value](world, post)) is wanted

    return operator


def _sample(world: World, value: str) -> Test:
    if not 1 <= (percent := int(value)) <= 100:
        raise ValueError("it is not between 1 and 100")
    return lambda post: crc32(b"%d" % post.id) % 100 < percent


def _corners(world: World, post: Post) -> list[float] | None:
    """West, south, east and north of the post's point, or else of its place."""
    if post.point:
        return post.point * 2
    corners: list[float] | None = (world.place_of(post) or {}).get("geo", {}).get("bbox")
    return corners


def _check_point(longitude: float, latitude: float) -> None:
    if not (abs(longitude) <= 180 and abs(latitude) <= 90):
        raise ValueError("a longitude or latitude is out of range")


def _km_between(lon1: float, lat1: float, lon2: float, lat2: float) -> float:
    lon1, lat1, lon2, lat2 = map(math.radians, (lon1, lat1, lon2, lat2))
    across = math.cos(lat1) * math.cos(lat2) * math.sin((lon2 - lon1) / 2) ** 2
    haversine = math.sin((lat2 - lat1) / 2) ** 2 + across
    return 2 * _EARTH_RADIUS_KM * math.asin(min(1, math.sqrt(haversine)))


def kilometres(distance: str) -> float:
    if not distance.endswith(("km", "mi")):
        raise ValueError("the radius must end in km or mi")
    return float(distance[:-2]) * (_KM_PER_MILE if distance.endswith("mi") else 1)


def in_box(world: World, west: float, south: float, east: float, north: float) -> Test:
    _check_point(west, south)
    _check_point(east, north)
    if west >= east or south >= north:
        raise ValueError("the south-west corner must come first")

    def test(post: Post) -> bool:
        if not (at := _corners(world, post)):
            return False
        return west <= at[0] and south <= at[1] and at[2] <= east and at[3] <= north

    return test


def in_circle(world: World, longitude: float, latitude: float, km: float) -> Test:
    _check_point(longitude, latitude)

    def test(post: Post) -> bool:
        if not (at := _corners(world, post)):
            return False
        return all(_km_between(longitude, latitude, *corner) <= km for corner in (at[:2], at[2:]))

    return test


def _bounding_box(world: World, value: str) -> Test:
    west, south, east, north = map(float, value.strip("[]").split())
    test, middle = in_box(world, west, south, east, north), (south + north) / 2
    width = math.radians(east - west) * math.cos(math.radians(middle)) * _EARTH_RADIUS_KM
    if max(width, _km_between(west, south, west, north)) > _WIDEST_KM:
        raise ValueError("its width and height must be less than 25 miles")
    return test


def _point_radius(world: World, value: str) -> Test:
    longitude, latitude, radius = value.strip("[]").split()
    if not 0 < kilometres(radius) <= _WIDEST_KM:
        raise ValueError("the radius must be less than 25 miles")
    return in_circle(world, float(longitude), float(latitude), kilometres(radius))


def _day(*, before: bool) -> Operator:
    def operator(world: World, value: str) -> Test:
        midnight = first_id_at(datetime.fromisoformat(value).replace(tzinfo=UTC))
        return lambda post: (post.id < midnight) is before

    return operator


def _at_least(metric: str) -> Operator:
    def operator(world: World, value: str) -> Test:
        least = int(value)
        return lambda post: post.fields.get("public_metrics", {}).get(metric, 0) >= least

    return operator


_SHARED: dict[str, Operator] = {
    "from": _account(lambda post: post.author.id),
    "to": _account(lambda post: post.fields.get("in_reply_to_user_id")),
    "url": _url,
    "lang": _field("lang"),
}
SEARCH = _SHARED | {
    "retweets_of": _account(lambda post: post.original.author.id if post.original else None),
    "conversation_id": _field("conversation_id"),
    "in_reply_to_tweet_id": _reference("replied_to"),
    "retweets_of_tweet_id": _reference("retweeted"),
    "quotes_of_tweet_id": _reference("quoted"),
    "point_radius": _point_radius,
    "bounding_box": _bounding_box,
    "is": _one_of(_IS),
    "has": _one_of(_HAS),
}
STREAM = SEARCH | {"sample": _sample}
LEGACY = _SHARED | {
    "filter": _one_of(_FILTERS),
    "exclude": _one_of(_FILTERS, wanted=False),
    "since": _day(before=False),
    "until": _day(before=True),
    "min_faves": _at_least("like_count"),
    "min_retweets": _at_least("retweet_count"),
}
# In v2 these only narrow what another term has found.
NOT_STANDALONE = frozenset({"is", "has", "lang", "sample"})
