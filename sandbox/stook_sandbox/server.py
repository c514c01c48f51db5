"""An HTTP/1.1 server over TLS, one thread a connection, that knows no platform."""

import selectors
import socket
import ssl
import threading
from collections.abc import Callable
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from typing import Any

from stook_sandbox.faults import Break
from stook_sandbox.web import Request, Response
from stook_sandbox.wire import Wire

# The response to send, if any, and how the connection is to fail, if at all.
Answer = tuple[Response | None, Break | None]

_MAX_BODY = 5 * 2**20


class Server:
    def __init__(
        self, host: str, port: int, context: ssl.SSLContext, answer: Callable[[Request], Answer]
    ) -> None:
        self.answer = answer
        self._context = context
        self._listener = socket.create_server((host, port))
        self.port: int = self._listener.getsockname()[1]
        self._stop_heard, self._stop_said = socket.socketpair()
        self._clients: set[ssl.SSLSocket] = set()
        self._thread = threading.Thread(target=self._accept, name="sandbox", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stop_said.close()
        self._thread.join()
        self._listener.close()
        self._stop_heard.close()
        for client in self._clients.copy():
            # Beneath TLS, whose state belongs to the connection's own thread.
            with suppress(OSError):
                socket.socket.shutdown(client, socket.SHUT_RDWR)

    def _accept(self) -> None:
        with selectors.DefaultSelector() as selector:
            selector.register(self._listener, selectors.EVENT_READ)
            selector.register(self._stop_heard, selectors.EVENT_READ)
            while all(key.fileobj is self._listener for key, _ in selector.select()):
                with suppress(OSError):
                    plain, _ = self._listener.accept()
                    client = self._context.wrap_socket(
                        plain, server_side=True, do_handshake_on_connect=False
                    )
                    self._clients.add(client)
                    threading.Thread(target=self._serve, args=[client], daemon=True).start()

    def _serve(self, client: ssl.SSLSocket) -> None:
        try:
            with client, suppress(OSError):
                client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                client.do_handshake()
                _Handler(client, self)
        finally:
            self._clients.discard(client)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def __init__(self, client: ssl.SSLSocket, server: Any) -> None:
        self._answer: Callable[[Request], Answer] = server.answer
        super().__init__(client, ("", 0), server)

    def log_message(self, format: str, *args: Any) -> None:
        """Say nothing: `Sandbox.requests` is the log."""

    def do_GET(self) -> None:
        length = self.headers.get("Content-Length", "0")
        if not length.isdecimal() or int(length) > _MAX_BODY:
            self.send_error(413 if length.isdecimal() else 400)
            return
        path, _, query = self.path.partition("?")
        request = Request(self.command, path, query, self.headers, self.rfile.read(int(length)))
        response, fault = self._answer(request)
        if fault:
            self.close_connection = True
        if fault is Break.HANG:
            self.rfile.read(1)  # until the client or the sandbox gives up
        if response:
            self._send(response, cut=fault is Break.CUT)

    do_POST = do_PUT = do_DELETE = do_GET

    def _send(self, response: Response, *, cut: bool) -> None:
        if response.upgrade:
            self.close_connection = True
            self.wfile.write(self._head(response.status, response.headers))
            response.upgrade(self.connection)
            return
        gzip = "gzip" in self.headers.get("Accept-Encoding", "").lower() and response.status != 304
        headers = response.headers | ({"content-encoding": "gzip"} if gzip else {})
        if response.stream:
            self.close_connection = True
            headers |= {"transfer-encoding": "chunked", "connection": "close"}
            head = self._head(response.status, headers)
            response.stream(Wire(self.connection, head, gzip=gzip, cut=cut))
            return
        body = response.encoded(gzip=gzip)
        head = self._head(response.status, headers | {"content-length": str(len(body))})
        self.wfile.write(head + (body[: len(body) // 2] if cut else body))

    def _head(self, status: int, headers: dict[str, str]) -> bytes:
        reason = self.responses.get(status, ("Error",))[0]
        lines = [f"HTTP/1.1 {status} {reason}", *map(": ".join, headers.items())]
        return "\r\n".join([*lines, "", ""]).encode("latin-1")
