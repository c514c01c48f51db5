"""`stook recover`: conversations in, conversations with their missing posts out."""

import sys
from collections.abc import Iterable
from pathlib import Path

import click

from stook.commands.inputs import (
    InputChoice,
    brand_info_option,
    enrichment_option,
    input_options,
    log_option,
    summarize,
)
from stook.commands.looking_up import api_option, cost, credentials_option, lookups
from stook.commands.threads import enriching, format_option


@click.command()
@input_options
@click.option("--add-enrichments", is_flag=True, help="Add sizes, response times and brands.")
@brand_info_option
@enrichment_option
@click.option(
    "--levels", type=click.IntRange(1), metavar="N", help="Climb no further.  [default: to the top]"
)
@format_option
@credentials_option
@api_option
@log_option
def command(
    given: InputChoice,
    add_enrichments: bool,
    brand_info: Path | None,
    enrichments: tuple[str, ...],
    levels: int | None,
    form: str,
    credentials: Path | None,
    api: str,
) -> None:
    """Fetch the missing parents of conversations, then theirs, and merge threads that meet.

    INPUT is what `stook threads` wrote. With --collection, the posts are added to it. X bills
    each post.

    \b
    Example:
      stook threads tweets.jsonl | stook recover --add_enrichments > conversations.jsonl
    """
    from stook_analysis.batch import thread_files
    from stook_analysis.recovery import Line, RecoveryCounts, recover
    from stook_analysis.rendering import Rendering
    from stook_analysis.rereading import read_conversations

    counts = RecoveryCounts()
    with (
        given.open("post" if given.collection else "conversation") as inputs,
        lookups(given.collection, credentials, api) as opened,
    ):
        rendering = Rendering(tree=form == "tree")
        if add_enrichments or enrichments:
            rendering = enriching(inputs, brand_info, enrichments, form)
        lines: Iterable[Line]
        if given.collection:
            lines = ((found, {}) for found in thread_files(inputs.paths, inputs.tally))
        else:
            lines = read_conversations(inputs.paths, inputs.tally)
        for conversation, fields in recover(lines, opened.fetch, counts, levels, opened.withheld):
            sys.stdout.buffer.writelines(rendering.parts(conversation, kept=fields))
        sys.stdout.flush()
    further = f", {counts.not_asked:,} beyond --levels" if counts.not_asked else ""
    further += f", {counts.withheld:,} withheld" if counts.withheld else ""
    summarize(
        f"Missing posts: {counts.recovered:,} recovered, {counts.unrecoverable:,} unrecoverable"
        f"{further}{cost(opened)}"
    )
    if counts.lost_brand_fields and not rendering.brands:
        click.echo(
            f"warning: the brand fields of {counts.lost_brand_fields:,} conversations were out of "
            "date and are left out; --add-enrichments --brand-info CSV works them out again",
            err=True,
        )
