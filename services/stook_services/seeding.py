"""Runs a harvest in this process, with the handlers that the services would run."""

import dataclasses
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

from msgspec.structs import replace

from stook_archive.collection import Collection
from stook_archive.history import History
from stook_archive.settings import Settings
from stook_harvesters.control import Control, Outcome
from stook_harvesters.harvester import Harvester
from stook_harvesters.web_links import wants_web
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
        closing(_FollowUps(web)) as follow_ups,
    ):

        def publish(key: str, message: Wire) -> None:
            if isinstance(message, HarvestStatus):
                on_status(message)
                if message.path and fetches_links and wants_web(start.options):
                    follow_ups.resume(message.path)
            if isinstance(message, HarvestStart) and fetches_links:
                follow_ups.add(message, key)
            elif downstream:
                downstream(key, message)

        with Harvester(settings, board.recording(publish), tries, bool(downstream)) as harvester:
            outcome = _run(harvester, settings, start, routing_key, control)
        followed = follow_ups.wait(control)
        if start.options.links and followed and downstream:
            # Unlike captured pages, followed links are news to the store.
            harvester.report(start, routing_key or routing.start_key(start.type))
    if outcome.resume_in is None and any(each.resume_in is not None for each in followed):
        return dataclasses.replace(outcome, resume_in=0)
    return outcome


class _FollowUps:
    """Runs the harvests that another starts, in turn. The ledger stands in for their queue."""

    def __init__(self, harvester: Harvester) -> None:
        self._harvester = harvester
        self._thread = ThreadPoolExecutor(1)
        self._control = Control()
        self._runs: list[Future[Outcome]] = []
        self._collections: dict[str, Collection] = {}

    def resume(self, path: str) -> None:
        """Take up the `web` harvests that an earlier process left in this folder."""
        if path in self._collections:
            return
        collection = self._collections[path] = Collection.for_looking_up(Path(path))
        for run in collection.look_up(History.unfinished, routing.WEB):
            if run.start.parent_id:
                self._submit(replace(run.start, path=path), routing.start_key(routing.WEB))

    def add(self, start: HarvestStart, key: str) -> None:
        if start.type == routing.WEB and start.path:
            self.resume(start.path)
            collection = self._collections[start.path]
            if collection.look_up(History.latest_run, start):
                return
            collection.yield_run(collection.begin_run(start, key))
        self._submit(start, key)

    def wait(self, control: Control) -> list[Outcome]:
        while wait(self._runs, timeout=0.1).not_done:
            if control.paused:
                self._control.pause()
        return [run.result() for run in self._runs]

    def close(self) -> None:
        self._control.pause()
        self._thread.shutdown(cancel_futures=True)

    def _submit(self, start: HarvestStart, key: str) -> None:
        self._runs.append(self._thread.submit(self._harvester.run, start, key, self._control))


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
