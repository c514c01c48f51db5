"""The `stook` command. A command's module is imported only when it is used."""

import os
import sys
from collections.abc import Mapping
from importlib import import_module
from itertools import takewhile
from typing import Any

import click

from stook_archive.version import VERSION
from stook_messages.errors import StookError

# name: (module in stook.commands, summary). Each module defines `command`.
COMMANDS = {
    "demo": ("demo", "Run the whole pipeline on a simulated platform."),
    "harvest": ("harvest", "Collect posts, with no JSON to write."),
    "seed": ("seed", "Run a start message here, with no broker."),
    "publish": ("publish", "Send a start message to the broker."),
    "stop": ("stop", "Stop a harvest, wherever it runs."),
    "status": ("status", "Show or follow harvests."),
    "schedule": ("schedule", "Add, list and remove repeating harvests."),
    "gaps": ("gaps", "List the times that a collection missed."),
    "import": ("import_files", "Wrap files of posts in WARCs and index them."),
    "rebuild": ("rebuild", "Rebuild the store from a collection's WARCs."),
    "verify": ("verify", "Check a collection or a deposit against its ledger."),
    "deposit": ("deposit", "Write a collection as a BagIt bag."),
    "forget": ("forget", "Withhold or purge posts and accounts."),
    "threads": ("threads", "Group posts into conversations."),
    "enrich": ("enrich", "Add enrichments to conversations."),
    "recover": ("recover", "Fetch the missing posts of conversations."),
    "hydrate": ("hydrate", "Turn post ids into posts."),
    "cases": ("cases", "Measure how brands answer each customer request."),
    "export": ("export", "Write posts as tables, id lists or networks."),
    "bundle": ("bundle", "Collect, prune and keep the searches of a SMET bundle."),
    "links": ("links", "Follow stories across feeds, home pages and posts."),
    "fans": ("fans", "Find an account's superfans, by topic."),
    "service": ("service", "Run one worker."),
    "serve": ("serve", "Run every worker on this machine."),
    "parked": ("parked", "List and retry messages that could not be handled."),
    "sandbox": ("sandbox", "Serve the simulated platform alone."),
}


class LazyGroup(click.Group):
    def __init__(self, *args: Any, table: Mapping[str, tuple[str, str]], **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._table = table

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self._table)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self._table:
            return None
        command: click.Command = import_module(f"stook.commands.{self._table[cmd_name][0]}").command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in self._table.items()])


CONTEXT_SETTINGS: dict[str, Any] = {
    "help_option_names": ["-h", "--help"],
    # The old tools spell their flags with underscores.
    "token_normalize_func": lambda token: token.replace("_", "-"),
}


@click.group(cls=LazyGroup, table=COMMANDS, context_settings=CONTEXT_SETTINGS)
@click.version_option(VERSION, prog_name="stook")
def stook() -> None:
    """Collect social media into WARC files and turn them into conversations.

    \b
    Example:
      stook demo
      STOOK_HOME=stook-demo stook serve
      stook harvest --help
    """


def main() -> None:
    # Social Feed Manager's --debug flags come before the command that takes them.
    early = len(list(takewhile(lambda arg: arg.startswith("--debug"), sys.argv[1:])))
    sys.argv[1:] = sys.argv[1 + early :] + sys.argv[1 : 1 + early]
    run_command(stook, "stook")


def run_command(command: click.Command, name: str) -> None:
    try:
        command(prog_name=name)
    except StookError as error:
        sys.exit(f"{name}: {error}")
    except OSError as error:
        place = f"{os.fsdecode(error.filename)}: " if isinstance(error.filename, str) else ""
        sys.exit(f"{name}: {place}{error.strerror or error}")
