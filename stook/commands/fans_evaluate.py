"""`stook fans evaluate`."""

import click

from stook.commands import fans_study as shared
from stook.commands.numbers import Number
from stook.commands.text_table import echo_table


@click.command()
@shared.study_options
@click.option(
    "--holdout",
    type=Number(0, 1, min_open=True, max_open=True),
    default=0.3,
    show_default=True,
    help="The share of posts, the latest, to test on.",
)
@click.option("-k", "--top", type=click.IntRange(1), default=20, help="The length of a list.")
@shared.json_option
def command(choice: shared.Choice, holdout: float, top: int, as_json: bool) -> None:
    """Rank people from the earlier posts, and see who reposts the later ones.

    `score` is the original ranking, and `most active` counts earlier reposts. An AUC of 0.5 is
    chance.

    \b
    Example:
      stook fans evaluate --holdout 0.5 --top 10
    """
    from stook_analysis.fans.evaluation import evaluate

    with choice.open() as opened:
        found = evaluate(opened.keeper().update(), holdout, top)
    if as_json:
        shared.write_json([found])
        return
    rows = [
        [
            one.ranking,
            f"{one.hits:.2f}",
            f"{one.precision:.3f}",
            f"{one.recall:.3f}",
            f"{one.auc:.3f}",
        ]
        for one in found.results
    ]
    echo_table([["RANKING", f"HITS@{found.k}", "PRECISION", "RECALL", "AUC"], *rows])
    click.echo(
        f"Split at {found.split}: {found.earlier_posts:,} earlier posts, {found.later_posts:,} "
        f"later, {found.tested_posts:,} tested. Of {found.later_reposts:,} later reposts, "
        f"{found.foreseeable:,} were of those, by one of {found.candidates:,} earlier reposters.",
        err=True,
    )
    if found.stated_scores:
        click.echo("Scores from a CSV file count the later reposts, which favours them.", err=True)
