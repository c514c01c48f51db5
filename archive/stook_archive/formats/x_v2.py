"""API v2: responses, stream lines and twarc's flattened posts, in both vocabularies."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property

from msgspec import Raw, Struct, ValidationError, field
from msgspec.json import Decoder, encode

from stook_archive.formats import x
from stook_archive.formats.base import (
    ABSENT,
    Content,
    Format,
    Page,
    distinct,
    embedded,
    with_field,
)
from stook_archive.post import Post, User

NAME = "x-v2"


class _Account(Struct, gc=False):
    id: x.Id = None
    username: str | None = None


class _Mentions(Struct, gc=False):
    mentions: list[_Account] | None = None


class _NoteMentions(Struct, gc=False):
    entities: _Mentions | None = None


class _Reference(Struct, gc=False):
    type: str | None = None
    id: x.Id = None
    text: Raw = ABSENT  # only when flattened


class _Post(Struct, gc=False):
    id: x.Id = None
    text: Raw = ABSENT
    created_at: str | None = None
    author_id: x.Id = None
    author: _Account | None = None
    conversation_id: x.Id = None
    in_reply_to_user_id: x.Id = None
    in_reply_to_user: _Account | None = None
    referenced_tweets: list[_Reference] | None = None
    referenced_posts: list[_Reference] | None = None
    entities: _Mentions | None = None
    note_tweet: _NoteMentions | None = None
    note_post: _NoteMentions | None = None
    # Any of these makes it v1.1.
    id_str: Raw = ABSENT
    user: Raw = ABSENT
    full_text: Raw = ABSENT
    sender_id: Raw = ABSENT
    in_reply_to_status_id: x.Id = None
    in_reply_to_status_id_str: x.Id = None


class _Link(Struct, gc=False):
    url: str | None = None
    expanded_url: str | None = None


class _Hashtag(Struct, gc=False):
    tag: str | None = None


class _Entities(Struct, gc=False):
    hashtags: list[_Hashtag] | None = None
    urls: list[_Link] | None = None


class _Note(Struct, gc=False):
    text: str | None = None
    entities: _Entities | None = None


class _Metrics(Struct, gc=False):
    like_count: x.Count = None
    retweet_count: x.Count = None
    repost_count: x.Count = None
    reply_count: x.Count = None
    quote_count: x.Count = None
    followers_count: x.Count = None


class _Profile(Struct, gc=False):
    username: str | None = None
    name: str | None = None
    profile_image_url: str | None = None
    profile_banner_url: str | None = None
    public_metrics: _Metrics | None = None


class _Medium(Struct, gc=False):
    url: str | None = None
    preview_image_url: str | None = None


class _Attachments(Struct, gc=False):
    media_keys: list[str] | None = None
    media: list[_Medium] | None = None


class _Body(Struct, gc=False):
    text: str | None = None
    lang: str | None = None
    entities: _Entities | None = None
    note_tweet: _Note | None = None
    note_post: _Note | None = None
    attachments: _Attachments | None = None
    public_metrics: _Metrics | None = None
    author: _Profile | None = None
    referenced_tweets: list[Raw] | None = None
    referenced_posts: list[Raw] | None = None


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


class _Mentioning(Struct, gc=False):
    entities: _RawMentions


_decode_post = Decoder(_Post).decode
_decode_body = Decoder(_Body).decode
_decode_reference = Decoder(_Reference).decode
_decode_medium = Decoder(_Medium).decode
_decode_response = Decoder(Response).decode
_decode_keys = Decoder(_Keys).decode
_decode_account = Decoder(_Account).decode
_decode_mentioning = Decoder(_Mentioning).decode
_decode_entities_of = Decoder(_NoteMentions).decode
_decode_list = Decoder(list[Raw]).decode
_NO_NOTE, _NO_PROFILE, _NO_METRICS = _Note(), _Profile(), _Metrics()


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
            if content := embedded(record, POST, self):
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


def _read_post(record: bytes) -> Post | None:
    post = _decode_post(record)
    if not (post.id and (post.text or post.author_id)) or _is_v1(post):
        return None
    post_id = x.exact_id(post.id)
    author = _user(post.author, post.author_id)
    note = post.note_tweet or post.note_post
    entities = (note and note.entities) or post.entities
    named = (entities and entities.mentions) or ()
    mentions = tuple([x.user(one.username, one.id) for one in named])
    parent_id = parent_author = None
    for reference in post.referenced_tweets or post.referenced_posts or ():
        if reference.type == "replied_to":
            parent_id = x.exact_id(reference.id, "referenced_tweets.id")
            parent_author = _user(post.in_reply_to_user, post.in_reply_to_user_id)
    if parent_author and parent_author.user_id and not parent_author.screen_name:
        same = (user for user in (author, *mentions) if user.user_id == parent_author.user_id)
        parent_author = next(same, parent_author)
    conversation = post.conversation_id
    return Post(
        post_id,
        x.time_ms(post_id, post.created_at),
        author,
        parent_id,
        parent_author,
        x.exact_id(conversation, "conversation_id") if conversation else None,
        mentions,
        record,
    )


def _is_v1(post: _Post) -> bool:
    replies = post.in_reply_to_status_id or post.in_reply_to_status_id_str
    return bool(post.id_str or post.user or post.full_text or post.sender_id or replies)


def _user(account: _Account | None, user_id: x.Id) -> User:
    return x.user(account.username, user_id or account.id) if account else x.user(None, user_id)


def _content(post: Post, includes: Includes | None) -> Content:
    body = _decode_body(post.payload)
    note = body.note_tweet or body.note_post or _NO_NOTE
    author, counts = body.author or _NO_PROFILE, body.public_metrics or _NO_METRICS
    url, text = x.post_url(post.id, author.username), note.text or body.text or ""
    content = Content(post, x.PLATFORM, NAME, url, text, body.lang)
    if entities := note.entities or body.entities:
        if tags := entities.hashtags:
            content.hashtags = distinct([tag.tag for tag in tags])
        if links := entities.urls:
            content.urls = x.outside_links([link.expanded_url or link.url for link in links])
    if body.attachments:
        content.media_urls = _media_urls(body.attachments, includes)
    pictures = author.profile_image_url, author.profile_banner_url
    content.user_image_urls = (*filter(None, pictures),)
    content.author_handle, content.author_name = author.username, author.name
    content.context = includes
    x.set_counts(
        content,
        (author.public_metrics or _NO_METRICS).followers_count,
        counts.like_count,
        counts.repost_count if counts.retweet_count is None else counts.retweet_count,
        counts.reply_count,
        counts.quote_count,
    )
    for raw in body.referenced_tweets or body.referenced_posts or ():
        _add_reference(content, raw, includes)
    return content


def _media_urls(attachments: _Attachments, includes: Includes | None) -> tuple[str, ...]:
    media = attachments.media or []
    if includes and not media:
        found = filter(None, map(includes.media.get, attachments.media_keys or ()))
        media = [_decode_medium(raw) for raw in found]
    return distinct([medium.url or medium.preview_image_url for medium in media])


def _add_reference(content: Content, raw: Raw, includes: Includes | None) -> None:
    reference = _decode_reference(raw)
    post_id = str(reference.id)
    if reference.text:
        other = embedded(raw, POST, includes)
    else:
        other = includes.content(post_id) if includes else None
    if reference.type == "retweeted":
        content.reposted_id = post_id
        if other:
            content.add_reposted(other)
    elif reference.type == "quoted":
        content.quoted_id = post_id
        if other:
            content.add_quoted(other)
    elif other:
        content.embedded += (other.post, *other.embedded)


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


POST = Format(_read_post, _content)
RESPONSE = Format(_read_response)
