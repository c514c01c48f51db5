"""`mastodon_filter`: a hashtag's server-sent events, each recorded as one line of JSON."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from urllib.parse import urlencode

import msgspec

from stook_harvesters.capture.channel import Channel, Reply
from stook_harvesters.capture.records import Origin
from stook_harvesters.source import Feed, Page
from stook_harvesters.sources import Job
from stook_harvesters.sources.mastodon import instance
from stook_harvesters.sources.mastodon.addresses import host_of, is_within, server_of
from stook_harvesters.sources.mastodon.answers import check, login_needed
from stook_harvesters.sources.mastodon.client import Client
from stook_harvesters.sources.mastodon.feeds import Timeline, Topic
from stook_harvesters.sources.parsing import decode_json
from stook_harvesters.streaming.held import Held
from stook_harvesters.streaming.run import run_stream
from stook_harvesters.streaming.source import Line, StreamSource
from stook_messages.errors import BadMessage

_STALL_SECONDS = 45  # keep-alives come every 15
_NEW_POST = b'{"event":"update",'
_CONTENT_TYPE = re.compile(rb"(?im)^(?=content-type:)")


def collect(job: Job) -> None:
    if len(job.start.seeds) > 1:
        raise BadMessage("mastodon_filter takes one seed; start a harvest for each tag")
    run_stream(job, partial(_Stream, job, Topic.of(job.start.seeds[0])))


class _Post(msgspec.Struct, gc=False):
    id: str


class _Event(msgspec.Struct):
    payload: _Post


_POSTS: msgspec.json.Decoder[_Event | list[_Post]] = msgspec.json.Decoder(_Event | list[_Post])


def _post_ids(body: bytes) -> list[str]:
    found = decode_json(_POSTS, body)
    return [post.id for post in found] if isinstance(found, list) else [found.payload.id]


@dataclass(kw_only=True)
class _Refill(Timeline):
    held: Held

    def recorded_part(self, body: bytes) -> bytes:
        return self.held.cut_from(body)

    def read(self, reply: Reply) -> Page:
        page = super().read(reply)
        return replace(page, posts=len(self.held.new_in(self.client.kept_part(reply.body))))


class _Stream(StreamSource):
    def __init__(self, job: Job, topic: Topic, channel: Channel) -> None:
        self.stall_seconds = job.settings.stall_seconds or _STALL_SECONDS
        self._topic = topic
        self._held = Held(job, _post_ids)
        self._client = Client(job, [topic.server], channel)
        if topic.server not in self._client.tokens:
            raise login_needed(f"{host_of(topic.server)} streams only to its users")
        if topic.since or (topic.tag and topic.only == "remote"):
            raise BadMessage("a stream takes no `since`, and a tag's no `only`: remote")

    def connection_name(self) -> str:
        client, topic = self._client, self._topic
        return f"{client.tokens[topic.server]} {topic.key} {client.keeps_private}"

    @contextmanager
    def connect(self) -> Iterator[tuple[Origin, Iterator[list[bytes]]]]:
        client, topic = self._client, self._topic
        reply = client.get(topic.server, instance.PATH)
        configuration = instance.read_configuration(reply, topic.server)
        topic.check_access(client, configuration)
        server = server_of(re.sub("^ws", "http", configuration.urls.streaming or topic.server))
        token = client.tokens.get(topic.server if is_within(server, topic.server) else server)
        if token is None:
            raise login_needed(
                f"{host_of(topic.server)} streams from {server}, which is not under its domain "
                "and gets a token only if one is stored for it too"
            )
        path = "/".join(filter(None, ("hashtag" if topic.tag else "public", topic.only)))
        query = f"?{urlencode({'tag': topic.tag})}" if topic.tag else ""
        send = client.sender(f"{server}/api/v1/streaming/{path}{query}", token)
        refusal = partial(check, host=host_of(server))
        with client.channel.stream(send, self.stall_seconds, refusal) as (origin, batches):
            head = _CONTENT_TYPE.sub(
                b"Content-Type: application/x-ndjson\r\nX-Archive-Orig-", origin.head
            )
            yield msgspec.structs.replace(origin, head=head), self._events(batches)

    def read(self, line: bytes) -> Line:
        return Line(is_post=line.startswith(_NEW_POST))

    def refills(self, seed_id: str, start: datetime, end: datetime) -> Sequence[Feed]:
        timeline = replace(self._topic, seed_id=seed_id, since=start).timeline(self._client)
        timeline.end = end
        timeline.key += f" until {end.isoformat()}"
        self._held.look_at(start, end)
        return [_Refill(**vars(timeline), held=self._held)]

    def _events(self, batches: Iterable[list[bytes]]) -> Iterator[list[bytes]]:
        """Ids are the server's own, and it may stream from another host, so each line names it."""
        encode, event = msgspec.json.encode, "update"
        for batch in batches:
            lines = []
            for field, _, value in (line.partition(b":") for line in batch):
                if field == b"event":
                    event = value.strip().decode(errors="replace")
                elif field == b"data" and (payload := self._client.kept_part(value.strip())):
                    is_object = payload.startswith(b"{")
                    shown = msgspec.Raw(payload) if is_object else payload.decode(errors="replace")
                    about = {"event": event, "instance": self._topic.server, "payload": shown}
                    lines.append(encode(about))
            yield lines
