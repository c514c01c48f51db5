"""`stook fans score`."""

import math
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from stook.commands import fans_study as shared
from stook.commands.numbers import Number
from stook_analysis.fans.study import MAX_WINDOW
from stook_messages.errors import StookError

if TYPE_CHECKING:
    from stook_analysis.fans.pool import Pool
    from stook_services.fans.keeper import Keeper
    from stook_services.fans.scoring import Work


@click.command()
@shared.study_options
@click.option("--collection", metavar="ID", help="Score from this archive, and fetch nothing.")
@click.option("--posts", multiple=True, type=shared.FILE, help="Add the posts of this CSV first.")
@click.option(
    "--window", type=click.IntRange(1, MAX_WINDOW), help="Posts a person.  [default: 400]"
)
@shared.threshold_option
@click.option("--refresh", type=Number(0), metavar="DAYS", help="Refetch what is older.")
@shared.budget_option
@shared.yes_option
@shared.output_option
def command(
    choice: shared.Choice,
    collection: str | None,
    posts: tuple[Path, ...],
    window: int | None,
    threshold: str | None,
    refresh: float | None,
    budget: float | None,
    yes: bool,
    output: Path | None,
) -> None:
    """Score each reposter: followers x mentions of the account in their latest posts.

    Each person is fetched once. After an interruption, run it again to go on. On X it shows the
    cost first, and needs --budget or a confirmation. The scores are written as CSV.

    \b
    Examples:
      stook fans score --budget 50 -o scores.csv
      stook fans score --collection owls -o scores.csv
    """
    from stook_analysis.fans.tables import read_files, scores_csv

    shared.check_output(output, posts)
    given = read_files(posts, ()) if posts else None
    with choice.open(needs_account=True, window=window, threshold=threshold) as opened:
        keeper = opened.keeper()
        if given:
            keeper.note(given)
        if collection:
            keeper.note(keeper.drawing_on(collection, all_posts=True))
            pool = keeper.update()
        else:
            pool = _fetch(opened, keeper, refresh, budget, yes)
    shared.write(output, scores_csv(pool))
    shared.report(keeper, pool)


def _fetch(
    opened: shared.Opened, keeper: "Keeper", refresh: float | None, budget: float | None, yes: bool
) -> "Pool":
    from stook_services.fans.scoring import Scoring

    scoring = Scoring(keeper, refresh)
    if not (scoring.pool.stories or scoring.pool.reposters):
        raise StookError("the study has no posts yet; run `stook fans posts`, or give --collection")
    if (work := scoring.work()).cost_usd:
        click.echo(f"Estimated cost on X: {_priced(work)}.", err=True)
        if budget is None and not yes:
            if not sys.stdin.isatty():
                raise StookError("nothing was fetched: give --budget USD, or --yes to spend that")
            click.confirm("Spend up to that?", abort=True, err=True)
            budget = work.cost_usd
    harvests = opened.harvests()
    left = scoring.run(harvests, math.inf if budget is None else budget)
    if harvests.cost_usd:
        click.echo(f"Spent about ${harvests.cost_usd:,.2f}.", err=True)
    if left.cost_usd:
        click.echo(f"The budget left out {_priced(left)}. Run it again to go on.", err=True)
    return scoring.pool


def _priced(work: "Work") -> str:
    from stook_archive.reading.tally import counted

    people = len(work.people) + sum(story.reposts for story in work.posts)
    lists = f" and {counted(len(work.posts), 'list')} of reposters" if work.posts else ""
    return f"up to ${work.cost_usd:,.2f}, for {counted(people, 'timeline')}{lists}"
