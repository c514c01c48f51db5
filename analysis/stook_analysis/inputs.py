"""What is to be read: files, or a collection's WARCs with the brands that its ledger names."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from stook_archive.reading import Tally
from stook_messages.errors import StookError

if TYPE_CHECKING:
    from stook_analysis.brands import Brands
    from stook_archive.collection import Collection
    from stook_archive.settings import Settings

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]


@dataclass(frozen=True)
class Inputs:
    paths: Sequence[Path]  # in the order in which duplicates are settled
    tally: Tally = field(default_factory=Tally)
    collections: Sequence["Collection"] = ()  # the folders of one collection

    @classmethod
    def named(cls, paths: Paths | None, collection: str | None, tally: Tally) -> "Inputs":
        """As a program names them: one path, several, or a collection."""
        if paths is not None and collection is None:
            several = [paths] if isinstance(paths, str | os.PathLike) else paths
            return cls(list(map(Path, several)), tally)
        if paths is not None or collection is None:
            raise StookError("give either inputs or a collection")
        from stook_archive.settings import Settings

        return cls.of_collection(Settings.load(), collection, tally)

    @classmethod
    def of_collection(cls, settings: "Settings", name: str, tally: Tally) -> "Inputs":
        from stook_archive.collection import find_collection

        return cls.of_folders(find_collection(settings, name), tally)

    @classmethod
    def of_folders(cls, collections: Sequence["Collection"], tally: Tally) -> "Inputs":
        files = sorted(
            (warc.created, Path(warc.path).name, collection.folder / warc.path)
            for collection in collections
            for run in collection.runs.values()
            for warc in run.warcs
        )
        return cls(list(dict.fromkeys(path for *_, path in files)), tally, collections)

    def brands(self, csv: Path | None = None) -> "Brands":
        """Those of the file, and those of the collection's latest harvest that named any."""
        from stook_analysis.brands import Brands

        named = {
            (warc.created, Path(warc.path).name): run.start.options.brands
            for collection in self.collections
            for run in collection.runs.values()
            for warc in run.warcs
            if run.start.options.brands
        }
        brands = Brands.from_specs(named[max(named)]) if named else Brands()
        return brands | Brands.from_csv(csv) if csv else brands
