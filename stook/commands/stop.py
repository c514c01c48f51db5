"""`stook stop`."""

from datetime import UTC, datetime

import click

from stook_archive.settings import Settings
from stook_messages import routing
from stook_messages.errors import StookError
from stook_messages.harvest import HarvestStop
from stook_services.logs import printable
from stook_services.status_board import StatusBoard
from stook_services.stops import Stops


@click.command()
@click.argument("harvest_id", metavar="ID")
def command(harvest_id: str) -> None:
    """Stop a harvest that is running, waiting or still queued. It keeps what it has collected.

    Without a broker, this reaches the processes that share STOOK_HOME.

    \b
    Example:
      stook stop owls
    """
    if not 0 < len(harvest_id) <= 200:
        raise click.UsageError("an ID has 1 to 200 characters")
    settings = Settings.load()
    stop = HarvestStop(id=harvest_id, requested_at=(now := datetime.now(UTC)))
    entry = StatusBoard(settings).get(harvest_id)
    try:
        Stops(settings).record(harvest_id, now)
        marked = f"The stop reaches only processes that share {settings.home}"
    except OSError as error:
        if not settings.amqp_url:
            raise
        marked = f"Nor can the stop be kept in {settings.home}: {error.strerror}"
    if settings.amqp_url:
        from stook_services.bus import publisher_for

        try:
            with publisher_for(settings) as publisher:
                publisher.publish(_stop_key(entry.status.type if entry else None), stop)
        except StookError as error:
            raise StookError(f"{error}. {marked}") from None
    if entry is None:
        note = f"Asked {harvest_id} to stop, though {settings.home} knows no such harvest."
    elif entry.status.status.startswith("completed"):
        note = f"{harvest_id} has already ended."
    else:
        note = f"Asked {harvest_id} to stop."
    click.echo(printable(note), err=True)
    if not settings.amqp_url:
        click.echo(f"{marked}; set STOOK_AMQP_URL to reach others.", err=True)


def _stop_key(harvest_type: str | None) -> str:
    if harvest_type and harvest_type in routing.HARVEST_TYPES:
        return routing.stop_key(routing.start_key(harvest_type))
    return "harvest.stop.unknown"
