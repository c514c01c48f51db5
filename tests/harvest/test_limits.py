"""Answers past each stated limit, from a server of this test's own."""

import gzip
import json
import os
import re
import socket
import socketserver
import struct
import threading
import time
import tracemalloc
from base64 import b64encode
from contextlib import closing, suppress
from functools import partial
from hashlib import sha1
from itertools import chain, repeat

import pytest
import requests

from stook_archive.redaction import Secrets
from stook_harvesters import loop
from stook_harvesters.capture import channel as channel_module
from stook_harvesters.capture.channel import Channel
from stook_harvesters.capture.proxy import Proxy
from stook_harvesters.problems import Unreachable
from stook_messages.harvest import HarvestStart
from stook_messages.wire import MAX_MESSAGE_BYTES, encode
from tests.harvest.tools import codes, records, search, total

MIB = 2**20
OK, CHUNKED = b"HTTP/1.1 200 OK\r\n", b"Transfer-Encoding: chunked\r\n\r\n"
GZIP = b"Content-Encoding: gzip\r\n\r\n"
ZEROS = gzip.compress(bytes(16 * MIB))


def slowly(piece):
    while True:
        time.sleep(0.02)
        yield piece


def silence():
    time.sleep(3)
    yield b""


# Each is what follows the status line. The endless ones stop at a gigabyte.
TOO_LARGE = {
    "plain": lambda: chain([b"\r\n"], repeat(bytes(MIB), 1024)),
    "gzip bomb": lambda: chain([GZIP], repeat(ZEROS, 64)),
    "trailers": lambda: chain([CHUNKED, b"0\r\n"], repeat(b"a: " + b"b" * 60_000 + b"\r\n", 2**14)),
}
TOO_SLOW = {
    "plain": lambda: chain([b"\r\n"], slowly(b" ")),
    "empty gzip": lambda: chain([GZIP], slowly(gzip.compress(b""))),
    "trailers": lambda: chain([CHUNKED, b"0\r\n"], slowly(b"a: b\r\n")),
}


class Handler(socketserver.StreamRequestHandler):
    def handle(self):
        request = b"".join(iter(lambda: self.rfile.readline().rstrip(b"\r\n"), b""))
        self.server.requests.append(request)
        self.server.connection = self.connection
        with suppress(OSError):
            for piece in self.server.answer(request):
                self.wfile.write(piece)


@pytest.fixture
def server(stook):
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as running:
        running.daemon_threads, running.requests = True, []
        running.url = f"http://127.0.0.1:{running.server_address[1]}"
        stook.env |= {"STOOK_ALLOW_HOSTS": "127.0.0.1"}
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        yield running
        running.shutdown()


@pytest.fixture
def channel(server, settings):
    with closing(Proxy(settings)) as proxy:
        yield Channel(proxy, Secrets())


@pytest.fixture
def get(channel, server):
    with requests.Session() as session:
        channel.attach(session)
        yield partial(session.get, server.url, stream=True)


@pytest.fixture
def memory_cap():
    tracemalloc.start()
    yield
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 300 * MIB


def refused_stream(channel, get):
    with channel.stream(get, 5, lambda reply: None):
        pass


READERS = {
    "an API's": lambda channel, get: channel.fetch(get),
    "a login's": lambda channel, get: channel.unrecorded(get()),
    "a library's own": lambda channel, get: get(stream=False),
    "a stream's refusal": refused_stream,
}


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize("kind", TOO_LARGE)
def test_an_answer_over_50_mb_is_refused(channel, get, server, memory_cap, reader, kind):
    server.answer = lambda _: chain([b"HTTP/1.1 403 No\r\n"], TOO_LARGE[kind]())
    with pytest.raises(Unreachable, match=r"127\.0\.0\.1 sent an answer of over 50 MB"):
        READERS[reader](channel, get)


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize("kind", TOO_SLOW)
def test_an_answer_that_never_ends_is_refused(channel, get, server, monkeypatch, reader, kind):
    monkeypatch.setattr(channel_module, "MAX_SECONDS", 0.1)
    server.answer = lambda _: chain([b"HTTP/1.1 403 No\r\n"], TOO_SLOW[kind]())
    with pytest.raises(Unreachable, match=r"took over 0\.1 s to answer"):
        READERS[reader](channel, get)


def test_a_streams_refusal_is_heard_though_the_connection_is_then_reset(channel, get, server):
    def answer(_):
        yield b"HTTP/1.1 429 Wait\r\nContent-Length: 2\r\n\r\n{}"
        assert has_head.wait(10)
        server.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        os.close(server.connection.detach())

    def send():
        response = get()
        has_head.set()
        assert channel._last.finished.wait(10) and channel._last.error
        return response

    server.answer, has_head, heard = answer, threading.Event(), []
    with channel.stream(send, 5, heard.append):
        assert [(reply.status, reply.body) for reply in heard] == [(429, b"{}")]


def test_an_answer_of_50_mb_is_kept_whole(channel, get, server):
    server.answer = lambda _: chain([OK, b"\r\n"], repeat(bytes(MIB), 50))
    assert len(channel.fetch(get).body) == 50 * MIB


@pytest.mark.parametrize(
    ("pieces", "said"),
    [
        (list, "closed connection without response"),
        (lambda: [b"SSH-2.0\r\n"], "SSH"),
        (lambda: chain([OK, b"\r\n{"], silence()), "sent nothing for 0.3 s"),
        (lambda: [OK, b"Content-Length: 9\r\n\r\n{"], "closed early"),
        (lambda: [OK, GZIP, b"not gzip"], "cannot be decompressed"),
        (lambda: chain([OK], repeat(b"a: b\r\n", 2**20)), r"more than \d+ headers"),
        (lambda: chain([OK], repeat(bytes(MIB), 1024)), "when reading header line"),
        (lambda: repeat(b"HTTP/1.1 100 \r\na: " + bytes(60_000) + b"\r\n\r\n", 2**14), "50 MB"),
    ],
)
def test_a_broken_answer_is_refused_with_its_cause(channel, get, server, monkeypatch, pieces, said):
    monkeypatch.setattr(channel_module, "SILENCE_SECONDS", 0.3 if "nothing" in said else 30)
    server.answer = lambda _: pieces()
    with pytest.raises(Unreachable, match=said):
        channel.fetch(get)


def test_a_harvest_fails_on_a_huge_answer_and_the_next_loses_nothing(seeder, sandbox):
    sandbox.x.generate(150)
    sandbox.fail("search", 200, after=1, body=bytes(51 * MIB))
    status = seeder(search())
    assert (status.status, total(status)) == ("completed failure", 100)
    assert "over 50 MB" in status.errors[0].message
    assert [gap.cause for gap in seeder.gaps] == ["unfinished"]
    assert seeder(search()).status == "completed success"
    assert (len(set(seeder.ids)), seeder.gaps) == (150, [])


def test_a_rate_limit_that_never_lifts_ends_the_harvest(seeder, sandbox, monkeypatch):
    waits = []
    monkeypatch.setattr(loop.RunLoop, "_wait", lambda self, seconds, cause: waits.append(seconds))
    sandbox.fail("search", 429, times=None, headers={"retry-after": "999999"})
    assert codes(seeder(search()).errors) == ["rate_limited"]
    assert waits == [24 * 3600] * 12


def lines_until_refused(opening, said):
    seen = []
    with pytest.raises(Unreachable, match=said), opening as (_, batches):
        for batch in batches:
            seen += map(len, batch)
    return seen


@pytest.mark.parametrize("packed", [False, True])
def test_a_streams_line_may_be_16_mib(channel, get, server, memory_cap, packed):
    pieces = [b"ab\n", bytes(16 * MIB), b"\ncd\n", bytes(16 * MIB + 1), b"\nef\n"]
    sent = [GZIP, *map(gzip.compress, pieces)] if packed else [b"\r\n", *pieces]
    server.answer = lambda _: [OK, *sent]
    opening = channel.stream(get, 5, lambda reply: None)
    assert lines_until_refused(opening, "longer than 16 MiB") == [2, 16 * MIB, 2]


def test_a_line_in_small_pieces_is_searched_once(channel, get, server, monkeypatch):
    scrubbed = []
    monkeypatch.setattr(channel.secrets, "scrub", lambda d, **_: scrubbed.append(len(d)) or d)
    chunks = repeat(b"1000\r\n" + bytes(4096) + b"\r\n", 1024)
    server.answer = lambda _: chain([OK, CHUNKED], chunks, [b"1\r\n\n\r\n0\r\n\r\n"])
    with channel.stream(get, 5, lambda reply: None) as (_, batches):
        assert [len(line) for batch in batches for line in batch] == [4 * MIB]
    assert sum(scrubbed) < 5 * MIB


def frame(first_byte, size):
    return bytes([first_byte, 127]) + size.to_bytes(8) + b"x" * size


@pytest.mark.parametrize(
    "too_long",
    [
        lambda: [frame(0x81, 16 * MIB + 1)],
        lambda: chain([b"\x81\x7f" + (2**40).to_bytes(8)], silence()),
        lambda: chain([frame(0x01, MIB)], repeat(frame(0x00, MIB), 1024)),
    ],
)
def test_a_websockets_message_may_be_16_mib(channel, server, memory_cap, too_long):
    def answer(request):
        key = re.search(rb"Key: (.{24})", request)[1] + b"258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
        yield b"HTTP/1.1 101 OK\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
        yield b"Sec-WebSocket-Accept: %b\r\n\r\n" % b64encode(sha1(key).digest())
        yield frame(0x81, 16 * MIB) + b"\x81\x02ab"
        yield from too_long()

    server.answer = answer
    opening = channel.websocket(server.url.replace("http", "ws"), 5, lambda reply: None)
    assert lines_until_refused(opening, "longer than 16 MiB") == [16 * MIB, 2]


def fetching(kind, url):
    return {"type": kind, "seeds": [{"token": url}]}


@pytest.mark.parametrize(("kind", "most"), [("web", 50), ("link_resolve", 10), ("feed", 10)])
def test_a_strangers_huge_answer_is_cut_and_marked(seeder, server, kind, most):
    server.answer = lambda _: chain([OK], TOO_LARGE["plain"]())
    status = seeder(fetching(kind, server.url))
    assert "limit on length" in (*status.errors, *status.warnings)[0].message
    ((cut, body),) = [pair for pair in records(seeder.folder) if pair[0].rec_type == "response"]
    assert (cut.rec_headers["WARC-Truncated"], len(body)) == ("length", most * MIB)


@pytest.mark.parametrize("kind", ["link_resolve", "feed"])
def test_a_strangers_bomb_is_not_unpacked(seeder, server, memory_cap, kind):
    server.answer = lambda _: [OK, GZIP, gzip.compress(b"<html>"), ZEROS * 64]
    status = seeder(fetching(kind, server.url))
    assert "limit on length" in (*status.errors, *status.warnings)[0].message


@pytest.mark.parametrize(
    ("label", "times"),
    [(b"gzip", 0), (b"gzip, gzip", 1), (b"gzip, gzip", 2), (b"UTF-8, gzip", 1), (b"gzip;q=1", 1)],
)
def test_a_feed_is_read_however_its_compression_is_labelled(seeder, server, label, times):
    body = b'<rss version="2.0"><channel/></rss>'
    for _ in range(times):
        body = gzip.compress(body)
    server.answer = lambda _: [OK, b"Content-Encoding: %b\r\n\r\n" % label, body]
    status = seeder(fetching("feed", server.url))
    assert (status.status, status.errors, status.warnings) == ("completed success", (), ())


@pytest.mark.parametrize("kind", ["web", "link_resolve", "feed"])
@pytest.mark.parametrize("hops", [10, 11])
def test_ten_redirects_are_followed(seeder, server, kind, hops):
    def answer(request):
        if len(server.requests) > hops:
            return [OK, b'\r\n<rss version="2.0"><channel/></rss>']
        return [b"HTTP/1.1 302 Found\r\nLocation: /%d\r\n\r\n" % len(server.requests)]

    server.answer = answer
    status = seeder(fetching(kind, server.url))
    said = " ".join(notice.message for notice in (*status.errors, *status.warnings))
    assert ("more than 10 redirects" in said, len(server.requests)) == (hops > 10, 11)


def test_a_capture_keeps_cookies_along_its_redirects_only(seeder, server):
    gate = b"HTTP/1.1 302 Found\r\nSet-Cookie: seen=1\r\nLocation: /page\r\n\r\n"
    server.answer = lambda request: [OK + b"\r\n" if b"seen=1" in request else gate]
    seeds = [{"token": f"{server.url}/{name}"} for name in "ab"]
    assert total(seeder({"type": "web", "seeds": seeds})) == 2
    assert [b"seen=1" in request for request in server.requests] == [False, True] * 2


@pytest.mark.parametrize("command", ["seed", "publish"])
def test_a_message_over_16_mib_is_refused(stook, command):
    path = stook.folder / "seed.json"
    path.write_text(json.dumps(search()) + " " * 16 * MIB + "x")
    assert "larger than 16 MiB" in stook(command, path, expect=1).stderr


def test_what_a_harvest_publishes_fits_a_message(seeder, sandbox):
    """Strangers choose the length of links, and warnings repeat them."""
    urls = [{"expanded_url": f"unknown://{n}/" + "x" * 20_000} for n in range(900)]
    post = {"id": "1450000000000000000", "text": "owls", "entities": {"urls": urls}}
    sandbox.fail("search", 200, body={"data": [post], "meta": {"result_count": 1}})
    assert seeder(search(web_resources=True)).status == "completed success"
    seeds = [seed for start in seeder.messages(HarvestStart) for seed in start.seeds]
    assert len(seeds) == 900
    for part in seeds[:400], seeds[400:]:
        status = seeder({"type": "web", "seeds": [{"token": seed.token} for seed in part]})
    assert "left out" in status.warnings[0].message
    assert max(len(encode(message)) for _, message in seeder.published) <= MAX_MESSAGE_BYTES


def test_an_id_over_200_characters_is_refused(stook, seeder):
    for field in ({"id": "x" * 201}, {"collection": {"id": "x" * 201}}):
        assert "length <= 200" in stook("seed", seeder.file(search() | field), expect=1).stderr


def test_terms_of_over_500_000_characters_are_refused(seeder):
    (error,) = seeder(search("owls," * 100_001, type="bluesky_filter")).errors
    assert (error.code, "500,000" in error.message) == ("bad_request", True)
