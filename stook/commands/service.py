"""`stook service`: the workers, each a process of its own."""

import click

from stook.cli import LazyGroup

SERVICES = {
    "harvester": ("service_harvester", "Run searches, timelines and web captures."),
    "streams": ("service_streams", "Run each stream under supervisord."),
    "threads": ("service_threads", "Update conversations as WARCs arrive."),
    "enricher": ("service_enricher", "Enrich conversations as they change."),
    "exporter": ("service_exporter", "Answer export.start messages."),
    "scheduler": ("service_scheduler", "Repeat harvests on a schedule."),
    "fans": ("service_fans", "Update pools of superfans as WARCs arrive."),
    "web": ("service_web", "Serve the console and its JSON API."),
}


@click.group(cls=LazyGroup, table=SERVICES)
def command() -> None:
    """Run one worker against the broker in STOOK_AMQP_URL.

    \b
    Example:
      stook service harvester
    """
