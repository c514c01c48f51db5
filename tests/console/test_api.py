"""The JSON API and the index behind it."""

import gzip
import json
import random
import shutil
import subprocess
import sys
from contextlib import closing
from dataclasses import astuple
from unittest.mock import patch

import jsonschema
import pytest
from fastapi import Request

from stook_archive.collection import Collection
from stook_services.forgetting import forget
from stook_services.web.index.database import index_folder
from stook_services.web.index.indexer import Indexer
from stook_services.web.pages import conversation_page
from stook_services.web.views.context import Home
from stook_services.web.views.conversations import conversation
from tests.bus.conftest import tap  # noqa: F401
from tests.bus.tap import search
from tests.console.tools import Console, airline, harvest
from tests.operations.tools import files_with
from tests.posts import at, tweet
from tests.support import eventually

AIR = "/collections/air"


def sizes(console, slug="air"):
    found = console.api(f"/collections/{slug}/conversations", order="largest")
    return [each["size"] for each in found["items"]]


@pytest.mark.parametrize(
    ("q", "seconds"),
    [
        ("CELLO", [420, 0]),
        ("zurich", [0]),
        ("cello -sorry", [0]),
        ("“the cello”", [420]),
        ('"cello the"', []),
        ("from:@Bob", [7300, 500]),
        ("from:cat marmalade", [7400]),
        ("タワー", [700]),
        ("🦉", [700]),
        ("cello OR owls", []),
        ("cell*", [500]),
    ],
)
def test_search(shown, q, seconds):
    assert shown.found("air", q) == list(map(at, seconds))


def test_pages_of_posts_hold_each_once_within_the_period(shown):
    first = shown.api(f"{AIR}/posts")
    ids = [post["id"] for post in first["posts"]] + shown.found("air", before=first["next"])
    assert ids == sorted(set(ids), reverse=True) and len(ids) == 37
    edges = {"since": "2019-03-01T00:07:00", "until": "2019-03-01T01:10:00+01:00"}
    assert shown.found("air", **edges) == [at(600), at(500), at(420)]


def test_a_record_lies_where_the_console_says(shown):
    for slug in ("air", "demo"):
        for post_id in shown.found(slug)[::8]:
            record = shown.api(f"/collections/{slug}/record", id=post_id)
            data = (shown.stook.home / record["warc"]).read_bytes()
            member = gzip.decompress(data[record["offset"] :][: record["length"]])
            assert record["record_id"].encode() in member and post_id in record["json"]
            assert slug == "demo" or post_id.encode() in member


def test_response_times_are_those_of_stook_cases(shown):
    times = eventually(lambda: shown.api("/collections/demo/brands")["brands"])
    assert all(each.pop("curve") for each in times if each["answered"])
    wanted = shown.stook.lines("cases", "--collection=demo", "--summary")
    assert sorted(times, key=lambda each: each["brand"]) == wanted


def test_every_answer_fits_the_openapi_description(shown):
    described = shown.api("/openapi.json")
    story = shown.api("/collections/links/stories")["items"][0]["url"]
    checked = 0
    for path, methods in described["paths"].items():
        content = methods.get("get", {}).get("responses", {}).get("200", {}).get("content", {})
        if schema := content.get("application/json", {}).get("schema"):
            place = path.format(slug="links" if "stor" in path else "air", study="default")
            answer = shown.api(place.removeprefix("/api"), id=at(0), url=story)
            jsonschema.validate(answer, schema | {"components": described["components"]})
            checked += 1
    assert checked >= 19
    assert shown.ask("/docs").status_code == 404
    assert 'stook_collection_open_gaps{collection="air"} 1.0' in shown.ask("/metrics").text


@pytest.mark.parametrize(
    ("path", "status", "words"),
    [
        ("/collections/none", 404, "no collection"),
        (f"{AIR}/record?id=1", 404, "no post"),
        (f"{AIR}/conversation?id=%00", 404, "no conversation"),
        (f"{AIR}/posts?since=soon", 400, "not a date"),
        (f"{AIR}/posts?q=-owls", 400, "needs a word"),
        (f"{AIR}/posts?before={2**63}", 422, "before"),
        (f"{AIR}/export?format=--help", 400, "no format"),
        ("/fans/none", 404, "no study"),
        ("/fans/default?topic=none", 404, "has no"),
    ],
)
def test_bad_requests_are_explained(shown, path, status, words):
    answer = shown.ask(f"/api{path}")
    assert answer.status_code == status and words in answer.text


@pytest.mark.parametrize(
    "line",
    [
        "DELETE /api/schedules?id=none",
        "POST /harvests/unschedule?id=none",
        "POST /harvests/stop?id=none",
        "GET /api/collections/links/story?url=none",
        "GET /collections/air/ledger/none",
    ],
)
def test_what_is_unknown_is_not_found(shown, line):
    method, path = line.split()
    assert shown.ask(path, method).status_code == 404


def test_no_route_finds_an_unknown_collection_or_study(shown):
    for path in (path for path in shown.api("/openapi.json")["paths"] if "{" in path):
        answer = shown.ask(path.format(slug="none", study="none"), params={"id": 1, "url": "a"})
        assert answer.status_code == 404, path


def test_other_names_and_origins_are_refused(shown):
    assert shown.ask("/", headers={"Host": "console.test"}).status_code == 421
    for headers, status in (({"Origin": "null"}, 403), ({"Origin": shown.url}, 404), ({}, 404)):
        assert shown.ask("/api/harvests/stop?id=x", "POST", headers=headers).status_code == status
    assert shown.ask("/api/harvests", "POST", data=b" " * (2**24 + 1)).status_code == 413


def test_the_index_follows_late_posts_deletions_and_a_purge(either, stook):
    collection, console = airline(either), Console(stook)
    console.indexed("air", 37)
    assert sizes(console) == [5, 2]
    harvest(either, "air", [tweet(at(7200), by="cat", to=at(600), text="the missing link")])
    eventually(lambda: sizes(console) == [7])

    # Only the ledger knows of these at first, and that is enough.
    Collection(collection.folder).withhold("deleted", [at(0), at(7400)], ())
    for _ in range(2):
        assert console.found("air", "cello") == [at(420)] and not console.found("air", "marmalade")
        assert console.ask(f"/api{AIR}/record?id={at(0)}").status_code == 404
        for path in (f"conversation?id={at(420)}", "conversations", "posts?until=2019-03-01T03:00"):
            assert "Zürich" not in console.ask(f"{AIR}/{path}").text
        console.indexed("air", 36)
    turns = console.api(f"{AIR}/conversation", id=at(420))["turns"]["items"]
    assert [turn["state"] for turn in turns] == ["withheld", *["present"] * 6]
    assert sum(bar["posts"] for bar in console.api(f"{AIR}/activity")["bars"]) == 36
    assert sizes(console) == [7]

    forget(either, "air", accounts=["@bob"])
    assert not console.found("air", "from:bob")
    console.indexed("air", 34)
    assert files_with(index_folder(either, "air"), "tracing")
    forget(either, "air", [at(420)], purge=True)
    for _ in range(2):
        for words in ("tracing", "marmalade", "late answer"):
            assert not files_with(stook.home / "console", words)
        console.indexed("air", 33)
    assert "thank you" in console.api(f"{AIR}/record", id=at(600))["json"]


def test_a_large_conversation_reads_the_same_from_the_index_as_from_the_store(either, stook):
    chance, posts = random.Random(1), [tweet(at(0), mentions=["acme"])]
    for n in range(1, 450):
        parent = at(chance.randrange(n))
        posts.append(tweet(at(n), by=chance.choice(["ann", "bob", "acme"]), to=parent))
    collection = harvest(either, "air", posts)

    def pages():
        return [conversation(home, "air", at(0), page) for page in (1, 2, 3)]

    def shape(views):
        return [(v.id, v.enrichments, [astuple(t)[:-1] for t in v.turns.items]) for v in views]

    with closing((home := Home(either)).store):
        from_store, indexer = pages(), Indexer(either, home.store)
        indexer.round()
        with patch(
            "stook_services.web.views.conversations._from_store", side_effect=AssertionError
        ):
            assert shape(pages()) == shape(from_store)
            last = from_store[2].turns.items[-1].id
            assert conversation(home, "air", last).turns.page == 3
        assert sum(len(view.turns.items) for view in from_store) == 450

        collection.withhold("deleted", [last], ())
        for _ in range(2):
            turn = conversation(home, "air", at(0), 3).turns.items[-1]
            assert (turn.state, turn.post) == ("withheld", None)
            indexer.round()
        harvest(either, "air", [tweet(at(999), to=at(0))])
        assert conversation(home, "air", at(999)).turns.items[-1].post.id == at(999)


@pytest.mark.parametrize("size", [2, 250])
def test_the_link_to_a_brands_reply_does_not_depend_on_its_wording(settings, size):
    replies = (tweet(at(n), by="acme", to=at(0)) for n in range(1, size))
    harvest(settings, "air", [tweet(at(0), mentions=["acme"]), *replies])
    request = Request({"type": "http", "path": "/here", "query_string": b"id=1"})
    with closing((home := Home(settings)).store):
        Indexer(settings, home.store).round()
        with patch("stook_services.web.views.conversations.field_text", return_value="a by b"):
            page = conversation_page(request, home, "air", at(0)).body.decode()
    assert f'<a href="/here?id={at(1)}#chosen">The reply by <bdi>@acme</bdi></a>' in page


def test_the_api_gives_a_brands_reply_as_text(shown):
    found = shown.api(f"{AIR}/conversation", id=at(0))
    assert list(found) == ["id", "turns", "enrichments"]
    assert found["enrichments"]["first_brand_response"] == f"{at(420)} by @acme"


def test_pages_say_what_the_index_and_the_store_lack(stook, settings):
    name = "owls / 2"
    posts = [tweet(at(0)), tweet(at(1), to=at(0))]
    (warc,) = harvest(settings, name, posts, stored=False).warc_paths()
    warc.rename(away := stook.folder / "away")
    console = Console(stook)
    (slug,) = (each["slug"] for each in console.api("/collections"))

    def says(words):
        return eventually(lambda: words in console.ask(f"/collections/{slug}").text)

    says("The index cannot be completed")
    assert console.api(f"/collections/{slug}")["index"]["warcs_behind"] == 1
    away.rename(warc)
    says("has yet to thread 2 posts")
    stook("rebuild", "--collection", name)
    eventually(lambda: sizes(console, slug) == [2])

    shutil.rmtree(index_folder(settings, name))
    console.indexed(slug, 2)
    stook.close()
    for path in index_folder(settings, name).iterdir():
        path.write_bytes(b"damaged" * 1000)
    (console := Console(stook)).indexed(slug, 2)
    assert "Traceback" not in console.process.log.read_text()


def test_with_a_broker_it_publishes_and_shows_what_is_parked(tap, stook):  # noqa: F811
    console = Console(stook)
    answer = console.ask("/api/harvests", "POST", data=json.dumps(search("owls")))
    assert answer.status_code == 202 and "No worker is connected" in answer.text
    assert [each["status"] for each in console.api("/overview")["running"]] == ["requested"]
    assert console.ask("/api/harvests/stop?id=owls", "POST").status_code == 202
    stook.start("service", "harvester")
    eventually(lambda: not console.api("/overview")["running"])
    tap.send("harvest.start.twitter.twitter_search", b'{"id": "broken"}')
    (parked,) = eventually(lambda: console.api("/overview")["parked"])
    assert parked["ref"] in console.ask("/").text


def test_what_cannot_be_served_is_said(stook):
    assert "STOOK_WEB_PASSWORD" in stook("serve", "--host=0.0.0.0", expect=1).stderr
    console = Console(stook)
    taken = stook("service", "web", "--port", console.url.rpartition(":")[2], expect=1)
    assert "Address already in use" in taken.stderr
    refused = console.ask("/api/harvests", "POST", data=json.dumps(search("owls")))
    assert refused.status_code == 400 and "stook serve" in refused.text


def test_serve_runs_without_the_extra(stook):
    code = "import sys; sys.modules['fastapi'] = None; from stook.cli import main; main()"
    options = {"env": stook.env, "cwd": stook.folder, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", code, "serve"], **options) as process:
        try:
            assert "pip install 'fastapi" in process.stderr.readline()
            assert any("serving" in line for line in process.stderr)
        finally:
            process.terminate()
    assert process.returncode == 0
