"""`stook fans posts`."""

import math
import sys
from pathlib import Path

import click

from stook.commands import fans_study as shared

_DEFAULT_RECENT = 200


@click.command()
@shared.study_options
@click.option("--recent", type=click.IntRange(1), metavar="N", help="The N most recent posts.")
@click.option("--since", metavar="DATE", help="From this day or time, in UTC.")
@click.option("--until", metavar="DATE", help="To the end of this day or time.")
@click.option("--top", type=click.IntRange(1), metavar="N", help="The N most reposted of those.")
@click.option("--collection", metavar="ID", help="Take the posts from here, not from the platform.")
@shared.budget_option
@shared.yes_option
@shared.output_option
def command(
    choice: shared.Choice,
    recent: int | None,
    since: str | None,
    until: str | None,
    top: int | None,
    collection: str | None,
    budget: float | None,
    yes: bool,
    output: Path | None,
) -> None:
    """Add a range of the account's posts to the study, and write them as CSV.

    With no range, it takes the latest 200, or all of a collection's. --top alone chooses among the
    latest 3,200. The articles that the posts link to are fetched for their sections and topics.

    On X this can cost $16. At a terminal it asks first, unless it has --budget or --yes.

    \b
    Example:
      stook fans posts --since 2025-05-01 --until 2025-05-31 --top 20 -o top20.csv
    """
    from stook_analysis.export.choices import BadChoice
    from stook_analysis.export.selection import Period
    from stook_analysis.fans.tables import posts_csv
    from stook_archive.reading.tally import counted
    from stook_services.fans.posts import Range, choose_posts

    if not (recent or since or until or top or collection):
        recent = _DEFAULT_RECENT
    try:
        wanted = Range(Period.between(since, until), recent, top)
    except BadChoice as error:
        raise click.UsageError(str(error)) from None
    with choice.open(needs_account=True) as opened:
        if opened.study.platform == "twitter" and not collection:
            _show_cost(recent, asks=budget is None and not yes)
        keeper, harvests = opened.keeper(), opened.harvests()
        most = math.inf if budget is None else budget
        pool, chosen, is_cut = choose_posts(
            keeper, opened.study, harvests, wanted, collection, most
        )
    shared.write(output, posts_csv(pool, chosen))
    if is_cut:
        click.echo("warning: the budget ran out, so older posts were left out.", err=True)
    described = sum(bool(pool.pages_of(story)) for story in chosen)
    cost = f", about ${harvests.cost_usd:.2f}" if harvests.cost_usd else ""
    click.echo(f"{counted(len(chosen), 'post')}, {described:,} with an article{cost}.", err=True)


def _show_cost(recent: int | None, *, asks: bool) -> None:
    from stook_services.fans.posts import TIMELINE_USD, TOP_AMONG

    estimate = f"up to about ${TIMELINE_USD:.2f}, for the latest {TOP_AMONG:,} posts"
    if recent and recent < TOP_AMONG:
        least = TIMELINE_USD * recent / TOP_AMONG
        estimate = f"${least:.2f}, and up to about ${TIMELINE_USD:.2f} if the account reposts much"
    click.echo(f"Estimated cost on X: {estimate}.", err=True)
    # A program could not answer, and one that hides standard error could not show the question.
    if asks and all(stream and stream.isatty() for stream in (sys.stdin, sys.stderr)):
        click.confirm("Spend up to that?", abort=True, err=True)
