"""`stook publish`."""

import sys
from contextlib import ExitStack
from typing import Any, BinaryIO

import click
import msgspec

from stook_archive.settings import Settings
from stook_messages.errors import BadMessage, StookError
from stook_messages.wire import MAX_MESSAGE_BYTES
from stook_services import brokerless, client, orders
from stook_services.bus import publisher_for
from stook_services.logs import printable


@click.command()
@click.argument("file", type=click.File("rb"))
@click.option("--routing-key", metavar="KEY", help="Instead of the file's, or the type's own.")
@click.option("--wait", is_flag=True, help="Print the final status, and exit 1 if it is a failure.")
def command(file: BinaryIO, routing_key: str | None, wait: bool) -> None:
    """Check a start message, send it to the workers and print its id.

    FILE is a start message, bare or wrapped as {"routing_key": ..., "message": ...}. With no
    broker, it goes to the `stook serve` that has the same STOOK_HOME.

    \b
    Example:
      stook publish search.json --wait
    """
    try:
        request = client.read_request(file.read(MAX_MESSAGE_BYTES + 4), routing_key)
    except BadMessage as error:
        raise StookError(f"{file.name}: {error}") from None
    settings = Settings.load()
    with ExitStack() as stack:
        follower = None
        if wait and settings.amqp_url:
            publisher = stack.enter_context(publisher_for(settings))
            follower = stack.enter_context(client.Follower(settings, publisher, request))
        note = orders.start(settings, request)
        click.echo(printable(request.receipt.id), err=wait)
        if note:
            click.echo(note, err=True)
        if not wait:
            return
        if follower:
            final = follower.final_status(_show_progress)
        else:
            final = msgspec.to_builtins(brokerless.final_status(settings, request, _show_progress))
        click.echo(msgspec.json.encode(final))
        sys.exit(0 if final["status"] == "completed success" else 1)


def _show_progress(status: dict[str, Any]) -> None:
    until = status.get("waiting_until")
    click.echo(printable(f"waiting until {until}" if until else status["status"]), err=True)
