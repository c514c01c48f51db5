"""Makes a post out of what its author typed, as X does."""

import html
import re
from collections.abc import Sequence
from datetime import timedelta
from hashlib import blake2b
from urllib.parse import urlsplit

from stook_sandbox.web import Json
from stook_sandbox.x.model import Post, User, time_of, timestamp
from stook_sandbox.x.world import World

_LONGEST = 280
SHORT = 140  # the length of a retweet's text, and of v1.1's `text`
_LINK = re.compile(r"https?://\S*[^\s.,;:!?)\"'…]")
_ENTITY = re.compile(
    r"(?P<urls>https://t\.co/\w{10})"
    r"|(?<![\w&])(?:#(?P<hashtags>\w*[^\W\d]\w*)"
    r"|@(?P<mentions>[A-Za-z0-9_]{1,15})\b"
    r"|\$(?P<cashtags>[A-Za-z]{1,6})\b)"
)
_COUNTS = ("retweet", "reply", "like", "quote", "bookmark", "impression")
_NO_METRICS = {f"{name}_count": 0 for name in _COUNTS}


def write(world: World, text: str, address: str, media: Sequence[str] = ()) -> Json:
    """The fields that follow from the text and media of the post at `address`."""
    links: dict[str, Json] = {}

    def shorten(url: str, **more: str) -> str:
        link = link_to(url) | more
        links[link["url"]] = link
        return str(link["url"])

    text = _LINK.sub(lambda match: shorten(match[0]), text)
    fields: Json = {}
    if len(text) > _LONGEST:
        fields["note_tweet"] = _with_entities(world, text, links)
        text = f"{clip(text, _LONGEST - 25)} {shorten(address)}"
    if media:
        keys = [_add_media(world, url) for url in media]
        fields["attachments"] = {"media_keys": keys}
        text = f"{text} {shorten(f'{address}/photo/1', media_key=keys[0])}".lstrip()
    return fields | _with_entities(world, text, links)


def retweet(original: Post) -> Json:
    """The fields of a retweet: a clipped copy of the original, under its author's name."""
    author = original.author
    prefix = f"RT @{author.username}: "
    fields = clipped(original.fields, SHORT, prefix)
    mention = {"start": 3, "end": len(prefix) - 2, "username": author.username, "id": author.id}
    fields["entities"]["mentions"] = [mention, *fields["entities"].get("mentions", ())]
    return fields


def clipped(fields: Json, length: int, prefix: str = "") -> Json:
    """`prefix` and the text, cut to `length`, with the entities that survive."""
    text, shift = clip(prefix + fields["text"], length), len(prefix)
    entities: Json = {}
    for kind, found in fields.get("entities", {}).items():
        moved = [
            each | {"start": each["start"] + shift, "end": each["end"] + shift} for each in found
        ]
        if kept := [each for each in moved if each["end"] <= len(text.removesuffix("…"))]:
            entities[kind] = kept
    return {"text": text, "entities": entities}


def clip(text: str, length: int) -> str:
    if len(text) <= length:
        return text
    return text[:length].rsplit(" ", 1)[0][: length - 1] + "…"


def link_to(url: str) -> Json:
    shown = url.partition("://")[2].removeprefix("www.")
    return {
        "url": f"https://t.co/{_digest(url, 5).hex()}",
        "expanded_url": url,
        "display_url": shown if len(shown) <= 26 else shown[:25] + "…",
    }


def address_of(author: User, post_id: int) -> str:
    return f"https://x.com/{author.username}/status/{post_id}"


def assemble(
    world: World, post_id: int, author: User, content: Json, references: dict[str, str]
) -> Post:
    """A post with `content` as its own fields. `references` maps a kind to a post id."""
    own_id, time = str(post_id), time_of(post_id)
    fields = {
        "id": own_id,
        "edit_history_tweet_ids": [own_id],
        "author_id": author.id,
        "conversation_id": own_id,
        "created_at": timestamp(time),
        "lang": "en",
        "possibly_sensitive": False,
        "reply_settings": "everyone",
        "public_metrics": _NO_METRICS,
        "edit_controls": {
            "edits_remaining": 5,
            "is_edit_eligible": not references,
            "editable_until": timestamp(time + timedelta(hours=1)),
        },
        **content,
    }
    if references:
        fields["referenced_tweets"] = [{"type": kind, "id": to} for kind, to in references.items()]
    if parent_id := references.get("replied_to"):
        fields["conversation_id"] = parent_id
        if parent := world.posts.get(parent_id):
            fields["conversation_id"] = parent.fields.get("conversation_id", parent_id)
            fields["in_reply_to_user_id"] = parent.author.id
    return Post(post_id, author, fields, original=world.posts.get(references.get("retweeted", "")))


def _with_entities(world: World, text: str, links: dict[str, Json]) -> Json:
    text = html.escape(text, quote=False)
    entities: dict[str, list[Json]] = {}
    for match in _ENTITY.finditer(text):
        kind = str(match.lastgroup)
        if kind == "urls":
            entity = links[match[kind]]
        elif kind == "mentions":
            user = world.user_for(match[kind])
            entity = {"username": user.username, "id": user.id}
        else:
            entity = {"tag": match[kind]}
        entities.setdefault(kind, []).append({"start": match.start(), "end": match.end(), **entity})
    return {"text": text, "entities": entities} if entities else {"text": text}


def _add_media(world: World, url: str) -> str:
    number = int.from_bytes(_digest(url, 7))
    media: Json = {"media_key": f"3_{number}", "type": "photo", "url": url}
    if urlsplit(url).path.endswith(".mp4"):
        media = {
            "media_key": f"7_{number}",
            "type": "video",
            "duration_ms": 12_000,
            "preview_image_url": url.replace(".mp4", ".jpg"),
            "variants": [{"bit_rate": 832_000, "content_type": "video/mp4", "url": url}],
        }
    world.media[media["media_key"]] = media | {"width": 1200, "height": 675}
    return str(media["media_key"])


def _digest(text: str, size: int) -> bytes:
    return blake2b(text.encode(), digest_size=size).digest()
