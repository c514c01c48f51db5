"""RabbitMQ and MongoDB go down and come back while harvests run."""

from tests.bus.tap import SEARCH, posts_in, search
from tests.operations.tools import (
    START,
    assert_nothing_lost,
    chatter,
    completed,
    files_with,
    is_capturing,
    stored,
    stream,
)
from tests.support import eventually


def test_capture_goes_on_and_a_stop_works_while_rabbitmq_is_down(
    rabbitmq, tap, sandbox, services, stook
):
    token = stook.env.pop("TWITTER_BEARER_TOKEN")
    login = {"credentials": {"bearer_token": token}}
    herons, gate = sandbox.x.generate(500, text="herons"), sandbox.hold("search/recent", after=2)
    services("streams", "harvester", "threads", "enricher")
    tap.send(START, stream(**login))
    tap.send(START, stream("wrens", "wrens", **login))
    tap.send(SEARCH, search("herons", "herons", **login))
    is_capturing(sandbox, stook)
    wrens = is_capturing(sandbox, stook, "wrens")[-1:]
    assert gate.reached.wait(30)

    with chatter(sandbox) as owls, rabbitmq.stopped():
        gate.release()
        wrens += is_capturing(sandbox, stook, "wrens")
        stook("stop", "wrens", expect=1)  # which says that it reached only this STOOK_HOME
        assert completed(stook, "wrens") >= len(wrens)
        eventually(lambda: [path.stem for path in files_with(stook.home, token)] == ["owls"])

    assert tap.final("wrens")["status"] == "completed success"
    assert posts_in(tap.final("herons")) == 500
    is_capturing(sandbox, stook)
    stook("stop", "owls")
    assert tap.final("owls")["status"] == "completed success"
    # The stopped stream may have held the connection, which the other then has to open again.
    assert set(assert_nothing_lost(stook, owls + wrens + herons)) < set(owls)
    assert tap.waiting("stook_parked") == 0


def test_conversations_catch_up_after_mongodb_restarts(
    mongodb, mongo_url, tap, sandbox, services, stook
):
    stook.env["STOOK_MONGO_URL"] = mongo_url
    herons = sandbox.x.generate(500, text="herons")
    services("streams", "harvester", "threads", "enricher")
    tap.send(START, stream())
    is_capturing(sandbox, stook)
    with chatter(sandbox) as owls:
        eventually(lambda: stored(stook))
        with mongodb.stopped():
            tap.send(SEARCH, search("herons", "herons"))
            assert posts_in(tap.final("herons")) == 500
    is_capturing(sandbox, stook)
    stook("stop", "owls")
    assert tap.final("owls")["status"] == "completed success"
    assert not assert_nothing_lost(stook, owls + herons)
    assert tap.waiting("stook_parked") == 0
