"""The sandbox against Bluesky's own lexicons, and a stock WebSocket client."""

import json
import re
import ssl
from datetime import timedelta
from functools import cache

import pytest
import requests
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from tests.support import SAMPLES

LEXICONS = SAMPLES.parent / "apis" / "specs" / "bluesky" / "lexicons"
EVENTS = "network.bsky.jetstream.subscribeEvents"
FORMATS = {
    "did": r"did:[a-z]+:[\w.:%-]+",
    "handle": r"([a-z0-9-]+\.)+[a-z][a-z0-9-]*",
    "at-uri": r"at://did:[^/]+/[\w.]+/[\w.:~-]+",
    "cid": r"bafy[a-z2-7]{55}",
    "tid": r"[2-7a-j][2-7a-z]{12}",
    "datetime": r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?Z",
}
needs_lexicons = pytest.mark.skipif(not LEXICONS.is_dir(), reason=f"no lexicons in {LEXICONS}")


@cache
def definition(reference):
    nsid, _, name = reference.partition("#")
    return json.loads((LEXICONS / f"{nsid.replace('.', '/')}.json").read_text())["defs"][
        name or "main"
    ]


def validate(value, schema, nsid):
    """Stricter than the protocol: a field that the lexicon lacks is a mistake too."""

    def whole(reference):
        return nsid + reference if reference.startswith("#") else reference

    def follow(reference):
        validate(value, definition(reference), reference.partition("#")[0])

    match schema["type"]:
        case "ref":
            follow(whole(schema["ref"]))
        case "union":
            assert value["$type"] in map(whole, schema["refs"])
            follow(value["$type"])
        case "record":
            validate(value, schema["record"], nsid)
        case "unknown":
            if "$type" in value:
                follow(value["$type"])
        case "object":
            assert set(schema.get("required", ())) <= set(value)
            for name in set(value) - {"$type"}:
                validate(value[name], schema["properties"][name], nsid)
        case "array":
            assert isinstance(value, list)
            for item in value:
                validate(item, schema["items"], nsid)
        case "string":
            assert re.fullmatch(FORMATS.get(schema.get("format"), "(?s).*"), value), value
        case kind:
            assert type(value) is {"integer": int, "boolean": bool}[kind]


@pytest.fixture
def posts(bluesky):
    root = bluesky.post("a.test", "🦉 #owls @b.test https://example.com/")
    gone = bluesky.post("b.test", "owls", reply_to=root)
    made = [root, bluesky.post("a.test", "owls", reply_to=gone, quote_of=root)]
    made.append(bluesky.post("b.test", "owls", reply_to=root, quote_of=gone))
    bluesky.delete(gone)
    bluesky.edit(made[2], "owls, edited")
    bluesky.repost("a.test", made[2])
    bluesky.rename("b.test", "c.test")
    bluesky.add_account("d.test", "deactivated")
    return made


def subscribe(sandbox, path):
    trusted = ssl.create_default_context(cafile=sandbox.ca_file)
    return connect(sandbox.variables["STOOK_JETSTREAM_URL"] + path, ssl=trusted, proxy=None)


@needs_lexicons
def test_every_answer_fits_its_lexicon(sandbox, bluesky, posts):
    def call(method, verb="GET", **arguments):
        with requests.Session() as session:
            session.trust_env, session.verify = False, str(sandbox.ca_file)
            answer = session.request(verb, f"{sandbox.url}/xrpc/{method}", **arguments)
        assert answer.status_code == 200
        validate(answer.json(), definition(method)["output"]["schema"], method)
        return answer.json()

    login = call("com.atproto.server.createSession", "POST", json=bluesky.credentials)
    refresh = {"Authorization": f"Bearer {login['refreshJwt']}"}
    call("com.atproto.server.refreshSession", "POST", headers=refresh)
    call("com.atproto.identity.resolveHandle", params={"handle": "a.test"})
    call("app.bsky.actor.getProfile", params={"actor": "a.test"})
    assert len(call("app.bsky.feed.getAuthorFeed", params={"actor": "a.test"})["feed"]) == 3
    assert len(call("app.bsky.feed.getPosts", params={"uris": posts})["posts"]) == 3
    assert call("app.bsky.feed.searchPosts", params={"q": "owls", "limit": 2})["cursor"]
    for uri in posts:
        call("app.bsky.feed.getPostThread", params={"uri": uri})


@needs_lexicons
def test_every_v2_frame_fits_its_lexicon(sandbox, bluesky, posts):
    with subscribe(sandbox, f"/xrpc/{EVENTS}?cursor={10**15}") as stream:
        frames = [json.loads(stream.recv(10)) for _ in range(len(bluesky.jetstream.log) + 1)]
    for frame in frames:
        validate(frame["payload"], definition(EVENTS)["message"]["schema"], EVENTS)
    kinds = {frame["payload"]["$type"].partition("#")[2] for frame in frames}
    assert kinds == {"info", "commit", "identity", "account"}


def test_an_old_cursor_is_refused_by_v2_and_moved_by_v1(sandbox, bluesky, posts):
    bluesky.advance(timedelta(hours=37))
    bluesky.post("a.test", "recent")
    with pytest.raises(InvalidStatus, match="400"), subscribe(sandbox, f"/xrpc/{EVENTS}?cursor=1"):
        pass
    with subscribe(sandbox, "/subscribe?cursor=1") as stream:
        assert json.loads(stream.recv(10))["commit"]["record"]["text"] == "recent"
