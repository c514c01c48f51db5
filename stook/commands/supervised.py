"""`python -m stook.commands.supervised NAME`: the program that supervisord runs for a harvest."""

import logging
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import click

from stook_archive.settings import Settings
from stook_messages.errors import StookError
from stook_messages.wire import Publish
from stook_services.logs import configure_logging, log_context
from stook_services.supervision.keeper import STOP_SIGNAL
from stook_services.supervision.program import Shift
from stook_services.supervision.roster import Roster

log = logging.getLogger("stook.supervised")


@click.command()
@click.argument("name")
@click.option("--tries", default=3)
@click.option("--debug", is_flag=True)
@click.option("--brand-info", type=Path)
@click.option("--enrichment", "enrichments", multiple=True)
def command(
    name: str, tries: int, debug: bool, brand_info: Path | None, enrichments: tuple[str, ...]
) -> None:
    settings = Settings.load()
    configure_logging(settings, debug=debug)
    with log_context(name):
        try:
            with _downstream(settings, brand_info, enrichments) as publish:
                _work(settings, name, publish, tries)
        except (StookError, OSError) as error:
            log.error("%s", error)
            sys.exit(1)
        except Exception:
            log.exception("unexpected failure")
            sys.exit(1)


def _work(settings: Settings, name: str, publish: Publish, tries: int) -> None:
    roster = Roster(settings)
    shift: Shift | None = None
    is_ending = False

    def end(*_: object) -> None:
        """Only a stop completes a stream: a machine that shuts down sends SIGTERM to all."""
        nonlocal is_ending
        is_ending = True
        if shift:
            shift.control.pause()

    def stop(*_: object) -> None:
        if shift:
            shift.control.stop()

    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGUSR1):
        signal.signal(number, end)
    signal.signal(STOP_SIGNAL, stop)
    while (duty := roster.get(name)) and not duty.final:
        shift = Shift(settings, name, duty, publish, tries)
        if is_ending:
            return
        shift.run()


@contextmanager
def _downstream(
    settings: Settings, brand_info: Path | None, enrichments: Sequence[str]
) -> Iterator[Publish]:
    if settings.amqp_url:
        from stook_services.bus import Publisher

        with Publisher(settings.amqp_url) as publisher:
            yield publisher.publish
    else:
        from stook_services.brokerless import handlers

        with handlers(settings, brand_info, enrichments) as publish:
            yield publish


if __name__ == "__main__":
    command()
