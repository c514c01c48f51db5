"""API v1.1: compat, extended and stream tweets, search pages and control messages."""

from contextlib import suppress

from msgspec import Raw, Struct, ValidationError
from msgspec.json import Decoder

from stook_archive.formats import x
from stook_archive.formats.base import ABSENT, BadRecord, Content, Format, Page, distinct, embedded
from stook_archive.post import Post, User

NAME = "x-v1.1"
_CONTROL = {"delete", "disconnect", "limit", "scrub_geo", "warning"}
_CONTROL |= {"status_withheld", "user_withheld", "friends", "friends_str"}
_TIMELINE_HEAD, _SEARCH_HEAD, _TWEET_HEAD = b"[", b'{"statuses":[', b'{"created_at":'
PAGE_HEADS = _TIMELINE_HEAD + _TWEET_HEAD, _SEARCH_HEAD + _TWEET_HEAD


class Account(Struct, gc=False):
    id: x.Id = None
    id_str: x.Id = None
    screen_name: str | None = None


class Mentions(Struct, gc=False):
    user_mentions: list[Account] | None = None


class _LongMentions(Struct, gc=False):
    entities: Mentions | None = None


class _Tweet(Struct, gc=False):
    id_str: x.Id = None
    id: x.Id = None
    created_at: str | None = None
    text: Raw = ABSENT
    full_text: Raw = ABSENT
    in_reply_to_status_id: x.Id = None
    in_reply_to_status_id_str: x.Id = None
    in_reply_to_user_id: x.Id = None
    in_reply_to_user_id_str: x.Id = None
    in_reply_to_screen_name: str | None = None
    user: Account | None = None
    entities: Mentions | None = None
    extended_tweet: _LongMentions | None = None
    conversation_id_str: str | None = None
    slug: Raw = ABSENT  # of a list
    sender_id: Raw = ABSENT  # of a direct message


class _Link(Struct, gc=False):
    url: str | None = None
    expanded_url: str | None = None


class _Hashtag(Struct, gc=False):
    text: str | None = None


class _Medium(Struct, gc=False):
    media_url: str | None = None
    media_url_https: str | None = None


class Entities(Struct, gc=False):
    hashtags: list[_Hashtag] | None = None
    urls: list[_Link] | None = None
    media: list[_Medium] | None = None
    user_mentions: list[Account] | None = None


class Author(Account, gc=False):
    name: str | None = None
    followers_count: x.Count = None


class Profile(Author, gc=False):
    """Skimming passes over the pictures, so an odd one must not cost the post here either."""

    profile_image_url: object = None
    profile_image_url_https: object = None
    profile_background_image_url: object = None
    profile_banner_url: object = None


class Body(Struct, gc=False):
    """With the fields of `_Tweet` as well. They are found soonest in the API's own order."""

    created_at: str | None = None
    id: x.Id = None
    id_str: x.Id = None
    full_text: str | None = None
    text: str | None = None
    in_reply_to_status_id: x.Id = None
    in_reply_to_status_id_str: x.Id = None
    in_reply_to_user_id: x.Id = None
    in_reply_to_user_id_str: x.Id = None
    in_reply_to_screen_name: str | None = None
    user: Profile | None = None
    retweeted_status: Raw = ABSENT
    quoted_status_id: x.Id = None
    quoted_status_id_str: x.Id = None
    quoted_status: Raw = ABSENT
    extended_tweet: "Body | None" = None
    quote_count: x.Count = None
    reply_count: x.Count = None
    retweet_count: x.Count = None
    favorite_count: x.Count = None
    entities: Entities | None = None
    extended_entities: Entities | None = None
    lang: str | None = None
    conversation_id_str: str | None = None
    slug: Raw = ABSENT
    sender_id: Raw = ABSENT


class _Search(Struct, gc=False):
    statuses: list[Raw] | None = None


_decode_tweet = Decoder(_Tweet).decode
_decode_body = Decoder(Body).decode
_decode_account = Decoder(Account).decode
_decode_search = Decoder(_Search).decode
_decode_fields = Decoder(dict[str, Raw]).decode
_NO_ENTITIES, _NO_AUTHOR = Entities(), Author()


def read_tweet(record: bytes) -> Post | None:
    return post_of(_decode_tweet(record), record)


def post_of(tweet: _Tweet | Body, record: bytes) -> Post | None:
    author = tweet.user
    if author is None and not _is_bare_tweet(tweet):
        return None
    if not (post_id := tweet.id_str or tweet.id) or tweet.slug:
        return None
    post_id = x.exact_id(post_id)
    parent_id = parent_author = None
    if replied_to := tweet.in_reply_to_status_id_str or tweet.in_reply_to_status_id:
        parent_id = x.exact_id(replied_to, "in_reply_to_status_id")
        parent_author = x.user(
            tweet.in_reply_to_screen_name,
            tweet.in_reply_to_user_id_str or tweet.in_reply_to_user_id,
        )
    long = tweet.extended_tweet
    return Post(
        post_id,
        x.time_ms(post_id, tweet.created_at),
        x.user(author.screen_name, author.id_str or author.id) if author else x.NOBODY,
        parent_id,
        parent_author,
        tweet.conversation_id_str,
        mentioned((long and long.entities) or tweet.entities),
        record,
    )


def _is_bare_tweet(tweet: _Tweet | Body) -> bool:
    """Account archives and the web client leave the author out."""
    in_v1_terms = tweet.id_str or tweet.in_reply_to_status_id or tweet.in_reply_to_status_id_str
    return bool(tweet.full_text or (tweet.text and in_v1_terms and not tweet.sender_id))


def mentioned(entities: Mentions | Entities | None) -> tuple[User, ...]:
    if entities is None or not entities.user_mentions:
        return ()
    return tuple([x.user(one.screen_name, one.id_str or one.id) for one in entities.user_mentions])


def describe(post: Post, body: Body, format: str, context: object = None) -> Content:
    """A post's own content, from v1.1's fields, which other formats borrow."""
    long = body.extended_tweet or body
    entities = long.entities or body.entities or _NO_ENTITIES
    author = body.user or _NO_AUTHOR
    tags, links = entities.hashtags, entities.urls
    has_media = entities.media or body.extended_entities or long is not body
    quoted_id = body.quoted_status_id_str or body.quoted_status_id
    # By position, which is faster than setting each field.
    return Content(
        post,
        x.PLATFORM,
        format,
        x.post_url(post.id, author.screen_name),
        long.full_text or body.full_text or body.text or "",
        body.lang,
        distinct([tag.text for tag in tags]) if tags else (),
        x.outside_links([link.expanded_url or link.url for link in links]) if links else (),
        _media_urls(long, body) if has_media else (),
        _pictures(author) if type(author) is Profile else (),
        author.screen_name,
        author.name,
        number if type(number := author.followers_count) is int else x.count(number),
        number if type(number := body.favorite_count) is int else x.count(number),
        number if type(number := body.retweet_count) is int else x.count(number),
        None if body.reply_count is None else x.count(body.reply_count),
        None if body.quote_count is None else x.count(body.quote_count),
        str(quoted_id) if quoted_id and type(quoted_id) is not float else None,
        body.created_at,
        context,
    )


def _pictures(author: Profile) -> tuple[str, ...]:
    avatar = author.profile_image_url or author.profile_image_url_https
    pictures = avatar, author.profile_background_image_url, author.profile_banner_url
    return tuple([url for url in pictures if type(url) is str and url])


def _media_urls(long: Body, body: Body) -> tuple[str, ...]:
    holders = (long.extended_entities, long.entities, body.extended_entities, body.entities)
    media = [medium for holder in holders if holder for medium in holder.media or ()]
    return distinct([medium.media_url or medium.media_url_https for medium in media])


def _read_content(record: bytes, context: None = None) -> Content | None:
    try:
        body = _decode_body(record)
    except ValidationError:
        return None
    post = post_of(body, record)
    return None if post is None else _with_embedded(post, body)


def _content(post: Post, context: None = None) -> Content:
    return _with_embedded(post, _decode_body(post.payload))


def _with_embedded(post: Post, body: Body) -> Content:
    content = describe(post, body, NAME)
    if body.retweeted_status:
        if original := embedded(body.retweeted_status, TWEET):
            content.add_reposted(original)
        else:
            content.reposted_id = _id_in(body.retweeted_status)
    if body.quoted_status and (quoted := embedded(body.quoted_status, TWEET)):
        content.add_quoted(quoted)
    return content


def _id_in(stub: Raw) -> str | None:
    """A retweet is still one when little else can be read of its original."""
    with suppress(ValidationError, BadRecord):
        ids = _decode_account(stub)
        return x.exact_id(ids.id_str or ids.id)
    return None


def _read_search(record: bytes) -> Page | None:
    statuses = _decode_search(record).statuses
    return None if statuses is None else Page([bytes(status) for status in statuses])


def cut_page(line: bytes) -> tuple[int, list[bytes]]:
    """Where the tweets of a search page or a timeline seem to begin, and each of them.

    This is several times faster than parsing the page. It is a guess, which is right if every
    piece is JSON.
    """
    if line.startswith(_TIMELINE_HEAD + _TWEET_HEAD) and line.endswith(b"]"):
        start, end = len(_TIMELINE_HEAD), len(line) - 1
    elif line.startswith(_SEARCH_HEAD + _TWEET_HEAD):
        start, end = len(_SEARCH_HEAD), line.rfind(b'],"search_metadata":')
        if end < 0 or len(_decode_fields(b"{" + line[end + 2 :])) > 1:
            return 0, []
    else:
        return 0, []
    pieces = line.split(b"," + _TWEET_HEAD)
    if len(pieces[-1]) <= len(line) - end:
        return 0, []
    pieces[-1] = pieces[-1][: end - len(line)]
    return start, [pieces[0][start:], *map(_TWEET_HEAD.__add__, pieces[1:])]


def _read_other(record: bytes) -> Page | None:
    fields = _decode_fields(record).keys()
    is_control = len(fields) <= 2 and not _CONTROL.isdisjoint(fields)
    is_account = "screen_name" in fields and fields.isdisjoint(("text", "full_text"))
    is_other = not fields.isdisjoint(("slug", "sender_id", "next_cursor", "token_type"))
    return Page(others=1) if is_control or is_account or is_other else None


TWEET = Format(read_tweet, _content, _read_content)
SEARCH_PAGE = Format(_read_search)
OTHER = Format(_read_other)
