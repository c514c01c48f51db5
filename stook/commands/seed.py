"""`stook seed`: one start message, run in the foreground."""

from pathlib import Path
from typing import Any, BinaryIO

import click
from msgspec.structs import replace

from stook.commands.foreground import foreground_options, run_in_foreground
from stook.commands.old_flags import OldFlagsCommand
from stook.commands.old_login import restart_without_login
from stook_archive.settings import Settings
from stook_messages.errors import BadMessage, StookError
from stook_messages.seed_file import read_start
from stook_messages.wire import MAX_MESSAGE_BYTES

_OLD: dict[str, Any] = {"hidden": True}
_IGNORED: dict[str, Any] = {"hidden": True, "is_flag": True, "expose_value": False}


@click.command(cls=OldFlagsCommand)
@click.argument("file", type=click.File("rb"))
@click.argument("workdir", required=False, metavar="")
@foreground_options
@click.option("--publish", is_flag=True, help="Announce on the broker, for its workers to go on.")
@click.option("--routing-key", metavar="KEY", help="Instead of the file's, or the type's own.")
@click.option("--host", **_OLD)
@click.option("--username", default="guest", **_OLD)
@click.option("--password", default="guest", **_OLD)
@click.option("--streaming", "--debug-http", "--debug-warcprox", **_IGNORED)
def command(
    file: BinaryIO,
    workdir: str | None,
    routing_key: str | None,
    host: str | None,
    username: str,
    password: str,
    **options: Any,
) -> None:
    """Run a start message here, through to enriched conversations, and print its final status.

    A stream runs until Ctrl-C or SIGTERM. Anything else that is interrupted continues when you
    run it again.

    \b
    Example:
      echo '{"type": "twitter_search", "seeds": [{"token": "#owls"}]}' > owls.json
      stook seed owls.json
    """
    if host:
        kept = [f"--tries={options['tries']}"]
        kept += [f"--routing-key={routing_key}"] if routing_key else []
        arguments = ["seed", "--publish", *kept, "--", file.name]
        restart_without_login(arguments, host, username, password, workdir)
    settings = Settings.load()
    if workdir and not settings.variables.get("STOOK_HOME"):
        settings = replace(settings, home=Path(workdir).resolve())
    try:
        key, start = read_start(file.read(MAX_MESSAGE_BYTES + 4), routing_key)
    except BadMessage as error:
        raise StookError(f"{file.name}: {error}") from None
    run_in_foreground(settings, key, start, **options)
