"""`stook service harvester`."""

from functools import partial
from typing import NoReturn

import click

from stook.commands.broker_options import worker_options, worker_process
from stook.commands.numbers import Number
from stook.commands.old_flags import OldFlagsCommand
from stook.commands.old_login import restart_without_login


@click.command(cls=OldFlagsCommand)
@click.argument("login", nargs=-1, metavar="[HOST USER PASSWORD [WORKDIR]]")
@click.option("--priority-queues", is_flag=True, help="Serve only the priority queue.")
@click.option(
    "--tries", type=click.IntRange(1), default=3, show_default=True, help="Tries for each request."
)
@click.option(
    "--slice-seconds",
    type=Number(0),
    default=60,
    show_default=True,
    help="Work on a harvest this long before others get a turn.",
)
@click.option(
    "--patience-seconds",
    type=Number(0),
    default=10,
    show_default=True,
    help="A harvest that must wait longer than this waits on the broker.",
)
@worker_options
# Social Feed Manager's. The broker does the resuming, and the libraries' logs hold secrets.
@click.option(
    "--skip-resume",
    "--debug-http",
    "--debug-warcprox",
    is_flag=True,
    hidden=True,
    expose_value=False,
)
def command(
    login: tuple[str, ...],
    priority_queues: bool,
    tries: int,
    slice_seconds: float,
    patience_seconds: float,
    metrics_port: int | None,
    debug: bool,
) -> None:
    """Run searches, timelines and web captures from the broker.

    HOST, USER and PASSWORD stand in for STOOK_AMQP_URL, and WORKDIR for STOOK_HOME.

    \b
    Example:
      STOOK_AMQP_URL=amqp://stook:PASSWORD@localhost stook service harvester
    """
    if login:
        _restart_without(login)

    from stook_harvesters.control import Control
    from stook_harvesters.harvester import Harvester
    from stook_services.harvest_service import harvest_service

    new_control = partial(Control, slice_seconds, patience_seconds)
    with (
        worker_process("harvester", metrics_port, debug) as process,
        Harvester(process.settings, process.publish, tries) as harvester,
    ):
        process.run(
            harvest_service(
                process.settings,
                process.publish,
                harvester.run,
                new_control,
                priority_only=priority_queues,
            )
        )


def _restart_without(login: tuple[str, ...]) -> NoReturn:
    """Become the same command with the password in the environment, out of the process list."""
    if len(login) not in (3, 4):
        raise click.UsageError("give HOST USER PASSWORD [WORKDIR], or set STOOK_AMQP_URL")
    host, user, password, *workdir = login
    options = [
        f"--{name}={value}"
        for name, value in click.get_current_context().params.items()
        if name != "login" and value is not None
    ]
    arguments = ["service", "harvester", *options]
    restart_without_login(arguments, host, user, password, workdir[0] if workdir else None)
