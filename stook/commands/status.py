"""`stook status`."""

import sys
import time
from datetime import UTC, datetime

import click

from stook.commands.text_table import echo_table
from stook_archive.settings import Settings
from stook_messages.errors import StookError
from stook_messages.harvest import HarvestStatus
from stook_messages.wire import encode
from stook_services.status_board import Entry, StatusBoard, posts_in

_TITLES = ("ID", "TYPE", "STATUS", "POSTS", "WARCS", "UPDATED (UTC)", "NOTE")


@click.command()
@click.argument("harvest_id", metavar="[ID]", required=False)
@click.option("--json", "as_json", is_flag=True, help="One JSON status a line, not a table.")
@click.option("--follow", "-f", is_flag=True, help="Print each change; with ID, until it ends.")
def command(harvest_id: str | None, as_json: bool, follow: bool) -> None:
    """List the harvests in STOOK_HOME, or print the status of one as JSON.

    With ID and --follow, it exits 1 if the harvest fails.

    \b
    Examples:
      stook status
      stook status owls --follow
    """
    settings = Settings.load()
    board = StatusBoard(settings)
    place = f"{settings.home}; STOOK_HOME must be the folder that the workers use"
    if harvest_id is not None:
        if not board.get(harvest_id):
            raise StookError(f"there is no harvest {harvest_id!r} in {place}")
        _show_one(board, harvest_id, follow)
    else:
        if not (entries := board.entries()):
            click.echo(f"There are no harvests in {place}.", err=True)
        _show(entries, as_json, titles=True)
        while follow:
            time.sleep(1)
            seen, entries = {entry.status.id: entry for entry in entries}, board.entries()
            changed = [entry for entry in entries if entry != seen.get(entry.status.id)]
            _show(changed, as_json, titles=not seen)


def _show_one(board: StatusBoard, harvest_id: str, follow: bool) -> None:
    shown = None
    while entry := board.get(harvest_id):
        status = entry.status
        if status != shown:
            click.echo(encode(shown := status))
            if isinstance(status, HarvestStatus) and (waiting := _waiting(status)):
                click.echo(waiting, err=True)
        if not follow or status.status == "completed success":
            return
        if status.status == "completed failure":
            break
        time.sleep(0.2)
    sys.exit(1)


def _show(entries: list[Entry], as_json: bool, *, titles: bool) -> None:
    if as_json:
        for entry in entries:
            click.echo(encode(entry.status))
    elif entries:
        echo_table([*([_TITLES] if titles else []), *map(_row, entries)])


def _row(entry: Entry) -> tuple[str, ...]:
    status = entry.status
    posts = warcs = note = ""
    if isinstance(status, HarvestStatus):
        posts, warcs, note = f"{posts_in(status):,}", str(status.warcs.count), _note(status)
    return status.id, status.type or "", status.status, posts, warcs, _time(entry.updated), note


def _note(status: HarvestStatus) -> str:
    if status.errors:
        return status.errors[0].message
    count = len(status.warnings)
    return _waiting(status) or (f"{count} warning{'s' * (count > 1)}" if count else "")


def _waiting(status: HarvestStatus) -> str:
    return f"waiting until {_time(status.waiting_until)} UTC" if status.waiting_until else ""


def _time(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M:%S}"
