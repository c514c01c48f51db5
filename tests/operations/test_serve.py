"""`stook serve`, with and without a broker."""

import json
import os
import signal
from datetime import timedelta

from tests.bus.tap import posts_in, search
from tests.operations.tools import (
    assert_nothing_lost,
    chatter,
    completed,
    files_with,
    ids_in,
    is_capturing,
    programs,
    publish,
    state,
    stored,
    stream,
)
from tests.support import eventually


def serve(stook, *options):
    process = stook.start("serve", *options)
    eventually(lambda: "serving" in process.log.read_text() or process.poll() is not None)
    assert process.poll() is None, process.log.read_text()
    return process


def test_searches_links_and_schedules_run_with_no_broker(sandbox, stook):
    owls, herons = sandbox.x.generate(250), sandbox.x.generate(7, text="herons")
    earlier = sandbox.x.now - timedelta(minutes=5)
    owls.append(sandbox.x.post("ada", "owls", at=earlier, media=[f"{sandbox.url}/owl.jpg"]))
    token = stook.env.pop("TWITTER_BEARER_TOKEN")
    login = {"credentials": {"bearer_token": token}}
    (stook.folder / "100% brands.csv").write_text("ada\n")
    assert "stook serve" in stook("publish", "-", input=json.dumps(search("a")), expect=1).stderr
    process = serve(stook, "--brand-info", "100% brands.csv")

    final = publish(stook, search("owls", options={"media": True}, **login), "--wait").stdout
    assert posts_in(json.loads(final)) == 251
    failing = json.dumps(search("refused", credentials={"bearer_token": "wrong"}))
    assert b"completed failure" in stook("publish", "-", "--wait", input=failing, expect=1).stdout
    repeating = json.dumps(search("herons", "herons", **login))
    stook("schedule", "add", "-", "--every=1s", input=repeating)
    eventually(lambda: sum("herons" in str(each.query) for each in sandbox.requests) >= 2)
    stook("schedule", "remove", "herons")

    eventually(lambda: not programs(process) and not files_with(stook.home, token))
    assert any(request.path == "/owl.jpg" for request in sandbox.requests)
    assert not assert_nothing_lost(stook, owls + herons, brands="100% brands.csv")


def test_a_stream_and_a_search_outlive_a_killed_serve(sandbox, stook):
    herons = sandbox.x.generate(300, text="herons")
    gate = sandbox.hold("search/recent", after=1)
    process = serve(stook)
    publish(stook, stream())
    publish(stook, search("herons", "herons"))
    is_capturing(sandbox, stook)
    assert gate.reached.wait(30)
    with chatter(sandbox) as owls:
        eventually(lambda: any(b"owls" in line for line in stored(stook)))
        process.kill()
        process = serve(stook)
        eventually(lambda: sandbox.x.connects == 2)
    is_capturing(sandbox, stook)
    stook("stop", "owls")
    assert completed(stook) and completed(stook, "herons") == 300
    assert not set(herons) & set(assert_nothing_lost(stook, owls + herons))
    process.send_signal(signal.SIGINT)
    assert process.wait(30) == 0


def test_with_a_broker_it_keeps_every_service_running(tap, sandbox, stook, rabbitmq):
    wrong = tap.url.replace(rabbitmq.password, "wrong")
    assert "refused the login" in stook("serve", expect=1, STOOK_AMQP_URL=wrong).stderr
    herons = sandbox.x.generate(120, text="herons")
    process = stook.start("serve")
    eventually(lambda: process.log.read_text().count("connected to") >= 7, 60)
    os.kill(programs(process, which=0)["threads"], signal.SIGKILL)
    stook("schedule", "add", "-", "--every=1h", input=json.dumps(search("herons", "herons")))
    publish(stook, stream())
    is_capturing(sandbox, stook)
    assert completed(stook, "herons") == 120

    eventually(lambda: sum(b"herons" in line for line in stored(stook)))
    process.terminate()
    assert (process.wait(60), state(stook)) == (0, "paused")
    assert set(herons) <= set(ids_in(stored(stook)))
