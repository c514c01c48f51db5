"""`stook bundle`, which is also installed as `smet-collect`."""

import gc
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from stook.cli import CONTEXT_SETTINGS, run_command
from stook.commands.numbers import Number
from stook_archive.version import VERSION

if TYPE_CHECKING:
    from stook_analysis.bundles.report import Level, Report
    from stook_services.bundles.opened import OpenBundle

_QUIET = "stook.bundle.quiet"
_FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
_Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


def _note_quiet(context: click.Context, _: object, quiet: bool) -> None:
    context.meta[_QUIET] = quiet or context.meta.get(_QUIET, False)


_quiet = click.option(
    "-q",
    "--quiet",
    is_flag=True,
    expose_value=False,
    callback=_note_quiet,
    help="Print only warnings and errors.",
)
_root = click.argument("root", metavar="BUNDLE", type=_FOLDER)
_race = click.option("--race", metavar="SLUG", help="Only this race, by its folder's name.")


def _depth(default: int = 5, meaning: str = "Runs for each race") -> _Decorator:
    text = f"{meaning}; 0 means all."
    return click.option("-d", "--maxdepth", "depth", default=default, show_default=True, help=text)


def _limit(default: float) -> _Decorator:
    return click.option(
        "--limit",
        "hours",
        type=Number(0),
        default=default,
        show_default=True,
        metavar="HOURS",
        help="Skip a term that was searched within this time.",
    )


@click.group(context_settings=CONTEXT_SETTINGS)
@_quiet
@click.version_option(VERSION, prog_name="stook")
def command() -> None:
    """Collect, prune and keep the searches of a SMET bundle.

    \b
    Example:
      stook bundle init owls
      stook bundle pipeline owls
    """


def _subcommand(example: str, *options: _Decorator) -> Callable[[Callable[..., None]], object]:
    def register(function: Callable[..., None]) -> object:
        name = function.__name__.replace("_", "-")
        for option in reversed((*options, _quiet)):
            function = option(function)
        epilog = f"\b\nExample:\n  stook bundle {name} {example}"
        return command.command(name, epilog=epilog)(function)

    return register


@_subcommand("owls", click.argument("root", metavar="BUNDLE", type=click.Path(path_type=Path)))
def init(root: Path) -> None:
    """Make a bundle, with a config to edit.

    \b
    Example:
      stook bundle init elections
    """
    from stook_analysis.bundles.intake import init_bundle

    for path in init_bundle(root):
        _report().say(f"Wrote {path}")


@_subcommand(
    "-d 10 owls",
    _root,
    _limit(2.0),
    click.option("--resume", is_flag=True, help="Add to each race's newest run, without waiting."),
    _race,
    _depth(3, "Pages for each term"),
    click.option("-u", "--until", type=click.DateTime(["%Y-%m-%d"]), help="Posts before this day."),
)
def collect(
    root: Path, hours: float, resume: bool, race: str | None, depth: int, until: datetime | None
) -> None:
    """Search for what is new, into raw/.

    \b
    Example:
      stook bundle collect elections --limit 4
    """
    with _opened(root) as opened:
        _collect(opened, race, hours, depth, resume, until)


@_subcommand("owls", _root, _race, _depth(), click.option("-s", "--spark", hidden=True))
def prune(root: Path, race: str | None, depth: int, spark: str | None) -> None:
    """Reduce raw runs to their main fields, into pruned/.

    \b
    Example:
      stook bundle prune elections
    """
    with _opened(root) as opened:
        opened.upkeep(race, depth).prune()


@_subcommand("owls", _root, _race, _depth())
def compress(root: Path, race: str | None, depth: int) -> None:
    """Pack the raw pages of pruned runs into compressed/.

    \b
    Example:
      stook bundle compress elections
    """
    with _opened(root) as opened:
        opened.upkeep(race, depth).compress()


@_subcommand("owls", _root, _race, _depth())
def archive(root: Path, race: str | None, depth: int) -> None:
    """Delete raw pages that their archive is proved to hold.

    \b
    Example:
      stook bundle archive elections
    """
    with _opened(root) as opened:
        opened.upkeep(race, depth).archive()


@_subcommand("-d 1 owls", _root, _race, _depth())
def uncompress(root: Path, race: str | None, depth: int) -> None:
    """Unpack archives into raw/.

    \b
    Example:
      stook bundle uncompress elections
    """
    with _opened(root) as opened:
        opened.upkeep(race, depth).uncompress()


@_subcommand(
    "-d 0 owls",
    _root,
    _race,
    _depth(),
    click.option("--all", "everything", is_flag=True, help="Also runs that look right."),
)
def rebuild(root: Path, race: str | None, depth: int, everything: bool) -> None:
    """Prune again where the file is missing, empty or has rounded ids.

    \b
    Example:
      stook bundle rebuild elections --all
    """
    with _opened(root) as opened:
        opened.rebuild(race, depth, everything)


@_subcommand(
    "-q owls",
    _root,
    _depth(3, "Pages for each term, and runs for each race"),
    click.option("-s", "--skipcollect", is_flag=True, help="Do only the offline steps."),
    _limit(1.0),
)
def pipeline(root: Path, depth: int, skipcollect: bool, hours: float) -> None:
    """Collect, prune, compress and archive, with a log in log/.

    \b
    Example:
      stook bundle pipeline elections -q
    """
    with _opened(root) as opened, opened.logging("pipeline"), opened.report.attempt(root):
        if not (skipcollect or _collect(opened, None, hours, depth)):
            return
        upkeep = opened.upkeep(depth=depth)
        upkeep.prune()
        upkeep.compress()
        upkeep.archive()


@_subcommand("owls", _root, _race, _depth(0))
def analyze(root: Path, race: str | None, depth: int) -> None:
    """Summarize pruned runs and their hashtags, into analyzed/.

    \b
    Example:
      stook bundle analyze elections
    """
    with _opened(root) as opened:
        opened.upkeep(race, depth).analyze()


@_subcommand("old-owls owls", click.argument("source", metavar="IMPORTROOT", type=_FOLDER), _root)
def import_raw(source: Path, root: Path) -> None:
    """Link in the raw runs of another bundle.

    \b
    Example:
      stook bundle import-raw old-bundle elections
    """
    from stook_analysis.bundles import intake

    with _opened(root) as opened:
        intake.import_raw(source, opened.bundle, opened.report)


@_subcommand(
    "--execute owls",
    _root,
    click.option("-e", "--execute", is_flag=True, help="Without this, only list them."),
    _race,
    click.option("--run", "name", metavar="RUN", help="Only this run."),
)
def purge(root: Path, execute: bool, race: str | None, name: str | None) -> None:
    """Forget runs that have neither raw pages nor an archive.

    \b
    Example:
      stook bundle purge elections --execute
    """
    with _opened(root) as opened:
        runs = opened.upkeep(race).purge(name, execute)
        for run in runs:
            click.echo(str(run))
        opened.report.say(f"{'Purged' if execute else 'With --execute, would purge'}: {len(runs)}")


def _collect(
    opened: "OpenBundle",
    race: str | None,
    hours: float,
    depth: int,
    resume: bool = False,
    until: datetime | None = None,
) -> bool:
    """False if a signal ended it."""
    from stook.commands.harvesting import control_by_signals
    from stook_archive.settings import Settings
    from stook_services.bundles.collecting import collect
    from stook_services.bundles.starts import Request
    from stook_services.logs import configure_logging

    settings = Settings.load()
    configure_logging(settings, debug=False, style="text")
    request = Request(hours, depth, resume, until.date() if until else None)
    control = control_by_signals(is_stream=False)
    with opened.report.attempt(opened.bundle.root):
        collect(opened, settings, race, request, control)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # the offline steps can end at any point
    signal.signal(signal.SIGINT, signal.default_int_handler)
    return not control.interrupted


def _report() -> "Report":
    from stook_analysis.bundles.report import Report
    from stook_services.logs import printable

    quiet = click.get_current_context().meta.get(_QUIET)

    def show(level: "Level", text: str) -> None:
        if level != "progress" or not quiet:
            click.echo(printable(text if level == "progress" else f"{level}: {text}"), err=True)

    return Report([show])


@contextmanager
def _opened(root: Path) -> Iterator["OpenBundle"]:
    from stook_services.bundles.opened import open_bundle

    gc.set_threshold(100_000)  # a long ledger and a run's rows are many objects, and no garbage
    with open_bundle(root, report := _report()) as opened:
        yield opened
    if report.failures:
        sys.exit(1)


def main() -> None:
    run_command(command, "smet-collect")
