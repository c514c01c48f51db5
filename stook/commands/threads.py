"""`stook threads`: posts in, conversations out."""

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from stook.commands.inputs import (
    InputChoice,
    brand_info_option,
    enrichment_option,
    input_options,
    log_option,
)

if TYPE_CHECKING:
    from stook_analysis.inputs import Inputs
    from stook_analysis.rendering import Rendering

format_option = click.option(
    "--format",
    "form",
    type=click.Choice(["json", "tree"]),
    default="json",
    help="JSON Lines (the default), or indented text for people.",
)


@click.command()
@input_options
@click.option("--add-enrichments", is_flag=True, help="Add sizes, response times and brands.")
@brand_info_option
@enrichment_option
@click.option("--fill-holes", is_flag=True, help="Take absent parents from embedded posts.")
@click.option("--join", is_flag=True, help="Join split threads by their conversation id.")
@format_option
@click.option("--stored", is_flag=True, help="Print what the store holds of the collection.")
@log_option
@click.option("--max-in-memory-value", hidden=True, expose_value=False)  # no longer needed
def command(
    given: InputChoice,
    add_enrichments: bool,
    brand_info: Path | None,
    enrichments: tuple[str, ...],
    fill_holes: bool,
    join: bool,
    form: str,
    stored: bool,
) -> None:
    """Group posts into conversations, one on each line, oldest first.

    INPUT is files or folders in any format that Stook reads, or standard input.

    \b
    Examples:
      stook threads tweets.jsonl.gz --format tree
      stook threads --collection default --add_enrichments --brand_info brands.csv
    """
    if stored:
        if not given.collection or given.files:
            raise click.UsageError("--stored needs --collection, and no files")
        if brand_info or enrichments or fill_holes or join:
            raise click.UsageError("--stored takes only --add-enrichments and --format")
        _print_stored(given.collection, add_enrichments, form == "tree")
        return

    from stook_analysis.batch import write_threads
    from stook_analysis.rendering import Rendering
    from stook_archive.reading.tally import counted

    enriched = add_enrichments or bool(enrichments)
    if brand_info and not enriched:
        click.echo("warning: --brand-info has no effect without --add-enrichments", err=True)
    with given.open() as inputs:
        rendering = Rendering(tree=form == "tree")
        if enriched:
            rendering = enriching(inputs, brand_info, enrichments, form)
        count = write_threads(
            inputs.paths, inputs.tally, sys.stdout.buffer, rendering, fill=fill_holes, join=join
        )
        click.echo(f"{counted(count, 'conversation')}; ", nl=False, err=True)


def enriching(
    inputs: "Inputs", brand_info: Path | None, enrichments: Iterable[str], form: str = "json"
) -> "Rendering":
    """The rendering that the enrichment options ask for."""
    from stook_analysis.plugins import load_enrichments
    from stook_analysis.rendering import Rendering

    return Rendering(True, inputs.brands(brand_info), load_enrichments(enrichments), form == "tree")


def _print_stored(name: str, enriched: bool, tree: bool) -> None:
    from stook_analysis.lines import read_line
    from stook_analysis.rendering import Rendering
    from stook_analysis.stored import stored_conversations
    from stook_archive.collection import find_collection
    from stook_archive.reading import parse_post
    from stook_archive.reading.tally import counted
    from stook_archive.settings import Settings

    settings = Settings.load()
    ids = [collection.id for collection in find_collection(settings, name)]
    collection_id = ids[0] if ids[0] and Path(name).is_dir() and name not in ids else name
    count = 0
    for line in stored_conversations(settings, collection_id, enriched):
        count += 1
        if tree:
            conversation, fields = read_line(line, parse_post)
            sys.stdout.buffer.writelines(Rendering(tree=True).parts(conversation, kept=fields))
        else:
            sys.stdout.buffer.write(line)
    sys.stdout.flush()
    click.echo(f"{counted(count, 'conversation')} in the store.", err=True)
