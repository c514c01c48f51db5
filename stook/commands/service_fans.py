"""`stook service fans`."""

from contextlib import closing

import click

from stook.commands.broker_options import worker_options, worker_process


@click.command()
@worker_options
def command(metrics_port: int | None, debug: bool) -> None:
    """Update the pools of superfans as WARCs arrive in the collections that they draw on.

    \b
    Example:
      stook service fans
    """
    from stook_archive.store import open_store
    from stook_services.fans.live import fans_service

    with (
        worker_process("fans", metrics_port, debug) as process,
        closing(open_store(process.settings)) as store,
    ):
        process.run(fans_service(process.settings, store))
