"""A bundle that one command holds, brought up to date with its WARCs."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from stook_analysis.bundles.folders import Bundle, stamp
from stook_analysis.bundles.report import Level, Report
from stook_analysis.bundles.upkeep import Upkeep
from stook_analysis.bundles.withholding import Withholding
from stook_archive.collection import Collection
from stook_archive.files import make_folder
from stook_archive.withheld import LEDGER_NAME
from stook_services.bundles.unpacking import captured_runs, unpack_new


@dataclass
class OpenBundle:
    bundle: Bundle
    report: Report
    collection: Collection | None  # until its first harvest, a bundle has none

    def upkeep(self, race: str | None = None, depth: int = 0) -> Upkeep:
        withholding = Withholding(self.bundle.collection_folder)
        return Upkeep(self.bundle, self.report, withholding, race, depth)

    def rebuild(self, race: str | None, depth: int, everything: bool) -> None:
        captured = cache(partial(captured_runs, self.bundle, self.collection))
        self.upkeep(race, depth).rebuild(captured, everything)

    @contextmanager
    def logging(self, operation: str) -> Iterator[None]:
        """Keep the report in log/running, and then in log/succeeded or log/failed."""
        logs = self.bundle.root / "log"
        for state in ("running", "succeeded", "failed"):
            make_folder(logs / state)
        for killed in (logs / "running").glob("*_log.txt"):
            killed.rename(logs / "failed" / killed.name)
        path = logs / "running" / f"{stamp()}_{operation}_log.txt"
        with path.open("w", buffering=1, encoding="utf-8", errors="replace") as file:

            def write(level: Level, text: str) -> None:
                file.write(f"{stamp()} {level}: {text}\n")

            self.report.listeners.append(write)
            try:
                yield
            finally:
                self.report.listeners.remove(write)
        path.rename(logs / ("failed" if self.report.failures else "succeeded") / path.name)


@contextmanager
def open_bundle(root: Path, report: Report) -> Iterator[OpenBundle]:
    """Lock a bundle, and finish what a killed command left."""
    bundle = Bundle(root)
    with bundle.exclusively():
        collection = None
        if (bundle.collection_folder / LEDGER_NAME).is_file():
            collection = Collection(bundle.collection_folder.resolve())
            make_folder(collection.work)
            collection.recover()
            with report.attempt(collection.folder):
                unpack_new(bundle, collection)
        yield OpenBundle(bundle, report, collection)
