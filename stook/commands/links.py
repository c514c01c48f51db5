"""`stook links`, which is also installed as `particle`."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

import click
import msgspec

from stook.cli import CONTEXT_SETTINGS, run_command
from stook_archive.settings import Settings
from stook_messages.errors import StookError

if TYPE_CHECKING:
    from stook_analysis.links.stories import Stories, Timeline

_config = click.option(
    "-c",
    "--config",
    type=click.Path(dir_okay=False, path_type=Path),
    default="particle.yml",
    envvar="PARTICLE_CONFIG_PATH",
    show_default=True,
    help="particle's config, in YAML or JSON.",
)
_tasks = click.option(
    "-t", "--tasks", multiple=True, help="Sections of the config, with commas. Default: all."
)
_since = click.option(
    "--since",
    type=click.DateTime(["%Y-%m-%d", "%Y-%m-%d %H:%M", "%Y-%m-%dT%H:%M"]),
    metavar="DATE",
    help="Only stories first seen since then, in the newsroom's zone.",
)
_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


@click.group(context_settings=CONTEXT_SETTINGS)
def command() -> None:
    """Follow each story across feeds, home pages and social posts.

    \b
    Example:
      stook links run -c particle.yml
      stook links show https://example.org/2031/05/owls.html -c particle.yml
    """


@command.command()
@_config
@_tasks
def run(config: Path, tasks: tuple[str, ...]) -> None:
    """Poll each source once. Exits 1 if any failed; the others are stored.

    \b
    Example:
      stook links run -c particle.yml -t rssfeeds,promopages
    """
    import threading

    from stook.commands.harvesting import ProgressLines, control_by_signals
    from stook_messages.harvest import HarvestStatus
    from stook_messages.routing import LINK_RESOLVE
    from stook_services.links.config import load_config
    from stook_services.links.tracking import failures, run_pass

    starts = load_config(config).chosen(",".join(tasks))
    lines, lock = ProgressLines(), threading.Lock()

    def show(status: HarvestStatus) -> None:
        with lock:
            # A harvest that follows links is named after a WARC, which tells a reader nothing.
            name = "following links" if status.type == LINK_RESOLVE else status.id
            lines(msgspec.structs.replace(status, id=name))

    statuses = run_pass(Settings.load(), starts, control_by_signals(is_stream=False), show)
    if failed := [status.id for status in statuses if failures([status])]:
        raise StookError(f"not every source was read: see above for {', '.join(failed)}")


@command.command()
@click.argument("url")
@_config
@_json
def show(url: str, config: Path, as_json: bool) -> None:
    """Print a story's timeline, given any of its URLs or its slug.

    \b
    Example:
      stook links show https://example.org/2031/05/owls.html --json
    """
    from stook_services.links.api import story_answer

    with _stories(config) as stories:
        if as_json:
            click.echo(msgspec.json.encode(story_answer(stories, {"url": url})))
        elif timeline := stories.timeline(url):
            echo_timeline(timeline, stories)
        else:
            raise StookError(f"no story has the URL {url}; `stook links stories` lists them")


@command.command("stories")
@click.argument("words", nargs=-1)
@_config
@_since
@click.option("--limit", type=click.IntRange(1), default=50, show_default=True)
def list_stories(words: tuple[str, ...], config: Path, since: datetime | None, limit: int) -> None:
    """List the newest stories, or those with WORDS in their URL or title.

    \b
    Example:
      stook links stories owls
    """
    from stook.commands.text_table import echo_table
    from stook_analysis.links.reports import local_time

    with _stories(config) as stories:
        found = stories.search(" ".join(words), _seconds(since, stories), limit)
        echo_table((local_time(s.timestamp, stories.zone), s.url, s.title or "") for s in found)


@command.command()
@_config
@_since
@_json
def unpromoted(config: Path, since: datetime | None, as_json: bool) -> None:
    """List the stories that a feed published and no post or promo page linked to.

    \b
    Example:
      stook links unpromoted --since 2031-05-01
    """
    from stook.commands.text_table import echo_table
    from stook_analysis.links.reports import local_time, never_promoted
    from stook_archive.collection import find_collection

    settings = Settings.load()
    with _stories(config) as stories:
        folders = find_collection(settings, stories.collection)
        gaps = [gap for folder in folders for gap in folder.gaps()]
        found = list(never_promoted(stories, gaps, _seconds(since, stories)))
        zone = stories.zone
    if as_json:
        for story in found:
            click.echo(msgspec.json.encode(story._asdict()))
    else:
        echo_table(
            (
                local_time(int(story.published.timestamp()), zone),
                story.url,
                (story.title or "") + " (uncertain: a source has a gap)" * bool(story.gaps),
            )
            for story in found
        )
    click.echo(f"Published and never promoted: {len(found):,}", err=True)


@command.command()
@_config
@_since
@click.option("-o", "--output", type=click.Path(dir_okay=False, path_type=Path))
@click.option(
    "--format",
    type=click.Choice(["csv", "parquet"], case_sensitive=False),
    help="Default: by the output's name, or else csv.",
)
def export(config: Path, since: datetime | None, output: Path | None, format: str | None) -> None:
    """Write every event as a row of CSV or Parquet.

    \b
    Example:
      stook links export -o events.parquet
    """
    from contextlib import nullcontext

    from stook_analysis.links.reports import export_events
    from stook_archive.files import replacing

    format = format or (output.suffix.lower().removeprefix(".") if output else "csv")
    if format not in ("csv", "parquet"):
        raise click.UsageError("Name the output .csv or .parquet, or pass --format.")
    with _stories(config) as stories:
        target = replacing(output) if output else nullcontext(sys.stdout.buffer)
        with target as file:
            count = export_events(stories, file, format, _seconds(since, stories))
    click.echo(f"Events written: {count:,}", err=True)


@command.command()
@click.argument("page")
@_config
@click.option("--at", type=click.DateTime(["%Y-%m-%d %H:%M", "%Y-%m-%dT%H:%M"]), metavar="TIME")
@click.option("-o", "--output", type=click.Path(dir_okay=False, path_type=Path), required=True)
def screenshot(page: str, config: Path, at: datetime | None, output: Path) -> None:
    """Save a promo page's latest screenshot, or its last one up to a time, as PNG.

    \b
    Example:
      stook links screenshot home --at '2031-05-04 09:30' -o home.png
    """
    from stook_analysis.links.stories import END_OF_TIME
    from stook_archive.links.notes import read_screenshot

    with _stories(config) as stories:
        end = _seconds(at, stories) + 59 if at else END_OF_TIME
        taken = [
            (poll.warc, poll.screenshot) for poll in stories.polls(page, 0, end) if poll.screenshot
        ]
    if not taken:
        raise StookError(f"there is no screenshot of a promo page named {page!r} by then")
    output.write_bytes(read_screenshot(Path(taken[-1][0]), taken[-1][1]))


@command.command()
@_config
@_tasks
@click.option("-o", "--output", type=click.Path(file_okay=False, path_type=Path), required=True)
def seeds(config: Path, tasks: tuple[str, ...], output: Path) -> None:
    """Write the config's start messages to a folder, for `stook publish` and `stook schedule`.

    They hold the config's credentials, so only you can read them.

    \b
    Example:
      stook links seeds -o seeds && stook publish seeds/links-rssfeeds.json
    """
    from stook_archive.files import file_name_for, make_folder, replacing
    from stook_services.links.config import load_config

    starts = load_config(config).chosen(",".join(tasks))
    make_folder(output)
    for start in starts:
        path = output / f"{file_name_for(start.id or start.type)}.json"
        with replacing(path, mode=0o600) as file:
            file.write(msgspec.json.format(msgspec.json.encode(start)) + b"\n")
        click.echo(path)


@command.command()
@_config
@click.option("-p", "--port", type=click.IntRange(0, 65535), default=3030, show_default=True)
@click.option("--host", default="127.0.0.1", show_default=True, help="The API has no login.")
@click.option("-d", "--debug", is_flag=True, help="Log each request.")
def api(config: Path, port: int, host: str, debug: bool) -> None:
    """Serve particle's web API until Ctrl-C or SIGTERM.

    \b
    Example:
      stook links api -p 3030
      curl 'localhost:3030/recent-articles/?limit=5'
    """
    from stook_services.links.api import ApiServer
    from stook_services.links.config import load_config

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    given = load_config(config) if _has(config) else None
    with (
        ApiServer(Settings.load(), given, host, port, debug) as server,
        suppress(KeyboardInterrupt),
    ):
        click.echo(f"Serving on http://{host}:{server.server_port}/", err=True)
        server.serve_forever()


def echo_timeline(timeline: "Timeline", stories: "Stories") -> None:
    from stook.commands.text_table import echo_table
    from stook_analysis.links.reports import local_time, moments

    echo_table([line] for line in (timeline.story.title, timeline.story.url) if line)
    click.echo()
    echo_table((local_time(m.time, stories.zone), m.source, m.text) for m in moments(timeline))


def _has(config: Path) -> bool:
    """Reading needs no config if the collection has the default name."""
    source = click.get_current_context().get_parameter_source("config")
    return source is not click.core.ParameterSource.DEFAULT or config.exists()


@contextmanager
def _stories(config: Path) -> Iterator["Stories"]:
    from stook_analysis.links.stories import DEFAULT_COLLECTION, Stories
    from stook_services.links.config import load_config

    name = load_config(config).collection if _has(config) else DEFAULT_COLLECTION
    with Stories(Settings.load(), name) as stories:
        yield stories


def _seconds(local: datetime | None, stories: "Stories") -> int:
    return int(local.replace(tzinfo=stories.zone).timestamp()) if local else 0


def main() -> None:
    run_command(command, "particle")
