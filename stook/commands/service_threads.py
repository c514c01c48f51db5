"""`stook service threads`."""

import click

from stook.commands.broker_options import worker_options, worker_process
from stook.commands.old_flags import OldFlagsCommand


@click.command(cls=OldFlagsCommand)
@worker_options
def command(metrics_port: int | None, debug: bool) -> None:
    """Update conversations as WARCs arrive.

    \b
    Example:
      stook service threads --metrics-port 9101
    """
    from stook_services.conversation_services import threads_service
    from stook_services.pipeline import ThreadBuilder

    with (
        worker_process("threads", metrics_port, debug) as process,
        ThreadBuilder(process.settings, process.publish) as builder,
    ):
        process.run(threads_service(process.settings, builder.handle))
