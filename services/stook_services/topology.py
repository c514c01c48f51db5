"""The queues and their bindings. Every connection declares them all.

Those named `twitter_*` are Social Feed Manager's, and must stay durable and without arguments.
"""

from collections.abc import Mapping
from typing import NamedTuple

from stook_messages import routing

STOP_SECONDS = 7 * 86400  # how long a stop waits for the harvest that it names


class Queue(NamedTuple):
    name: str
    bindings: tuple[str, ...] = ()
    service: str | None = None  # the `stook service` that takes from it
    arguments: Mapping[str, str | int] | None = None


def _start_keys(*, stream: bool) -> tuple[str, ...]:
    return tuple(
        routing.start_key(name)
        for name, kind in routing.HARVEST_TYPES.items()
        if kind.stream == stream and kind.platform != routing.WEB
    )


def _exports(name: str, platform: str, *, stream: bool) -> Queue:
    keys = (
        routing.export_key(harvest_type)
        for harvest_type, kind in routing.HARVEST_TYPES.items()
        if (kind.platform, kind.stream) == (platform, stream)
    )
    return Queue(name, tuple(keys), "exporter")


def _delay(seconds: int) -> Queue:
    """Holds each message for a fixed time, then passes it to the queue that its key names."""
    return Queue(
        f"stook_delay_{seconds}s",
        arguments={
            "x-message-ttl": seconds * 1000,
            "x-dead-letter-exchange": "",
            # Only with these three does the hand-over survive a crash of the broker.
            "x-queue-type": "quorum",
            "x-dead-letter-strategy": "at-least-once",
            "x-overflow": "reject-publish",
        },
    )


REST = Queue("twitter_rest_harvester", _start_keys(stream=False), "harvester")
PRIORITY = Queue(
    "twitter_rest_harvester_priority",
    tuple(f"{key}.priority" for key in REST.bindings),
    "harvester",
)
STREAMS = Queue("twitter_harvester", _start_keys(stream=True), "streams")
WEB = Queue(
    "stook_web_harvester",
    tuple(map(routing.start_key, (routing.WEB, *routing.LINK_TYPES))),
    "harvester",
)
THREADS = Queue("stook_threads", (routing.WARC_CREATED, routing.WARC_GREW), "threads")
ENRICHER = Queue("stook_enricher", (routing.CONVERSATION_UPDATED,), "enricher")
FANS = Queue("stook_fans", (routing.FANS_WARC_CREATED, routing.FANS_WARC_GREW), "fans")
EXPORTS = (
    _exports("twitter_rest_exporter", "twitter", stream=False),
    _exports("twitter_stream_exporter", "twitter", stream=True),
    _exports("twitter_rest_exporter2", "twitter2", stream=False),
    _exports("twitter_stream_exporter2", "twitter2", stream=True),
    Queue(
        "stook_exporter",
        tuple(routing.export_key(n) for n in routing.EXPORT_TYPES if not n.startswith("twitter")),
        "exporter",
    ),
)
# Each worker hears stops on a queue of its own. This one keeps those sent while none is connected.
STOPS = Queue("stook_stops", ("harvest.stop.#",), arguments={"x-message-ttl": STOP_SECONDS * 1000})
PARKED = Queue("stook_parked")
QUEUES = (REST, PRIORITY, STREAMS, WEB, THREADS, ENRICHER, FANS, *EXPORTS, STOPS, PARKED)

# A long wait is many short ones, so that a stop finds the message soon and none waits behind
# another. Each of these queues is fed by a fanout exchange of the same name.
DELAYS = {seconds: _delay(seconds) for seconds in (1, 5)}

_BY_KEY = {key: queue for queue in QUEUES for key in queue.bindings}


def queue_for(key: str) -> Queue | None:
    """The queue that is bound to exactly this routing key."""
    return _BY_KEY.get(key)


def delay_for(seconds: float) -> Queue:
    """The next step of a wait that has `seconds` to go."""
    return DELAYS[max((step for step in DELAYS if step <= seconds), default=min(DELAYS))]
