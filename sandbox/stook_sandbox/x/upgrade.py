"""Turns the objects of API v1.1 into those of v2."""

from email.utils import parsedate_to_datetime

from stook_sandbox.web import Json
from stook_sandbox.x.legacy_objects import LINK_FIELDS, POST_COUNTS, USER_COUNTS
from stook_sandbox.x.model import timestamp

_MEDIA_PREFIXES = {"photo": 3, "video": 7, "animated_gif": 16}


def id_of(holder: Json, name: str = "id") -> str | None:
    value = holder.get(f"{name}_str") or holder.get(name)
    return str(value) if value else None


def user_fields(user: Json) -> Json:
    return _present(
        id=id_of(user),
        username=user["screen_name"],
        name=user.get("name") or user["screen_name"],
        created_at=user.get("created_at") and _time(user["created_at"]),
        profile_image_url=user.get("profile_image_url_https"),
        public_metrics={new: user.get(old) or 0 for new, old in USER_COUNTS.items()},
        **{name: user.get(name) for name in ("description", "location", "url", "verified")},
        protected=user.get("protected"),
    )


def post_fields(tweet: Json) -> Json:
    """All but `conversation_id`, which a tweet alone cannot tell."""
    whole = tweet.get("extended_tweet", tweet)
    links = {
        "retweeted": id_of(tweet.get("retweeted_status") or {}),
        "quoted": None if tweet.get("retweeted_status") else id_of(tweet, "quoted_status_id"),
        "replied_to": id_of(tweet, "in_reply_to_status_id"),
    }
    counts = {new: tweet.get(old) or 0 for new, old in POST_COUNTS.items()}
    for name in ("reply_count", "quote_count", "bookmark_count", "impression_count"):
        counts[name] = tweet.get(name) or 0
    place = tweet.get("place") or {}
    return _present(
        id=id_of(tweet),
        edit_history_tweet_ids=[id_of(tweet)],
        text=whole["full_text"] if "full_text" in whole else whole["text"],
        author_id=id_of(tweet["user"]),
        created_at=_time(tweet["created_at"]),
        lang=tweet.get("lang"),
        possibly_sensitive=bool(tweet.get("possibly_sensitive")),
        in_reply_to_user_id=id_of(tweet, "in_reply_to_user_id"),
        referenced_tweets=[{"type": kind, "id": to} for kind, to in links.items() if to],
        entities=_entities(whole.get("entities") or {}, _media_of(tweet)),
        attachments=_present(media_keys=[_media_key(each) for each in _media_of(tweet)]),
        geo=_present(coordinates=tweet.get("coordinates"), place_id=place.get("id")),
        public_metrics=counts,
    )


def media_fields(tweet: Json) -> list[Json]:
    return [_media(each) for each in _media_of(tweet)]


def place_fields(place: Json) -> Json:
    names = ("id", "full_name", "name", "country", "country_code", "place_type")
    fields = _present(**{name: place.get(name) for name in names})
    if box := place.get("bounding_box"):
        longitudes, latitudes = zip(*box["coordinates"][0], strict=True)
        corners = [min(longitudes), min(latitudes), max(longitudes), max(latitudes)]
        fields["geo"] = {"type": "Feature", "bbox": corners, "properties": {}}
    return fields


def _entities(found: Json, media: list[Json]) -> Json:
    mentions = [
        _present(**_span(each), username=each["screen_name"], id=id_of(each))
        for each in found.get("user_mentions", ())
    ]
    media_links = [_link(each) | {"media_key": _media_key(each)} for each in media if "url" in each]
    return _present(
        hashtags=[_span(each) | {"tag": each["text"]} for each in found.get("hashtags", ())],
        cashtags=[_span(each) | {"tag": each["text"]} for each in found.get("symbols", ())],
        mentions=mentions,
        urls=[*map(_link, found.get("urls", ())), *media_links],
    )


def _media_of(tweet: Json) -> list[Json]:
    whole = tweet.get("extended_tweet", tweet)
    return list((whole.get("extended_entities") or whole.get("entities") or {}).get("media", ()))


def _media(media: Json) -> Json:
    picture = "url" if media["type"] == "photo" else "preview_image_url"
    variants = [
        _present(bit_rate=each.get("bitrate"), content_type=each["content_type"], url=each["url"])
        for each in media.get("video_info", {}).get("variants", ())
    ]
    fields = _present(media_key=_media_key(media), type=media["type"], variants=variants)
    return fields | _present(**{picture: media.get("media_url_https")})


def _media_key(media: Json) -> str:
    return f"{_MEDIA_PREFIXES.get(media['type'], 3)}_{id_of(media)}"


def _link(link: Json) -> Json:
    return _present(**_span(link), **{name: link.get(name) for name in LINK_FIELDS})


def _span(entity: Json) -> Json:
    return dict(zip(("start", "end"), entity["indices"], strict=True))


def _time(text: str) -> str:
    weekday, month, day, time, zone, year = text.split()
    return timestamp(parsedate_to_datetime(f"{weekday}, {day} {month} {year} {time} {zone}"))


def _present(**fields: object) -> Json:
    """v2 leaves out what v1.1 gives as null or empty."""
    return {name: value for name, value in fields.items() if value not in (None, [], {})}
