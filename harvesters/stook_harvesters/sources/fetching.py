"""Strangers' pages and files, from any thread. The proxy guards every hop."""

import io
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import requests
import urllib3
from requests.cookies import RequestsCookieJar, extract_cookies_to_jar

from stook_archive.ledger import Progress
from stook_archive.version import SOFTWARE
from stook_harvesters.capture.channel import Channel, Reply
from stook_harvesters.problems import SeedRefused, Transient
from stook_harvesters.sources import Job

MAX_REDIRECTS = 10
MAX_BYTES = 10 * 2**20  # of a page that is to be read, and not only kept
MAX_SECONDS = 30
_USER_AGENT = f"Mozilla/5.0 (compatible; {SOFTWARE})"
_TRIES = 2  # dead links are common, and each wait holds up the rest


class Fetcher:
    """Gives each thread its own channel. Leaving the `with` block ends what is in flight."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._connections: dict[int, tuple[Channel, requests.Session]] = {}
        self._connect(job.channel)  # the one that an interruption aborts

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        for channel, session in list(self._connections.values()):
            channel.abort()
            session.close()

    def get(self, url: str, headers: Mapping[str, str] | None = None) -> Reply:
        """One hop of a page. The body is decompressed, and cut off at this module's limits."""
        return _inflated(self._download(url, headers or {}, None, MAX_BYTES, MAX_SECONDS))

    def read(self, url: str, headers: Mapping[str, str]) -> tuple[str, Reply]:
        """Where a page's redirects end, and its answer as `get` gives it, to be committed."""
        return self._follow(url, partial(self.get, headers=headers))

    def capture(self, url: str) -> Reply:
        """The same for a file that is only kept, so it stays compressed and may be larger."""
        cookies = RequestsCookieJar()  # some sites redirect until they get theirs back
        return self._follow(url, partial(self._download, headers={}, cookies=cookies))[1]

    def _follow(self, url: str, get: Callable[[str], Reply]) -> tuple[str, Reply]:
        way = Way(url)
        while True:
            goes_on, reply = self._job.loop.ask(partial(get, way.url), way.goes_on, _TRIES)
            if not goes_on:
                return way.url, reply
            self._job.loop.commit(Progress(), reply)

    def _download(
        self, url: str, headers: Mapping[str, str], cookies: RequestsCookieJar | None, *limits: int
    ) -> Reply:
        channel, session = self._connections.get(threading.get_ident()) or self._connect()

        def send() -> requests.Response:
            # Straight to the adapter: a session's merging of settings only costs time.
            request = requests.PreparedRequest()
            request.prepare("GET", url, {**session.headers, **headers}, cookies=cookies)
            response = session.get_adapter(request.url or "").send(request, stream=True)
            if cookies is not None:
                extract_cookies_to_jar(cookies, request, response.raw)  # type: ignore[no-untyped-call]
            return response

        try:
            return channel.download(send, *limits)
        except ValueError:  # what requests raises for every URL that it cannot use
            raise bad_url() from None

    def _connect(self, channel: Channel | None = None) -> tuple[Channel, requests.Session]:
        channel = channel or self._job.channel.another()
        pair = self._connections[threading.get_ident()] = channel, channel.session(_USER_AGENT)
        return pair


@dataclass
class Way:
    """A link on its way through redirects."""

    url: str
    hops: int = 0

    def goes_on(self, reply: Reply) -> bool:
        """Take in the answer for `url`, and move on if it redirects."""
        if (onward := next_hop(self.url, reply)) is None:
            return False
        if self.hops == MAX_REDIRECTS:
            raise too_many_redirects()
        self.url, self.hops = onward, self.hops + 1
        return True


def next_hop(url: str, reply: Reply) -> str | None:
    """Where an answer redirects to. An error or a cut answer raises its Problem."""
    try:
        if (onward := reply.redirect(url)) is not None:
            return onward
    except ValueError:
        raise SeedRefused("bad_url", "it redirects to something that is not a URL") from None
    if reply.status >= 500 or reply.status == 429:
        raise Transient("http_error", f"HTTP {reply.status}")
    if reply.status >= 400:
        raise SeedRefused("http_error", f"HTTP {reply.status}")
    if reply.cut_short:
        raise SeedRefused("truncated", f"kept only up to the limit on {reply.cut_short}")
    return None


def bad_url() -> SeedRefused:
    return SeedRefused("bad_url", "not an http or https URL")


def too_many_redirects() -> SeedRefused:
    return SeedRefused("too_many_redirects", f"more than {MAX_REDIRECTS} redirects")


def _inflated(reply: Reply) -> Reply:
    if not (reply.body and (encoding := reply.headers.get("content-encoding"))):
        return reply
    # Some servers repeat or garble the name, or name an encoding that they have not used.
    for name in (encoding, "gzip"):
        about = {"content-encoding": name}
        packed = urllib3.HTTPResponse(io.BytesIO(reply.body), about, preload_content=False)
        with suppress(urllib3.exceptions.DecodeError):
            if (body := packed.read(MAX_BYTES + 1, decode_content=True)) != reply.body:
                cut_short = "length" if len(body) > MAX_BYTES else reply.cut_short
                return replace(reply, body=body, cut_short=cut_short)
    return reply
