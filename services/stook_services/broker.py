"""Connecting to RabbitMQ. pika's errors end here, as `Unavailable` without the password."""

from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import urlsplit

import pika
from pika.adapters.thread_safe_connection import Channel, Connection
from pika.adapters.utils.connection_workflow import AMQPConnectorException
from pika.exceptions import AMQPError, ChannelClosedByBroker

from stook_messages.errors import StookError, Unavailable
from stook_messages.routing import EXCHANGE
from stook_services.topology import DELAYS, QUEUES, Queue

EXAMPLE_URL = "amqp://USER:PASSWORD@HOST:5672/"
POLL_SECONDS = 0.1  # pika has no callback for a closed channel, so waits look for themselves
_HEARTBEAT_SECONDS = 20
_CLOSE_SECONDS = 2


class Refused(Unavailable):
    """The broker answered and said no. Trying again helps only after someone changes a setting."""


class Broker:
    def __init__(self, url: str) -> None:
        self._parameters = _parameters(url)
        self.address = f"{self._parameters.host}:{self._parameters.port}"

    def connect(self) -> Connection:
        """A connection on which the exchange and all of Stook's queues exist."""
        with self.errors():
            connection = Connection(self._parameters, shutdown_drain_timeout=_CLOSE_SECONDS)
            try:
                _declare_all(connection.channel())
            except BaseException:
                close(connection)
                raise
        return connection

    @contextmanager
    def errors(self) -> Iterator[None]:
        try:
            yield
        except (AMQPError, AMQPConnectorException, OSError) as error:
            raise self._explained(error) from None

    def _explained(self, error: Exception) -> Unavailable:
        broker = f"the broker at {self.address}"
        if isinstance(error, ChannelClosedByBroker) and error.reply_code in (403, 406):
            return Refused(f"{broker} refused: {error.reply_text}")
        # During the handshake, pika keeps the broker's reply code only as text.
        if "ACCESS_REFUSED" in str(error):
            return Refused(f"{broker} refused the login; check user and password in STOOK_AMQP_URL")
        if "NOT_ALLOWED" in str(error):
            return Refused(
                f"{broker} refused the virtual host {self._parameters.virtual_host!r}; check the "
                "end of STOOK_AMQP_URL and the user's permissions"
            )
        return Unavailable(
            f"cannot reach {broker} ({_cause(error)}); check that it runs, and STOOK_AMQP_URL"
        )


def close(connection: Connection) -> None:
    connection.abort(timeout=_CLOSE_SECONDS)


def declare(channel: Channel, queue: Queue) -> None:
    channel.queue_declare(queue.name, durable=True, arguments=dict(queue.arguments or {}))
    for key in queue.bindings:
        channel.queue_bind(queue.name, EXCHANGE, key)


def _declare_all(channel: Channel) -> None:
    channel.exchange_declare(EXCHANGE, "topic", durable=True)
    for queue in QUEUES:
        declare(channel, queue)
    for queue in DELAYS.values():
        declare(channel, queue)
        channel.exchange_declare(queue.name, "fanout", durable=True)
        channel.queue_bind(queue.name, queue.name)
    channel.close()


def _parameters(url: str) -> pika.URLParameters:
    try:
        parts = urlsplit(url)
        # An @ after the host means that the password held a / ? or #, and was taken for the host.
        stray = "@" in parts.path + parts.query + parts.fragment
        if parts.scheme not in ("amqp", "amqps") or not parts.hostname or stray:
            raise ValueError
        parameters = pika.URLParameters(url)
    except (ValueError, TypeError, SyntaxError):  # their texts quote parts of the URL
        raise StookError(
            f"STOOK_AMQP_URL must look like {EXAMPLE_URL}, with special characters in the "
            "password percent-encoded, and only options that pika knows"
        ) from None
    if parameters.heartbeat is None:
        parameters.heartbeat = _HEARTBEAT_SECONDS
    return parameters


def _cause(error: BaseException) -> str:
    """The innermost of pika's nested errors."""
    for inner in (
        *error.args,
        getattr(error, "exception", None),
        *getattr(error, "exceptions", ()),
    ):
        if isinstance(inner, BaseException):
            return _cause(inner)
    return getattr(error, "strerror", None) or str(error) or type(error).__name__
