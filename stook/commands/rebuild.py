"""`stook rebuild`: the store, made again from a collection's WARCs and ledger."""

from pathlib import Path

import click

from stook.commands.inputs import accounting, brand_info_option, enrichment_option, rejects_option


@click.command()
@click.option("--collection", "name", required=True, metavar="ID", help="Its id, or its folder.")
@brand_info_option
@enrichment_option
@rejects_option
@click.option("--skip-missing", is_flag=True, help="Go on without WARCs that are gone.")
def command(
    name: str,
    brand_info: Path | None,
    enrichments: tuple[str, ...],
    rejects: Path | None,
    skip_missing: bool,
) -> None:
    """Empty a collection's part of the store, and fill it again from the WARCs.

    It needs no network. The brands of harvests and imports come from the ledger; give those of
    the enricher's own --brand-info, and your enrichments, again.

    \b
    Example:
      stook rebuild --collection owls
    """
    from stook_analysis.brands import Brands
    from stook_analysis.plugins import load_enrichments
    from stook_archive.settings import Settings
    from stook_services.replay import rebuild

    settings = Settings.load()
    brands = Brands.from_csv(brand_info) if brand_info else Brands()
    functions = load_enrichments(enrichments)
    with accounting(rejects) as tally:
        rebuild(settings, name, tally, brands, functions, skip_missing=skip_missing)
