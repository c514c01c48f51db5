"""One harvest's way to the network: every request of every source passes through here."""

import http.client
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import urldefrag, urljoin, urlsplit

import requests
import urllib3
from requests.adapters import HTTPAdapter

from stook_archive.redaction import Secrets, split_http
from stook_archive.version import SOFTWARE
from stook_harvesters.capture.proxy import TICKET_HEADER, Proxy, Ticket
from stook_harvesters.capture.records import Origin
from stook_harvesters.problems import OverLimit, Problem, Stalled, Unreachable

SILENCE_SECONDS = 30
MAX_SECONDS = 120
MAX_BYTES = 50 * 2**20
MAX_LINE_BYTES = 16 * 2**20
_NETWORK_ERRORS = (OSError, urllib3.exceptions.HTTPError, http.client.HTTPException)

Send = Callable[[], requests.Response]
"""Makes one request on a session that was given to `Channel.attach`."""


@dataclass(frozen=True)
class Reply:
    status: int
    headers: Mapping[str, str]
    body: bytes  # decoded, except for a download
    records: list[bytes]
    now: datetime  # by the server's clock, which its windows and rate limits follow
    cut_short: str | None = None  # "length" or "time", for a download

    def redirect(self, url: str) -> str | None:
        """Where this answer for `url` sends the client. Raises ValueError if that is no URL."""
        if self.status not in (301, 302, 303, 307, 308) or "location" not in self.headers:
            return None
        # Headers are read as Latin-1, but servers send UTF-8.
        return urljoin(url, self.headers["location"].encode("latin-1").decode(errors="replace"))


class Channel:
    def __init__(self, proxy: Proxy, secrets: Secrets) -> None:
        self.secrets = secrets
        self._proxy = proxy
        self._last: Ticket | None = None
        self._stream_silence: float | None = None

    def session(self, user_agent: str = SOFTWARE) -> requests.Session:
        session = requests.Session()
        session.headers["User-Agent"] = user_agent
        self.attach(session)
        return session

    def attach(self, session: requests.Session, rewrite: Callable[[str], str] = str) -> None:
        """Route a session through the proxy. Only what `fetch` returns can be recorded."""
        session.trust_env = False  # no .netrc passwords, no other proxy
        session.headers["Accept-Encoding"] = "gzip"
        adapter = _Adapter(self, rewrite)
        session.mount("http://", adapter)
        session.mount("https://", adapter)
        # requests reads a redirect's whole body, and the run loop follows redirects itself.
        session.get_redirect_target = lambda resp: None  # type: ignore[method-assign]

    def another(self) -> "Channel":
        """A channel for another thread of the same harvest."""
        return Channel(self._proxy, self.secrets)

    def abort(self) -> None:
        """End the request in flight, from any thread."""
        if self._last:
            self._last.abort()

    def fetch(self, send: Send, kept: Callable[[bytes], bytes] = bytes) -> Reply:
        """An API's answer, whole or not at all. `kept` gives the part that may be recorded."""
        began = datetime.now(UTC)
        with self._exchange(send) as (response, ticket):
            body = b"".join(self._parts(response, decode=True))
        head, sent = split_http(ticket.response)
        origin, clean = self._origin(ticket, head), self.secrets.scrub(body, posts=response.ok)
        if (recorded := kept(clean)) == body:
            records = origin.records(sent, began, {})
        else:
            records = origin.decoded_records(recorded, began, {"Stook-Redacted": "body"})
        return Reply(response.status_code, response.headers, clean, records, _now(response.headers))

    def unrecorded(self, response: requests.Response) -> Reply:
        """An answer that stays out of the WARC, as a login's or a token exchange's must."""
        body = self.secrets.scrub(self.content_of(response))
        return Reply(response.status_code, response.headers, body, [], _now(response.headers))

    def content_of(self, response: requests.Response) -> bytes:
        """`response.content`, which by itself would be read with no limit."""
        if not isinstance(response._content, bytes):
            with self._exchange(lambda: response):
                response._content = b"".join(self._parts(response, decode=True))
        return response._content

    def download(self, send: Send, *limits: int) -> Reply:
        """A stranger's page or file: never decompressed, and cut off at the limits.

        `limits` are bytes and seconds, in place of the usual ones.
        """
        began = datetime.now(UTC)
        with self._exchange(send) as (response, ticket):
            parts, cut_short = list[bytes](), None
            try:
                parts.extend(self._parts(response, *limits, decode=False))
            except OverLimit as over:
                cut_short = over.limit
            body = b"".join(parts)[: int(ticket.max_bytes)]
            if cut_short:
                origin = self._origin(ticket, _head_of(response))
                marks = {"Stook-Content": "web", "WARC-Truncated": cut_short}
                records = origin.decoded_records(body, began, marks, still_compressed=True)
            else:
                head, sent = split_http(ticket.response)
                records = self._origin(ticket, head).records(sent, began, {"Stook-Content": "web"})
        return Reply(response.status_code, response.headers, body, records, began, cut_short)

    @contextmanager
    def stream(
        self, send: Send, silence_seconds: float, check: Callable[[Reply], None]
    ) -> Iterator[tuple[Origin, Iterator[list[bytes]]]]:
        """Whole lines as they arrive; an empty batch is a sign of life. `check` sees a refusal."""
        self._stream_silence = silence_seconds
        try:
            with self._exchange(send) as (response, ticket):
                origin = self._origin(ticket, _head_of(response))
                if response.status_code != 200:
                    check(self.unrecorded(response))
                yield origin, self._lines(response)
        finally:
            self._stream_silence = None

    @contextmanager
    def websocket(
        self,
        url: str,
        silence_seconds: float,
        check: Callable[[Reply], None],
        subprotocols: Sequence[str] = (),
    ) -> Iterator[tuple[Origin, Iterator[list[bytes]]]]:
        """Like `stream`, with a message for a line. `check` sees the answer to the handshake."""
        from stook_harvesters.capture.websocket import WebSocket  # REST harvests need not load it

        ticket = self._last = Ticket(url, silence_seconds, is_stream=True)
        with self._explaining(seen_directly=True):
            opened = WebSocket(self._proxy.upstream, ticket, subprotocols)

        def batches() -> Iterator[list[bytes]]:
            with self._explaining(seen_directly=True):
                yield from opened.batches()

        with closing(opened):
            with self._explaining(seen_directly=True):
                answer = opened.shake_hands()
            headers = {name.lower(): value for name, value in answer.headers.raw_items()}
            body = self.secrets.scrub(bytes(answer.body))
            check(Reply(answer.status_code, headers, body, [], _now(headers)))
            yield self._origin(ticket, answer.serialize()), batches()

    def open_ticket(self, url: str, send: Callable[[Ticket, int], Any]) -> requests.Response:
        """Called by the adapter for each request, a library's own token exchange included."""
        if self._stream_silence:
            ticket = self._last = Ticket(url, self._stream_silence, is_stream=True)
        else:
            ticket = self._last = Ticket(url, SILENCE_SECONDS, is_stream=False, max_bytes=MAX_BYTES)
        with self._proxy.admitting(ticket), self._explaining():
            response: requests.Response = send(ticket, self._proxy.port)
        return response

    @contextmanager
    def _exchange(self, send: Send) -> Iterator[tuple[requests.Response, Ticket]]:
        response = send()
        assert self._last, "the session is not attached"
        try:
            yield response, self._last
        finally:
            self._last.abort()
            response.close()

    @contextmanager
    def _explaining(self, seen_directly: bool = False) -> Iterator[None]:
        """The client sees only a closed socket; the proxy knows why."""
        try:
            yield
        except _NETWORK_ERRORS as seen:
            assert self._last
            cause = self._last.error or seen
            self._last.abort()
            if isinstance(cause, Problem):
                raise cause from None
            host = urlsplit(self._last.url).hostname
            if isinstance(cause, TimeoutError):
                raise Stalled(f"{host} sent nothing for {self._last.silence_seconds:g} s") from None
            if isinstance(seen, urllib3.exceptions.DecodeError):
                raise Unreachable(f"the answer of {host} cannot be decompressed") from None
            reason = cause if seen_directly else self._last.error or "the connection closed early"
            raise Unreachable(f"{host}: {reason}") from None

    def _parts(self, response: requests.Response, *limits: int, decode: bool) -> Iterator[bytes]:
        """The body of the last request. Unless this raises, it is whole and the proxy has it."""
        ticket, size = self._last, 0
        assert ticket
        ticket.began = time.monotonic()
        ticket.max_bytes, ticket.max_seconds = limits or (MAX_BYTES, MAX_SECONDS)
        with self._explaining():
            while part := response.raw.read1(2**20, decode_content=decode):
                yield part
                ticket.check(size := size + len(part))
            if ticket.is_stream:  # its relay reads on past a whole refusal, and may meet a reset
                has_failed = isinstance(ticket.error, OverLimit)
            else:
                has_failed = not ticket.finished.wait(SILENCE_SECONDS) or bool(ticket.error)
            if has_failed or ticket.aborted:
                raise ConnectionError

    def _origin(self, ticket: Ticket, head: bytes) -> Origin:
        return Origin.of(ticket.url, ticket.address, ticket.request, head, self.secrets)

    def _lines(self, response: requests.Response) -> Iterator[list[bytes]]:
        unfinished = bytearray()
        with self._explaining():
            while part := response.raw.read1(2**18, decode_content=True):
                first, line_end, _ = part.partition(b"\n")
                if len(unfinished) + len(first) > MAX_LINE_BYTES:
                    raise Unreachable(f"a line is longer than {MAX_LINE_BYTES >> 20} MiB")
                lines = []
                if line_end:
                    whole, _, part = part.rpartition(b"\n")
                    lines = self.secrets.scrub(bytes(unfinished) + whole, posts=True).split(b"\n")
                    unfinished.clear()
                unfinished += part
                yield [line for line in lines if len(line) > 1]
            if self._last and self._last.error:
                raise ConnectionError


class _Adapter(HTTPAdapter):
    def __init__(self, channel: Channel, rewrite: Callable[[str], str]) -> None:
        super().__init__()
        self._channel = channel
        self._rewrite = rewrite

    def send(
        self, request: requests.PreparedRequest, stream: bool = False, *_: Any, **__: Any
    ) -> requests.Response:
        url = urldefrag(self._rewrite(request.url or "")).url

        def through_proxy(ticket: Ticket, port: int) -> requests.Response:
            local = request.copy()
            local.url = url
            local.url = f"http://127.0.0.1:{port}{local.path_url}"
            local.headers["Host"] = urlsplit(url).netloc.rpartition("@")[2]
            local.headers[TICKET_HEADER] = ticket.id
            # The proxy's own limit on silence comes first; this one ends a drip of headers.
            timeout = 2 * ticket.silence_seconds + SILENCE_SECONDS
            return HTTPAdapter.send(self, local, stream=True, timeout=timeout)

        response = self._channel.open_ticket(url, through_proxy)
        if not stream:  # a library's own request, whose body the session is about to read
            self._channel.content_of(response)
        return response


def _head_of(response: requests.Response) -> bytes:
    lines = [f"HTTP/1.1 {response.status_code} {response.reason}"]
    lines += [f"{name}: {value}" for name, value in response.raw.headers.iteritems()]
    return "\r\n".join([*lines, "", ""]).encode("latin-1", errors="replace")


def _now(headers: Mapping[str, str]) -> datetime:
    with suppress(ValueError):
        return parsedate_to_datetime(headers.get("date", "")).astimezone(UTC)
    return datetime.now(UTC)
