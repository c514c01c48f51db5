"""`stook fans posts`."""

from pathlib import Path

import click

from stook.commands.fans_study import Choice, output_option, study_options, write

_DEFAULT_RECENT = 200


@click.command()
@study_options
@click.option("--recent", type=click.IntRange(1), metavar="N", help="The N most recent posts.")
@click.option("--since", metavar="DATE", help="From this day or time, in UTC.")
@click.option("--until", metavar="DATE", help="To the end of this day or time.")
@click.option("--top", type=click.IntRange(1), metavar="N", help="The N most reposted of those.")
@click.option("--collection", metavar="ID", help="Take the posts from here, not from the platform.")
@output_option
def command(
    choice: Choice,
    recent: int | None,
    since: str | None,
    until: str | None,
    top: int | None,
    collection: str | None,
    output: Path | None,
) -> None:
    """Add a range of the account's posts to the study, and write them as CSV.

    With no range, it takes the latest 200, or all of a collection's. --top alone chooses among the
    latest 3,200. The articles that the posts link to are fetched for their sections and topics.

    \b
    Example:
      stook fans posts --since 2031-05-01 --until 2031-05-31 --top 20 -o top20.csv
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
        harvests = opened.harvests()
        pool, chosen = choose_posts(opened.keeper(), opened.study, harvests, wanted, collection)
    write(output, posts_csv(pool, chosen))
    described = sum(bool(pool.pages_of(story)) for story in chosen)
    cost = f", about ${harvests.cost_usd:.2f}" if harvests.cost_usd else ""
    click.echo(f"{counted(len(chosen), 'post')}, {described:,} with an article{cost}.", err=True)
