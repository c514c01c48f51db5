import bz2
import gzip
import io
import json
import lzma
import tarfile
import zipfile

import pytest
from warcio.statusandheaders import StatusAndHeaders
from warcio.warcwriter import WARCWriter

from stook_archive.post import User
from stook_archive.reading import Tally, chunks, read_posts, streams
from stook_archive.reading.containers import MAX_LAYERS, events
from stook_archive.reading.tally import Reject
from stook_messages.errors import StookError
from tests.posts import at, jsonl, tweet

TWEETS = [tweet(at(n), text=f'"}}\n{{" é [{n}]') for n in range(40)]
IDS = [one["id_str"] for one in TWEETS]
LINES = jsonl(*TWEETS)
HALVES = {"a.jsonl": jsonl(*TWEETS[:20]), "sub/b.json.gz": gzip.compress(jsonl(*TWEETS[20:]))}


def tar(members):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w") as archive:
        for name, content in members.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return data.getvalue()


def zipped(members):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return data.getvalue()


def warc(*bodies, compress=True, status="200 OK", headers=()):
    data = io.BytesIO()
    writer = WARCWriter(data, gzip=compress)
    for body in bodies:
        http = StatusAndHeaders(
            status, [("Content-Type", "application/json"), *headers], "HTTP/1.1"
        )
        url, payload = "https://api.twitter.com/1.1/search/tweets.json", io.BytesIO(body)
        writer.write_record(writer.create_warc_record(url, "response", payload, http_headers=http))
    return data.getvalue()


def chunked(body):
    parts = [body[start : start + 100] for start in range(0, len(body), 100)]
    return b"".join(b"%x\r\n%b\r\n" % (len(part), part) for part in [*parts, b""])


PAGES = [json.dumps({"statuses": TWEETS[n : n + 10]}).encode() for n in range(0, 40, 10)]
FILES = {
    "lines": LINES,
    "no last line end": LINES[:-1],
    "CRLF": LINES.replace(b"\n", b"\r\n"),
    "CR": LINES.replace(b"\n", b"\r"),
    "BOM": b"\xef\xbb\xbf" + LINES,
    "files with BOMs, joined": b"".join(b"\xef\xbb\xbf" + jsonl(one) for one in TWEETS),
    "blank lines": b"\n \n" + LINES.replace(b"\n", b"\n\n"),
    "no line ends": LINES.replace(b"\n", b""),
    "array": json.dumps(TWEETS).encode(),
    "array of lines": b"[\n" + b",\n".join(LINES.splitlines()) + b"\n]",
    "arrays on lines": jsonl(TWEETS[:20], TWEETS[20:]),
    "pretty array": json.dumps(TWEETS, indent=2, ensure_ascii=False).encode(),
    "pretty objects": "\n".join(json.dumps(one, indent="\t") for one in TWEETS).encode(),
    "unindented objects": "\n".join(json.dumps(one, indent=0) for one in TWEETS).encode(),
    "pretty page": json.dumps({"statuses": TWEETS}, indent=1).encode(),
    "gzip": gzip.compress(LINES),
    "gzip members": b"".join(gzip.compress(jsonl(one)) for one in TWEETS),
    "bzip2": bz2.compress(LINES),
    "xz": lzma.compress(LINES),
    "tar": tar(HALVES),
    "tar.gz": gzip.compress(tar(HALVES)),
    "zip": zipped(HALVES),
    "zip in tar": tar({"a.zip": zipped(HALVES)}),
    "warc": warc(*PAGES, compress=False),
    "warc.gz": warc(*PAGES),
    "warc of a stream": warc(
        chunked(gzip.compress(LINES)),
        headers=[("Transfer-Encoding", "chunked"), ("Content-Encoding", "gzip")],
    ),
}


@pytest.mark.parametrize("cut", [False, True])
@pytest.mark.parametrize("name", FILES)
def test_every_layout_gives_the_same_posts(read, request, name, cut):
    if cut:
        request.getfixturevalue("tiny_chunks")
    found = read(FILES[name])
    assert [json.loads(post.payload) for post in found.posts] == TWEETS
    assert not any(b"\n" in post.payload or b"\r" in post.payload for post in found.posts)
    assert (found.rejects, found.tally.others) == ([], 0)


@pytest.mark.parametrize("name", ["lines", "pretty array", "tar.gz", "zip", "warc.gz"])
def test_standard_input(stook, name):
    lines = stook.lines("threads", input=FILES[name])
    assert [line["tweets"] for line in lines] == [[one] for one in TWEETS]


def test_a_folder_is_read_in_name_order_and_its_other_files_are_skipped(read, tmp_path):
    (tmp_path / "sub").mkdir()
    others = {"README": b"Some notes\n", "photo.png": b"\x89PNG\0\0", ".hidden": b"junk"}
    for name, content in (HALVES | others).items():
        (tmp_path / name).write_bytes(content)
    (tmp_path / "sub" / "loop").symlink_to(tmp_path)
    found = read(tmp_path)
    assert (found.ids, found.tally.skipped, found.tally.rejected) == (IDS, 2, 0)


def test_an_account_archive_gives_its_owners_tweets_and_nothing_private(read, tmp_path):
    def script(name, entries):
        return f"window.YTD.{name}.part0 = {json.dumps(entries, indent=2)}".encode()

    own = {"id_str": IDS[0], "id": IDS[0], "full_text": "mine", "favorite_count": "3"}
    members = {
        "tweets.js": script("tweets", [{"tweet": own}]),
        "deleted-tweets.js": script("deleted_tweets", [{"tweet": own | {"id_str": IDS[1]}}]),
        "account.js": script("account", [{"account": {"accountId": "1", "username": "Ann"}}]),
    }
    for name, content in members.items():
        (tmp_path / name).write_bytes(content)
    for source in (
        zipped(members),
        tar(dict(sorted(members.items()))),
        tmp_path,
        tmp_path / "tweets.js",
    ):
        (content,) = read(source).contents
        assert (content.text, content.like_count) == ("mine", 3)
        assert content.post.author == User("ann", "1")


def test_a_warc_names_the_record_of_each_post_and_counts_failed_responses(read):
    found = read(
        warc(*PAGES) + warc(b'{"errors": []}', status="429 Too Many Requests"), "a.warc.gz"
    )
    assert len({content.source.record_id for content in found.contents}) == len(PAGES)
    assert {content.source.warc.name for content in found.contents} == {"a.warc.gz"}
    assert found.tally.others == 1


@pytest.mark.parametrize(
    "name", ["lines", "array", "pretty array", "gzip", "tar", "warc", "warc.gz"]
)
def test_a_cut_file_gives_what_is_whole_and_reports_the_rest(read, name):
    data = FILES[name]
    found = read(data[: len(data) * 3 // 5 - 3])
    assert found.ids == IDS[: len(found.ids)]
    assert len(found.ids) >= 10
    assert found.rejects


def test_an_array_cut_between_two_posts_is_reported(read):
    found = read(json.dumps(TWEETS).encode()[:-1])
    assert (found.ids, found.tally.damaged) == (IDS, 1)


def test_reading_goes_on_after_a_corrupt_warc_record(read):
    first, second, *rest = [warc(page) for page in PAGES]
    found = read(first + second[:200] + bytes(50) + second[250:] + b"".join(rest))
    assert found.ids == IDS[:10] + IDS[20:]
    assert found.tally.damaged


@pytest.mark.parametrize("wrap", [bytes, gzip.compress])
def test_rejects_have_their_line_numbers_across_cuts(read, tiny_chunks, wrap):
    lines = LINES.splitlines()
    bad = {3: b"null", 9: lines[0][:50], 10: b"123", 20: b'{"a":1}', 33: b'{"text":"\xff"}'}
    found = read(wrap(jsonl(*(bad.get(n, line) for n, line in enumerate(lines, 1)))))
    assert [reject.line for reject in found.rejects] == list(bad)
    assert found.ids == [post_id for n, post_id in enumerate(IDS, 1) if n not in bad]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"id,text\n1,hello\n", "line 1: not a JSON object"),
        (b'{"name": "package"}', "not a post"),
        (LINES.decode().encode("utf-16"), "UTF-16"),
        (b"\x89PNG\0\0\0", "binary"),
        (zipped({"notes.txt": b"hello"}), "notes.txt"),
        (zipped(HALVES)[:-30], "cut short"),
    ],
)
def test_a_file_with_nothing_recognised_is_an_error(read, data, cause):
    with pytest.raises(StookError, match=f"input: nothing in it is recognised.*{cause}"):
        read(data)


@pytest.mark.parametrize("data", [b"", b"\n\n", b"[]", gzip.compress(b"", mtime=0)])
def test_an_empty_file_is_no_error(read, data):
    assert read(data).ids == []


@pytest.mark.parametrize(
    ("opening", "closing"), [(b"[", b"]"), (b'{"a":', b"}"), (b'{"tweets":[', b"]}")]
)
def test_deep_nesting_costs_only_its_record(read, opening, closing):
    deep = b'{"user":{"id":1},"id":5,"x":%b1%b}' % (opening * 100_000, closing * 100_000)
    found = read(jsonl(TWEETS[0], deep, TWEETS[1]))
    assert found.ids == IDS[:2]
    assert [(one.line, one.reason) for one in found.rejects] == [(2, "nested too deeply")]


def test_a_record_over_the_limit_costs_only_itself(tmp_path):
    path = tmp_path / "long.gz"
    path.write_bytes(gzip.compress(jsonl(TWEETS[0], tweet(at(99), text="x" * 2**23), TWEETS[1]), 1))
    met = list(events([path], longest=2**21))
    assert [one.reason for one in met if isinstance(one, Reject)] == [
        "a record is longer than 2 MB"
    ]
    text = b"".join(one.data for one in met if isinstance(one, chunks.Chunk))
    assert [json.loads(line) for line in text.splitlines() if line] == TWEETS[:2]


def test_a_decompression_bomb_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(streams, "FREE_BYTES", 2**20)
    path = tmp_path / "bomb"
    path.write_bytes(gzip.compress(gzip.compress(b" " * 2**20) * 10_000))
    with pytest.raises(StookError, match="bomb: expands to over 500 times"):
        list(read_posts([path], Tally()))


def test_endless_layers_are_refused(read):
    data = LINES
    for _ in range(MAX_LAYERS + 1):
        data = gzip.compress(data)
    with pytest.raises(StookError, match="layers"):
        read(data)


FLOODS = {
    "one line": (b"", b"{}", b"", b""),
    "lines": (b"", b'{"a":1}', b"\n", b"\n"),
    "numbers": (b"", b"1", b"\n", b"\n"),
    "broken lines": (b"", b'{"a":"b', b"\n", b"\n"),
    "an array": (b"[", b"{}", b",", b"]"),
    "a page": (b'{"statuses":[', b"1", b",", b"]}"),
}


@pytest.mark.parametrize("name", FLOODS)
def test_a_flood_of_scraps_is_rejected_in_runs_and_costs_no_post(read, name):
    opening, scrap, between, closing = FLOODS[name]
    ids = [at(second) for second in range(3)]
    values = [one for i in ids for one in [scrap] * 200_000 + [json.dumps(tweet(i)).encode()]]
    text = opening + between.join(values) + closing + b"\n" * 5000 + b"last of all"
    result = read(text)
    assert (result.ids, result.tally.damaged) == (ids, 0)
    assert 1 < result.tally.rejected < 20_000
    assert result.rejects[-1].line == text.count(b"\n") + 1
