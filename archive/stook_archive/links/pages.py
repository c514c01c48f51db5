"""What an HTML page says of itself, and its article."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from html import unescape
from typing import Any
from urllib.parse import urljoin

import msgspec

from stook_archive.extras import needs_extra
from stook_messages.errors import StookError

_MAX_REFRESH_SECONDS = 10  # a longer wait is a page that reloads or expires, not a redirect
# Each pattern stops at the next `<` or at the end, so that a hostile page takes linear time.
_HIDDEN = re.compile(r"<!--.*?(?:-->|\Z)|<(script|style)\b([^<>]*)>(.*?)(?:</\1|\Z)", re.I | re.S)
_INSIDE = r"""(?:[^<>"']++|"[^"]{0,4096}+"|'[^']{0,4096}+'|["'])*+"""
_ELEMENT = re.compile(rf"<(meta|link|base|a|img)\s({_INSIDE})>", re.I)
_ATTRIBUTE = re.compile(r"""([^\s=/]++)(?:\s*+=\s*+(?:"([^"]*+)"|'([^']*+)'|(\S++)))?""")
_TITLE = re.compile(r"<title\b[^<>]*>([^<]*)", re.I)
_BREAK = re.compile(r"</?(?:p|br|div|li|h\d|tr|td|blockquote)\b[^<>]*>", re.I)
_TAG = re.compile(r"</?[A-Za-z!][^<>]*>")
_REFRESH = re.compile(r"""\s*(\d{1,9})[\d.]*\s*[;,]\s*(?:url\s*=\s*)?['"]?([^'"]+)""", re.I)

_TITLES = ("og:title", "twitter:title", "ld:headline")
_SECTIONS = ("article:section", "article:top-level-section", "ld:articlesection", "parsely-section")
_KEYWORDS = ("news_keywords", "keywords", "parsely-tags", "ld:keywords")


class Article(msgspec.Struct, frozen=True, omit_defaults=True):
    title: str | None = None
    description: str | None = None
    published: str | None = None  # as the page spells it
    sections: tuple[str, ...] = ()
    topics: tuple[str, ...] = ()  # its tags and keywords
    text: str | None = None
    html: str | None = None
    links: tuple[str, ...] = ()
    images: tuple[str, ...] = ()


class Markup:
    """A page's metadata. Reading it needs no extra."""

    def __init__(self, html: str, url: str) -> None:
        self.canonical: str | None = None
        self.refresh: str | None = None
        self._base = url
        self._values: dict[str, list[str]] = {}
        self._visible = _HIDDEN.sub(self._note_linked_data, html)
        for tag, given in self._elements("meta", "link", "base"):
            self._note(tag, given)

    def article(self) -> Article:
        written = _TITLE.search(self._visible)
        titles = [*self._all(_TITLES), *([plain_text(written[1])] if written else [])]
        lists = (re.split("[;]" if ";" in text else ",", text) for text in self._all(_KEYWORDS))
        return Article(
            title=next(filter(None, titles), None),
            description=next(self._all(("og:description", "description")), None),
            published=next(self._all(("article:published_time", "ld:datepublished")), None),
            sections=_distinct(self._all(_SECTIONS)),
            topics=_distinct([*self._all(("article:tag",)), *(w for ws in lists for w in ws)]),
        )

    def addresses(self, tag: str, attribute: str) -> tuple[str, ...]:
        found = (self._absolute(given.get(attribute)) for _, given in self._elements(tag))
        return tuple(dict.fromkeys(filter(None, found)))

    def _elements(self, *tags: str) -> Iterator[tuple[str, dict[str, str]]]:
        for tag, inside in _ELEMENT.findall(self._visible):
            if tag.lower() in tags:
                pairs = _ATTRIBUTE.findall(inside)
                yield tag.lower(), {name.lower(): _unescape("".join(v)) for name, *v in pairs}

    def _note(self, tag: str, given: dict[str, str]) -> None:
        content = given.get("content", "")
        if tag == "base":
            self._base = self._absolute(given.get("href")) or self._base
        elif tag == "link":
            if "canonical" in given.get("rel", "").lower().split():
                self.canonical = self.canonical or self._absolute(given.get("href"))
        elif given.get("http-equiv", "").lower() == "refresh":
            if (found := _REFRESH.match(content)) and int(found[1]) <= _MAX_REFRESH_SECONDS:
                self.refresh = self.refresh or self._absolute(found[2])
        else:
            for name in {given.get("property", "").lower(), given.get("name", "").lower()}:
                self._values.setdefault(name, []).append(content)

    def _note_linked_data(self, hidden: re.Match[str]) -> str:
        if "ld+json" in (hidden[2] or ""):
            with suppress(ValueError, RecursionError):
                for thing in _things(json.loads(hidden[3], strict=False)):
                    for name, value in thing.items():
                        texts = (each for each in _listed(value) if isinstance(each, str))
                        sound = (each.encode(errors="replace").decode() for each in texts)
                        self._values.setdefault(f"ld:{name.lower()}", []).extend(sound)
        return ""

    def _all(self, names: Iterable[str]) -> Iterator[str]:
        values = (value for name in names for value in self._values.get(name, ()))
        return filter(None, (" ".join(value.split()) for value in values))

    def _absolute(self, address: str | None) -> str | None:
        with suppress(ValueError):
            url = urljoin(self._base, address.strip()) if address else ""
            return url if url.lower().startswith(("http://", "https://")) else None
        return None


def decode_page(body: bytes, content_type: str | None = None) -> str:
    from w3lib.encoding import html_to_unicode

    return html_to_unicode(content_type, body)[1]


def plain_text(html: str) -> str:
    return " ".join(unescape(_TAG.sub("", _BREAK.sub(" ", _HIDDEN.sub("", html)))).split())


def with_text(article: Article, html: str, url: str) -> Article:
    body = text_extractor()(
        html,
        url=url,
        output_format="html",
        include_links=True,
        include_images=True,
        include_comments=False,
    )
    if not body:
        return article
    body = body.replace("<graphic ", "<img ").replace("</graphic>", "")
    markup = Markup(body, url)
    paragraphs = map(plain_text, _BREAK.split(body))
    return msgspec.structs.replace(
        article,
        text="\n\n".join(filter(None, paragraphs)),
        html=body,
        links=markup.addresses("a", "href"),
        images=markup.addresses("img", "src"),
    )


def text_extractor() -> Any:
    try:
        from trafilatura import extract
    except ImportError:
        raise StookError(needs_extra("an article's text", "links")) from None
    return extract


def _unescape(value: str) -> str:
    """In an attribute, `&copy=1` is a query parameter and not a sign."""
    return re.sub(r"&#?\w+;", lambda entity: unescape(entity[0]), value)


def _things(data: Any) -> Iterator[dict[str, Any]]:
    for each in _listed(data):
        if isinstance(each, dict):
            yield from _things(each.get("@graph"))
            if re.search("Article|Posting|Report", str(each.get("@type"))):
                yield each


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _distinct(words: Iterable[str]) -> tuple[str, ...]:
    first: dict[str, str] = {}
    for word in filter(None, map(str.strip, words)):
        first.setdefault(word.casefold(), word)
    return tuple(word for name, word in first.items() if name not in ("null", "undefined"))
