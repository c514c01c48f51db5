"""particle's two endpoints."""

import math
import time
from collections.abc import Collection, Mapping
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from ipaddress import ip_address
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import msgspec

from stook_analysis.links.stories import (
    DEFAULT_COLLECTION,
    END_OF_TIME,
    AmbiguousSlug,
    Stories,
    event_fields,
)
from stook_archive.settings import Settings
from stook_archive.yaml_files import as_boolean
from stook_messages.errors import StookError
from stook_messages.harvest import LinkRules
from stook_services.links.config import Config

RECENT_SECONDS = 48 * 3600

Query = Mapping[str, str]


class BadQuery(StookError):
    pass


def story_answer(stories: Stories, query: Query, known_sources: Collection[str] = ()) -> Any:
    if not (url := query.get("url", "").strip()):
        raise BadQuery("`url` is required")
    start, end = _number(query, "start", 0), _number(query, "end", END_OF_TIME)
    if query.get("timestamp"):
        start = end = _number(query, "timestamp", 0)
    with_article, with_keys = _flag(query, "include_article"), _flag(query, "include_keys")
    article, listed = {}, list[Any]()
    if story := stories.find(url):
        events = stories.events(story, start, end)
        wanted = _sources(query, {event.source for event in events}, known_sources)
        for event in events:
            if event.source in wanted:
                fields = event_fields(story, event)
                listed.append({event.source: fields} if with_keys else [fields])
        article = stories.article(story) if with_article else {}
    if query.get("order", "desc").lower() == "desc":
        listed.reverse()
    return {"article": article, "events": listed} if with_article else listed


def recent_answer(stories: Stories, query: Query) -> Any:
    """The newest `limit` stories of the last two days, oldest first."""
    if (limit := _number(query, "limit", 50)) < 0:
        raise BadQuery("`limit` must not be negative")
    newest = stories.search(since=int(time.time()) - RECENT_SECONDS, limit=limit)
    names = ("url", "slug", "timestamp", "data_source")
    return [{name: getattr(story, name) for name in names} for story in reversed(newest)]


def _sources(query: Query, present: set[str], known: Collection[str]) -> set[str]:
    """A name is a source's own or else a part of several, and never a regex."""
    names = [name.strip() for name in (query.get("data_sources") or "all").split(",")]
    if "all" in names:
        return present
    exact = {name for name in names if name in present or name in known}
    parts = [name for name in names if name and name not in exact]
    return exact | {source for source in present if any(part in source for part in parts)}


def _number(query: Query, name: str, default: int) -> int:
    try:
        return math.floor(float(query.get(name) or default))
    except (ValueError, OverflowError):
        raise BadQuery(f"`{name}` must be a number") from None


def _flag(query: Query, name: str) -> bool:
    if (meant := as_boolean(query.get(name) or "true")) is None:
        raise BadQuery(f"`{name}` must be true or false")
    return meant


class ApiServer(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(
        self, settings: Settings, config: Config | None, host: str, port: int, debug: bool = False
    ):
        self.settings, self.debug = settings, debug
        self.config = config or Config(DEFAULT_COLLECTION, LinkRules(), {})
        try:
            super().__init__((host, port), _Handler)
        except OSError as error:
            raise StookError(f"cannot listen on {host}:{port}: {error.strerror}") from None

    def admits(self, host_header: str) -> bool:
        """On loopback, another name is a web page that has pointed its own domain here."""
        name = host_header.rsplit(":", 1)[0].lower()
        own = str(self.server_address[0])
        return name in ("", "localhost", own) or not ip_address(own).is_loopback


class _Handler(BaseHTTPRequestHandler):
    server: ApiServer
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    timeout = 30

    def do_GET(self) -> None:
        try:
            status, answer = self._answer()
        except (BadQuery, AmbiguousSlug, ValueError) as error:
            status, answer = 400, {"error": str(error)}
        except StookError as error:
            status, answer = 503, {"error": str(error)}
        body = msgspec.json.encode(answer)
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("X-Content-Type-Options", "nosniff")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        if self.server.debug:
            super().log_message(format, *args)

    def _answer(self) -> tuple[int, Any]:
        if not self.server.admits(self.headers.get("Host", "")):
            return 403, {"error": "ask for localhost, or start the server with --host"}
        target, config = urlsplit(self.path), self.server.config
        if (path := target.path.strip("/")) not in ("", "recent-articles"):
            return 404, {"error": "the endpoints are /?url=URL and /recent-articles/"}
        query = dict(parse_qsl(target.query))
        with Stories(self.server.settings, config.collection) as stories:
            if path:
                return 200, recent_answer(stories, query)
            return 200, story_answer(stories, query, config.sources)
