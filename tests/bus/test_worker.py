"""The generic loop, with handlers written for each test."""

import json
import threading
import time
from contextlib import ExitStack

import pytest

from stook_messages.errors import BadMessage, Unavailable
from stook_services.bus import Publisher
from stook_services.metrics import Metrics
from stook_services.parked import review
from stook_services.topology import Queue
from stook_services.worker import Service, Worker
from tests.support import eventually

JOBS, OTHERS = Queue("jobs", ("job",)), Queue("others", ("other",))


@pytest.fixture
def work(tap, settings):
    """Runs a worker on a thread."""
    with ExitStack() as stack:

        def start(handle, queues=(JOBS,), **options):
            metrics = Metrics("test")
            publisher = stack.enter_context(Publisher(tap.url))
            worker = Worker(settings, Service(queues, handle, **options), publisher, metrics)
            thread = threading.Thread(target=worker.run)
            thread.start()
            stack.callback(thread.join)
            stack.callback(worker.stop)
            eventually(lambda: metrics.is_connected())
            return worker

        yield start


def parked(tap):
    with Publisher(tap.url) as publisher:
        return list(review(publisher, "list"))


def test_a_message_comes_back_when_asked_with_its_key_and_unheard_by_others(tap, work):
    tap.listen("audit", "#")
    calls = []

    def handle(job):
        calls.append((job.key, time.time()))
        return [0, 1.5, None][len(calls) - 1]

    work(handle)
    tap.send("job", {})
    eventually(lambda: len(calls) == 3)
    assert [key for key, _ in calls] == ["job"] * 3
    assert calls[2][1] - calls[1][1] >= 1.5
    assert len(tap.heard("audit")) == 1


def test_a_bad_message_is_parked_at_once_and_a_bug_at_the_third_try(tap, work):
    calls, given_up = [], []

    def handle(job):
        message = json.loads(job.body)
        calls.append(message["id"])
        if message["id"] == "bad":
            raise BadMessage("no good")
        if message["id"] == "bug":
            raise KeyError(message["credentials"]["bearer_token"])

    work(handle, give_up=lambda job, error, reason: given_up.append(reason))
    for name in ("bug", "bad", "fine"):
        tap.send("job", {"id": name, "credentials": {"bearer_token": "s3cr3t-token"}})
    eventually(lambda: tap.waiting("stook_parked") == 2)
    assert sorted(calls) == ["bad", "bug", "bug", "bug", "fine"]
    assert given_up == ["no good", "KeyError: 'REDACTED'"]
    assert [(each.id, each.queue, each.routing_key, each.reason) for each in parked(tap)] == [
        ("bad", "jobs", "job", "no good"),
        ("bug", "jobs", "job", "KeyError: 'REDACTED'"),
    ]


def test_unavailable_is_tried_until_it_works_with_growing_pauses(tap, work):
    times = []

    def handle(job):
        times.append(time.monotonic())
        if len(times) < 4:
            raise Unavailable("the store is down")

    work(handle)
    tap.send("job", {})
    eventually(lambda: len(times) == 4)
    assert times[3] - times[2] >= 1
    assert tap.waiting("stook_parked") == 0


def test_a_busy_worker_leaves_its_other_queues_to_idle_ones(tap, work):
    busy, finish, handled = threading.Event(), threading.Event(), []

    def slow(job):
        handled.append(f"slow {job.key}")
        busy.set()
        finish.wait(60)

    work(slow, [JOBS, OTHERS])
    tap.send("job", {})
    assert busy.wait(30)
    tap.send("other", {})
    try:
        idle = work(lambda job: handled.append(f"idle {job.key}"), [JOBS, OTHERS])
        eventually(lambda: "idle other" in handled)
    finally:
        finish.set()
    idle.stop()
    eventually(lambda: tap.consumers("jobs") == tap.consumers("others") == 1)
    tap.send("other", {})
    eventually(lambda: handled == ["slow job", "idle other", "slow other"])


def test_long_jobs_starve_no_queue(tap, work):
    queues = [JOBS, OTHERS, Queue("thirds", ("third",))]
    for queue in queues:
        tap.listen(queue.name, *queue.bindings)
        tap.send(queue.bindings[0], {})
    served = set()

    def endless(job):
        served.add(job.key)
        time.sleep(0.8)
        return 0

    work(endless, queues)
    eventually(lambda: len(served) == 3)


def test_a_deleted_queue_is_declared_again(tap, work):
    bodies = []
    work(lambda job: bodies.append(job.body))
    tap.channel.queue_delete("jobs")
    eventually(lambda: tap.send("job", b"1") or bodies)
