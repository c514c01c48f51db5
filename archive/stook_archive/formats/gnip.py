"""Gnip's Activity Streams: activities, search pages and system messages."""

from msgspec import Raw, Struct
from msgspec.json import Decoder

from stook_archive.formats import x, x_v1
from stook_archive.formats.base import ABSENT, Content, Format, Page, embedded
from stook_archive.post import Post, User

NAME = "gnip"


class _Actor(Struct, gc=False, rename="camel"):
    id: str | None = None
    preferred_username: str | None = None
    display_name: str | None = None
    followers_count: x.Count = None
    image: str | None = None


class _Link(Struct, gc=False):
    link: str | None = None


class _LongMentions(Struct, gc=False):
    twitter_entities: x_v1.Mentions | None = None


class _Activity(Struct, gc=False, rename={"posted": "postedTime", "reply": "inReplyTo"}):
    id: x.Id = None
    verb: str | None = None
    posted: str | None = None
    actor: _Actor | None = None
    reply: _Link | None = None
    twitter_entities: x_v1.Mentions | None = None
    long_object: _LongMentions | None = None


class _Body(Struct, gc=False, rename={"likes": "favoritesCount", "reposts": "retweetCount"}):
    verb: str | None = None
    body: str | None = None
    actor: _Actor | None = None
    twitter_lang: str | None = None
    twitter_entities: x_v1.Entities | None = None
    twitter_extended_entities: x_v1.Entities | None = None
    long_object: "_Body | None" = None
    likes: x.Count = None
    reposts: x.Count = None
    object: Raw = ABSENT
    twitter_quoted_status: Raw = ABSENT


class _Envelope(Struct, gc=False):
    results: list[Raw] | None = None
    error: Raw = ABSENT
    warn: Raw = ABSENT
    info: Raw = ABSENT
    id: Raw = ABSENT  # of something that is no envelope
    id_str: Raw = ABSENT


_decode_activity = Decoder(_Activity).decode
_decode_body = Decoder(_Body).decode
_decode_envelope = Decoder(_Envelope).decode


def _read_activity(record: bytes) -> Post | Page | None:
    activity = _decode_activity(record)
    actor = activity.actor
    if not (actor or activity.verb):
        return None
    if actor is None or activity.verb not in ("post", "share", None):
        return Page(others=1)  # a compliance event
    post_id = x.exact_id(str(activity.id).rpartition(":")[2])
    parent_id = parent_author = None
    if activity.reply and activity.reply.link:
        *path, last = activity.reply.link.rstrip("/").split("/")
        parent_id = x.exact_id(last, "inReplyTo.link")
        parent_author = User(path[-2].lower() if len(path) > 4 else None, None)
    long = activity.long_object
    return Post(
        post_id,
        x.time_ms(post_id, activity.posted),
        x.user(actor.preferred_username, actor.id and actor.id.rpartition(":")[2]),
        parent_id,
        parent_author,
        None,
        x_v1.mentioned((long and long.twitter_entities) or activity.twitter_entities),
        record,
    )


def _content(post: Post, context: None = None) -> Content:
    activity = _decode_body(post.payload)
    content = x_v1.describe(post, _in_v1_terms(activity), NAME)
    if activity.verb == "share" and (original := embedded(activity.object, ACTIVITY)):
        content.add_reposted(original)
    if quoted := embedded(activity.twitter_quoted_status, ACTIVITY):
        content.add_quoted(quoted)
    return content


def _in_v1_terms(activity: _Body) -> x_v1.Body:
    actor = activity.actor or _Actor()
    return x_v1.Body(
        full_text=activity.body,
        entities=activity.twitter_entities,
        extended_entities=activity.twitter_extended_entities,
        extended_tweet=_in_v1_terms(activity.long_object) if activity.long_object else None,
        lang=activity.twitter_lang,
        user=x_v1.Profile(
            screen_name=actor.preferred_username,
            name=actor.display_name,
            followers_count=actor.followers_count,
            profile_image_url=actor.image,
        ),
        favorite_count=activity.likes,
        retweet_count=activity.reposts,
    )


def _read_envelope(record: bytes) -> Page | None:
    envelope = _decode_envelope(record)
    if envelope.id or envelope.id_str:
        return None
    if envelope.results is not None:
        return Page([bytes(result) for result in envelope.results])
    return Page(others=1) if envelope.error or envelope.warn or envelope.info else None


ACTIVITY = Format(_read_activity, _content)
ENVELOPE = Format(_read_envelope)
