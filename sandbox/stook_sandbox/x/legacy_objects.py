"""Posts and users as API v1.1 shows them."""

from datetime import datetime
from email.utils import format_datetime
from typing import Literal

from stook_sandbox.web import Json
from stook_sandbox.x import compose
from stook_sandbox.x.model import Post, User, time_of, timestamp
from stook_sandbox.x.world import World

# `compat` cuts at 140 characters; `stream` does too, and adds the rest as `extended_tweet`.
Mode = Literal["compat", "extended", "stream"]

# v1.1's name for each of v2's counts.
USER_COUNTS = {
    "followers_count": "followers_count",
    "following_count": "friends_count",
    "listed_count": "listed_count",
    "tweet_count": "statuses_count",
    "like_count": "favourites_count",
}
POST_COUNTS = {"retweet_count": "retweet_count", "like_count": "favorite_count"}
LINK_FIELDS = ("url", "expanded_url", "display_url")


def user_object(user: User) -> Json:
    fields = user.fields
    if user.legacy:
        return user.legacy | {"screen_name": user.username}
    return {
        **_id("id", user.id),
        "name": fields.get("name", user.username),
        "screen_name": user.username,
        "location": fields.get("location", ""),
        "description": fields.get("description", ""),
        "url": fields.get("url") or None,
        "protected": fields.get("protected", False),
        "verified": fields.get("verified", False),
        "created_at": _date(fields["created_at"]) if "created_at" in fields else None,
        "profile_image_url_https": fields.get("profile_image_url"),
        **_counts(fields, USER_COUNTS),
    }


def tweet_object(world: World, post: Post, mode: Mode, *, quoted: bool = False) -> Json:
    if post.legacy:
        return post.legacy
    fields, point = post.fields, post.point
    answered = world.users.get(fields.get("in_reply_to_user_id", ""))
    tweet = {
        "created_at": _date(fields.get("created_at") or timestamp(time_of(post.id))),
        **_id("id", str(post.id)),
        **_text(world, post, mode),
        "source": f'<a href="https://x.com" rel="nofollow">{fields.get("source", "X")}</a>',
        **_id("in_reply_to_status_id", post.reference("replied_to")),
        **_id("in_reply_to_user_id", fields.get("in_reply_to_user_id")),
        "in_reply_to_screen_name": answered.username if answered else None,
        "user": user_object(post.author),
        "geo": {"type": "Point", "coordinates": point[::-1]} if point else None,
        "coordinates": {"type": "Point", "coordinates": point} if point else None,
        "place": _place(place) if (place := world.place_of(post)) else None,
        "is_quote_status": bool(post.reference("quoted")),
        **_counts(fields, POST_COUNTS),
        "favorited": False,
        "retweeted": False,
        "lang": fields.get("lang", "und"),
    }
    if post.original:
        tweet["retweeted_status"] = tweet_object(world, post.original, mode)
    if quoted_id := post.reference("quoted"):
        tweet |= _id("quoted_status_id", quoted_id)
        if not quoted and (other := world.visible(quoted_id)):
            tweet["quoted_status"] = tweet_object(world, other, mode, quoted=True)
    if mode == "stream":
        tweet["timestamp_ms"] = f"{time_of(post.id).timestamp() * 1000:.0f}"
    return tweet


def _text(world: World, post: Post, mode: Mode) -> Json:
    text = post.fields["text"]
    whole = _entities(world, post.fields, world.media_of(post))
    extended = {"full_text": text, "display_text_range": [0, len(text)], **whole}
    if mode == "extended":
        return extended | {"truncated": False}
    if len(text) <= compose.SHORT or post.original:
        return {"text": text, "truncated": False, **whole}
    link = compose.link_to(f"https://twitter.com/i/web/status/{post.id}")
    short = compose.clipped(post.fields, compose.SHORT - len(link["url"]) - 1)
    text = f"{short['text']} {link['url']}"
    link |= {"start": len(short["text"]) + 1, "end": len(text)}
    short["entities"]["urls"] = [*short["entities"].get("urls", ()), link]
    rest = {"extended_tweet": extended} if mode == "stream" else {}
    return {"text": text, "truncated": True, **_entities(world, short, []), **rest}


def _entities(world: World, fields: Json, media: list[Json]) -> Json:
    found = fields.get("entities", {})
    links = found.get("urls", [])
    media_links = [link for link in links if media and _is_media_link(link)]
    entities = {
        "hashtags": [{"text": tag["tag"], **_indices(tag)} for tag in found.get("hashtags", ())],
        "symbols": [{"text": tag["tag"], **_indices(tag)} for tag in found.get("cashtags", ())],
        "user_mentions": [_mention(world, each) for each in found.get("mentions", ())],
        "urls": [_link(link) for link in links if link not in media_links],
    }
    if not media:
        return {"entities": entities}
    shown = [_media(each) | (_link(media_links[0]) if media_links else {}) for each in media]
    return {"entities": entities | {"media": shown[:1]}, "extended_entities": {"media": shown}}


def _is_media_link(link: Json) -> bool:
    return "media_key" in link or link.get("display_url", "").startswith("pic.")


def _mention(world: World, mention: Json) -> Json:
    user = world.find_user(mention.get("id") or mention["username"])
    return {
        "screen_name": mention["username"],
        "name": user.fields.get("name") if user else mention["username"],
        **_id("id", user.id if user else mention.get("id")),
        **_indices(mention),
    }


def _link(link: Json) -> Json:
    return {name: link.get(name) for name in LINK_FIELDS} | _indices(link)


def _media(media: Json) -> Json:
    shown = {
        **_id("id", media["media_key"].partition("_")[2]),
        "type": media["type"],
        "media_url_https": media.get("url") or media.get("preview_image_url"),
    }
    if "variants" in media:
        variants = [
            {name.replace("bit_rate", "bitrate"): value for name, value in variant.items()}
            for variant in media["variants"]
        ]
        shown["video_info"] = {"variants": variants}
    return shown


def _place(place: Json) -> Json:
    shown = {name: value for name, value in place.items() if name != "geo"}
    if "geo" in place:
        west, south, east, north = place["geo"]["bbox"]
        ring = [[west, south], [east, south], [east, north], [west, north]]
        shown["bounding_box"] = {"type": "Polygon", "coordinates": [ring]}
    return shown


def _counts(fields: Json, names: dict[str, str]) -> Json:
    return {old: fields.get("public_metrics", {}).get(new, 0) for new, old in names.items()}


def _id(name: str, value: str | None) -> Json:
    return {name: None if value is None else int(value), f"{name}_str": value}


def _indices(entity: Json) -> Json:
    return {"indices": [entity["start"], entity["end"]]}


def _date(iso: str) -> str:
    # strftime would spell the names in the locale's language.
    weekday, day, month, year, time, zone = format_datetime(datetime.fromisoformat(iso)).split()
    return f"{weekday[:3]} {month} {day} {time} {zone} {year}"
