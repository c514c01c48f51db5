"""One pass of the link tracker: harvest each source, follow the new links, index the WARCs."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from stook_analysis.brands import Brands
from stook_analysis.plugins import load_enrichments
from stook_archive.settings import Settings
from stook_harvesters.control import Control
from stook_harvesters.harvester import Harvester
from stook_messages import routing
from stook_messages.errors import StookError
from stook_messages.harvest import HarvestStart, HarvestStatus, WarcCreated
from stook_messages.wire import Wire
from stook_services.pipeline import InProcess
from stook_services.seeding import run_here

# A pass is repeated every few minutes, so a longer wait is left to a later one.
PATIENCE_SECONDS = 30
# The warnings about a seed that was read all the same.
_HARMLESS = (
    "gap",
    "part_",
    "entries_unlinked",
    "members_missing",
    "metric_retired",
    "account_moved",
)

OnStatus = Callable[[HarvestStatus], None]


def run_pass(
    settings: Settings,
    starts: Sequence[HarvestStart],
    control: Control,
    on_status: OnStatus = lambda status: None,
    threads: int = 4,
) -> list[HarvestStatus]:
    """The final status of each start. One that fails never stops the others."""
    control.patience_seconds = PATIENCE_SECONDS

    def harvest(start: HarvestStart) -> HarvestStatus:
        return run_here(settings, start, control, on_status=on_status, fetches_links=False).status

    with ThreadPoolExecutor(threads) as pool:
        try:
            statuses = list(pool.map(harvest, starts))
        except KeyboardInterrupt:
            control.pause()
            raise
    with InProcess(settings, Brands(), load_enrichments()) as pipeline:

        def publish(key: str, message: Wire) -> None:
            # Raising leaves the WARC unannounced, so that the next pass follows its links.
            if isinstance(message, HarvestStart):
                if problems := failures([harvest(message)]):
                    raise StookError(f"{problems[0]}; the next pass goes on from here")
            elif isinstance(message, WarcCreated):
                pipeline.publish(key, message)

        with Harvester(settings, publish) as announcer:
            for _ in ("the sources' WARCs", "those of their links"):
                announcer.report(starts[0], routing.start_key(starts[0].type))
    return statuses


def failures(statuses: Sequence[HarvestStatus]) -> list[str]:
    """What kept a source from being read. A dead link in a stranger's post is no failure."""
    found = []
    for status in statuses:
        refused = (
            warning
            for warning in status.warnings
            if warning.seed_id and not warning.code.startswith(_HARMLESS)
        )
        said = [notice.message for notice in (*status.errors, *refused)]
        if not status.status.startswith("completed"):
            said.append(status.infos[-1].message if status.infos else "interrupted")
        found += [f"{status.id}: {message}" for message in said]
    return found
