"""The WordPress REST API: the URL that asks for an article, and what its answer says."""

from urllib.parse import parse_qs, unquote, urlencode, urlsplit

import msgspec

from stook_analysis.fans.facts import Page
from stook_archive.links.pages import plain_text

TEXT_LENGTH = 3000  # of an article, which is enough to tell what it is about
_NO_CATEGORY = ("category", "uncategorized")


class _Rendered(msgspec.Struct):
    rendered: str = ""


class _Term(msgspec.Struct):
    taxonomy: str = ""
    name: str = ""
    slug: str = ""


class _Embedded(msgspec.Struct):
    # A taxonomy that may not be read leaves an error in place of its list.
    terms: list[list[_Term] | _Term] = msgspec.field(name="wp:term", default_factory=list)


class _Post(msgspec.Struct):
    id: int
    slug: str
    link: str = ""
    date_gmt: str | None = None
    title: _Rendered = msgspec.field(default_factory=_Rendered)
    content: _Rendered = msgspec.field(default_factory=_Rendered)
    embedded: _Embedded = msgspec.field(name="_embedded", default_factory=_Embedded)


def api_root(article: str, site: str) -> str:
    """`site` is "auto", a site's URL, or that of its `wp/v2` API."""
    if site == "auto":
        site = "{}://{}".format(*urlsplit(article))
    return site if "/wp/v2" in site else f"{site.removesuffix('/wp-json')}/wp-json/wp/v2"


def question(article: str, site: str) -> str | None:
    if not (name := _name_in(article)):
        return None
    query = {"include" if name.isdecimal() else "slug": name, "_embed": "wp:term"}
    return f"{api_root(article, site)}/posts?{urlencode(query)}"


def read_posts(body: bytes) -> list[_Post] | None:
    """None if it is not WordPress that answered."""
    try:
        return msgspec.json.decode(body.removeprefix(b"\xef\xbb\xbf"), type=list[_Post])
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return None


def page_among(posts: list[_Post], article: str) -> Page | None:
    name = _name_in(article)
    for post in posts:
        # A number at the end of a path need not be the post's id.
        is_numbered = name == str(post.id) and (name in post.link or f"p={name}" in article)
        if is_numbered or unquote(post.slug).lower() == name:
            return Page(
                article,
                plain_text(post.title.rendered),
                f"{post.date_gmt}+00:00" if post.date_gmt else "",
                _terms(post),
                plain_text(post.content.rendered)[:TEXT_LENGTH],
            )
    return None


def _terms(post: _Post) -> dict[str, tuple[str, ...]]:
    found: dict[str, tuple[str, ...]] = {}
    for terms in post.embedded.terms:
        for term in terms if isinstance(terms, list) else ():
            if term.name and (taxonomy := term.taxonomy.lower(), term.slug) != _NO_CATEGORY:
                found[taxonomy] = (*found.get(taxonomy, ()), plain_text(term.name))
    return found


def _name_in(article: str) -> str:
    url = urlsplit(article)
    last = unquote(url.path.rstrip("/").rpartition("/")[2]).removesuffix(".html")
    return parse_qs(url.query).get("p", [last])[0].lower()
