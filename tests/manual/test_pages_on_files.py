"""The pages that read files. Each test brings the reader's own, and checks what the page says."""

import csv
import gzip
import json
import subprocess
import tomllib
import zipfile
from datetime import UTC, datetime, timedelta
from io import BytesIO

import pytest
from warcio import WARCWriter

from tests.manual.reader import needs
from tests.tools.posts import lines, post

ANN = {"screen_name": "ann", "id_str": "1"}
REQUEST = post(0, "bob", mentions=["AcmeAir", "delta"])
EXCHANGE = [REQUEST, post(5, "AcmeAirHelp", REQUEST), post(7, "delta", REQUEST)]
NOTICE = {"limit": {"track": 5}}


def in_2019(seconds, author, to=None, text="words"):
    """The posts that the pages show by id."""
    time = datetime(2019, 3, 1, tzinfo=UTC) + timedelta(seconds=seconds)
    post_id = (int(time.timestamp() * 1000) - 1288834974657) << 22
    stamp = f"{time:%a %b %d %H:%M:%S +0000 %Y}"
    return post(0, author, to, id_str=str(post_id), created_at=stamp, text=text)


def save(path, *posts):
    path.parent.mkdir(exist_ok=True)
    data = lines(*posts).encode()
    path.write_bytes(gzip.compress(data) if path.suffix == ".gz" else data)


def save_warc(path, *posts):
    path.parent.mkdir()
    with path.open("wb") as file:
        writer, body = WARCWriter(file), json.dumps({"statuses": posts}).encode()
        answer = BytesIO(b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\n\r\n" + body)
        url = "https://api.twitter.com/1.1/search/tweets.json?q=owls"
        writer.write_record(
            writer.create_warc_record(url, "response", answer, len(answer.getvalue()))
        )


def read(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_input(page):
    needs("zstd")
    save(page / "2019/march.jsonl", in_2019(0, "ann"))
    save(page / "search.jsonl.gz", *EXCHANGE)
    with zipfile.ZipFile(page / "twitter-archive.zip", "w") as archive:
        account = [{"account": {"username": "cy", "accountId": "3"}}]
        tweets = [{"tweet": {k: v for k, v in post(9, "cy").items() if k != "user"}}]
        archive.writestr("data/account.js", f"window.YTD.account.part0 = {json.dumps(account)}")
        archive.writestr("data/tweets.js", f"window.YTD.tweets.part0 = {json.dumps(tweets)}")
    assert "3 conversations; 5 posts kept" in page.run("twitter-archive.zip")
    packed = subprocess.check_output(["zstd"], input=lines(*EXCHANGE).encode())
    (page / "tweets.jsonl.zst").write_bytes(packed)
    assert "1 conversation; 3 posts kept" in page.run("zstd")
    save(page / "posts.jsonl", *EXCHANGE[:2], post(9, "cy"), NOTICE)
    (page / "more.jsonl").write_text(lines(REQUEST, NOTICE) + "owls\n{}\n")


def test_conversations(page):
    save(page / "tweets.jsonl.gz", *EXCHANGE)
    (page / "brands.csv").write_text(page.shown("csv"))
    page.run("stook enrich")
    (enriched,) = read(page / "enriched.jsonl")
    page.run("--add_enrichments")
    assert read(page / "enriched.jsonl") == [enriched]
    assert enriched["time_to_first_brand_response"] == "00:07:00"

    absent = in_2019(0, "ann") | {"user": ANN}
    bob = in_2019(10, "bob", absent, "Same here")
    shown = json.loads(page.shown("json"))
    save(page / "posts.jsonl", bob)
    printed = json.loads(page.own("stook threads posts.jsonl").splitlines()[0])
    printed["tweets"][1] = {"id_str": printed["tweets"][1]["id_str"], "text": "…"}
    assert printed == shown
    save(page / "posts.jsonl", bob, in_2019(20, "acme", absent, "Sorry! We are on it."))

    (page / "mine.py").write_text(page.shown("python"))
    assert '"voices":3' in page.run("mine:voices")
    # What installing a package with that table leaves behind.
    ((group, points),) = tomllib.loads(page.shown("toml"))["project"]["entry-points"].items()
    (installed := page / "mine-1.dist-info").mkdir()
    (installed / "METADATA").write_text("Name: mine\nVersion: 1\n")
    entries = "".join(f"{name} = {target}\n" for name, target in points.items())
    (installed / "entry_points.txt").write_text(f"[{group}]\n{entries}")
    assert '"voices":3' in page.own("PYTHONPATH=. stook enrich conversations.jsonl")


def test_cases(page):
    save(page / "tweets.jsonl", *EXCHANGE[:2])
    page.run("stook cases")
    assert [(one["status"], one["seconds"]) for one in read(page / "cases.jsonl")] == [
        ("answered", 300)
    ]


def test_python(page):
    save(page / "tweets.jsonl", *EXCHANGE)
    assert page.run("import stook") == f"{REQUEST['id_str']} 3 00:05:00\n"


def test_export(page):
    save(page / "tweets.jsonl.gz", in_2019(-1, "ann"), *EXCHANGE)
    save_warc(page / "warcs/one.warc.gz", *EXCHANGE)
    page.own("stook import tweets.jsonl.gz --collection owls")
    assert page.run("export_posts").startswith("3 ")
    assert zipfile.is_zipfile(page / "tweets.xlsx")
    ids = [each["id_str"] for each in EXCHANGE]
    assert (page / "ids.txt").read_text().split() == ids
    rows = csv.DictReader((page / "owls_001.csv").read_text().splitlines())
    assert [row["id"] for row in rows] == ids


@pytest.mark.parametrize("store", ["sqlite", "mongodb"])
def test_store(page, store, request):
    if store == "mongodb":
        page.env["STOOK_MONGO_URL"] = request.getfixturevalue("mongo_url")
    save(page / "tweets.jsonl.gz", REQUEST)
    save_warc(page / "old-warcs/one.warc.gz", *EXCHANGE)
    (page / "brands.csv").write_text("AcmeAirHelp\n")
    page.run("stook rebuild")
    (conversation,) = read(page / "conversations.jsonl")
    assert conversation["time_to_first_brand_response"] == "00:05:00"
    rest = lines(post(9, "cy"), REQUEST, NOTICE)
    (page / "posts.jsonl").write_text(lines(post(8, "cy")) + '{"id": }\n' + rest)


def test_care(page):
    first = in_2019(0, "ann")
    forgotten, asked = in_2019(1, "bob", first), in_2019(3, "cy")
    save(page / "posts.jsonl", first, forgotten, in_2019(2, "someone"), asked)
    (page / "requests.csv").write_text(f"name,id\nCy,{asked['id_str']}\n")
    page.own("stook import posts.jsonl --collection owls")
    page.run("--purge")
    (line, _) = page.own("stook threads --collection owls").splitlines()
    assert json.loads(line)["tweets"] == [first, json.loads(page.shown("json"))]
    page.inline("stook forget --collection owls --keep-deleted")
