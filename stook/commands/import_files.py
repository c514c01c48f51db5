"""`stook import`: files of posts become part of a collection."""

from pathlib import Path

import click

from stook.commands.inputs import accounting, brand_info_option, enrichment_option, rejects_option


@click.command()
@click.argument(
    "files",
    metavar="FILE...",
    nargs=-1,
    required=True,
    type=click.Path(allow_dash=True, path_type=Path, readable=False),
)
@click.option("--collection", "name", required=True, metavar="ID", help="Created if it is new.")
@brand_info_option
@enrichment_option
@rejects_option
def command(
    files: tuple[Path, ...],
    name: str,
    brand_info: Path | None,
    enrichments: tuple[str, ...],
    rejects: Path | None,
) -> None:
    """Copy posts into a collection's WARCs, then store, thread and enrich them.

    FILE is anything that `stook threads` reads: a file, a folder, an archive, a WARC, or - for
    standard input. Importing a file again adds nothing. A deposit is verified, and restored with
    its history.

    \b
    Example:
      stook import tweets.jsonl.gz old-warcs/ --collection owls --brand-info brands.csv
    """
    from stook_analysis.brands import read_brands
    from stook_analysis.plugins import load_enrichments
    from stook_archive.care.purging import purge_notes
    from stook_archive.collection import known_collections
    from stook_archive.settings import Settings
    from stook_services.replay import import_into

    if not (0 < len(name) <= 200 and name.isprintable()):
        raise click.UsageError("--collection takes an id of 1 to 200 printable characters")
    settings = Settings.load()
    brands = read_brands(brand_info) if brand_info else ()
    functions = load_enrichments(enrichments)
    with accounting(rejects) as tally:
        import_into(settings, name, files, tally, brands, functions)
    for note in purge_notes(known_collections(settings, name)) if tally.withheld else ():
        click.echo(f"note: {note}", err=True)
