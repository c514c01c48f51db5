"""`stook serve`."""

import logging
import threading
from contextlib import nullcontext
from pathlib import Path

import click

from stook.commands.broker_options import configured_port, on_first_signal, serving, worker_options
from stook.commands.inputs import brand_info_option, enrichment_option
from stook.commands.service import SERVICES
from stook.commands.service_streams import PROGRAM
from stook.commands.service_web import console_options
from stook_archive.settings import Settings
from stook_services.logs import configure_logging
from stook_services.metrics import Metrics
from stook_services.supervision.tether import tethered
from stook_services.web.server import console, missing_extra

log = logging.getLogger(__name__)


@click.command()
@console_options
@brand_info_option
@enrichment_option
@worker_options
def command(
    port: int | None,
    host: str | None,
    brand_info: Path | None,
    enrichments: tuple[str, ...],
    metrics_port: int | None,
    debug: bool,
) -> None:
    """Run harvests, streams, schedules, conversations and the console on this machine.

    With STOOK_AMQP_URL it runs one of each service. Without, it needs nothing else: start and
    stop harvests in the console, or with publish, schedule and stop from the same STOOK_HOME.
    SIGTERM or Ctrl-C pauses them until the next time.

    \b
    Example:
      stook serve &
      stook publish owls.json --wait
    """
    from stook_services.brokerless import handlers
    from stook_services.serving import serve_with_broker, serve_without_broker

    settings = Settings.load()
    configure_logging(settings, debug=debug)
    metrics, stopping = Metrics("serve"), threading.Event()
    on_first_signal(stopping.set)
    options = [f"--enrichment={name}" for name in enrichments]
    options += [f"--brand-info={brand_info}"] if brand_info else []
    if advice := missing_extra():
        log.warning("%s; everything else runs without it", advice)
    # This also refuses bad brands and enrichments before any process is started with them.
    with (
        handlers(settings, brand_info, enrichments) as publish,
        serving(metrics, settings, metrics_port),
        nullcontext() if advice else console(settings, host, port),
    ):
        if settings.amqp_url:
            commands = _commands(options, metrics_port or configured_port(settings), debug)
            serve_with_broker(settings, commands, metrics, stopping.is_set)
        else:
            metrics.is_connected = lambda: True  # there is no broker to lose
            program = tethered(PROGRAM, *options, *["--debug"] * debug)
            serve_without_broker(settings, program, publish, stopping.is_set)


def _commands(enricher_options: list[str], port: int, debug: bool) -> dict[str, list[str]]:
    """Each service's metrics are on a port of its own, after ours. The console runs in here."""
    commands = {}
    for number, name in enumerate((name for name in SERVICES if name != "web"), 1):
        options = ["--debug"] * debug + ([f"--metrics-port={port + number}"] if port else [])
        options += enricher_options if name == "enricher" else []
        commands[name] = tethered("stook", "service", name, *options)
    return commands
