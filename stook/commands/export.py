"""`stook export`."""

import gc
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from stook.commands.inputs import InputChoice, input_options

if TYPE_CHECKING:
    from stook_analysis.export import Exported


@click.command()
@input_options
@click.option(
    "-o",
    "--output",
    type=click.Path(allow_dash=True, path_type=Path, readable=False),
    metavar="FILE",
    help="It appears only when complete.  [default: standard output]",
)
@click.option(
    "-f",
    "--format",
    metavar="NAME",
    help="csv, tsv, xlsx, json, json_full, dehydrate, html, parquet or gexf.  "
    "[default: by the ending of FILE, else csv]",
)
@click.option(
    "--columns",
    default="default",
    metavar="SET",
    help="Names such as id,text, or Social Feed Manager's: sfm, sfm-v1 or sfm-v2.",
)
@click.option("--since", "--item-date-start", metavar="DATE", help="Posts from this day or time.")
@click.option("--until", "--item-date-end", metavar="DATE", help="Posts up to and including it.")
@click.option(
    "--author", "authors", multiple=True, metavar="ID|@HANDLE", help="Their posts. May be repeated."
)
@click.option(
    "--seed", "seeds", multiple=True, metavar="ID", help="A collection's seed. May be repeated."
)
@click.option(
    "--harvested-since", "--harvest-date-start", metavar="DATE", help="Harvests begun from then."
)
@click.option(
    "--harvested-until", "--harvest-date-end", metavar="DATE", help="Harvests begun up to then."
)
@click.option(
    "--segment-size",
    type=click.IntRange(1),
    metavar="ROWS",
    help="Split the output into NAME_001, NAME_002 and so on.",
)
@click.option("--keep-duplicates", is_flag=True, help="A row for every copy of a post.")
@click.option(
    "--unguarded",
    is_flag=True,
    help="CSV or TSV for programs: no ' before text that a spreadsheet would evaluate, and no "
    "byte order mark.",
)
def command(given: InputChoice, output: Path | None, **options: Any) -> None:
    """Write posts as a table, whole, as a list of ids, or as a network.

    INPUT is files or folders of posts in any format, or standard input. Dates are ISO 8601, in
    UTC unless they have an offset.

    \b
    Examples:
      stook export tweets.jsonl.gz -o tweets.xlsx
      stook export --collection owls --since 2023-03-01 --format dehydrate > ids.txt
    """
    gc.set_threshold(100_000)  # imports and rows make many objects, and no garbage
    from stook_analysis.export import export_posts
    from stook_analysis.export.choices import BINARY, BadChoice, format_name

    gc.freeze()  # or forks and the exit go through every module's objects
    output = None if str(output) == "-" else output
    try:
        if not output and sys.stdout.isatty() and format_name(options["format"]) in BINARY:
            raise BadChoice("this format is not for a terminal; name a file with -o")
        with given.open() as inputs, _Progress() as progress:
            shown = progress if output or not sys.stdout.isatty() else None
            done = export_posts(inputs, output or sys.stdout.buffer, progress=shown, **options)
            sys.stdout.buffer.flush()
    except BadChoice as error:
        raise click.UsageError(str(error)) from None
    _report(done)


def _report(done: "Exported") -> None:
    from stook_archive.reading.tally import counted

    names = [click.format_filename(path) for path in done.files] or ["the output"]
    place = names[0] if len(names) == 1 else f"{len(names)} files, {names[0]} to {names[-1]}"
    left_out = f"; the filters left out {done.filtered_out:,}" if done.filtered_out else ""
    if done.files or left_out:
        click.echo(f"Wrote {counted(done.rows, 'post')} to {place}{left_out}.", err=True)
    if done.leftovers:
        first = click.format_filename(done.leftovers[0])
        click.echo(f"{first} and any after it are older, and no part of this export.", err=True)


class _Progress:
    """One line that changes on a terminal, and a line now and then in a log."""

    def __init__(self) -> None:
        self._live = sys.stderr.isatty()
        self._pause = 0.5 if self._live else 10
        self._due = time.monotonic() + self._pause
        self._shown = False

    def __enter__(self) -> "_Progress":
        return self

    def __exit__(self, *failure: object) -> None:
        if self._shown and self._live:
            click.echo("\r\x1b[K", err=True, nl=False)

    def __call__(self, read: int, written: int) -> None:
        if (now := time.monotonic()) >= self._due:
            self._due, self._shown = now + self._pause, True
            line = f"{read:,} posts read, {written:,} written"
            click.echo(f"\r{line}" if self._live else line, err=True, nl=not self._live)
