"""`stook service scheduler`."""

import threading

import click

from stook.commands.broker_options import on_first_signal, worker_options, worker_process
from stook.commands.old_flags import OldFlagsCommand
from stook_services.scheduler_service import BrokerScheduler
from stook_services.ticking import repeat


@click.command(cls=OldFlagsCommand)
@worker_options
def command(metrics_port: int | None, debug: bool) -> None:
    """Publish the harvests of `stook schedule` when they are due.

    It must share STOOK_HOME with the harvesters, whose statuses tell it when a run has ended.

    \b
    Example:
      stook service scheduler
    """
    stopping = threading.Event()
    with worker_process("scheduler", metrics_port, debug) as process:
        scheduler = BrokerScheduler(process.settings, process.publisher)
        process.metrics.is_connected = lambda: scheduler.is_connected
        on_first_signal(stopping.set)
        repeat(scheduler.tick, stopping.is_set)
