"""warcprox's proxy, in process and without its controller.

This overrides private methods of warcprox, whose version is therefore pinned. Clients reach it
over loopback in plain HTTP and it speaks TLS upstream, so it needs no certificates of its own.
"""

import logging
import math
import secrets
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler
from typing import Any, cast
from urllib.parse import urlsplit

from stook_archive.settings import Settings
from stook_harvesters.capture.stock import mitmproxy
from stook_harvesters.capture.upstream import Upstream
from stook_harvesters.problems import OverLimit

TICKET_HEADER = "Warcprox-Meta"
_SILENT = logging.Logger("warcprox", logging.CRITICAL + 1)  # it would log requests, secrets and all
_serving = threading.local()  # has the `ticket` of each of the proxy's threads
_record_and_relay = mitmproxy.ProxyingRecorder._update


@dataclass
class Ticket:
    """One exchange: what the client asks of the proxy, and what the proxy saw."""

    url: str
    silence_seconds: float
    is_stream: bool  # only relayed, and recorded by its reader
    max_bytes: float = math.inf  # of the body
    max_seconds: float = math.inf
    began: float = field(default_factory=time.monotonic)
    received: int = 0  # with headers and framing
    id: str = field(default_factory=secrets.token_hex)
    request: bytes = b""
    response: bytes = b""
    address: str = ""
    error: Exception | None = None
    aborted: bool = False
    finished: threading.Event = field(default_factory=threading.Event)
    sockets: list[socket.socket] = field(default_factory=list)

    def check(self, body_bytes: float) -> None:
        if body_bytes > self.max_bytes:
            said = f"sent an answer of over {self.max_bytes / 2**20:g} MB"
            raise OverLimit("length", f"{urlsplit(self.url).hostname} {said}")
        if time.monotonic() - self.began > self.max_seconds:
            said = f"took over {self.max_seconds:g} s to answer"
            raise OverLimit("time", f"{urlsplit(self.url).hostname} {said}")

    def count(self, data: bytes) -> None:
        """The client checks the body, but a server can send for ever and add nothing to that."""
        self.received += len(data)
        self.check((self.received - 2**20) / 2)  # the rest is allowed for headers and framing

    def abort(self) -> None:
        """End the exchange now. Stock warcprox would go on downloading."""
        self.aborted = True
        if not self.finished.is_set():
            for connection in self.sockets:
                with suppress(OSError):
                    # The base method, because SSLSocket's is not safe beside a reading thread.
                    socket.socket.shutdown(connection, socket.SHUT_RDWR)


def _counting(recorder: Any, data: bytes) -> None:
    _record_and_relay(recorder, data)
    if ticket := getattr(_serving, "ticket", None):
        ticket.count(data)


def _relay_as_it_comes(recorder: Any, size: int = -1) -> bytes:
    """Stock warcprox waits for 64 KB, which hides a slow answer from the client's time limit."""
    whole = bytearray()
    while len(whole) != size and (part := recorder.fp.read1(max(size - len(whole), -1))):
        recorder._update(part)
        whole += part
    return bytes(whole)


class _Handler(mitmproxy.MitmProxyHandler):  # type: ignore[misc]
    logger = _SILENT
    disable_nagle_algorithm = True
    _tmp_file_max_memory_size = 2**26

    def __init__(self, client: socket.socket, address: tuple[str, int], server: "Proxy") -> None:
        # warcprox's own loads the C library anew for each request, only to name the thread.
        self.is_connect = False
        self._headers_buffer: list[bytes] = []
        client.settimeout(self._socket_timeout)
        BaseHTTPRequestHandler.__init__(self, client, address, cast(Any, server))

    def do_CONNECT(self) -> None:
        self.send_error(403)

    def do_COMMAND(self) -> None:
        # Without a ticket, other users of this machine could fetch through the proxy.
        ticket = self.server.tickets.get(self.headers.get(TICKET_HEADER))
        if ticket is None:
            self.send_error(403)
            return
        ticket.sockets.append(self.connection)
        self._remote_server_conn: Any = None
        try:
            self._connect(ticket)
            if ticket.is_stream:
                self._relay(ticket)
            else:
                self._record(ticket)
        except Exception as error:
            ticket.error = error
            if self._remote_server_conn:
                self._remote_server_conn.close()
        finally:
            ticket.finished.set()

    def _connect(self, ticket: Ticket) -> None:
        url = urlsplit(ticket.url)
        port = url.port or (443 if url.scheme == "https" else 80)
        self.url, self._ticket = ticket.url, ticket
        self._conn_pool, self._remote_server_conn = self.server.upstream.connect(
            url.scheme, url.hostname, port
        )
        upstream = self._remote_server_conn.sock
        upstream.settimeout(ticket.silence_seconds)
        ticket.address = upstream.getpeername()[0]
        ticket.sockets.append(upstream)
        if ticket.aborted:
            raise ConnectionAbortedError

    def _record(self, ticket: Ticket) -> None:
        _serving.ticket = ticket
        ticket.request, response = self._inner_proxy_request()
        if response.will_close:
            self._remote_server_conn.close()
        with response.recorder.tempfile as recorded:
            recorded.seek(0)
            ticket.response = recorded.read()

    def _build_request(self) -> bytes:
        head: bytes = super()._build_request()
        self._ticket.request = head  # for a response that is cut off before it ends
        return head

    def _relay(self, ticket: Ticket) -> None:
        self._swallow_hop_by_hop_headers()
        self.headers["Connection"] = "close"
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        ticket.request = self._build_request() + body
        self.connection.settimeout(None)
        upstream = self._remote_server_conn.sock
        upstream.sendall(ticket.request)
        while data := upstream.recv(2**16):
            self.connection.sendall(data)
            ticket.count(data)
        self._remote_server_conn.close()

    def log_message(self, *args: object) -> None:
        pass


class Proxy:
    """Stays warm between harvests, and serves any number of threads."""

    def __init__(self, settings: Settings) -> None:
        self.upstream = Upstream(settings)
        self.tickets: dict[str, Ticket] = {}
        # warcprox uses these three. All bad hosts get one key, and nothing reads it.
        self.digest_algorithm = "sha1"
        self.bad_hostnames_ports: dict[str, int] = {}
        self.bad_hostnames_ports_lock = nullcontext()
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port: int = self._listener.getsockname()[1]
        self._closed = False
        mitmproxy.ProxyingRecorder.logger = _SILENT
        mitmproxy.ProxyingRecorder.read = _relay_as_it_comes
        mitmproxy.ProxyingRecorder._update = _counting
        self._spare = threading.Semaphore(0)  # the idle threads, less one
        self._add_thread()

    @contextmanager
    def admitting(self, ticket: Ticket) -> Iterator[None]:
        self.tickets[ticket.id] = ticket
        try:
            yield
        finally:
            del self.tickets[ticket.id]

    def close(self) -> None:
        self._closed = True
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)  # wakes `accept`
        self._listener.close()
        self.upstream.close()

    def _add_thread(self) -> None:
        threading.Thread(target=self._serve, name="proxy", daemon=True).start()

    def _serve(self) -> None:
        """Threads are kept, since starting one for each request is slow. One is always idle."""
        while not self._closed:
            try:
                client, address = self._listener.accept()
            except OSError:
                continue
            if not self._spare.acquire(blocking=False):
                self._add_thread()
            with client, suppress(OSError):
                _Handler(client, address, self)
            self._spare.release()
