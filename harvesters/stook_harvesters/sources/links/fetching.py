"""One hop of a stranger's link, from any thread."""

import threading
import zlib
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Self
from urllib.parse import urljoin

import requests

from stook_archive.links.pages import decode_page
from stook_harvesters.capture.channel import Channel, Reply
from stook_harvesters.problems import SeedRefused
from stook_harvesters.sources import Job
from stook_harvesters.sources.web import USER_AGENT, redirect_in

MAX_BYTES = 10 * 2**20
MAX_SECONDS = 30


class Fetcher:
    """Gives each thread its own channel. Leaving the `with` block ends what is in flight."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._own = threading.local()
        self._opened: list[tuple[Channel, requests.Session]] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        for channel, session in self._opened:
            channel.abort()
            session.close()

    def get(self, url: str, headers: Mapping[str, str] | None = None) -> Reply:
        """The body is decompressed, and cut off at the limits."""
        channel, session = self._connection()
        try:
            # Straight to the adapter: a session's cookies and merging of settings only cost time.
            request = requests.PreparedRequest()
            request.prepare("GET", url, {**session.headers, **(headers or {})})
            send = partial(session.get_adapter(request.url or "").send, request)
            return _inflated(channel.download(send, MAX_BYTES, MAX_SECONDS))
        except ValueError:  # what requests raises for every URL that it cannot use
            raise SeedRefused("bad_url", "not an http or https URL") from None

    def _connection(self) -> tuple[Channel, requests.Session]:
        if not hasattr(self._own, "pair"):
            channel, session = self._job.channel.another(), requests.Session()
            channel.attach(session)
            session.headers["User-Agent"] = USER_AGENT
            self._own.pair = channel, session
            self._opened.append(self._own.pair)
        pair: tuple[Channel, requests.Session] = self._own.pair
        return pair


def next_hop(url: str, reply: Reply) -> str | None:
    """Where an answer redirects to. An error or a cut answer raises its Problem."""
    location = redirect_in(reply)
    try:
        return None if location is None else urljoin(url, location)
    except ValueError:
        raise SeedRefused("bad_url", "it redirects to something that is not a URL") from None


def html_in(reply: Reply) -> str | None:
    media_type = reply.headers.get("content-type", "text/html")
    return decode_page(reply.body, media_type) if "html" in media_type.lower() else None


def _inflated(reply: Reply) -> Reply:
    if not reply.body or "gzip" not in reply.headers.get("content-encoding", "").lower():
        return reply
    try:
        body = zlib.decompressobj(wbits=31).decompress(reply.body, MAX_BYTES + 1)
    except zlib.error:
        return reply  # some servers name an encoding that they have not used
    return replace(
        reply, body=body, cut_short="length" if len(body) > MAX_BYTES else reply.cut_short
    )
