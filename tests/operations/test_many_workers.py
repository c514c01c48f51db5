"""Any order, duplication and number of workers gives the batch result."""

import json
import random
from datetime import timedelta

from tests.bus.tap import SEARCH, posts_in, search
from tests.operations.tools import (
    START,
    STOP,
    assert_nothing_lost,
    chatter,
    is_capturing,
    programs,
    stream,
)
from tests.support import eventually

BIRDS = ("herons", "wrens", "rooks")


def tangled_threads(sandbox):
    """Each reply is found by another search than its parent, so parents often come late."""
    chance, ids = random.Random(1), []
    now = sandbox.x.now
    for number in range(900):
        parent = chance.choice(ids[-40:]) if ids and chance.random() < 0.85 else None
        time = now - timedelta(seconds=1000 - number)
        ids.append(sandbox.x.post(f"user{number % 9}", chance.choice(BIRDS), parent, time))
    return ids


def test_three_of_each_worker(tap, sandbox, services, stook, mongo_url):
    stook.env["STOOK_MONGO_URL"] = mongo_url
    posts = tangled_threads(sandbox)
    workers = services(*["streams", "harvester --slice-seconds=0", "threads", "enricher"] * 3)
    for _ in range(3):
        tap.send(START, stream())
    is_capturing(sandbox, stook)
    with chatter(sandbox) as owls:
        for bird in BIRDS * 2:
            tap.send(SEARCH, search(bird, bird))
        assert sum(posts_in(tap.final(bird)) for bird in BIRDS) == len(posts)
    is_capturing(sandbox, stook)
    assert sum(len(programs(worker)) for worker in workers[::4]) == sandbox.x.connects == 1
    tap.send(STOP, {"id": "owls"})
    assert tap.final("owls")["status"] == "completed success"
    assert not assert_nothing_lost(stook, posts + owls)
    assert tap.waiting("stook_parked") == 0


def test_every_message_twice_and_out_of_order(tap, sandbox, services, stook):
    posts, chance = tangled_threads(sandbox), random.Random(2)

    def scramble(queue):
        messages = [(key, json.dumps(body).encode()) for key, body, _ in tap.heard(queue)] * 2
        chance.shuffle(messages)
        for key, body in messages:
            tap.send(key, body)
        return {key for key, _ in messages}

    services("streams", "harvester --slice-seconds=0")
    tap.send(START, stream()), tap.send(START, stream())
    is_capturing(sandbox, stook)
    tap.listen("growth", "warc_grew")
    with chatter(sandbox) as owls:
        for bird in BIRDS * 2:
            tap.send(SEARCH, search(bird, bird))
        eventually(lambda: len(tap.heard("growth")) >= 2)
    is_capturing(sandbox, stook)
    tap.send(STOP, {"id": "owls"}), tap.send(STOP, {"id": "owls"})
    eventually(lambda: tap.finals("owls") and all(len(tap.finals(bird)) == 2 for bird in BIRDS))
    tap.send(START, stream())
    eventually(lambda: len(tap.finals("owls")) == 2)
    assert (tap.finals("owls")[0], sandbox.x.connects) == (tap.finals("owls")[1], 1)

    assert scramble("stook_threads") == {"warc_created", "warc_grew"}
    (threads,) = services("threads")
    eventually(lambda: tap.waiting("stook_threads") == 0)
    threads.terminate()
    threads.wait(30)
    assert scramble("stook_enricher") == {"conversation.updated"}
    services("threads", "enricher")
    assert not assert_nothing_lost(stook, posts + owls)
    assert tap.waiting("stook_parked") == 0
