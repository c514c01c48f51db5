"""`stook parked`."""

from typing import Literal

import click

from stook.commands.text_table import echo_table
from stook_archive.settings import Settings
from stook_messages.errors import StookError
from stook_messages.wire import encode
from stook_services.bus import publisher_for
from stook_services.parked import review

_refs = click.argument("refs", nargs=-1, metavar="[REF|ID]...")
_all = click.option("--all", "everything", is_flag=True, help="Every parked message.")


@click.group(invoke_without_command=True)
@click.pass_context
def command(context: click.Context) -> None:
    """List, retry or drop the messages that no worker could handle.

    \b
    Examples:
      stook parked list
      stook parked retry --all
      stook parked drop 3fa9c01e
    """
    if context.invoked_subcommand is None:
        context.invoke(list_messages)


@command.command("list")
@click.option("--json", "as_json", is_flag=True, help="One JSON object a line, not a table.")
def list_messages(as_json: bool) -> None:
    """Show why each was parked. Bodies are not shown, since they can hold credentials.

    \b
    Example:
      stook parked list --json
    """
    with publisher_for(Settings.load()) as publisher:
        messages = list(review(publisher, "list"))
    if not messages:
        click.echo("Nothing is parked.", err=True)
    elif as_json:
        for each in messages:
            click.echo(encode(each))
    else:
        rows = [
            (
                each.ref,
                f"{each.parked_at:%Y-%m-%d %H:%M:%S}",
                each.id or "",
                each.routing_key,
                each.reason,
            )
            for each in messages
        ]
        echo_table([("REF", "PARKED (UTC)", "ID", "ROUTING KEY", "REASON"), *rows])


@command.command()
@_refs
@_all
def retry(refs: tuple[str, ...], everything: bool) -> None:
    """Put messages back on the queues that they came from.

    \b
    Example:
      stook parked retry --all
    """
    _act("retry", "Requeued", refs, everything)


@command.command()
@_refs
@_all
def drop(refs: tuple[str, ...], everything: bool) -> None:
    """Delete messages for good.

    \b
    Example:
      stook parked drop 3fa9c01e
    """
    _act("drop", "Dropped", refs, everything)


def _act(
    action: Literal["retry", "drop"], done: str, refs: tuple[str, ...], everything: bool
) -> None:
    if bool(refs) == everything:
        raise click.UsageError("give either REFs or IDs from `stook parked list`, or --all")
    with publisher_for(Settings.load()) as publisher:
        messages = list(review(publisher, action, None if everything else set(refs)))
    click.echo(f"{done} {len(messages)} message{'s' * (len(messages) != 1)}.", err=True)
    if unknown := set(refs).difference(*((each.ref, each.id) for each in messages)):
        raise StookError(f"nothing is parked as {', '.join(sorted(unknown))}")
