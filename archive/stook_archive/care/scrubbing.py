"""Taking what is withheld out of a record, in whatever format it has.

The reader does this on the fly, and a purge or a deposit writes the result down. So all three show
the same. Every byte that is not taken out stays as it was.
"""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from copy import copy

import msgspec
from msgspec import Raw
from msgspec.structs import replace

from stook_archive.care.needles import needle, needles_of
from stook_archive.formats.base import BadRecord, Content, Source, with_field
from stook_archive.formats.table import FORMATS
from stook_archive.formats.withheld import REMOVED, tombstone
from stook_archive.post import Post, User
from stook_archive.reading.chunks import Chunk
from stook_archive.reading.records import (
    Recogniser,
    hide_lone_surrogates,
    is_json,
    is_utf8,
    parse_post,
    restore_lone_surrogates,
)
from stook_archive.reading.walking import Walk
from stook_archive.withheld import Withheld

Fields = dict[str, Raw]

_POINTER = {"type", "$type", "id", "id_str", "rest_id", "uri"}  # what a quote keeps of a post
_MENTION = _POINTER | {"screen_name", "username", "acct", "did", "indices", "start", "end"}
_HANDLES = ("screen_name", "username", "handle", "preferredUsername")
_WORDS = ("text", "full_text", "content", "body", "record", "value")
_ATTACHED = {"media": "media_key", "polls": "id", "places": "id"}

_decode_fields = msgspec.json.Decoder(Fields).decode
_decode_items = msgspec.json.Decoder(list[Raw]).decode


class Scrubber:
    """For the records of one text. `url` is where that came from."""

    def __init__(self, withheld: Withheld, url: str | None = None) -> None:
        self.pictures: set[str] = set()  # URLs that only withheld posts had
        self._withheld = withheld
        self._needles = needles_of(withheld)
        self._url = url
        self._records, self._parts = Recogniser(), Recogniser()
        self._hits: list[int] = []
        self._posts: dict[str, Post] = {}  # these three are of the record at hand
        self._gone: set[str] = set()
        self._more_needles: set[bytes] = set()

    def look_through(self, text: bytes) -> bool:
        """Whether anything in the text may be withheld."""
        self._hits = self._needles.positions(text)
        return bool(self._hits)

    def suspects(self, start: int, end: int) -> bool:
        """The same for a stretch of that text."""
        return bisect_left(self._hits, start) < bisect_left(self._hits, end)

    def record(self, record: bytes) -> bytes:
        """The same object if nothing is taken out. Raises BadRecord if it is not JSON."""
        hidden = hide_lone_surrogates(record)
        self._judge(hidden)
        scrubbed = self._value(hidden, inside_post=False)
        return record if scrubbed == hidden else restore_lone_surrogates(scrubbed)

    def _judge(self, record: bytes) -> None:
        """Find the posts to withhold. Only a whole page tells who wrote or reposted what."""
        contents = self._contents(record)
        self._posts = {p.id: p for c in contents for p in (*c.embedded, c.post)}
        placed = [copy(post) for post in self._posts.values()]
        for settle in filter(None, (format.settle for format in FORMATS)):
            settle([post for post in placed if post.aliases], self._url)
        self._gone = {post.id for post in placed if self._withheld.has_post(post)}
        self._gone |= {content.post.id for content in contents if self._reposts_withheld(content)}
        self._more_needles = {needle(key) for key in self._gone - self._withheld.posts}

    def _contents(self, record: bytes) -> list[Content]:
        found = self._records.find(record, contents=True)
        return [item[1] for item in found if isinstance(item, tuple) and item[1]]

    def _reposts_withheld(self, content: Content) -> bool:
        return content.reposted_id in self._gone or self._withheld.has_original(
            content.reposted_id, content.reposted_author, content.text
        )

    def note_pictures(self, before: bytes, after: bytes) -> None:
        def shown(record: bytes) -> Iterator[str]:
            for content in self._contents(record):
                yield from content.media_urls
                if self._withheld.has_account(content.post.author):
                    yield from content.user_image_urls

        self.pictures |= set(shown(before)) - set(shown(after))

    def _value(self, value: bytes, inside_post: bool) -> bytes:
        if value[0] not in b"{[" or not self._may_name(value):
            return value
        if value[0] == ord("["):
            items = map(bytes, _decode_items(value))
            return _spliced(value, ((item, self._value(item, inside_post)) for item in items))
        fields, post = _decode_fields(value), self._post(value)
        if post and (post.withheld or not self._hides(post)):
            return value if post.withheld else self._kept_post(value, fields)
        if post or self._is_damaged_post(fields):
            if inside_post:
                return _only(fields, _POINTER)
            return tombstone(self._posts.get(post.id, post)).payload if post else REMOVED
        if self._is_withheld_account(fields):
            kept = _MENTION | {"url"} if "acct" in fields else _MENTION
            if not inside_post:
                return REMOVED
            return value if fields.keys() <= kept else _only(fields, kept)
        scrubbed = self._inside(value, fields, inside_post)
        if scrubbed != value and "includes" in fields:
            return _without_orphans(value, scrubbed)
        return scrubbed

    def _kept_post(self, value: bytes, fields: Fields) -> bytes:
        """The reader adds this field from a v2 page, and does not once the account is gone."""
        other = bytes(fields.get("in_reply_to_user", b""))
        if other[:1] == b"{" and self._is_withheld_account(_decode_fields(other)):
            value = value.replace(b',"in_reply_to_user":' + other, b"")
            fields = _decode_fields(value)
        return self._inside(value, fields, inside_post=True)

    def _inside(self, value: bytes, fields: Fields, inside_post: bool) -> bytes:
        def scrubbed(name: str, inner: bytes) -> bytes:
            if name == "payload" and inner.startswith(b'"{'):  # a Mastodon WebSocket's status
                text = msgspec.json.decode(inner).encode()
                if is_json(text) and (new := self._value(text, inside_post)) != text:
                    return msgspec.json.encode(new.decode())
            return self._value(inner, inside_post)

        values = ((name, bytes(raw)) for name, raw in fields.items())
        return _spliced(value, ((inner, scrubbed(name, inner)) for name, inner in values))

    def _may_name(self, value: bytes) -> bool:
        if self._more_needles:
            text = value.lower()
            if any(one in text for one in self._more_needles):
                return True
        return bool(self._needles.positions(value))

    def _post(self, value: bytes) -> Post | None:
        try:
            found = self._parts.read(value)[1]
        except BadRecord:
            return None
        return found if isinstance(found, Post) else None

    def _hides(self, post: Post) -> bool:
        return post.id in self._gone if post.id in self._posts else self._withheld.has_post(post)

    def _is_damaged_post(self, fields: Fields) -> bool:
        ids = _texts(fields, ("id_str", "id", "uri"))
        return not fields.keys().isdisjoint(_WORDS) and any(map(self._withheld.has_id, ids))

    def _is_withheld_account(self, fields: Fields) -> bool:
        if "acct" in fields:  # its `id` holds on one server only
            ids = _texts(fields, ("url",))
            host = "".join(ids).partition("://")[2].partition("/")[0]
            handles = [a if "@" in a else f"{a}@{host}" for a in _texts(fields, ("acct",))]
        elif (handles := _texts(fields, _HANDLES)) or "rest_id" in fields:
            ids = _texts(fields, ("id_str", "id", "rest_id", "did"))
        else:
            return False
        users = [*(User(None, key) for key in ids), *(User(name, None) for name in handles)]
        return any(map(self._withheld.has_account, users))


def _texts(fields: Fields, names: Iterable[str]) -> list[str]:
    values = (bytes(fields[name]) for name in names if name in fields)
    return [str(msgspec.json.decode(v)) for v in values if v[:1] == b'"' or v[:20].isdigit()]


def _only(fields: Fields, names: set[str]) -> bytes:
    return msgspec.json.encode({name: raw for name, raw in fields.items() if name in names})


def _spliced(whole: bytes, changes: Iterable[tuple[bytes, bytes]]) -> bytes:
    """Replace parts, which come in order."""
    parts, position = list[bytes](), 0
    for old, new in changes:
        if new != old:
            if (start := whole.find(old, position)) < 0:  # a repeated key has upset the order
                whole, parts, position = b"".join([*parts, whole[position:]]), [], 0
                start = whole.index(old)
            parts += (whole[position:start], new)
            position = start + len(old)
    return b"".join([*parts, whole[position:]])


def _without_orphans(before: bytes, page: bytes) -> bytes:
    """X's v2 lists media, polls and places beside the posts that name them."""
    try:
        includes = _decode_fields(_decode_fields(page)["includes"])
        for name in _ATTACHED.keys() & includes.keys():
            listed = bytes(includes[name])
            for item in _decode_items(listed):
                key = bytes(_decode_fields(item).get(_ATTACHED[name], b'""'))
                if page.count(key) == listed.count(key) < before.count(key):
                    page = page.replace(bytes(item), REMOVED)
    except msgspec.ValidationError:
        pass  # not such a page
    return page


class _Rewriting(Walk):
    def __init__(self, chunk: Chunk, scrubber: Scrubber) -> None:
        super().__init__(chunk)
        self.text = self._data
        self._scrubber = scrubber
        self._parts: list[bytes] = []
        self._position = 0
        self._is_owned = bool(chunk.owner and scrubber.look_through(chunk.owner))
        if scrubber.look_through(self.text) or self._is_owned:
            self.walk()
            self._pass_to(len(self.text))
            self.text = b"".join(self._parts)

    def take(self, record: bytes, offset: int) -> bool:
        if not is_json(record):
            return False
        if self._is_owned or self._scrubber.suspects(offset, offset + len(record)):
            whole = with_field(record, b"user", self.chunk.owner) if self.chunk.owner else record
            try:
                scrubbed = self._scrubber.record(whole) if is_utf8(whole) else REMOVED
            except (BadRecord, RecursionError):
                scrubbed = REMOVED
            if scrubbed not in (whole, REMOVED):
                self._scrubber.note_pictures(whole, scrubbed)
            new = record if scrubbed is whole else scrubbed
        else:
            new = record
        self._pass_to(offset)
        self._parts.append(new)
        self._position = offset + len(record)
        return True

    def _pass_to(self, end: int) -> None:
        """What lies between records and names something withheld is a broken copy of it."""
        is_broken = self._scrubber.suspects(self._position, end)
        self._parts.append(b"\n%b\n" % REMOVED if is_broken else self.text[self._position : end])


def scrubbed_text(chunk: Chunk, scrubber: Scrubber) -> bytes:
    """A chunk's text without what is withheld."""
    return _Rewriting(chunk, scrubber).text


def scrubbed_bytes(text: bytes, withheld: Withheld) -> bytes:
    """The same for any JSON text, such as a saved page."""
    return scrubbed_text(Chunk(Source(""), text), Scrubber(withheld)) if withheld else text


def as_withheld(post: Post, withheld: Withheld) -> Post:
    """A post that was read earlier, as the reader would give it now: itself, if nothing changes."""
    if post.withheld:
        return post
    if withheld.has_post(post):
        return tombstone(post)
    if not needles_of(withheld).positions(post.payload):
        return post
    payload = Scrubber(withheld, next(iter(post.aliases), None)).record(post.payload)
    if payload.startswith(b'{"missing_tweet_id"'):
        return tombstone(post)
    if payload is post.payload:
        return post
    now = parse_post(payload)
    return replace(post, payload=payload, parent_author=now.parent_author, mentions=now.mentions)
