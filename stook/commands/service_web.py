"""`stook service web`."""

import threading
from collections.abc import Callable
from typing import Any, TypeVar

import click

from stook.commands.broker_options import on_first_signal
from stook_archive.settings import Settings
from stook_services.logs import configure_logging
from stook_services.ticking import repeat
from stook_services.web.guard import DEFAULT_PORT
from stook_services.web.server import console

_F = TypeVar("_F", bound=Callable[..., Any])


def console_options(function: _F) -> _F:
    """Adds `host` and `port`."""
    function = click.option(
        "--host",
        metavar="ADDRESS",
        help="The console's. Any but loopback needs STOOK_WEB_PASSWORD.  "
        "[default: STOOK_WEB_HOST, else 127.0.0.1]",
    )(function)
    return click.option(
        "--port",
        type=click.IntRange(0, 65535),
        metavar="PORT",
        help=f"The console's; 0 is any free one.  [default: STOOK_WEB_PORT, else {DEFAULT_PORT}]",
    )(function)


@click.command()
@console_options
@click.option("--debug", is_flag=True, help="Log more.")
def command(port: int | None, host: str | None, debug: bool) -> None:
    """Serve the console and its JSON API, for the collections and harvests in STOOK_HOME.

    It runs no harvests itself, and hands those that you start to the broker or to `stook serve`.

    \b
    Example:
      stook service web --port 8470
    """
    settings, stopping = Settings.load(), threading.Event()
    configure_logging(settings, debug=debug)
    on_first_signal(stopping.set)
    with console(settings, host, port):
        repeat(lambda: None, stopping.is_set)
