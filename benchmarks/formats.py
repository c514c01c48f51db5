"""The same posts in every format and container, for comparing their speeds."""

import bz2
import gzip
import io
import json
import lzma
import tarfile
import zipfile
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path

from warcio.statusandheaders import StatusAndHeaders
from warcio.warcwriter import WARCWriter

from benchmarks.corpora import PAGE_SIZE, cached, corpus, json_lines, v2_pages
from benchmarks.make_corpus import Json

Blocks = Iterable[bytes]


def inputs(scratch: Path, count: int) -> Iterator[tuple[str, Path, int]]:
    """Each one's name, its file, and the size of the JSON text in it."""
    lines = corpus(scratch, count)

    def tweets() -> Iterator[Json]:
        with lines.open("rb") as file:
            yield from map(json.loads, file)

    def made(name: str, blocks: Callable[[], Blocks]) -> Path:
        return cached(scratch, f"{name.replace(' ', '-')}-{count}", blocks)

    pages = v2_pages(scratch, count)
    yield "v2 pages", pages, pages.stat().st_size
    path = made("v2 flattened", lambda: json_lines(_flattened(pages)))
    yield "v2 flattened", path, path.stat().st_size
    for name, write in LAYOUTS.items():
        path = made(name, lambda write=write: write(tweets()))
        yield name, path, path.stat().st_size
    for name, pack in CONTAINERS.items():
        yield name, made(name, lambda pack=pack: [pack(lines.read_bytes())]), lines.stat().st_size


def _array(texts: Iterable[str], separator: str) -> Iterator[bytes]:
    before = "["
    for text in texts:
        yield (before + text).encode()
        before = separator
    yield b"]"


def _search_pages(tweets: Iterator[Json]) -> Iterator[Json]:
    while batch := list(islice(tweets, PAGE_SIZE)):
        yield {"statuses": batch, "search_metadata": {}}


def _flattened(pages: Path) -> Iterator[Json]:
    from twarc.expansions import flatten

    with pages.open("rb") as file:
        for line in file:
            yield from flatten(json.loads(line))


def _activity(tweet: Json) -> Json:
    user, parent = tweet["user"], tweet["in_reply_to_status_id_str"]
    link = f"http://twitter.com/{tweet['in_reply_to_screen_name']}/statuses/{parent}"
    inner = tweet.get("retweeted_status") or tweet.get("quoted_status")
    return {
        "id": f"tag:search.twitter.com,2005:{tweet['id']}",
        "verb": "post",
        "body": tweet["text"],
        "actor": user
        | {"id": f"id:twitter.com:{user['id']}", "preferredUsername": user["screen_name"]},
        "twitter_entities": tweet["entities"],
        **({"inReplyTo": {"link": link}} if parent else {}),
        **({"twitter_quoted_status": _activity(inner)} if inner else {}),
    }


def _graphql(tweet: Json) -> Json:
    user, inner = (
        tweet.pop("user"),
        tweet.pop("quoted_status", None) or tweet.pop("retweeted_status", None),
    )
    tweet["full_text"] = tweet.pop("text")
    return {
        "rest_id": tweet["id_str"],
        "core": {"user_results": {"result": {"rest_id": user["id_str"], "legacy": user}}},
        "legacy": tweet,
        **({"quoted_status_result": {"result": _graphql(inner)}} if inner else {}),
    }


def _account_archive(tweets: Iterator[Json]) -> Iterator[bytes]:
    yield b"window.YTD.tweets.part0 = "
    entries = (
        {"tweet": {key: value for key, value in tweet.items() if key != "user"}} for tweet in tweets
    )
    yield from _array((json.dumps(entry, indent=2) for entry in entries), ", ")


def _parts(data: bytes, size: int) -> Iterator[list[bytes]]:
    lines = data.splitlines()
    return (lines[start : start + size] for start in range(0, len(lines), size))


def _tar(data: bytes) -> bytes:
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w") as archive:
        for number, part in enumerate(_parts(data, PAGE_SIZE)):
            entry, content = tarfile.TarInfo(f"{number}.jsonl"), b"\n".join(part)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return file.getvalue()


def _zip(data: bytes) -> bytes:
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("tweets.jsonl", data)
    return file.getvalue()


def _warc(data: bytes) -> bytes:
    file = io.BytesIO()
    writer = WARCWriter(file)
    for part in _parts(data, PAGE_SIZE):
        body = io.BytesIO(b'{"statuses":[%b]}' % b",".join(part))
        http = StatusAndHeaders("200 OK", [("Content-Type", "application/json")], "HTTP/1.1")
        url = "https://api.twitter.com/1.1/search/tweets.json"
        writer.write_record(writer.create_warc_record(url, "response", body, http_headers=http))
    return file.getvalue()


LAYOUTS: dict[str, Callable[[Iterator[Json]], Blocks]] = {
    "search pages": lambda tweets: json_lines(_search_pages(tweets)),
    "Gnip": lambda tweets: json_lines(map(_activity, tweets)),
    "Zeeschuimer": lambda tweets: json_lines(
        {"source_platform": "twitter.com", "data": _graphql(tweet)} for tweet in tweets
    ),
    "account archive": _account_archive,
    "one array": lambda tweets: _array(map(json.dumps, tweets), ","),
    "pretty-printed": lambda tweets: (json.dumps(t, indent=2).encode() + b"\n" for t in tweets),
    "lines in UTF-8": lambda tweets: (
        json.dumps(t, ensure_ascii=False).encode() + b"\r\n" for t in tweets
    ),
}
CONTAINERS: dict[str, Callable[[bytes], bytes]] = {
    "gzip": lambda data: gzip.compress(data, 6),
    "xz": lambda data: lzma.compress(data, preset=1),
    "bzip2": bz2.compress,
    "zip": _zip,
    "tar": _tar,
    "WARC": _warc,
}
