"""Mastodon: statuses, contexts and stream events.

A status's id is its `uri`. Its `id` and `in_reply_to_id` hold only on the server that answered, so
each becomes a URL on that server: the one an alias, and the other the parent's id.
"""

import re
from collections.abc import Sequence
from functools import lru_cache, partial
from html import unescape

from msgspec import Raw, Struct
from msgspec.json import Decoder

from stook_archive.formats import x
from stook_archive.formats.base import ABSENT, BadRecord, Content, Format, Page, distinct, embedded
from stook_archive.post import Post, User

PLATFORM = "mastodon"
_NO_SERVER = "mastodon:"  # begins a local id whose server nothing names
_NULL = len("null")
_STATUSES = "/api/v1/statuses/"

_SERVER = re.compile(r"https?://[^/?#\s]+")
_URI = re.compile(r"[A-Za-z][\w+.-]*:.")
_ATTRIBUTES = r'(?:[^<>"]++|"[^"]*+")*+'
_TAG = re.compile(rf"<{_ATTRIBUTES}>")
_LINE_END = re.compile(r"<br ?/?>|</li>")
_BLOCK_END = re.compile(r"</(?:p|blockquote|pre|h\d)>(?:</blockquote>)?\s*")
_RARE_ENTITY = re.compile(r"&(?!amp;)")
_ANCHOR = re.compile(rf"<a ({_ATTRIBUTES})>")
_HREF = re.compile(r'href="(https?://[^"]+)"')
_NOT_A_LINK = re.compile(r'class="[^"]*(?:mention|hashtag)|rel="[^"]*\btag\b')

_Id = str | int | float | None


class _Named(Struct, gc=False):
    id: _Id = None
    acct: str = ""
    url: str | None = None


class _Account(_Named, gc=False):
    display_name: str | None = None
    followers_count: x.Count = None
    avatar: str | None = None
    header: str | None = None


class _Tag(Struct, gc=False):
    name: str | None = None
    url: str | None = None


class _Status(Struct, gc=False):
    id: _Id = None
    uri: str | None = None
    created_at: str | None = None
    in_reply_to_id: _Id = None
    in_reply_to_account_id: _Id = None
    account: _Named | None = None
    mentions: list[_Named] | None = None
    tags: list[_Tag] | None = None


class _Medium(Struct, gc=False):
    url: str | None = None
    remote_url: str | None = None


class _Whole(_Status, gc=False):
    account: _Account | None = None
    url: str | None = None
    content: str | None = None
    spoiler_text: str | None = None
    language: str | None = None
    media_attachments: list[_Medium] | None = None
    favourites_count: x.Count = None
    reblogs_count: x.Count = None
    replies_count: x.Count = None
    quotes_count: x.Count = None
    reblog: Raw = ABSENT
    quote: Raw = ABSENT


class _Quote(Struct, gc=False):
    quoted_status: Raw = ABSENT


class _Envelope(Struct, gc=False):
    ancestors: list[Raw] | None = None
    descendants: list[Raw] | None = None
    event: str | None = None
    instance: str | None = None
    payload: Raw = ABSENT
    acct: Raw = ABSENT  # of an account
    configuration: Raw = ABSENT  # of a server
    domain: Raw = ABSENT


_decode_status = Decoder(_Status).decode
_decode_whole = Decoder(_Whole).decode
_decode_quote = Decoder(_Quote).decode
_decode_envelope = Decoder(_Envelope).decode
_decode_text = Decoder(str).decode


def plain_text(html: str) -> str:
    """What a reader sees, with each link's address in full."""
    text = html.removeprefix("<p>").removesuffix("</p>")
    if "<" in text:
        text = _TAG.sub("", _LINE_END.sub("\n", _BLOCK_END.sub("\n\n", text)))
    return (_unescaped(text) if "&" in text else text).strip()


def _unescaped(text: str) -> str:
    """Replacing the three commonest entities is much faster than parsing each."""
    text = text.replace("&#39;", "'").replace("&quot;", '"')
    return unescape(text) if _RARE_ENTITY.search(text) else text.replace("&amp;", "&")


def _read_status(record: bytes) -> Post | None:
    return _post(_decode_status(record), record)


def _post(status: _Status, record: bytes) -> Post | None:
    account, uri = status.account, status.uri
    if account is None or uri is None or not account.acct:
        return None
    if not (uri.startswith("https://") or _URI.match(uri)) or " " in uri or not uri.isprintable():
        raise BadRecord(f"`uri` is {uri[:40]!r}, not a URI")
    mentions = status.mentions or ()
    server = _server_named_by(status, account)
    start = server + _STATUSES if server else _NO_SERVER
    author = _user(account.acct, account.url)
    mentioned = tuple([_user(one.acct, one.url) for one in mentions]) if mentions else ()
    parent_id = parent_author = None
    if status.in_reply_to_id is not None:
        parent_id = start + _local_id(status.in_reply_to_id, "in_reply_to_id")
        for one in (account, *mentions):
            if one.id == status.in_reply_to_account_id and one.id is not None:
                parent_author = _user(one.acct, one.url)
    time_ms = round(x.parse_time(status.created_at or "").timestamp() * 1000)
    aliases = (start + _local_id(status.id, "id"),)
    return Post(uri, time_ms, author, parent_id, parent_author, None, mentioned, record, aliases)


def _local_id(value: _Id, field: str) -> str:
    return value if type(value) is str and value.isalnum() else x.exact_id(value, field)


def _server_named_by(status: _Status, account: _Named) -> str | None:
    """The server that answered leaves its domain off its own accounts, and links tags to itself."""
    if "@" not in account.acct:
        return _server_of(account.url)
    if status.tags:
        return _server_of(status.tags[0].url)
    for one in status.mentions or ():
        if "@" not in one.acct:
            return _server_of(one.url)
    return None


@lru_cache(maxsize=4096)
def _server_of(url: str | None) -> str | None:
    found = _SERVER.match(url or "")
    return found[0].lower() if found else None


@lru_cache(maxsize=4096)
def _user(acct: str, url: str | None) -> User:
    """A profile's URL stands for its id, as the one name that every server gives it."""
    return User(full_handle(acct, url).lower() or None, url)


def full_handle(acct: str, url: str | None) -> str:
    server = None if "@" in acct else _server_of(url)
    return f"{acct}@{server.partition('://')[2]}" if server else acct


def _read_content(record: bytes, context: None = None) -> Content | None:
    whole = _decode_whole(record)
    post = _post(whole, record)
    return None if post is None else _describe(post, whole)


def _content(post: Post, context: None = None) -> Content:
    return _describe(post, _decode_whole(post.payload))


def _describe(post: Post, status: _Whole) -> Content:
    account, html, media = status.account or _Account(), status.content, status.media_attachments
    text = plain_text(html) if html else ""
    if status.spoiler_text:
        text = f"{status.spoiler_text}\n\n{text}".strip()
    content = Content(post, PLATFORM, PLATFORM, status.url or post.id, text, status.language)
    if status.tags:
        content.hashtags = distinct([tag.name for tag in status.tags])
    if html and "<a " in html:
        content.urls = _links(html)
    if media:  # a server clears its copies of other servers' files after a time
        content.media_urls = distinct([one.remote_url or one.url for one in media])
    content.user_image_urls = _pictures(account.avatar, account.header)
    content.author_handle = full_handle(account.acct, account.url)
    content.author_name = account.display_name
    x.set_counts(
        content,
        account.followers_count,
        status.favourites_count,
        status.reblogs_count,
        status.replies_count,
        status.quotes_count,
    )
    if len(status.reblog) > _NULL and (original := _inner(status.reblog, post)):
        content.add_reposted(original)
        content.language = content.language or original.language
    if len(status.quote) > _NULL and memoryview(status.quote)[0] == ord("{"):
        # Other server software puts the status itself in `quote`.
        quote = _decode_quote(status.quote)
        if quoted := _inner(quote.quoted_status or status.quote, post):
            content.urls = tuple(u for u in content.urls if u not in (quoted.url, quoted.post.id))
            content.add_quoted(quoted)
    return content


@lru_cache(maxsize=4096)
def _pictures(*urls: str | None) -> tuple[str, ...]:
    """Without the stock picture that stands for none."""
    return distinct([url for url in urls if url and not url.endswith("/missing.png")])


def _inner(record: Raw, outer: Post) -> Content | None:
    content = embedded(record, STATUS)
    if content and (server := _known_server(outer)):
        _put_on(server, content.post)
    return content


def _links(html: str) -> tuple[str, ...]:
    links = []
    for anchor in _ANCHOR.findall(html):
        if not _NOT_A_LINK.search(anchor) and (href := _HREF.search(anchor)):
            links.append(_unescaped(href[1]) if "&" in href[1] else href[1])
    return distinct(links) if links else ()


def _known_server(post: Post) -> str:
    return post.aliases[0].rpartition(_STATUSES)[0]


def _put_on(server: str, post: Post) -> None:
    """Name the server of a status that does not name it itself."""
    if post.aliases and post.aliases[0].startswith(_NO_SERVER):
        start = server + _STATUSES
        post.aliases = (start + post.aliases[0].removeprefix(_NO_SERVER),)
        if post.parent_id and post.parent_id.startswith(_NO_SERVER):
            post.parent_id = start + post.parent_id.removeprefix(_NO_SERVER)


def _settle(posts: Sequence[Post], url: str | None) -> None:
    """Statuses that were saved together came from one server, unless they say otherwise."""
    if not (unplaced := [post for post in posts if post.aliases[0].startswith(_NO_SERVER)]):
        return
    servers = set(map(_known_server, posts)) - {""}
    if len(servers) > 1:
        _settle_by_pictures(posts, unplaced)
    elif server := next(iter(servers), None) or _server_of(url):
        for post in unplaced:
            _put_on(server, post)


def _settle_by_pictures(posts: Sequence[Post], unplaced: Sequence[Post]) -> None:
    """Each server shows avatars from its own host, or its own store of files."""
    servers: dict[str | None, set[str]] = {}
    for post in posts:
        if server := _known_server(post):
            servers.setdefault(_avatar_host(post), set()).add(server)
            servers.setdefault(server, set()).add(server)
    for post in unplaced:
        if len(found := servers.get(_avatar_host(post), ())) == 1:
            _put_on(next(iter(found)), post)


def _avatar_host(post: Post) -> str | None:
    try:
        return _server_of((_decode_whole(post.payload).account or _Account()).avatar)
    except ValueError:
        return None


def _read_envelope(record: bytes) -> Page | None:
    found = _decode_envelope(record)
    if found.ancestors is not None and found.descendants is not None:
        return Page([bytes(status) for status in found.ancestors + found.descendants])
    if found.event in ("update", "status.update") and (payload := bytes(found.payload)):
        if payload.startswith(b'"'):  # as WebSocket clients save it
            payload = _decode_text(payload).encode()
        server = _server_of(found.instance)
        return Page([payload], amend=partial(_put_on, server) if server else None)
    is_other = (
        (found.event and found.payload) or found.acct or (found.domain and found.configuration)
    )
    return Page(others=1) if is_other else None


STATUS = Format(_read_status, _content, _read_content, _settle)
ENVELOPE = Format(_read_envelope)
