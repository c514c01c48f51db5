import json
from datetime import timedelta

from stook_archive.collection import Collection
from stook_harvesters.streaming import refill
from tests.harvest.tools import codes, total
from tests.mastodon.tools import collected, everything_written, login, message, owls, uris, values
from tests.support import ROOT, eventually


def test_posts_edits_and_deletions_are_recorded(seeder, stook, home, other):
    text = (ROOT / "harvesters" / "examples" / "mastodon_filter.json").read_text()
    start = json.loads(text.replace("mastodon.social", home.host)) | {"collection": "default"}
    _, running = seeder.background(start, **login(home))
    home.streams.wait_for_listener()
    root = other.post("ann", "#owls")
    reply = other.post("bob", "#owls too", reply_to=root)
    home.post("cy", "#larks")
    other.edit(root, "#owls, edited")
    deleted = home.ids[reply]
    other.delete(reply)
    rest = home.generate(98)
    assert total(running.result(60)) == 100
    events = list(values(seeder.folder))[:4]
    assert [event["event"] for event in events] == ["update", "update", "status.update", "delete"]
    assert events[3] == {"event": "delete", "instance": home.url, "payload": deleted}
    assert collected(seeder.folder) == uris([root, root, reply, *rest])
    assert home.token.encode() not in everything_written(seeder.folder)
    result = stook("threads", seeder.folder)
    assert "99 posts kept, 1 duplicate, 1 other record, 0 rejected, 1 withheld" in result.stderr


def test_an_outage_is_refilled(seeder, sandbox, home, monkeypatch):
    monkeypatch.setattr(refill, "_INDEXED_AFTER", timedelta())
    old = home.post("ann", "#owls", at=home.network.now - timedelta(hours=1))
    home.streams.keep_alive_seconds = 0.2
    control, running = seeder.background(message("filter", owls(home)), **login(home))
    home.streams.wait_for_listener()
    posts = [home.post("ann", "#owls before")]
    gate = sandbox.hold("/streaming/")
    home.streams.disconnect()
    assert gate.reached.wait(30)
    posts += home.generate(90)
    gate.release()
    eventually(lambda: Collection(seeder.folder).refilled)
    control.stop()
    status = running.result(30)
    assert (status.status, total(status)) == ("completed success", 91)
    assert collected(seeder.folder) == uris(posts)
    assert old.uri not in collected(seeder.folder)


def test_a_stream_needs_a_login_and_a_feed(seeder, home):
    start = message("filter", owls(home))
    assert codes(seeder(start).errors) == ["login_needed"]
    wrong = login(home) | {"MASTODON_ACCESS_TOKEN": "not-the-token"}
    assert codes(seeder(start, **wrong).errors) == ["login_needed"]
    home.access["hashtag_feeds"] = {"local": "disabled", "remote": "disabled"}
    assert codes(seeder(start, **login(home)).errors) == ["feed_disabled"]


def test_the_token_does_not_follow_a_stream_to_another_server(seeder, sandbox, home, other):
    home.streaming_url = other.url
    status = seeder(message("filter", owls(home)), **login(home))
    assert other.url in status.errors[0].message
    assert {request.headers["Host"] for request in sandbox.requests} == {home.host}
