"""Turns what the proxy saw into WARC records that hold no secret."""

import re
from collections.abc import Mapping
from datetime import datetime

import msgspec

from stook_archive.redaction import Secrets, redact_http
from stook_archive.warc_writer import new_record_id, warc_record

_FRAMING = re.compile(rb"(?im)^(?=content-length:|transfer-encoding:)")
_ENCODING = re.compile(rb"(?im)^(?=content-encoding:)")


class Origin(msgspec.Struct, frozen=True):
    """A request and the head of its answer, with secrets removed."""

    url: str
    address: str
    request: bytes
    head: bytes

    @classmethod
    def of(cls, url: str, address: str, request: bytes, head: bytes, secrets: Secrets) -> "Origin":
        request, head = (secrets.scrub(redact_http(message)) for message in (request, head))
        return cls(secrets.scrub_text(url), address, request, head)

    def records(self, body: bytes, date: datetime, marks: Mapping[str, str]) -> list[bytes]:
        """The response, with its body as it was sent, and the request."""
        response_id = new_record_id()
        about = {"WARC-Target-URI": self.url, "WARC-IP-Address": self.address}
        return [
            warc_record(
                "response",
                self.head + body,
                "application/http;msgtype=response",
                date=date,
                headers={"WARC-Record-ID": response_id, **about, **marks},
            ),
            warc_record(
                "request",
                self.request,
                "application/http;msgtype=request",
                date=date,
                headers={"WARC-Concurrent-To": response_id, **about},
            ),
        ]

    def segment_records(self, lines: bytes, date: datetime) -> list[bytes]:
        """Some lines of a stream, as records that stand alone."""
        marks = {"Stook-Content": "stream-segment"}
        if not self.url.startswith(("ws://", "wss://")):
            return self.decoded_records(lines, date, marks)
        # A WebSocket's messages are no HTTP body. Its handshake says how they were asked for.
        resource_id = new_record_id()
        about = {"WARC-Target-URI": self.url, "WARC-IP-Address": self.address}
        resource = {"WARC-Record-ID": resource_id, **about, **marks}
        handshake = {"WARC-Concurrent-To": resource_id, **about}
        return [
            warc_record("resource", lines, "application/jsonl", date=date, headers=resource),
            warc_record(
                "metadata", self.request + self.head, "text/plain", date=date, headers=handshake
            ),
        ]

    def decoded_records(
        self, body: bytes, date: datetime, marks: Mapping[str, str], still_compressed: bool = False
    ) -> list[bytes]:
        """The same for a body that is not as it was sent. The old framing headers are renamed."""
        head = _FRAMING.sub(b"X-Archive-Orig-", self.head)
        if not still_compressed:
            head = _ENCODING.sub(b"X-Archive-Orig-", head)
        head = head.rstrip(b"\r\n") + b"\r\nContent-Length: %d\r\n\r\n" % len(body)
        return msgspec.structs.replace(self, head=head).records(body, date, marks)
