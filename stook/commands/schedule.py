"""`stook schedule`."""

from typing import BinaryIO

import click
import msgspec

from stook.commands.text_table import echo_table
from stook_archive.settings import Settings
from stook_messages.errors import BadMessage, StookError
from stook_messages.wire import MAX_MESSAGE_BYTES
from stook_services.client import read_request
from stook_services.logs import printable
from stook_services.schedules import Schedules
from stook_services.status_board import StatusBoard
from stook_services.timetable import Cron, Interval

_CLOCK = "%Y-%m-%d %H:%M:%S"


@click.group(invoke_without_command=True)
@click.pass_context
def command(context: click.Context) -> None:
    """Repeat harvests. `stook serve` or `stook service scheduler` starts them when they are due.

    \b
    Examples:
      stook schedule add owls.json --every 15m
      stook schedule list
      stook schedule remove owls
    """
    if context.invoked_subcommand is None:
        context.invoke(list_schedules)


@command.command()
@click.argument("file", type=click.File("rb"))
@click.option("--every", metavar="INTERVAL", help="Such as 15m, 1h30m or 1d. First due at once.")
@click.option("--cron", metavar="EXPRESSION", help="Five fields, or a name such as @daily.")
@click.option("--timezone", metavar="ZONE", help="For --cron.  [default: UTC]")
def add(file: BinaryIO, every: str | None, cron: str | None, timezone: str | None) -> None:
    """Repeat the start message in FILE, and print its id. It replaces a schedule with that id.

    \b
    Example:
      stook schedule add owls.json --cron '0 6 * * mon-fri' --timezone Europe/Paris
    """
    timetable = _timetable(every, cron, timezone)
    schedules = Schedules(Settings.load())
    try:
        request = read_request(file.read(MAX_MESSAGE_BYTES + 4))
        verb = "Replaced" if schedules.has(request.receipt.id) else "Added"
        schedule = schedules.add(request, timetable)
    except BadMessage as error:
        raise StookError(f"{file.name}: {error}") from None
    click.echo(printable(schedule.id))
    click.echo(f"{verb}: {timetable}, first due at {schedule.due_at:{_CLOCK}} UTC.", err=True)


@command.command("list")
@click.option("--json", "as_json", is_flag=True, help="One JSON object a line, not a table.")
def list_schedules(as_json: bool) -> None:
    """Show when each harvest is next due, and how its last run went.

    \b
    Example:
      stook schedule list --json
    """
    settings = Settings.load()
    board = StatusBoard(settings)
    rows = []
    for each in Schedules(settings).all():
        last = entry.status.status if (entry := board.get(each.id)) else None
        kind, timetable, due = each.message.type, each.timetable, each.due_at
        rows.append((each.id, kind, str(timetable), f"{due:{_CLOCK}}", last or ""))
        if as_json:
            fields = {"id": each.id, "type": kind, "timetable": timetable, "due_at": due}
            click.echo(msgspec.json.encode(fields | ({"status": last} if last else {})))
    if not rows:
        click.echo(f"There are no schedules in {settings.home}.", err=True)
    elif not as_json:
        echo_table([("ID", "TYPE", "WHEN", "DUE (UTC)", "LAST RUN"), *rows])


@command.command()
@click.argument("harvest_id", metavar="ID")
def remove(harvest_id: str) -> None:
    """Delete a schedule and its credentials. A run in progress goes on until `stook stop`.

    \b
    Example:
      stook schedule remove owls
    """
    Schedules(Settings.load()).remove(harvest_id)
    click.echo(printable(f"Removed {harvest_id}."), err=True)


def _timetable(every: str | None, cron: str | None, timezone: str | None) -> Interval | Cron:
    try:
        if cron is not None and every is None:
            return Cron.parse(cron, timezone or "UTC")
        if every is not None and cron is None and timezone is None:
            return Interval.parse(every)
    except StookError as error:
        raise click.UsageError(str(error)) from None
    raise click.UsageError("give either --every, or --cron and perhaps --timezone")
