"""A client of the broker that shares no code with Stook, standing where SFM's UI would."""

import json

import pika
from pika.adapters.thread_safe_connection import Connection

from tests.support import eventually

EXCHANGE = "sfm_exchange"
UI_BINDINGS = ("harvest.status.*", "harvest.status.*.*", "harvest.status.*.*.*", "warc_created")
SEARCH = "harvest.start.twitter2.twitter_search_2"


def search(harvest_id, query="owls", **fields):
    return {"id": harvest_id, "type": "twitter_search_2", "seeds": [{"token": query}]} | fields


def posts_in(status):
    return sum(day["tweets"] for day in status["stats"].values())


class Tap:
    def __init__(self, url):
        self.url = url
        self._connection = None
        self._heard = {}
        self.listen("sfm_ui", *UI_BINDINGS)

    @property
    def channel(self):
        if not (self._connection and self._channel.is_open):
            self.close()
            self._connection = Connection(pika.URLParameters(self.url))
            self._channel = self._connection.channel()
        return self._channel

    def close(self):
        if self._connection:
            self._connection.close()

    def listen(self, queue, *keys):
        self.channel.exchange_declare(EXCHANGE, "topic", durable=True)
        self.channel.queue_declare(queue, durable=True)
        for key in keys:
            self.channel.queue_bind(queue, EXCHANGE, key)

    def send(self, key, body, exchange=EXCHANGE):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.channel.basic_publish(exchange, key, body, pika.BasicProperties(delivery_mode=2))

    def heard(self, queue="sfm_ui"):
        """(routing key, message, properties) of all that has reached a queue so far."""
        heard = self._heard.setdefault(queue, [])
        while (got := self.channel.basic_get(queue, auto_ack=True))[0]:
            heard.append((got[0].routing_key, json.loads(got[2]), got[1]))
        return heard

    def statuses(self, harvest_id):
        return [body for key, body, _ in self.heard() if body.get("id") == harvest_id]

    def finals(self, harvest_id):
        return [
            each for each in self.statuses(harvest_id) if each["status"].startswith("completed")
        ]

    def final(self, harvest_id, seconds=60):
        return eventually(lambda: self.finals(harvest_id), seconds)[0]

    def warcs(self):
        return [body for key, body, _ in self.heard() if key == "warc_created"]

    def waiting(self, queue):
        return self.channel.queue_declare(queue, passive=True).method.message_count

    def consumers(self, queue):
        return self.channel.queue_declare(queue, passive=True).method.consumer_count
