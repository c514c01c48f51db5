"""Requests and responses, as the server and the platforms pass them to each other."""

import ssl
from collections.abc import Callable
from dataclasses import dataclass, field
from email.message import Message
from gzip import decompress
from typing import Any
from urllib.parse import parse_qsl

import msgspec
from isal import igzip

from stook_sandbox.wire import Wire

Json = dict[str, Any]


@dataclass
class Request:
    method: str
    path: str
    query_string: str
    headers: Message
    body: bytes
    status: int | None = None  # None until it is answered

    @property
    def query_pairs(self) -> list[tuple[str, str]]:
        return parse_qsl(self.query_string, keep_blank_values=True)

    @property
    def form_pairs(self) -> list[tuple[str, str]]:
        if self.headers.get_content_type() != "application/x-www-form-urlencoded":
            return []
        return parse_qsl(self.body.decode(errors="replace"), keep_blank_values=True)

    @property
    def query(self) -> dict[str, str]:
        return dict(self.query_pairs)

    @property
    def form(self) -> dict[str, str]:
        return dict(self.form_pairs)

    def is_for(self, fragment: str) -> bool:
        """Whether the path contains `fragment`. A final `$` stands for the path's end."""
        return fragment in self.path + "$"


@dataclass
class Response:
    status: int = 200
    body: bytes = b""
    headers: dict[str, str] = field(default_factory=dict)
    gzipped: bool = False  # `body` is compressed already
    stream: Callable[[Wire], None] | None = None  # writes an endless body in place of `body`
    upgrade: Callable[[ssl.SSLSocket], None] | None = None  # takes over the connection

    @classmethod
    def json(cls, value: object, status: int = 200) -> "Response":
        """Bytes are taken to be encoded already."""
        return cls(status, value if isinstance(value, bytes) else msgspec.json.encode(value))

    def encoded(self, *, gzip: bool) -> bytes:
        if gzip == self.gzipped:
            return self.body
        return compress(self.body) if gzip else decompress(self.body)


class Refusal(Exception):
    """Ends the handling of a request with an error response."""

    def __init__(self, status: int, body: object, headers: dict[str, str] | None = None) -> None:
        super().__init__(status, body)
        self.response = Response.json(body, status)
        self.response.headers.update(headers or {})


def compress(body: bytes) -> bytes:
    return igzip.compress(body, compresslevel=2, mtime=0)
