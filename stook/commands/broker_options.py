"""What the `stook service` commands share: their options, and running until a signal."""

import signal
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any, TypeVar

import click

from stook_archive.settings import Settings
from stook_messages.errors import StookError
from stook_messages.wire import Publish
from stook_services.bus import Publisher, publisher_for
from stook_services.logs import configure_logging
from stook_services.metrics import Metrics
from stook_services.status_board import StatusBoard
from stook_services.worker import Service, Worker

_F = TypeVar("_F", bound=Callable[..., Any])
_SIGNALS = (signal.SIGTERM, signal.SIGINT)


def worker_options(function: _F) -> _F:
    """Adds `metrics_port` and `debug`, for `worker_process`."""
    function = click.option("--debug", is_flag=True, help="Log each message.")(function)
    return click.option(
        "--metrics-port",
        type=click.IntRange(1, 65535),
        metavar="PORT",
        help="Serve /metrics and /health here.  [default: STOOK_METRICS_PORT, else off]",
    )(function)


@dataclass(frozen=True)
class WorkerProcess:
    settings: Settings
    publisher: Publisher
    publish: Publish  # also keeps the status board and the count of posts
    metrics: Metrics

    def run(self, service: Service) -> None:
        """Serve until SIGTERM or Ctrl-C. A second one ends the process at once."""
        worker = Worker(self.settings, service, self.publisher, self.metrics)
        on_first_signal(worker.stop)
        worker.run()


def on_first_signal(action: Callable[[], None]) -> None:
    def handle(*_: object) -> None:
        action()
        for number in _SIGNALS:
            signal.signal(number, signal.SIG_DFL)

    for number in _SIGNALS:
        signal.signal(number, handle)


@contextmanager
def worker_process(name: str, metrics_port: int | None, debug: bool) -> Iterator[WorkerProcess]:
    settings = Settings.load()
    configure_logging(settings, debug=debug)
    metrics = Metrics(name)
    with publisher_for(settings) as publisher, serving(metrics, settings, metrics_port):
        publish = StatusBoard(settings).recording(publisher.publish, metrics.posts.inc)
        yield WorkerProcess(settings, publisher, publish, metrics)


def serving(metrics: Metrics, settings: Settings, port: int | None) -> AbstractContextManager[None]:
    port = port or configured_port(settings)
    host = settings.variables.get("STOOK_METRICS_HOST", "").strip() or "127.0.0.1"
    return metrics.served(host, port) if port else nullcontext()


def configured_port(settings: Settings) -> int:
    text = settings.variables.get("STOOK_METRICS_PORT", "").strip() or "0"
    if not text.isdecimal() or int(text) > 65535:
        raise StookError("STOOK_METRICS_PORT must be a port number")
    return int(text)
