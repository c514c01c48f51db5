"""What the `stook fans` commands share: which study is meant, and what is said of it."""

import functools
import gc
import hashlib
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import click
import msgspec

from stook.commands.numbers import Number
from stook_analysis.fans.shelf import Shelf, study_names
from stook_analysis.fans.study import DEFAULT_NAME, Study, checked_name, threshold_named
from stook_archive.settings import Settings
from stook_archive.store import Store, open_store
from stook_messages.errors import StookError

if TYPE_CHECKING:
    from stook_analysis.fans.pool import Pool
    from stook_harvesters.control import Control
    from stook_services.fans.harvests import Harvests
    from stook_services.fans.keeper import Keeper

CONFIG = Path("fans.yml")
FILE = click.Path(dir_okay=False, path_type=Path)

output_option = click.option("-o", "--output", type=FILE, help="Default: standard output.")
json_option = click.option("--json", "as_json", is_flag=True, help="One JSON object a line.")
budget_option = click.option(
    "--budget", type=Number(0), metavar="USD", help="On X, spend at most this."
)
yes_option = click.option("--yes", is_flag=True, help="On X, spend whatever it takes.")
threshold_option = click.option(
    "--threshold",
    metavar="SCORE|pNN",
    callback=lambda context, parameter, text: _checked(threshold_named, text),
    help="A superfan has more than this score, or percentile. It is remembered.",
)


class Opened(NamedTuple):
    settings: Settings
    store: Store
    study: Study

    def keeper(self) -> "Keeper":
        from stook_services.fans.keeper import Keeper

        return Keeper(self.settings, self.store, self.study.name)

    def harvests(self, control: "Control | None" = None) -> "Harvests":
        from stook.commands.harvesting import ProgressLines, control_by_signals
        from stook_messages.harvest import HarvestStatus
        from stook_services.fans.harvests import Harvests
        from stook_services.logs import configure_logging

        configure_logging(self.settings, style="text")
        lines = ProgressLines()

        def show(status: HarvestStatus) -> None:
            if status.type != "web":  # most sites that are asked about WordPress have none
                lines(status)

        return Harvests(self.settings, control or control_by_signals(is_stream=False), show)


class Choice(NamedTuple):
    config: Path | None
    name: str | None

    @contextmanager
    def open(self, *, needs_account: bool = False, **flags: Any) -> Iterator[Opened]:
        """The study as the config and these flags define it. A change is recorded."""
        settings = Settings.load()
        gc.set_threshold(100_000)  # a pool is many small objects, and no cycles
        with closing(open_store(settings)) as store:
            configured = self._configured(store)
            name = configured.name if configured else self.name or _only_study(store)
            opened, summary = Opened(settings, store, Study(name)), Shelf(store, name).summary
            known = summary.study if summary else opened.keeper().study()
            study = known or opened.study
            if configured and configured.config != study.config:
                same = (configured.platform, configured.account) == (study.platform, study.account)
                study = msgspec.structs.replace(configured, account_id=study.account_id * same)
            if configured:
                study = msgspec.structs.replace(study, config_file=configured.config_file)
            given = {flag: value for flag, value in flags.items() if value is not None}
            study = msgspec.structs.replace(study, **given)
            if needs_account and not study.account:
                raise StookError(
                    f"name the account in {CONFIG}, as `account: NAME`, or give -c FILE"
                )
            if study != (known or Study(name)):
                from stook_analysis.fans.notes import Note

                opened.keeper().note(Note(study=study))
            yield opened._replace(study=study)

    def _configured(self, store: Store) -> Study | None:
        if self.config and self.name:
            raise click.UsageError("give --config or --study, not both")
        if not (self.config or (CONFIG.exists() and not self.name)):
            return None
        path = self.config or CONFIG
        is_small = path.is_file() and path.stat().st_size < 2**20
        digest = hashlib.sha256(path.read_bytes()).hexdigest()[:16] if is_small else ""
        for name in study_names(store) if digest else ():
            if (summary := Shelf(store, name).summary) and summary.study.config_file == digest:
                return summary.study
        from stook_analysis.fans.config import read_config

        return msgspec.structs.replace(read_config(path), config_file=digest)


def study_options(function: Callable[..., Any]) -> Callable[..., Any]:
    """Add --config and --study. The command gets them as `choice`."""

    @click.option("-c", "--config", type=FILE, help=f"Default: {CONFIG}, if there is one.")
    @click.option(
        "--study",
        metavar="NAME",
        callback=lambda context, parameter, text: _checked(checked_name, text),
        help="A study in STOOK_HOME, in place of a config.",
    )
    @functools.wraps(function)
    def command(config: Path | None, study: str | None, **others: Any) -> Any:
        return function(choice=Choice(config, study), **others)

    return command


def check_output(output: Path | None, inputs: tuple[Path, ...]) -> None:
    if output and output.resolve() in [path.resolve() for path in inputs]:
        raise click.UsageError("-o would overwrite an input")


def write(output: Path | None, data: bytes) -> None:
    if output is None or output == Path("-"):
        sys.stdout.buffer.write(data)
    elif output.exists() and not output.is_file():
        output.write_bytes(data)
    else:
        from stook_archive.files import replacing

        with replacing(output) as file:
            file.write(data)


def write_json(values: list[Any]) -> None:
    write(None, msgspec.json.Encoder().encode_lines(values))


def report(keeper: "Keeper", pool: "Pool") -> None:
    from stook_archive.reading.tally import counted
    from stook_services.logs import printable

    if keeper.tally.problems:
        click.echo(printable(f"warning: {keeper.tally.summary()}."), err=True)
    if pool.awaiting:
        rows = counted(len(pool.awaiting), "row")
        advice = "give --scores to `stook fans pool`, or run `stook fans score`"
        click.echo(f"warning: {rows} with no score cannot be recommended; {advice}.", err=True)
    census = pool.census()
    people = ", ".join(f"{census[state]:,} {state}" for state in sorted(census)) or "none"
    posts, fans = counted(len(pool.stories), "post"), counted(len(pool.superfans), "superfan")
    click.echo(f"{posts}. Reposters: {people}. {fans} above {pool.bar:,}.", err=True)


def _only_study(store: Store) -> str:
    names = study_names(store)
    if len(names) > 1 and DEFAULT_NAME not in names:
        raise click.UsageError(f"give --config, or --study with one of {', '.join(names)}")
    return names[0] if len(names) == 1 else DEFAULT_NAME


def _checked(check: Callable[[str], str], text: str | None) -> str | None:
    try:
        return None if text is None else check(text)
    except StookError as error:
        raise click.BadParameter(str(error)) from None
