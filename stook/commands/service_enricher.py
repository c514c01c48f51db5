"""`stook service enricher`."""

from pathlib import Path

import click

from stook.commands.broker_options import worker_options, worker_process
from stook.commands.inputs import brand_info_option, enrichment_option
from stook.commands.old_flags import OldFlagsCommand


@click.command(cls=OldFlagsCommand)
@brand_info_option
@enrichment_option
@worker_options
def command(
    brand_info: Path | None, enrichments: tuple[str, ...], metrics_port: int | None, debug: bool
) -> None:
    """Enrich conversations as they change.

    \b
    Example:
      stook service enricher --brand_info brands.csv
    """
    from stook_analysis.brands import Brands
    from stook_analysis.plugins import load_enrichments
    from stook_services.conversation_services import enricher_service
    from stook_services.pipeline import Enricher

    brands = Brands.from_csv(brand_info) if brand_info else Brands()
    functions = load_enrichments(enrichments)
    with (
        worker_process("enricher", metrics_port, debug) as process,
        Enricher(
            process.settings,
            process.publish,
            brands,
            functions,
            publish_many=process.publisher.publish_many,
        ) as enricher,
    ):
        process.run(enricher_service(enricher.handle))
