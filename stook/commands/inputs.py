"""What every command with INPUT shares: where posts come from, and the account of them."""

import functools
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from stook_messages.errors import StookError

if TYPE_CHECKING:
    from stook_analysis.inputs import Inputs
    from stook_archive.reading import Tally

Function = TypeVar("Function", bound=Callable[..., Any])
_PATH = click.Path(allow_dash=True, path_type=Path, readable=False)
_LOG = "stook.log"
_READ = ("files", "more", "brand_info", "credentials")
_WRITTEN = ("rejects", "unavailable", "log")

brand_info_option = click.option(
    "--brand-info",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="CSV",
    help="Brands, as handle,id rows.",
)
enrichment_option = click.option(
    "--enrichment",
    "enrichments",
    multiple=True,
    metavar="MODULE:FUNCTION",
    help="An enrichment of your own. May be repeated.",
)
log_option = click.option(
    "--log",
    type=click.File("a", encoding="utf-8", errors="replace", lazy=False),
    metavar="FILE",
    expose_value=False,
    callback=lambda context, _, file: context.meta.update({_LOG: file}),
    help="Also append the summary, or the error, to this file.",
)
rejects_option = click.option(
    "--rejects",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE",
    help="List what could not be read, by file and line, as JSON Lines.",
)


@dataclass(frozen=True)
class InputChoice:
    """INPUT as it was typed."""

    files: tuple[Path, ...] = ()
    collection: str | None = None
    rejects: Path | None = None

    @contextmanager
    def open(self, noun: str = "post") -> Iterator["Inputs"]:
        """Give the paths and their tally, and print the summary when the block succeeds."""
        from stook_analysis.inputs import Inputs
        from stook_archive.reading import STDIN

        if self.files and self.collection:
            raise click.UsageError("give files or --collection, not both")
        if not (self.files or self.collection) and sys.stdin.isatty():
            raise click.UsageError("name a file or a folder, or pipe one in")
        with accounting(self.rejects, noun) as tally:
            if self.collection:
                from stook_archive.settings import Settings

                yield Inputs.of_collection(Settings.load(), self.collection, tally)
            else:
                yield Inputs(self.files or (STDIN,), tally)


@contextmanager
def accounting(rejects: Path | None, noun: str = "post") -> Iterator["Tally"]:
    """A tally that lists its rejects in a file, and ends as a summary on standard error."""
    import msgspec

    from stook_archive.reading import Reject, Tally

    refuse_overwriting()
    tally = Tally(noun=noun)
    with ExitStack() as stack:
        if rejects:
            listing = stack.enter_context(rejects.open("wb"))

            def write(reject: Reject) -> None:
                listing.write(msgspec.json.encode(reject) + b"\n")

            tally.on_reject = write
        try:
            yield tally
        except (StookError, OSError) as error:
            _log(f"failed: {error}")
            raise
    summary = "".join(c if c.isprintable() else "?" for c in tally.summary())
    hint = " --rejects FILE lists them all." if tally.problems > 1 and not rejects else ""
    click.echo(f"{summary}.{hint}", err=True)
    _log(summary)


def refuse_overwriting() -> None:
    """Stop if a file that the command writes beside its output is one that it reads."""
    from stook_archive.reading import STDIN
    from stook_archive.reading.outputs import is_an_input

    context = click.get_current_context()
    given = {**context.params, "log": context.meta.get(_LOG)}
    read = [STDIN, *(path for name in _READ for path in _paths(given.get(name)))]
    for name in _WRITTEN:
        if any(is_an_input(path, read) for path in _paths(given.get(name))):
            raise click.UsageError(f"--{name} would overwrite an input")


def _paths(value: Any) -> list[Path]:
    """Of a parameter that holds paths or open files: none, one or several."""
    several = value if isinstance(value, tuple) else filter(None, [value])
    return [one if isinstance(one, Path) else Path(one.name) for one in several]


def summarize(line: str) -> None:
    click.echo(f"{line}.", err=True)
    _log(line)


def _log(message: str) -> None:
    context = click.get_current_context(silent=True)
    if context and (log := context.meta.get(_LOG)):
        log.write(f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ} {context.command_path}: {message}\n")


def input_options(function: Function) -> Callable[..., Any]:
    """Add INPUT, --input, --collection and --rejects. The command gets them as `given`."""

    @click.argument("files", metavar="[INPUT]...", nargs=-1, type=_PATH)
    @click.option("--input", "more", multiple=True, type=_PATH, help="The same as INPUT.")
    @click.option("--collection", metavar="ID", help="Read a collection, by its id or folder.")
    @rejects_option
    @functools.wraps(function)
    def command(
        files: tuple[Path, ...],
        more: tuple[Path, ...],
        collection: str | None,
        rejects: Path | None,
        **others: Any,
    ) -> Any:
        return function(given=InputChoice(more + files, collection, rejects), **others)

    return command
