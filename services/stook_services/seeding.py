"""Runs a harvest in this process, with the handlers that the services would run."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

from stook_archive.settings import Settings
from stook_harvesters.control import Control, Outcome
from stook_harvesters.harvester import Harvester
from stook_messages import routing
from stook_messages.harvest import HarvestStart, HarvestStatus
from stook_messages.seed_file import start_id
from stook_messages.wire import Publish, Wire
from stook_services.status_board import StatusBoard
from stook_services.stops import Stops


def run_here(
    settings: Settings,
    start: HarvestStart,
    control: Control,
    *,
    routing_key: str | None = None,
    downstream: Publish | None = None,
    on_status: Callable[[HarvestStatus], None] = lambda status: None,
    tries: int = 3,
    fetches_links: bool = True,
) -> Outcome:
    """Harvest, passing every message to `downstream`.

    With no `downstream`, new WARCs wait in the ledger for a later run to announce them. With
    `fetches_links`, `web` harvests run here too, beside the main one.
    """
    board = StatusBoard(settings)
    with (
        Harvester(settings, board.recording(_reporting(on_status)), tries, False) as web,
        ThreadPoolExecutor(1) as web_thread,
    ):
        web_control = Control()
        web_runs = []

        def publish(key: str, message: Wire) -> None:
            if isinstance(message, HarvestStatus):
                on_status(message)
            if isinstance(message, HarvestStart) and fetches_links:
                web_runs.append(web_thread.submit(web.run, message, key, web_control))
            elif downstream:
                downstream(key, message)

        with Harvester(settings, board.recording(publish), tries, bool(downstream)) as harvester:
            outcome = _run(harvester, settings, start, routing_key, control)
        try:
            for run in web_runs:
                run.result()
        finally:
            web_control.pause()
        if start.options.links and web_runs and downstream:
            # Unlike captured pages, followed links are news to the store.
            harvester.report(start, routing_key or routing.start_key(start.type))
    return outcome


def _run(
    harvester: Harvester, settings: Settings, start: HarvestStart, key: str | None, control: Control
) -> Outcome:
    key = key or routing.start_key(start.type)
    is_stream = routing.HARVEST_TYPES[start.type].stream
    # A seed file is run again on purpose, unless it stands for one request from the broker.
    once = start.requested_at is not None
    since = start.requested_at or datetime.now(UTC)
    with Stops(settings).watching(start_id(start), since, control.stop):
        while True:
            outcome = harvester.run(start, key, control, once)
            if outcome.resume_in is None or outcome.is_busy or control.paused or not is_stream:
                return outcome
            control.sleep(outcome.resume_in)  # a stream outwaits a full disk


def _reporting(on_status: Callable[[HarvestStatus], None]) -> Publish:
    def publish(key: str, message: Wire) -> None:
        if isinstance(message, HarvestStatus):
            on_status(message)

    return publish
