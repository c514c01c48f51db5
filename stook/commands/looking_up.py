"""What `stook hydrate` and `stook recover` share."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from stook_services.lookups import Lookups

credentials_option = click.option(
    "--credentials",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE",
    help="A .twurlrc file, in your home folder or here.  [default: as for harvests]",
)
api_option = click.option(
    "--api", type=click.Choice(["2", "1.1"]), default="2", help="The version of X's API."
)


@contextmanager
def lookups(collection: str | None, credentials: Path | None, api: str) -> Iterator["Lookups"]:
    from stook_archive.settings import Settings
    from stook_harvesters.credentials import read_twurlrc
    from stook_messages.harvest import HarvestStatus
    from stook_services.logs import configure_logging, printable
    from stook_services.lookups import Lookups

    def show_trouble(status: HarvestStatus) -> None:
        if status.waiting_until:
            click.echo(printable(status.infos[-1].message), err=True)
        for notice in status.warnings if status.date_ended else ():
            if notice.code == "server_failed":
                click.echo(f"warning: {printable(notice.message)}", err=True)

    if credentials and (Path.home() / credentials).is_file():  # as the old tool looked for it
        credentials = Path.home() / credentials
    settings = Settings.load()
    configure_logging(settings, debug=False, style="text")
    with Lookups(
        settings,
        collection,
        credentials=read_twurlrc(credentials) if credentials else None,
        api=api,
        on_status=show_trouble,
    ) as opened:
        yield opened


def cost(opened: "Lookups") -> str:
    return f", about ${opened.cost_usd:.2f}" if opened.cost_usd else ""
