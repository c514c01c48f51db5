"""Facebook: a Page's posts as the Graph API gives them, today and before version 3.3."""

import re
from urllib.parse import parse_qs, urlsplit

from msgspec import Raw, Struct, field
from msgspec.json import Decoder

from stook_archive.formats import x
from stook_archive.formats.base import ABSENT, Content, Format, Page, distinct
from stook_archive.post import Post, User

PLATFORM = "facebook"

_ID = re.compile(r"[0-9]+_[0-9]+")
_WRITTEN_URL = re.compile(r"https?://[^\s<>\"]+")
_OWN = re.compile(r"https?://(?:[\w-]+\.)*(?:facebook\.com|fbcdn\.net)(?:/|$)", re.I)
_SHIM = re.compile(r"https?://lm?\.facebook\.com/", re.I)
_HASHTAG = re.compile(r"(?<![\w/&])#(\w*[^\W\d]\w*)")


class _Author(Struct, gc=False):
    id: str | None = None
    name: str | None = None
    username: str | None = None


class _Post(Struct, gc=False):
    id: str
    created_time: str
    author: _Author | None = field(default=None, name="from")


class _Attachment(Struct, gc=False):
    url: str | None = None
    unshimmed_url: str | None = None
    subattachments: "_Attachments | None" = None


class _Attachments(Struct, gc=False):
    data: list[_Attachment] = []


class _Count(Struct, gc=False):
    count: int | None = None
    total_count: int | None = None
    summary: "_Count | None" = None


class _Whole(_Post, gc=False):
    message: str | None = None
    story: str | None = None
    permalink_url: str | None = None
    full_picture: str | None = None
    link: str | None = None
    source: str | None = None
    attachments: _Attachments | None = None
    shares: _Count | None = None
    reactions: _Count | None = None
    comments: _Count | None = None


class _Listing(Struct, gc=False):
    data: list[Raw]
    meta: Raw = ABSENT  # these three are X's
    errors: Raw = ABSENT
    includes: Raw = ABSENT


_decode_post = Decoder(_Post).decode
_decode_whole = Decoder(_Whole).decode
_decode_listing = Decoder(_Listing).decode


def _read_post(record: bytes) -> Post | None:
    post = _decode_post(record)
    if not _ID.fullmatch(post.id):
        return None
    author = post.author or _Author(post.id.partition("_")[0])
    user = User(author.username and author.username.lower(), author.id)
    time_ms = round(x.parse_time(post.created_time).timestamp() * 1000)
    return Post(post.id, time_ms, user, None, None, None, (), record)


def _content(post: Post, context: object = None) -> Content:
    whole = _decode_whole(post.payload)
    author, text = whole.author or _Author(), whole.message or whole.story or ""
    written = [_without_punctuation(url) for url in _WRITTEN_URL.findall(text)]
    urls = map(
        _unshimmed, filter(None, [whole.link or whole.source, *_attached(whole.attachments)])
    )
    return Content(
        post=post,
        platform=PLATFORM,
        format=PLATFORM,
        url=whole.permalink_url or f"https://www.facebook.com/{post.id.replace('_', '/posts/')}",
        text=text,
        hashtags=distinct(_HASHTAG.findall(_WRITTEN_URL.sub("", text))),
        urls=distinct([url for url in (*urls, *written) if not _OWN.match(url)]),
        media_urls=distinct([whole.full_picture]),
        author_handle=author.username,
        author_name=author.name,
        like_count=_total(whole.reactions),
        repost_count=_total(whole.shares),
        reply_count=_total(whole.comments),
    )


def _attached(attachments: _Attachments | None) -> list[str | None]:
    return [
        url
        for one in (attachments.data if attachments else ())
        for url in (one.unshimmed_url or one.url, *_attached(one.subattachments))
    ]


def _unshimmed(url: str) -> str:
    return parse_qs(urlsplit(url).query).get("u", [url])[0] if _SHIM.match(url) else url


def _without_punctuation(url: str) -> str:
    url = url.rstrip(".,;:!?'’”…")
    return url[:-1].rstrip(".") if url.endswith(")") and "(" not in url else url


def _total(counted: _Count | None) -> int | None:
    if counted is None:
        return None
    return counted.summary.total_count if counted.summary else counted.count


def _read_listing(record: bytes) -> Page | None:
    listing = _decode_listing(record)
    if listing.meta or listing.errors or listing.includes:
        return None
    posts = [bytes(post) for post in listing.data]
    return Page(posts) if not posts or _ID.fullmatch(_decode_post(posts[0]).id) else None


POST = Format(_read_post, _content)
LISTING = Format(_read_listing)
