"""A worker's Prometheus metrics at /metrics, and its health at /health."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import prometheus_client as prometheus

from stook_messages.errors import StookError

_OUTCOMES = ("done", "continued", "unavailable", "retried", "parked")
_BUCKETS = (0.005, 0.025, 0.1, 0.5, 2.5, 10, 30, 60, 120, 600)


class Metrics:
    def __init__(self, service: str) -> None:
        self.is_connected: Callable[[], bool] = lambda: False
        self._registry = registry = prometheus.CollectorRegistry()
        prometheus.ProcessCollector(registry=registry)
        messages = prometheus.Counter(
            "stook_messages", "Messages handled", ["service", "outcome"], registry=registry
        )
        self._messages = {outcome: messages.labels(service, outcome) for outcome in _OUTCOMES}
        self._seconds = prometheus.Histogram(
            "stook_handling_seconds",
            "Time a message",
            ["service"],
            registry=registry,
            buckets=_BUCKETS,
        ).labels(service)
        self.posts = prometheus.Counter(
            "stook_posts_harvested", "Posts written to WARCs", ["service"], registry=registry
        ).labels(service)
        prometheus.Gauge(
            "stook_connected", "1 while connected to the broker", ["service"], registry=registry
        ).labels(service).set_function(lambda: self.is_connected())

    def count(self, outcome: str, seconds: float) -> None:
        self._messages[outcome].inc()
        self._seconds.observe(seconds)

    @contextmanager
    def served(self, host: str, port: int) -> Iterator[None]:
        answer = self._answer

        class Handler(BaseHTTPRequestHandler):
            timeout = 10

            def do_GET(self) -> None:
                code, body = answer(self.path.partition("?")[0])
                self.send_response(code)
                self.send_header("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *args: object) -> None:
                """A health check every few seconds is no news."""

        try:
            server = ThreadingHTTPServer((host, port), Handler)
        except OSError as error:
            raise StookError(f"cannot serve metrics on {host}:{port}: {error.strerror}") from None
        with server:
            threading.Thread(target=server.serve_forever, args=(0.1,), daemon=True).start()
            try:
                yield
            finally:
                server.shutdown()

    def _answer(self, path: str) -> tuple[int, bytes]:
        if path == "/metrics":
            return 200, prometheus.generate_latest(self._registry)
        if path == "/health":
            return (200, b"ok\n") if self.is_connected() else (503, b"no broker\n")
        return 404, b"see /metrics and /health\n"
