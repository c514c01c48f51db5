"""`stook enrich`: conversations in, enriched conversations out."""

import sys
from pathlib import Path

import click

from stook.commands.inputs import (
    InputChoice,
    brand_info_option,
    enrichment_option,
    input_options,
    log_option,
)
from stook.commands.threads import enriching, format_option


@click.command()
@input_options
@brand_info_option
@enrichment_option
@format_option
@log_option
def command(
    given: InputChoice, brand_info: Path | None, enrichments: tuple[str, ...], form: str
) -> None:
    """Add enrichments to conversations, or bring them up to date. Other fields are kept.

    INPUT is what `stook threads` wrote. A collection is threaded first.

    \b
    Example:
      stook threads tweets.jsonl | stook enrich --brand_info brands.csv
    """
    from stook_analysis.batch import write_threads
    from stook_analysis.rereading import rewrite_conversations

    write = write_threads if given.collection else rewrite_conversations
    with given.open("post" if given.collection else "conversation") as inputs:
        rendering = enriching(inputs, brand_info, enrichments, form)
        write(inputs.paths, inputs.tally, sys.stdout.buffer, rendering)
