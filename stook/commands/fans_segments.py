"""`stook fans segments`."""

import click

from stook.commands import fans_study as shared
from stook.commands.fans_recommend import echo_fans
from stook_services.logs import printable


@click.command()
@shared.study_options
@click.option("--count", type=click.IntRange(2, 50), help="Default: the best fit of 2 to 8.")
@click.option(
    "--limit",
    type=click.IntRange(1),
    default=10,
    show_default=True,
    help="Suggestions for each segment, and fans shown in a table.",
)
@shared.json_option
def command(choice: shared.Choice, count: int | None, limit: int, as_json: bool) -> None:
    """Cluster the superfans by what they repost, and suggest people below the bar like each.

    It needs the `fans` extra: pip install scikit-learn.

    \b
    Example:
      stook fans segments --count 4
    """
    from stook_analysis.fans.segments import find_segments

    with choice.open() as opened:
        segments = find_segments(opened.keeper().update(), count, limit)
    if as_json:
        shared.write_json(segments)
        return
    for segment in segments:
        click.echo(printable(f"{segment.name}: {len(segment.fans):,} of the superfans"))
        echo_fans(segment.fans[:limit])
        if segment.suggested:
            click.echo("Like them, below the bar:")
            echo_fans(segment.suggested)
        click.echo()
