"""API v2: responses and stream lines, whose posts draw on what is included beside them."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property

from msgspec import Raw, Struct, ValidationError, field
from msgspec.json import Decoder, encode

from stook_archive.formats import x, x_v2
from stook_archive.formats.base import ABSENT, Content, Format, Page, embedded, with_field


class _Included(Struct, gc=False):
    users: list[Raw] | None = None
    tweets: list[Raw] | None = None
    posts: list[Raw] | None = None
    media: list[Raw] | None = None
    polls: list[Raw] | None = None
    places: list[Raw] | None = None


class Response(Struct, gc=False):
    data: Raw = ABSENT
    includes: _Included | None = None
    meta: Raw = ABSENT
    errors: Raw = ABSENT
    matching_rules: Raw = ABSENT
    twarc: Raw = field(name="__twarc", default=ABSENT)
    detail: Raw = ABSENT  # of an error
    id: Raw = ABSENT  # of something that is no response
    source_platform: Raw = ABSENT


class _Keys(Struct, gc=False):
    id: x.Id = None
    media_key: str | None = None
    text: Raw = ABSENT
    username: Raw = ABSENT
    author_id: x.Id = None
    author: Raw = ABSENT
    in_reply_to_user_id: x.Id = None
    in_reply_to_user: Raw = ABSENT
    missing_tweet_id: Raw = ABSENT  # of a withheld post


class _RawMentions(Struct, gc=False):
    mentions: list[Raw] = []


class _RawMentioning(Struct, gc=False):
    entities: _RawMentions


_decode_response = Decoder(Response).decode
_decode_keys = Decoder(_Keys).decode
_decode_account = Decoder(x_v2.Account).decode
_decode_mentioning = Decoder(_RawMentioning).decode
_decode_entities_of = Decoder(x_v2.Mentioning).decode
_decode_list = Decoder(list[Raw]).decode


class Includes:
    """What a response says beside its posts: undecoded objects by id, indexed on first use."""

    def __init__(self, response: Response) -> None:
        self.response = response
        self._included = response.includes or _Included()
        self._contents: dict[str, Content | None] = {}

    @cached_property
    def users(self) -> dict[str, Raw]:
        return _by_id(self._included.users)

    @cached_property
    def posts(self) -> dict[str, Raw]:
        return _by_id(self._included.tweets or self._included.posts)

    @cached_property
    def media(self) -> dict[str, Raw]:
        return _by_id(self._included.media)

    @cached_property
    def polls(self) -> dict[str, Raw]:
        return _by_id(self._included.polls)

    @cached_property
    def places(self) -> dict[str, Raw]:
        return _by_id(self._included.places)

    @cached_property
    def _ids_by_name(self) -> dict[str, str]:
        names = ((bytes(_decode_keys(raw).username), key) for key, raw in self.users.items())
        return {name.decode().strip('"').lower(): key for name, key in names if name}

    def _with_mention_ids(self, record: bytes) -> bytes:
        """Until mid-2021 a mention had only a name, and its id was left to `includes`."""
        parts: list[bytes] = []
        done = 0
        with suppress(ValidationError):
            for raw in map(bytes, _decode_mentioning(record).entities.mentions):
                named = _decode_account(raw)
                if not named.id and (key := self._ids_by_name.get((named.username or "").lower())):
                    start = record.index(raw, done)
                    parts += record[done:start], with_field(raw, b"id", encode(key))
                    done = start + len(raw)
        return b"".join([*parts, record[done:]])

    def with_users(self, record: bytes, keys: _Keys) -> bytes:
        """A post that stands alone: its users follow its own fields, under twarc's names."""
        if b'"mentions"' in record and self._included.users and _lacks_mention_ids(record):
            record = self._with_mention_ids(record)
        if not keys.author and (author := self.users.get(str(keys.author_id))):
            record = with_field(record, b"author", author)
        if not keys.in_reply_to_user and (other := self.users.get(str(keys.in_reply_to_user_id))):
            record = with_field(record, b"in_reply_to_user", other)
        return record

    def content(self, post_id: str) -> Content | None:
        if post_id not in self._contents and (raw := self.posts.get(post_id)):
            self._contents[post_id] = None  # ends a cycle of references
            record = self.with_users(bytes(raw), _decode_keys(raw))
            if content := embedded(record, x_v2.POST, self):
                content.context = None  # a cycle through a Content would never be collected
                self._contents[post_id] = content
        return self._contents.get(post_id)


def _lacks_mention_ids(record: bytes) -> bool:
    try:
        entities = _decode_entities_of(record).entities
    except ValidationError:
        return False
    return bool(entities and entities.mentions and not entities.mentions[0].id)


def _by_id(objects: Sequence[Raw] | None) -> dict[str, Raw]:
    found = {}
    for raw in objects or ():
        try:
            keys = _decode_keys(raw)
        except ValidationError:  # a damaged entry costs only its own context
            continue
        if key := keys.media_key or keys.id:
            found[str(key)] = raw
    return found


def _read_response(record: bytes) -> Page | None:
    response = _decode_response(record)
    if response.id or response.source_platform:
        return None
    marked = response.meta or response.errors or response.detail
    data = bytes(memoryview(response.data)[:1])
    if data != b"[" and data != b"{":
        return Page(others=1) if marked else None
    items = _decode_list(response.data) if data == b"[" else [response.data]
    includes = Includes(response)
    records = []
    for item in items:
        try:
            keys = _decode_keys(item)
        except ValidationError:
            records.append(bytes(item))  # to be rejected by itself, not with its page
            continue
        is_post = keys.text or keys.author_id or keys.missing_tweet_id
        if is_post or not (keys.username or marked or response.twarc):
            records.append(includes.with_users(bytes(item), keys))
    return Page(records, len(items) - len(records), includes)


RESPONSE = Format(_read_response)
