"""`stook seed`: one start message, run in the foreground."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import click
from msgspec.structs import replace

from stook.commands.harvesting import ProgressLines, control_by_signals
from stook.commands.old_flags import OldFlagsCommand
from stook.commands.old_login import restart_without_login
from stook_archive.settings import Settings
from stook_messages.errors import BadMessage, StookError
from stook_messages.routing import HARVEST_TYPES
from stook_messages.seed_file import read_start
from stook_messages.wire import MAX_MESSAGE_BYTES, Publish, encode
from stook_services.logs import configure_logging

_OLD: dict[str, Any] = {"hidden": True}
_IGNORED: dict[str, Any] = {"hidden": True, "is_flag": True, "expose_value": False}


@click.command(cls=OldFlagsCommand)
@click.argument("file", type=click.File("rb"))
@click.argument("workdir", required=False, metavar="")
@click.option("--harvest-only", is_flag=True, help="Write WARCs, and build no conversations.")
@click.option("--publish", is_flag=True, help="Announce on the broker, for its workers to go on.")
@click.option("--brand-info", type=Path, metavar="CSV", help="Brands, as handle,id rows.")
@click.option(
    "--enrichment", multiple=True, metavar="MODULE:FUNCTION", help="An enrichment of your own."
)
@click.option("--routing-key", metavar="KEY", help="Instead of the file's, or the type's own.")
@click.option(
    "--tries", type=click.IntRange(1), default=3, show_default=True, help="Tries for each request."
)
@click.option("--debug", is_flag=True, help="Log more.")
@click.option("--host", **_OLD)
@click.option("--username", default="guest", **_OLD)
@click.option("--password", default="guest", **_OLD)
@click.option("--streaming", "--debug-http", "--debug-warcprox", **_IGNORED)
def command(file: BinaryIO, workdir: str | None, **options: Any) -> None:
    """Run a start message here, through to enriched conversations, and print its final status.

    A stream runs until Ctrl-C or SIGTERM. Anything else that is interrupted continues when you
    run it again.

    \b
    Example:
      echo '{"type": "twitter_search", "seeds": [{"token": "#owls"}]}' > owls.json
      stook seed owls.json
    """
    if options["host"]:
        kept = [f"--{name}={options[name]}" for name in ("routing_key", "tries") if options[name]]
        login = options["host"], options["username"], options["password"]
        restart_without_login(["seed", "--publish", *kept, "--", file.name], *login, workdir)
    settings = Settings.load()
    if workdir and not settings.variables.get("STOOK_HOME"):
        settings = replace(settings, home=Path(workdir).resolve())
    try:
        key, start = read_start(file.read(MAX_MESSAGE_BYTES + 4), options["routing_key"])
    except BadMessage as error:
        raise StookError(f"{file.name}: {error}") from None
    configure_logging(
        settings, debug=options["debug"], style=None if options["publish"] else "text"
    )
    is_stream = HARVEST_TYPES[start.type].stream
    control = control_by_signals(is_stream)

    from stook_services.seeding import run_here

    with _downstream(settings, options) as downstream:
        outcome = run_here(
            settings,
            start,
            control,
            routing_key=key,
            downstream=downstream,
            on_status=ProgressLines(),
            tries=options["tries"],
            fetches_links=not options["publish"],
        )
    if outcome.is_busy:
        raise StookError(f"{outcome.status.id} is already running in another process")
    click.echo(encode(outcome.status))
    if outcome.resume_in is not None:
        click.echo("Run the same command to continue.", err=True)
    succeeded = outcome.status.status == "completed success"
    sys.exit(0 if succeeded or (is_stream and outcome.status.status == "paused") else 1)


@contextmanager
def _downstream(settings: Settings, options: dict[str, Any]) -> Iterator[Publish | None]:
    if options["publish"]:
        from stook_services.bus import publisher_for

        with publisher_for(settings) as publisher:
            yield publisher.publish
    elif options["harvest_only"]:
        yield None
    else:
        from stook_services.pipeline import InProcess

        from stook_analysis.brands import Brands
        from stook_analysis.plugins import load_enrichments

        brands = Brands.from_csv(options["brand_info"]) if options["brand_info"] else Brands()
        with InProcess(settings, brands, load_enrichments(options["enrichment"])) as pipeline:
            yield pipeline.publish
