"""`stook publish`, `stop`, `status` and `parked`."""

import json

import pytest

from tests.bus.tap import SEARCH, posts_in, search
from tests.services import free_port
from tests.support import eventually

OWLS = json.dumps(search("owls"))
WITH_BROKER = [
    ["publish", "-"],
    ["parked", "list"],
    ["service", "harvester"],
    ["service", "threads"],
    ["service", "enricher"],
]


@pytest.mark.parametrize("args", WITH_BROKER, ids=" ".join)
def test_commands_say_what_to_set(stook, rabbitmq, amqp_url, args):
    assert "set STOOK_AMQP_URL=" in stook(*args, input=OWLS, expect=1).stderr
    wrong = amqp_url.replace(rabbitmq.password, "s3cr3t")
    refusal = stook(*args, input=OWLS, expect=1, STOOK_AMQP_URL=wrong).stderr
    assert "user and password in STOOK_AMQP_URL" in refusal
    assert "s3cr3t" not in refusal


def test_publish_completes_the_message_and_warns_that_nobody_listens(stook, tap):
    wrapped = {"routing_key": f"{SEARCH}.priority", "message": search(None, path="data/owls")}
    result = stook("publish", "-", input=json.dumps(wrapped))
    [(key, sent, _)] = tap.heard("twitter_rest_harvester_priority")
    assert (key, sent["path"]) == (wrapped["routing_key"], str(stook.folder / "data/owls"))
    assert result.stdout.decode() == f"{sent['id']}\n"
    assert "stook service harvester" in result.stderr
    [status] = stook.lines("status", "--json")
    assert (status["status"], status["requested_at"]) == ("requested", sent["requested_at"])


def test_publish_refuses_what_no_worker_could_take(stook):
    (stook.folder / "bad.json").write_text('{"type": "twitter_search"}')
    assert "bad.json: twitter_search needs `seeds`" in stook("publish", "bad.json", expect=1).stderr
    for key in ("harvest.start.twitter.search", "warc_created"):
        assert SEARCH in stook("publish", "-", "--routing_key", key, input=OWLS, expect=1).stderr


def test_wait_and_follow_exit_by_the_final_status(stook, tap, sandbox, service):
    sandbox.x.generate(6)
    service("harvester")
    result = stook("publish", "-", "--wait", input=OWLS)
    assert posts_in(json.loads(result.stdout)) == 6
    assert "No worker" not in result.stderr

    gate = sandbox.hold("search")
    sandbox.fail("search", 401, times=None)
    stook("publish", "-", input=OWLS)
    follower, everything = stook.start("status", "owls", "-f"), stook.start("status", "-f")
    eventually(lambda: "running" in follower.out.read_text())
    gate.release()
    assert follower.wait(30) == 1
    assert json.loads(follower.out.read_text().splitlines()[-1])["status"] == "completed failure"
    eventually(lambda: "completed failure" in everything.out.read_text())
    [failure] = stook.lines("publish", "-", "--wait", input=OWLS, expect=1)
    assert failure["errors"]


def test_parked_messages_are_retried_or_dropped(stook, tap, sandbox, service, tmp_path):
    sandbox.x.generate(6)
    strict = service("harvester")
    for name in ("kept", "retried", "dropped\x1b[2J"):
        tap.send(SEARCH, search(name, path=str(tmp_path / "data")))
    eventually(lambda: tap.waiting("stook_parked") == 3)
    strict.terminate()
    assert strict.wait(30) == 0
    assert b"\x1b" not in stook("parked").stdout + stook("status").stdout

    stook("parked", "drop", expect=2)
    assert "nothing is parked as absent" in stook("parked", "drop", "absent", expect=1).stderr
    stook("parked", "drop", stook.lines("parked", "list", "--json")[2]["ref"])
    stook("parked", "retry", "retried")
    service("harvester", STOOK_DATA_ROOTS=tmp_path / "data")
    eventually(lambda: len(tap.finals("retried")) == 2)
    assert posts_in(tap.finals("retried")[1]) == 6
    assert [each["id"] for each in stook.lines("parked", "list", "--json")] == ["kept"]
    stook("parked", "drop", "--all")
    assert stook("parked", "list").stdout == b""


def test_stop_says_how_far_it_reached_when_the_broker_is_down(stook):
    url = f"amqp://user:s3cr3t@127.0.0.1:{free_port()}/"
    result = stook("stop", "owls", expect=1, STOOK_AMQP_URL=url)
    assert f"only processes that share {stook.home}" in result.stderr


def test_status_of_an_unknown_harvest_names_the_folder(stook):
    assert str(stook.home) in stook("status", "owls", expect=1).stderr
    assert stook("status").stdout == b""
