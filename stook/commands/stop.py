"""`stook stop`."""

import click

from stook_archive.settings import Settings
from stook_services import orders
from stook_services.logs import printable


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
    for note in orders.stop(Settings.load(), harvest_id):
        click.echo(printable(note), err=True)
