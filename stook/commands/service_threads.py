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
    from stook_messages.harvest import WarcCreated, WarcGrew
    from stook_services.conversation_services import threads_service
    from stook_services.fans.relay import relay
    from stook_services.pipeline import ThreadBuilder

    with (
        worker_process("threads", metrics_port, debug) as process,
        ThreadBuilder(process.settings, process.publish) as builder,
    ):

        def build(message: WarcCreated | WarcGrew) -> None:
            builder.handle(message)
            relay(builder.store, process.publish, message)

        process.run(threads_service(process.settings, build))
