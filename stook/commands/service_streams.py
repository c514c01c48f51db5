"""`stook service streams`."""

from typing import NoReturn

import click

from stook.commands.broker_options import worker_options, worker_process
from stook.commands.old_flags import OldFlagsCommand
from stook.commands.old_login import restart_without_login
from stook_services import topology

PROGRAM = "stook.commands.supervised"
_OLD_ARGUMENTS = "HOST USER PASSWORD QUEUE KEY,KEY SCRIPT [WORKDIR]"


@click.command(cls=OldFlagsCommand)
@click.argument("old_arguments", nargs=-1, metavar=f"[{_OLD_ARGUMENTS}]")
@click.option(
    "--tries", type=click.IntRange(1), default=3, show_default=True, help="Tries for each request."
)
@worker_options
@click.option("--queue", default=topology.STREAMS.name, hidden=True)
@click.option("--keys", default="", hidden=True)
@click.option("--debug-warcprox", is_flag=True, hidden=True, expose_value=False)
def command(
    old_arguments: tuple[str, ...],
    tries: int,
    metrics_port: int | None,
    debug: bool,
    queue: str,
    keys: str,
) -> None:
    """Run each stream as a program of supervisord.

    SIGTERM or Ctrl-C pauses the streams. They go on under any worker that shares STOOK_HOME.

    The arguments are those of Social Feed Manager's stream_consumer.py. SCRIPT is ignored.

    \b
    Example:
      STOOK_AMQP_URL=amqp://stook:PASSWORD@localhost stook service streams
    """
    if old_arguments:
        _restart_without_login(old_arguments, tries, metrics_port, debug)

    from stook_services.supervision.keeper import HARVEST, Keeper
    from stook_services.supervision.service import streams_service
    from stook_services.supervision.supervisord import Supervisord
    from stook_services.supervision.tether import tethered
    from stook_services.ticking import in_background

    program = tethered(PROGRAM, f"--tries={tries}", *["--debug"] * debug)
    own_queue = topology.Queue(queue, tuple(filter(None, map(str.strip, keys.split(",")))))
    with (
        worker_process("streams", metrics_port, debug) as process,
        Supervisord({HARVEST: program}, process.settings) as supervisord,
    ):
        keeper = Keeper(process.settings, supervisord, process.publish)
        with in_background(keeper.tick):
            process.run(streams_service(process.settings, process.publish, keeper, own_queue))


def _restart_without_login(
    old_arguments: tuple[str, ...], tries: int, metrics_port: int | None, debug: bool
) -> NoReturn:
    if len(old_arguments) not in (6, 7):
        raise click.UsageError(f"give {_OLD_ARGUMENTS}, or set STOOK_AMQP_URL")
    host, user, password, queue, keys, _script, *workdir = old_arguments
    options = [f"--queue={queue}", f"--keys={keys}", f"--tries={tries}", f"--debug={debug}"]
    if metrics_port:
        options.append(f"--metrics-port={metrics_port}")
    arguments = ["service", "streams", *options]
    restart_without_login(arguments, host, user, password, workdir[0] if workdir else None)
