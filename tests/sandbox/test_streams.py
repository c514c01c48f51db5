from datetime import timedelta
from itertools import islice

import pytest
import requests

from tests.sandbox.clients import RECENT, RULES, STREAM, complaint, messages
from tests.support import eventually


@pytest.fixture
def connect(x, app):
    x.add_rule("owls", "birds")
    return lambda **parameters: app.get(STREAM, params=parameters, stream=True)


def add(app, *values, **parameters):
    return app.post(RULES, params=parameters, json={"add": [{"value": v} for v in values]}).json()


def kinds(reply):
    return [error["type"].rpartition("/")[2] for error in reply["errors"]]


def test_rules_are_added_listed_and_deleted(x, app):
    assert "data" not in app.read(RULES)
    assert add(app, "hawks", dry_run="true")["meta"]["summary"]["valid"] == 1
    assert x.rules == []
    foreign = x.add_rule("owls", "theirs")
    reply = add(app, "owls", "hawks")
    assert (kinds(reply), reply["errors"][0]["id"]) == (["duplicate-rules"], foreign)
    assert reply["meta"]["summary"] == {"created": 1, "not_created": 1, "valid": 1, "invalid": 1}
    assert app.read(RULES)["data"] == x.rules
    first = app.read(RULES, max_results=1)
    assert first["data"] == [{"id": foreign, "value": "owls", "tag": "theirs"}]
    assert app.read(RULES, pagination_token=first["meta"]["next_token"])["data"] == reply["data"]
    deleted = app.post(RULES, json={"delete": {"ids": [foreign, "1"]}}).json()
    assert deleted["meta"]["summary"] == {"deleted": 1, "not_deleted": 1}
    assert x.rules == reply["data"]


def test_a_bad_rule_or_the_cap_stops_the_whole_batch(x, app):
    assert kinds(add(app, "owls", "lang:en", "a" * 1025)) == ["invalid-rules"] * 2
    assert kinds(add(app, *(f"word{n}" for n in range(1001)))) == ["rule-cap"]
    assert x.rules == []
    assert "Exactly one" in complaint(app.post(RULES, json={}))
    assert "Invalid JSON" in complaint(app.post(RULES, json={"add": ["owls"]}))
    assert "content-type" in complaint(app.post(RULES, data={"add": "owls"}))


def test_no_stream_without_rules(app):
    assert app.ask(STREAM).status_code == 409


@pytest.mark.parametrize("encoding", ["gzip", "identity"])
def test_matching_posts_arrive_one_by_one(x, app, connect, encoding):
    app.headers["Accept-Encoding"] = encoding
    response = connect(expansions="author_id")
    assert response.headers.get("content-encoding", "identity") == encoding
    lines = messages(response)
    x.post("ann", "hawks")
    owls = x.post("ann", "owls")
    first = next(lines)
    assert (first["data"]["id"], first["includes"]["users"][0]["username"]) == (owls, "ann")
    assert first["matching_rules"] == [{"id": x.rules[0]["id"], "tag": "birds"}]
    x.add_rule("from:bob", "bob")
    x.post("bob", retweet_of=owls)
    assert [rule["tag"] for rule in next(lines)["matching_rules"]] == ["birds", "bob"]
    assert x.posts_billed == 2


def test_one_connection_at_a_time(x, app, connect):
    first = connect()
    refused = connect()
    assert (refused.status_code, refused.json()["connection_issue"]) == (429, "TooManyConnections")
    assert app.delete("/2/connections/all").json()["data"]["successful_kills"] == 1
    assert [line["errors"][0]["disconnect_type"] for line in messages(first)] == ["ForceDisconnect"]
    for _ in range(5):
        with connect() as again:
            assert (again.status_code, x.connections) == (200, 1)
    eventually(lambda: x.connections == 0, seconds=10)  # well before a keep-alive would tell
    assert x.connects == 6


def test_a_client_that_leaves_a_burst_is_noticed(x, connect):
    with connect() as response:
        x.burst(10**9)
        assert next(messages(response))["data"]
    eventually(lambda: x.connections == 0)


def test_keep_alives_start_and_stall_on_an_open_stream(x, connect):
    chunks = connect().iter_content(None)
    x.keep_alive_seconds = 0.01
    assert list(islice(chunks, 3)) == [b"\r\n"] * 3
    x.keep_alive_seconds = None
    x.send_line(b"mark")
    while next(chunks) != b"mark":
        pass
    x.disconnect()
    assert list(chunks) == []


def test_an_unclean_end_keeps_what_came_before(x, connect):
    response, received = connect(), []
    x.send_line(b'{"limit":{"track":5}}\r\n{"data":{"id')
    x.disconnect(clean=False)
    assert x.connections == 0
    with pytest.raises(requests.exceptions.ChunkedEncodingError):
        received.extend(response.iter_content(None))
    assert b"".join(received) == b'{"limit":{"track":5}}\r\n{"data":{"id'


def test_a_planned_cut_falls_inside_the_first_post(sandbox, x, connect):
    sandbox.fail("stream$", "cut")
    chunks = connect().iter_content(None)
    x.post("ann", "owls")
    assert not next(chunks).endswith(b"\n")
    with pytest.raises(requests.exceptions.ChunkedEncodingError):
        next(chunks)
    assert x.connections == 0


def test_a_burst_has_distinct_ids_and_obeys_the_rules(x, connect):
    response = connect(**{"tweet.fields": "conversation_id,entities"})
    x.burst(50, text="hawks")
    ids = x.burst(5000)
    after = x.post("ann", "owls")
    x.disconnect()
    posts = [line["data"] for line in messages(response)]
    assert [post["id"] for post in posts] == [*map(str, ids), after]
    assert all(post["conversation_id"] == post["id"] for post in posts)
    assert int(after) > ids[-1]
    assert x.posts_billed == 5001


def test_published_posts_can_be_searched_later(x, app, connect):
    lines = messages(connect())
    ids = x.publish(20)
    assert [line["data"]["id"] for line in islice(lines, 20)] == ids
    x.advance(timedelta(seconds=31))
    assert app.ids(RECENT, query="owls") == ids[::-1]


def test_a_stream_ends_with_the_credits(x, connect):
    x.credits = 2
    response = connect()
    x.publish(5)
    assert len(list(messages(response))) == 2
    assert connect().status_code == 402


def test_sample_and_backfill_need_enterprise(x, app, connect):
    missed = x.post("ann", "owls", at=x.now - timedelta(minutes=1))
    assert app.ask("/2/tweets/sample/stream").status_code == 403
    assert connect(backfill_minutes=5).status_code == 403
    x.enterprise = True
    assert next(messages(connect(backfill_minutes=5)))["data"]["id"] == missed
    sample = messages(app.get("/2/tweets/sample/stream", stream=True))
    anything = x.post("bob", "hawks")
    assert next(sample)["data"]["id"] == anything


def test_stream_parameters_keep_their_old_names(x, connect):
    x.vocabulary = "post"
    assert "[post.fields]" in complaint(connect(**{"post.fields": "lang"}))
    lines = messages(connect(**{"tweet.fields": "note_tweet"}))
    x.post("ann", "owls " * 60)
    assert "note_post" in next(lines)["data"]
