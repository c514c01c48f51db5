"""`stook fans recommend`."""

from collections.abc import Sequence

import click

from stook.commands import fans_study as shared
from stook_analysis.fans.study import KINDS, RANKINGS, Fan, Feature, Match
from stook_messages.errors import StookError
from stook_services.fans import views

_POSTS_SHOWN = 3


@click.command()
@shared.study_options
@click.option("--section", "sections", multiple=True, metavar="NAME")
@click.option("--topic", "topics", multiple=True, metavar="NAME")
@click.option("--hashtag", "hashtags", multiple=True, metavar="NAME")
@click.option("--url", metavar="ARTICLE", help="Rank by likeness to this story.")
@click.option(
    "--by",
    type=click.Choice(list(RANKINGS)),
    help="Loyalty also lists regular reposters who are below the bar.  [default: score]",
)
@click.option("--limit", type=click.IntRange(1), metavar="N", help="Only the first N.")
@shared.json_option
def command(
    choice: shared.Choice,
    sections: tuple[str, ...],
    topics: tuple[str, ...],
    hashtags: tuple[str, ...],
    url: str | None,
    by: str | None,
    limit: int | None,
    as_json: bool,
) -> None:
    """List the fans of a section, topic or hashtag, with the posts that show why.

    Given several, it lists the fans of any. Given none, it lists the features.

    \b
    Examples:
      stook fans recommend --topic Birds --by loyalty
      stook fans recommend --url https://example.org/owls-return --limit 20 --json
    """
    named = zip(KINDS, (sections, topics, hashtags), strict=True)
    wanted = [Feature(kind, name) for kind, names in named for name in names]
    if url and wanted:
        raise click.UsageError("give --url or features, not both")
    fans: Sequence[Fan]
    with choice.open() as opened:
        if url:
            fans = _for_story(opened, url, by)[:limit]
        elif wanted:
            fans = views.fans_for(opened.settings, opened.study.name, wanted, by or "score", limit)
        else:
            return _list_features(opened, limit, as_json)
    if as_json:
        return shared.write_json(list(fans))
    return echo_fans(fans) if fans else click.echo("No fans yet.", err=True)


def _for_story(opened: shared.Opened, url: str, by: str | None) -> list[Match]:
    from stook_analysis.fans.similarity import known_page, matches, page_terms

    pool = opened.keeper().update()
    if not (page := known_page(pool, url)):
        from stook_services.fans.articles import describe

        if not (page := describe(pool.study, opened.harvests(), [url]).get(url)):
            raise StookError("there is no article at that URL")
    people = pool.regulars if by == "loyalty" else pool.superfans
    found = matches(pool, people, page_terms(pool, page))
    return sorted(found, key=RANKINGS["score"]) if by == "score" else found


def _list_features(opened: shared.Opened, limit: int | None, as_json: bool) -> None:
    features = views.features(opened.settings, opened.study.name)[:limit]
    if as_json:
        return shared.write_json(features)
    from stook.commands.text_table import echo_table

    rows = ([one.kind, one.name, f"{one.posts:,}", f"{one.fans:,}"] for one in features)
    return echo_table([["KIND", "NAME", "POSTS", "FANS"], *rows])


def echo_fans(fans: Sequence[Fan]) -> None:
    from stook.commands.text_table import echo_table

    fit = ["FIT"] if isinstance(fans[0], Match) else []
    header = ["NAME", *fit, "SCORE", "FOLLOWERS", "MENTIONS", "LOYALTY", "STORIES", "WEEKS", "LAST"]
    echo_table([[*header, "WHY"], *map(_row, fans)])


def _row(fan: Fan) -> list[str]:
    why = " ".join([post.url or post.id for post in fan.posts[:_POSTS_SHOWN]])
    more = len(fan.posts) - _POSTS_SHOWN
    return [
        fan.screen_name,
        *([f"{fan.similarity:.2f}"] if isinstance(fan, Match) else []),
        f"{fan.score:,}",
        f"{fan.followers:,}",
        str(fan.mentions),
        f"{fan.loyalty:.2f}",
        str(fan.stories),
        str(fan.weeks),
        fan.last_repost,
        f"{why} and {more} more" if more > 0 else why,
    ]
