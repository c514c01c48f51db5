"""What commands that harvest in the foreground share: signals and progress."""

import signal

import click

from stook_harvesters.control import Control
from stook_messages.harvest import HarvestStatus
from stook_messages.routing import LINK_TYPES, WEB
from stook_messages.wire import Notice
from stook_services.logs import printable
from stook_services.status_board import posts_in

_NOTICES_SHOWN = 20


def control_by_signals(is_stream: bool) -> Control:
    """SIGTERM or Ctrl-C completes a stream and pauses anything else; SIGUSR1 pauses a stream."""
    control = Control()

    def end(*_: object) -> None:
        if is_stream and not control.paused:
            control.stop()
        else:
            control.pause()
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # a second Ctrl-C does not wait

    signal.signal(signal.SIGTERM, end)
    signal.signal(signal.SIGINT, end)
    signal.signal(signal.SIGUSR1, lambda *_: control.pause())
    return control


class ProgressLines:
    """Writes what is new in each status to standard error."""

    def __init__(self) -> None:
        self._shown: set[tuple[str, Notice]] = set()
        self._last = ""

    def __call__(self, status: HarvestStatus) -> None:
        kinds = {"": status.infos, "warning: ": status.warnings, "error: ": status.errors}
        for label, notices in kinds.items():
            news = [notice for notice in notices if (status.id, notice) not in self._shown]
            self._shown.update((status.id, notice) for notice in news)
            for notice in news[:_NOTICES_SHOWN]:
                named = not notice.seed_id or notice.seed_id in notice.message
                seed = "" if named else f" (seed {notice.seed_id})"
                click.echo(printable(f"{label}{notice.message}{seed}"), err=True)
            if len(news) > _NOTICES_SHOWN:
                click.echo(f"{label}and {len(news) - _NOTICES_SHOWN} more", err=True)
        if (line := summary(status)) != self._last:
            self._last = line
            click.echo(printable(line), err=True)


def summary(status: HarvestStatus) -> str:
    count = posts_in(status)
    if status.status == "running" and not count:
        return f"{status.id}: running"
    unit = "web resource" if status.type in (WEB, *LINK_TYPES) else "post"
    parts = [_counted(count, unit), _counted(status.warcs.count, "WARC")]
    if status.estimated_cost_usd:
        parts.append(f"about ${status.estimated_cost_usd:.2f}")
    if status.collection:
        parts.append(f"collection {status.collection.id}")
    return f"{status.id}: {status.status}: {', '.join(parts)}"


def _counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
