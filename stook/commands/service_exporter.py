"""`stook service exporter`."""

import sys
import time
from typing import BinaryIO, NoReturn

import click

from stook.commands.broker_options import worker_options, worker_process
from stook.commands.numbers import Number
from stook.commands.old_flags import OldFlagsCommand
from stook.commands.old_login import restart_without_login
from stook_archive.settings import Settings
from stook_messages.errors import StookError
from stook_messages.wire import MAX_MESSAGE_BYTES, Wire, encode


@click.command(cls=OldFlagsCommand)
@click.argument("login", nargs=-1, metavar="[HOST USER PASSWORD API [WORKDIR]]")
@click.option(
    "--sfm-api",
    metavar="URL",
    help="Also read the WARCs that this Social Feed Manager lists.  [default: STOOK_SFM_API]",
)
@click.option(
    "--file",
    type=click.File("rb"),
    metavar="MESSAGE",
    help="Run this one message with no broker, and print its final status.",
)
@click.option(
    "--slice-seconds",
    type=Number(0),
    default=60,
    show_default=True,
    help="Renew a long export's message this often.",
)
@worker_options
# Social Feed Manager's. The broker does the resuming, and one exporter serves both versions.
@click.option("--skip-resume", is_flag=True, hidden=True, expose_value=False)
@click.option("--twitter-version", hidden=True, expose_value=False)
def command(
    login: tuple[str, ...],
    sfm_api: str | None,
    file: BinaryIO | None,
    slice_seconds: float,
    metrics_port: int | None,
    debug: bool,
) -> None:
    """Answer export.start messages with files and an export.status.

    HOST, USER and PASSWORD stand in for STOOK_AMQP_URL, API for --sfm-api, and WORKDIR for
    STOOK_HOME.

    \b
    Example:
      STOOK_DATA_ROOTS=/data stook service exporter
    """
    if login:
        _restart_without(login)
    settings = Settings.load()
    sfm_api = sfm_api or settings.variables.get("STOOK_SFM_API", "").strip()
    if sfm_api and not sfm_api.startswith(("http://", "https://")):
        raise click.UsageError("Social Feed Manager's API must begin with http:// or https://")
    if file:
        _run_one(settings, file, sfm_api)

    from stook_services.export_service import Exporter

    with (
        worker_process("exporter", metrics_port, debug) as process,
        Exporter(settings, process.publish, sfm_api, slice_seconds) as exporter,
    ):
        process.run(exporter.service())


def _run_one(settings: Settings, file: BinaryIO, sfm_api: str) -> NoReturn:
    from stook_messages.export import ExportStatus
    from stook_services.export_service import Exporter
    from stook_services.logs import redact
    from stook_services.worker import Job

    statuses: list[Wire] = []
    job = Job("", file.read(MAX_MESSAGE_BYTES + 4))
    with Exporter(settings, lambda key, status: statuses.append(status), sfm_api) as exporter:
        try:
            while (seconds := exporter.handle(job)) is not None:
                time.sleep(seconds)
        except (StookError, OSError) as error:
            reason = redact(str(error), settings)
            exporter.give_up(job, error, reason)
            if not statuses:
                raise StookError(f"{file.name}: {reason}") from None
    final = statuses[-1]
    click.echo(encode(final))
    sys.exit(0 if isinstance(final, ExportStatus) and not final.errors else 1)


def _restart_without(login: tuple[str, ...]) -> NoReturn:
    """Become the same command with the password in the environment, out of the process list."""
    given = click.get_current_context().params
    if len(login) not in (4, 5) or given["file"]:
        raise click.UsageError("give HOST USER PASSWORD API [WORKDIR], or set STOOK_AMQP_URL")
    host, user, password, api, *workdir = login
    kept = given | {"login": None, "sfm_api": api}
    options = [f"--{name}={value}" for name, value in kept.items() if value is not None]
    arguments = ["service", "exporter", *options]
    restart_without_login(arguments, host, user, password, workdir[0] if workdir else None)
