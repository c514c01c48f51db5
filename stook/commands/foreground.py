"""Running one harvest in the foreground, as `stook seed` and `stook harvest` do."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click
from msgspec.structs import replace

from stook.commands.harvesting import ProgressLines, control_by_signals
from stook.commands.inputs import Function, brand_info_option, enrichment_option
from stook_archive.settings import Settings
from stook_messages.errors import StookError
from stook_messages.harvest import HarvestStart
from stook_messages.routing import HARVEST_TYPES
from stook_messages.wire import Publish, encode
from stook_services.logs import configure_logging

_OPTIONS = (
    click.option("--harvest-only", is_flag=True, help="Write WARCs, and build no conversations."),
    brand_info_option,
    enrichment_option,
    click.option(
        "--tries", type=click.IntRange(1), default=3, show_default=True, help="For each request."
    ),
    click.option("--debug", is_flag=True, help="Log more."),
)


def foreground_options(function: Function) -> Function:
    """Adds the options that `run_in_foreground` takes."""
    for option in reversed(_OPTIONS):
        function = option(function)
    return function


def run_in_foreground(
    settings: Settings,
    key: str,
    start: HarvestStart,
    *,
    harvest_only: bool,
    brand_info: Path | None,
    enrichments: tuple[str, ...],
    tries: int,
    debug: bool,
    publish: bool = False,
) -> None:
    """Prints the final status, and exits."""
    configure_logging(settings, debug=debug, style=None if publish else "text")
    if brand_info:
        from stook_analysis.brands import read_brands

        # In the message they reach the ledger, so that a rebuild gives the same result.
        brands = (*start.options.brands, *read_brands(brand_info))
        start = replace(start, options=replace(start.options, brands=brands))
    is_stream = HARVEST_TYPES[start.type].stream
    control = control_by_signals(is_stream)

    from stook_services.seeding import run_here

    with _downstream(settings, publish, harvest_only, enrichments) as downstream:
        outcome = run_here(
            settings,
            start,
            control,
            routing_key=key,
            downstream=downstream,
            on_status=ProgressLines(),
            tries=tries,
            fetches_links=not publish,
        )
        if outcome.is_busy:
            raise StookError(f"{outcome.status.id} is already running in another process")
        click.echo(encode(outcome.status))
    if outcome.resume_in is not None:
        click.echo("Run the same command to continue.", err=True)
    succeeded = outcome.status.status == "completed success" and outcome.resume_in is None
    sys.exit(0 if succeeded or (is_stream and outcome.status.status == "paused") else 1)


@contextmanager
def _downstream(
    settings: Settings, publish: bool, harvest_only: bool, enrichments: tuple[str, ...]
) -> Iterator[Publish | None]:
    if publish:
        from stook_services.bus import publisher_for

        with publisher_for(settings) as publisher:
            yield publisher.publish
    elif harvest_only:
        yield None
    else:
        from stook_analysis.brands import Brands
        from stook_analysis.plugins import load_enrichments
        from stook_services.pipeline import InProcess

        with InProcess(settings, Brands(), load_enrichments(enrichments)) as pipeline:
            yield pipeline.publish
