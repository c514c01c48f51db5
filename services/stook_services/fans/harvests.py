"""A study's harvests, run in this process."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from stook_archive.settings import Settings
from stook_harvesters.control import Control
from stook_messages.errors import StookError
from stook_messages.harvest import HarvestStart, HarvestStatus, Options, Seed
from stook_messages.wire import Publish, Ref
from stook_services.seeding import run_here


@dataclass
class Harvests:
    settings: Settings
    control: Control = field(default_factory=Control)
    on_status: Callable[[HarvestStatus], None] = lambda status: None
    cost_usd: float = 0.0

    def run(
        self, kind: str, name: str, collection: str, seeds: Sequence[Seed], options: Options
    ) -> HarvestStatus:
        """Under the same `name`, a seed that was interrupted goes on from its last page."""
        start = HarvestStart(kind, name, None, tuple(seeds), options, collection=Ref(id=collection))
        return self.start(start)

    def start(self, start: HarvestStart, downstream: Publish | None = None) -> HarvestStatus:
        """Raises unless it ends. An error of one seed alone is left in the status."""
        costs: list[float] = []  # a run that is resumed begins with what it cost before

        def on_status(status: HarvestStatus) -> None:
            costs.append(status.estimated_cost_usd or 0)
            self.on_status(status)

        outcome = run_here(
            self.settings, start, self.control, downstream=downstream, on_status=on_status
        )
        status = outcome.status
        if outcome.is_busy:
            raise StookError("another process is harvesting for this study")
        self.cost_usd += costs[-1] - costs[0] if costs else 0
        reasons = [error.message for error in status.errors if not error.seed_id]
        if not reasons and outcome.resume_in is not None:
            reasons = [status.infos[-1].message if status.infos else "interrupted"]
        if reasons:
            kept = ". What was fetched is kept: run it again to go on"
            raise StookError(reasons[-1] + kept if status.stats else reasons[-1])
        return status
