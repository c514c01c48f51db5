"""`stook gaps`: the times that a collection missed."""

from datetime import datetime

import click
import msgspec

from stook.commands.text_table import echo_table
from stook_archive.collection import find_collection
from stook_archive.settings import Settings


@click.command()
@click.option("--collection", "name", required=True, metavar="ID", help="Its id, or its folder.")
@click.option("--json", "as_json", is_flag=True, help="One JSON object for each gap.")
def command(name: str, as_json: bool) -> None:
    """List the times in which posts may have been missed, oldest first.

    \b
    Example:
      stook gaps --collection default
    """
    gaps = [
        (gap, gap.id in collection.refilled)
        for collection in find_collection(Settings.load(), name)
        for gap in collection.gaps()
    ]
    gaps.sort(key=lambda item: item[0].end)
    if as_json:
        for gap, refilled in gaps:
            click.echo(msgspec.json.encode(msgspec.to_builtins(gap) | {"refilled": refilled}))
    elif gaps:
        rows = (
            (_clock(g.start), _clock(g.end), "refilled" if refilled else "open", g.cause, g.seed)
            for g, refilled in gaps
        )
        echo_table([("FROM (UTC)", "TO", "STATE", "CAUSE", "SEED"), *rows])
    open_gaps = sum(not refilled for _, refilled in gaps)
    click.echo(f"Gaps: {open_gaps} open, {len(gaps) - open_gaps} refilled.", err=True)


def _clock(time: datetime | None) -> str:
    return f"{time:%Y-%m-%d %H:%M:%S}" if time else "the beginning"
