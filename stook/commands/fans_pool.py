"""`stook fans pool`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from stook.commands import fans_study as shared
from stook_messages.errors import StookError

if TYPE_CHECKING:
    from stook_analysis.fans.notes import Note


@click.command()
@shared.study_options
@click.option("--posts", multiple=True, type=shared.FILE, help="Add a CSV file of posts.")
@click.option("--scores", multiple=True, type=shared.FILE, help="Add a CSV file of scores.")
@click.option("--mapping", multiple=True, type=shared.FILE, help="Add a CSV file of the matrix.")
@shared.threshold_option
@click.option("--rebuild", is_flag=True, help="Make the pool again from the WARCs.")
@shared.output_option
def command(
    choice: shared.Choice,
    posts: tuple[Path, ...],
    scores: tuple[Path, ...],
    mapping: tuple[Path, ...],
    threshold: str | None,
    rebuild: bool,
    output: Path | None,
) -> None:
    """Write the pool as CSV: a row for each superfan, and a column for each feature.

    The pool is kept in the store, and grows with each range and file. It needs no network, and
    with CSV files no config either.

    \b
    Example:
      stook fans pool --posts top100.csv --scores influencers.csv -o mapping.csv
    """
    from stook_analysis.fans.tables import matrix_csv, read_files

    shared.check_output(output, posts + scores + mapping)
    given = read_files(posts, scores, mapping) if posts or scores or mapping else None
    with choice.open(threshold=threshold) as opened:
        keeper = opened.keeper()
        if given:
            _check_posts(given, set(keeper.update().facts.stories) if keeper.study() else set())
            keeper.note(given)
        pool = keeper.update(rebuild=rebuild)
    shared.write(output, matrix_csv(pool))
    shared.report(keeper, pool)


def _check_posts(given: "Note", known: set[str]) -> None:
    known |= {story.id for story in given.stories}
    if strays := [row.post_id for row in given.scores if row.post_id not in known]:
        text = f"scores of posts that no --posts file has: {len(strays):,} (first: {strays[0]})"
        if len(strays) == len(given.scores) and not given.matrix:
            raise StookError(text)
        click.echo(f"warning: {text}. They count once their posts are added.", err=True)
