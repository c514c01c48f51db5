"""Plain web sites: a newspaper with its feed and home page, and link shorteners."""

import hashlib
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from email.utils import format_datetime
from html import escape

from stook_sandbox.clock import Clock
from stook_sandbox.web import Request, Response
from stook_sandbox.wire import Wire

HTML = "text/html; charset=utf-8"
_PICTURE = (
    '<svg xmlns="http://www.w3.org/2000/svg" width="300" height="200">'
    '<rect width="300" height="200" fill="#a98"/><circle cx="150" cy="100" r="60" fill="#432"/>'
    "</svg>"
)
_STYLE = "body { margin: 40px; font: 16px serif } h1 { font-size: 32.5px } img { display: block }"


@dataclass(frozen=True)
class Story:
    url: str
    title: str
    summary: str
    published: datetime


class Site:
    def __init__(self, url: str, clock: Clock) -> None:
        self.url = url
        self.stories: list[Story] = []
        self._clock = clock
        self._pages: dict[str, Response] = {}

    def put(
        self,
        path: str,
        body: str | bytes,
        media_type: str = HTML,
        status: int = 200,
        **headers: str,
    ) -> str:
        """Serve a page, and give its URL. A path without a query answers for any query."""
        body = body.encode() if isinstance(body, str) else body
        tag = f'"{hashlib.sha256(body).hexdigest()[:16]}"'
        named = {name.replace("_", "-"): value for name, value in headers.items()}
        self._pages[path] = Response(
            status, body, {"content-type": media_type, "etag": tag} | named
        )
        return self.url + path

    def redirect(self, path: str, to: str, status: int = 301) -> str:
        return self.put(path, "", status=status, location=to)

    def refresh(self, path: str, to: str) -> str:
        return self.put(path, f'<meta http-equiv="Refresh" content="0; URL=\'{escape(to)}\'">')

    def endless(self, path: str, piece: bytes, pause: float = 0.0) -> str:
        def stream(wire: Wire) -> None:
            wire.begin()
            while True:
                wire.send(piece)
                time.sleep(pause)

        self._pages[path] = Response(headers={"content-type": HTML}, stream=stream)
        return self.url + path

    def publish(self, path: str, title: str, text: str, at: datetime | None = None) -> Story:
        """An article, with an entry in /feed.xml. Each line of `text` is a paragraph."""
        story = Story(self.url + path, title, text.splitlines()[0], at or self._clock.now)
        paragraphs = "".join(f"<p>{line}</p>" for line in text.splitlines())
        self.put(
            path,
            f"<!doctype html><html><head><title>{escape(title)} | The Daily Sheaf</title>"
            f'<meta property="og:title" content="{escape(title)}">'
            f'<meta property="article:section" content="News">'
            f'<link rel="canonical" href="{story.url}"></head><body>'
            f'<nav><a href="/">Home</a></nav><article><h1>{escape(title)}</h1>'
            f'<img src="/photo.jpg" alt="A picture">{paragraphs}</article></body></html>',
        )
        self.stories.append(story)
        items = "".join(map(_item, reversed(self.stories)))
        self.put(
            "/feed.xml",
            '<?xml version="1.0" encoding="utf-8"?><rss version="2.0"><channel>'
            f"<title>The Daily Sheaf</title><link>{self.url}/</link>{items}</channel></rss>",
            "application/rss+xml",
        )
        return story

    def front_page(self, lead: Story, *others: Story) -> str:
        """The lead has a picture link and a headline. A script adds the others."""
        self.put("/style.css", _STYLE, "text/css")
        self.put("/picture.svg", _PICTURE, "image/svg+xml")
        items = "".join(f'<li><a href="{s.url}?ref=home">{escape(s.title)}</a>' for s in others)
        self.put(
            "/more.js", f"document.querySelector('ul').innerHTML = `{items}`", "text/javascript"
        )
        return self.put(
            "/",
            '<!doctype html><title>The Daily Sheaf</title><link rel="stylesheet" href="/style.css">'
            f'<p><a href="/about">About us</a></p><a href="{lead.url}"><img src="/picture.svg"></a>'
            f'<a href="{lead.url}"><h1>{escape(lead.title)}</h1></a>'
            '<ul></ul><script src="/more.js"></script>',
        )

    def answer(self, request: Request) -> Response:
        page = self._pages.get(f"{request.path}?{request.query_string}") or self._pages.get(
            request.path
        )
        if page is None:
            return Response(404, b"<h1>Not found</h1>", {"content-type": HTML})
        if (tag := request.headers.get("If-None-Match")) and tag == page.headers.get("etag"):
            return Response(304, headers={"etag": tag})
        return Response(page.status, page.body, dict(page.headers), stream=page.stream)


class Sites:
    """Each has a port of its own, by which a request finds it."""

    def __init__(self, clock: Clock, listen: Callable[[], str]) -> None:
        self._clock, self._listen = clock, listen
        self._by_port: dict[str, Site] = {}

    def add(self) -> Site:
        site = Site(self._listen(), self._clock)
        self._by_port[_port(site.url)] = site
        return site

    def serves(self, request: Request) -> bool:
        return _port(request.headers.get("Host", "")) in self._by_port

    def handle(self, request: Request) -> Response:
        return self._by_port[_port(request.headers["Host"])].answer(request)


def _port(address: str) -> str:
    return address.rpartition(":")[2]


def _item(story: Story) -> str:
    return (
        f"<item><title>{escape(story.title)}</title>"
        f"<link>{story.url}?utm_source=rss&amp;utm_medium=feed</link>"
        f"<description>{escape(f'<p>{story.summary}</p>')}</description>"
        f"<pubDate>{format_datetime(story.published)}</pubDate></item>"
    )
