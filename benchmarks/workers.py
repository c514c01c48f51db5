"""Through RabbitMQ and MongoDB: the delay from a post to its enriched conversation, and throughput.

The baseline for throughput is `stook rebuild`, which does the same work with no broker.
"""

import json
import statistics
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import pika
from pika.adapters.thread_safe_connection import Connection

from benchmarks.measure import Row
from stook_archive.collection import Collection
from stook_messages import routing
from stook_sandbox import Sandbox
from stook_services.bus import Publisher
from tests.services import MongoDB, RabbitMQ
from tests.support import Stook, eventually

COLLECTIONS = 8
POSTS_EACH = 5000
STREAM_POSTS = 300
STREAM_RATE = 20


def rows(scratch: Path) -> Iterator[Row]:
    with RabbitMQ() as broker, MongoDB() as store, Sandbox(scratch / "sandbox") as sandbox:
        sandbox.x.lift_rate_limits()
        with closing(Stook(scratch)) as stook:
            stook.env |= sandbox.variables

            @contextmanager
            def stack(*services: str) -> Iterator[dict[str, float]]:
                with broker.fresh() as amqp_url, store.fresh() as mongo_url, closing(stook):
                    stook.env |= {"STOOK_AMQP_URL": amqp_url, "STOOK_MONGO_URL": mongo_url}
                    for worker in [stook.start("service", name) for name in services]:
                        eventually(lambda log=worker.log: "connected to" in log.read_text())
                    with _arrivals(amqp_url) as arrivals:
                        yield arrivals

            with stack("streams", "threads", "enricher") as arrivals:
                yield _delay(stook, sandbox, arrivals)

            names = _harvest(stook, sandbox)
            with stack():
                began = time.perf_counter()
                for name in names:
                    stook("rebuild", "--collection", name)
                baseline = COLLECTIONS * POSTS_EACH / (time.perf_counter() - began)
            total = sum(len(stook("threads", "--collection", n).stdout.splitlines()) for n in names)
            for workers in (1, 2):
                with stack(*["threads", "enricher"] * workers) as arrivals:
                    rate = COLLECTIONS * POSTS_EACH / _drain(stook, names, arrivals, total)
                yield Row(
                    f"Thread and enrich {COLLECTIONS * POSTS_EACH:,} posts in {COLLECTIONS} "
                    f"collections through the broker, {workers} of each worker",
                    f"{rate:,.0f} posts/s",
                    f"`stook rebuild`: {baseline:,.0f} posts/s",
                    f"{rate / baseline:.1f}x",
                    "",
                    None,
                )


@contextmanager
def _arrivals(url: str) -> Iterator[dict[str, float]]:
    """When each conversation was first heard to be enriched, by its id."""
    arrivals: dict[str, float] = {}

    def hear(channel: object, method: object, properties: object, body: bytes) -> None:
        arrivals.setdefault(json.loads(body)["id"], time.perf_counter())

    with closing(Connection(pika.URLParameters(url))) as connection:
        channel = connection.channel()
        channel.exchange_declare(routing.EXCHANGE, "topic", durable=True)
        channel.queue_declare("benchmark", exclusive=True)
        channel.queue_bind("benchmark", routing.EXCHANGE, routing.CONVERSATION_ENRICHED)
        channel.basic_consume("benchmark", hear, auto_ack=True)
        yield arrivals


def _delay(stook: Stook, sandbox: Sandbox, arrivals: dict[str, float]) -> Row:
    start = {"id": "live", "type": "twitter_filter_stream", "seeds": [{"token": {"rule": "live"}}]}
    stook("publish", "-", input=json.dumps(start))
    eventually(lambda: sandbox.x.post("ada", "live") and arrivals)
    made = {}
    for _ in range(STREAM_POSTS):
        made[sandbox.x.post("ada", "live")] = time.perf_counter()
        time.sleep(1 / STREAM_RATE)
    eventually(lambda: all(post in arrivals for post in made), 120)
    delays = [arrivals[post] - at for post, at in made.items()]
    return Row(
        f"From a streamed post to its enriched conversation, at {STREAM_RATE} posts/s",
        f"median {statistics.median(delays):.1f} s, longest {max(delays):.1f} s",
        "",
        "",
        "under 60 s",
        max(delays) < 60,
    )


def _harvest(stook: Stook, sandbox: Sandbox) -> list[str]:
    names = [f"birds{number}" for number in range(COLLECTIONS)]
    for name in names:
        sandbox.x.generate(POSTS_EACH, text=name)
        start = {"type": "twitter_search_2", "seeds": [name], "collection": name}
        stook("seed", "--harvest-only", "-", input=json.dumps(start))
    return names


def _drain(stook: Stook, names: list[str], arrivals: dict[str, float], total: int) -> float:
    """The seconds from announcing every WARC until `total` conversations are enriched."""
    collections = [Collection(stook.home / "collections" / name) for name in names]
    created = [
        collection.warc_created(run, warc)
        for collection in collections
        for run in collection.runs.values()
        for warc in run.warcs
    ]
    began = time.perf_counter()
    with Publisher(stook.env["STOOK_AMQP_URL"]) as publisher:
        publisher.publish_many(routing.WARC_CREATED, created)
    eventually(lambda: len(arrivals) >= total, 600)
    return max(arrivals.values()) - began
