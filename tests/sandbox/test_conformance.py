"""The sandbox against X's published specifications, and against a client written for X."""

import json
from functools import cache
from itertools import islice
from urllib.parse import urlsplit

import jsonschema
import pytest
import twarc
from requests.adapters import HTTPAdapter

from stook_sandbox.x.shape import FIELDS, POST_EXPANSIONS, USER_EXPANSIONS
from tests.sandbox.clients import ARCHIVE, OAUTH, RECENT, RULES, STREAM, messages
from tests.support import SAMPLES

SPECS = SAMPLES.parent / "apis" / "specs" / "x"
VERSIONS = {"tweet": "2.166", "post": "2.167"}

needs_specs = pytest.mark.skipif(not SPECS.is_dir(), reason=f"no specifications in {SPECS}")


@cache
def spec(vocabulary):
    return json.loads((SPECS / f"openapi-{VERSIONS[vocabulary]}.json").read_text())


def resolve(vocabulary, part):
    while "$ref" in part:
        _, _, kind, name = part["$ref"].split("/")
        part = spec(vocabulary)["components"][kind][name]
    return part


def every_choice(vocabulary, path):
    """Each field and expansion that the specification lists for an endpoint."""
    listed = [resolve(vocabulary, p) for p in spec(vocabulary)["paths"][path]["get"]["parameters"]]
    return {
        each["name"]: ",".join(each["schema"]["items"]["enum"])
        for each in listed
        if each["name"].endswith((".fields", "expansions"))
    }


def validate(vocabulary, path, body, method="get"):
    answer = spec(vocabulary)["paths"][path][method]["responses"]["200"]
    schema = answer["content"]["application/json"]["schema"]
    whole = schema | {"components": spec(vocabulary)["components"]}
    jsonschema.Draft4Validator(whole).validate(body)


def varied_posts(x, post):
    root = post("ann", "owls @bob #a $B https://example.org " + "long " * 60, point=(1, 2))
    gone, hidden = post("ann", "gone"), post("shy", "hidden")
    x.delete(gone)
    x.add_user("shy", state="protected")
    x.add_user("banned", state="suspended")
    media = ["https://media.example/a.jpg", "https://media.example/b.mp4"]
    return [
        root,
        post("bob", "owls @banned", reply_to=gone, quote_of=hidden, media=media),
        post("bob", retweet_of=root),
        gone,
        hidden,
    ]


@needs_specs
def test_field_names_are_those_of_the_specification():
    listed = {k: set(v.split(",")) for k, v in every_choice("tweet", RECENT).items()}
    assert listed == FIELDS | {"expansions": POST_EXPANSIONS}
    assert set(every_choice("tweet", "/2/users")["expansions"].split(",")) == USER_EXPANSIONS


@needs_specs
@pytest.mark.parametrize("vocabulary", VERSIONS)
def test_rest_answers_fit_the_specification(x, app, post, vocabulary):
    x.vocabulary = vocabulary
    ids, bob = varied_posts(x, post) + x.generate(15), x.add_user("bob")
    old = x.load(SAMPLES / "twitter-threads" / "rumoureval-ebola-essien.jsonl")
    calls = {
        RECENT: {"query": x.everything},
        ARCHIVE: {"query": x.everything, "max_results": 100},
        "/2/users/{id}/tweets": {},
        "/2/tweets": {"ids": ",".join(ids + old)},
        "/2/users": {"ids": f"{bob},1"},
        "/2/users/by": {"usernames": "ann,shy,banned,nobody"},
    }
    for path, own in calls.items():
        body = app.read(path.format(id=bob), **own, **every_choice(vocabulary, path))
        assert body["data"]
        validate(vocabulary, path, body)
        with pytest.raises(jsonschema.ValidationError):
            validate(vocabulary, path, {"data": [body["data"][0] | {"id": 1}]})


@needs_specs
@pytest.mark.parametrize("vocabulary", VERSIONS)
def test_stream_answers_fit_the_specification(x, app, post, vocabulary):
    x.vocabulary = vocabulary
    added = app.post(RULES, json={"add": [{"value": "owls", "tag": "birds"}]}).json()
    validate(vocabulary, RULES, added, "post")
    validate(vocabulary, RULES, app.read(RULES))
    lines = messages(app.get(STREAM, params=every_choice(vocabulary, STREAM), stream=True))
    varied_posts(x, post)
    x.burst(5)
    for line in islice(lines, 8):
        validate(vocabulary, STREAM, line)
    validate(vocabulary, "/2/connections/all", app.delete("/2/connections/all").json(), "delete")
    deleted = app.post(RULES, json={"delete": {"values": ["owls"]}}).json()
    validate(vocabulary, RULES, deleted, "post")
    assert x.rules == []


@pytest.fixture
def redirected(sandbox, monkeypatch):
    """twarc's hosts are fixed, so every request is sent here in their place."""
    send = HTTPAdapter.send

    def send_here(adapter, request, **options):
        request.headers["Host"] = urlsplit(request.url).netloc
        request.url = sandbox.url + request.path_url
        return send(adapter, request, **options | {"verify": str(sandbox.ca_file), "proxies": {}})

    monkeypatch.setattr(HTTPAdapter, "send", send_here)


@pytest.mark.parametrize("names", [["bearer_token"], OAUTH[:2], OAUTH])
def test_twarc_reads_v2(x, redirected, names):
    ids = x.generate(150, author="ann")[::-1]
    client = twarc.Twarc2(**{name: x.credentials[name] for name in names})
    for pages in (client.search_recent("owls"), client.timeline("ann"), client.tweet_lookup(ids)):
        posts = [post for page in pages for post in twarc.ensure_flattened(page)]
        assert [post["id"] for post in posts] == ids
        assert {post["author"]["username"] for post in posts} == {"ann"}


def test_twarc_reads_the_filtered_stream(x, redirected):
    x.burst_on_connect(50)
    client = twarc.Twarc2(bearer_token=x.credentials["bearer_token"])
    client.add_stream_rules([{"value": "owls"}])
    assert len({line["data"]["id"] for line in islice(client.stream(), 50)}) == 50


def test_twarc_reads_v1(x, redirected):
    ids = x.generate(250, author="ann")[::-1]
    x.burst_on_connect(50)
    client = twarc.Twarc(*(x.credentials[name] for name in OAUTH))
    for tweets in (client.search("owls"), client.timeline(screen_name="ann"), client.hydrate(ids)):
        assert sorted((tweet["id_str"] for tweet in tweets), reverse=True) == ids
    assert len({tweet["id"] for tweet in islice(client.filter(track="owls"), 50)}) == 50
