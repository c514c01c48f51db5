"""`stook fans follow`."""

import math

import click

from stook.commands import fans_study as shared
from stook.commands.numbers import Number
from stook_messages.errors import StookError

_POLLED_POSTS = 20


@click.command()
@shared.study_options
@shared.budget_option
@shared.yes_option
@click.option("--print", "prints", is_flag=True, help="Print the start message, for the workers.")
@click.option(
    "--every",
    type=Number(0, 10_000, min_open=True),
    default=15,
    metavar="MINUTES",
    help="Between two looks at Bluesky or Mastodon.  [default: 15]",
)
def command(
    choice: shared.Choice, budget: float | None, yes: bool, prints: bool, every: float
) -> None:
    """Keep the pool up to date as reposts happen, until Ctrl-C.

    On X this is a stream of the account's reposts. Publish it instead, and `stook service fans`
    updates the pool. Elsewhere the latest 20 posts and their new reposters are fetched repeatedly.

    \b
    Examples, for an account on X:
      stook fans follow --budget 20
      stook fans follow --budget 20 --print > live.json && stook publish live.json
    """
    with choice.open(needs_account=True) as opened:
        if opened.study.platform == "twitter":
            _stream(opened, budget, yes, prints)
        elif prints:
            raise click.UsageError("--print is for X; elsewhere `follow` polls, and runs only here")
        else:
            _poll(opened, every * 60)


def _stream(opened: shared.Opened, budget: float | None, yes: bool, prints: bool) -> None:
    from stook.commands.harvesting import control_by_signals
    from stook_harvesters.sources.x.client import POST_PRICE_USD
    from stook_messages.wire import encode
    from stook_services.fans.live import run_stream, stream_start

    is_capped = budget is not None and math.isfinite(budget)
    most = int(budget / POST_PRICE_USD + 1e-9) if is_capped and budget is not None else None
    if most == 0 or (budget is None and not yes):
        raise StookError(f"X charges ${POST_PRICE_USD} a repost: give --budget USD, or --yes")
    keeper = opened.keeper()
    start = stream_start(keeper, opened.study, most)
    if prints:
        click.echo(encode(start))
    else:
        run_stream(opened.harvests(control_by_signals(is_stream=True)), start)
        shared.report(keeper, keeper.update())


def _poll(opened: shared.Opened, seconds: float) -> None:
    from stook_services.fans.posts import Range, choose_posts
    from stook_services.fans.scoring import Scoring

    keeper, harvests, study = opened.keeper(), opened.harvests(), opened.study
    has_worked = False
    while not harvests.control.interrupted:
        try:
            study = choose_posts(keeper, study, harvests, Range(recent=_POLLED_POSTS)).pool.study
            (scoring := Scoring(keeper)).run(harvests)
            shared.report(keeper, scoring.pool)
            has_worked = True
        except StookError as error:
            if not (has_worked or harvests.control.interrupted):
                raise
            click.echo(f"warning: {error}", err=True)
        harvests.control.sleep(seconds)
