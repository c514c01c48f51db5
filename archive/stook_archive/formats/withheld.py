"""What stands in the place of a withheld post or account, in a WARC and in a conversation."""

from msgspec import Raw, Struct
from msgspec.json import Decoder, encode

from stook_archive.formats.base import ABSENT, Format, Page
from stook_archive.formats.x import NOBODY
from stook_archive.post import Post

REMOVED = b'{"withheld_record":true}'


class _Place(Struct, omit_defaults=True, gc=False):
    """Enough to keep a thread whole, and nothing that the post said or of who wrote it."""

    time_ms: int
    parent: str | None = None
    conversation: str | None = None
    aliases: tuple[str, ...] = ()


class _Mark(Struct, gc=False):
    missing_tweet_id: str | None = None
    withheld: _Place | None = None
    withheld_record: Raw = ABSENT


_decode = Decoder(_Mark).decode


def tombstone(post: Post) -> Post:
    place = _Place(post.time_ms, post.parent_id, post.conversation_id, post.aliases)
    nobody = {"screen_name": None, "user_id": "UNAVAILABLE"}
    payload = encode({"missing_tweet_id": post.id, **nobody, "withheld": place})
    return _post(post.id, place, payload)


def _post(post_id: str, place: _Place, payload: bytes) -> Post:
    links = place.parent, None, place.conversation
    return Post(post_id, place.time_ms, NOBODY, *links, (), payload, place.aliases, True)


def _read(record: bytes) -> Post | Page | None:
    mark = _decode(record)
    if mark.missing_tweet_id and mark.withheld:
        return _post(mark.missing_tweet_id, mark.withheld, record)
    return Page(others=1) if mark.withheld_record else None


MARK = Format(_read)
