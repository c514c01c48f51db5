"""The offline commands: which runs each one takes, and what it does to them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

from stook_analysis.bundles import summaries, tarballs
from stook_analysis.bundles.folders import (
    COMPRESSED,
    PRUNED,
    RAW,
    RUN_SUFFIX,
    SUMMARIES,
    Bundle,
    RunFiles,
)
from stook_analysis.bundles.pruned_files import is_doubtful, is_pruned
from stook_analysis.bundles.pruning import Owners, prune_run, withhold_from
from stook_analysis.bundles.report import Report
from stook_analysis.bundles.status_db import StatusDb
from stook_analysis.bundles.withholding import Withholding
from stook_archive.files import replacing
from stook_archive.reading.tally import counted
from stook_messages.errors import StookError

_APPLIED = ".withheld"  # the fingerprint of what the pruned files are known to be without


@dataclass
class Upkeep:
    """The caller holds the bundle's lock."""

    bundle: Bundle
    report: Report
    withholding: Withholding
    race: str | None = None
    depth: int = 0  # runs for each race; 0 or less is all of them

    def prune(self) -> None:
        def wanted(slug: str) -> Iterable[RunFiles]:
            return (run for run in self._runs(slug, RAW) if not is_pruned(run))

        self.withhold_anew()
        self._each("Pruned", wanted, self._prune)

    def compress(self) -> None:
        def wanted(slug: str) -> Iterable[RunFiles]:
            runs = self._runs(slug, RAW)
            return (run for run in runs if not run.compressed.exists() and is_pruned(run))

        self._each("Compressed", wanted, tarballs.compress_run)

    def archive(self) -> None:
        def wanted(slug: str) -> Iterable[RunFiles]:
            runs = reversed(self._runs(slug, RAW))
            return (run for run in runs if run.compressed.exists() and is_pruned(run))

        self._each("Archived", wanted, tarballs.archive_run)

    def uncompress(self) -> None:
        def wanted(slug: str) -> Iterable[RunFiles]:
            return (run for run in self._runs(slug, COMPRESSED) if not run.raw.exists())

        self._each("Uncompressed", wanted, tarballs.uncompress_run)

    def analyze(self) -> None:
        def wanted(slug: str) -> Iterable[RunFiles]:
            runs = self._runs(slug, PRUNED)
            return (run for run in runs if not all(run.summary(s).exists() for s in SUMMARIES))

        self.withhold_anew()
        summaries.write_analysis_config(self.bundle)
        self._each("Analyzed", wanted, lambda run: summaries.summarize_run(run, self.withholding))

    def rebuild(
        self, captured: Callable[[str], dict[str, Callable[[], None]]], everything: bool
    ) -> None:
        """`captured` gives a race's runs in the WARCs, each with a way to write its pages."""

        def wanted(slug: str) -> Iterable[RunFiles]:
            names = self.bundle.names(slug, RAW, COMPRESSED) | captured(slug).keys()
            runs = self.bundle.newest_first(slug, names)
            return (run for run in runs if everything or is_doubtful(run))

        def rebuild_run(run: RunFiles) -> str | bool:
            if not run.raw.exists():
                if run.compressed.exists():
                    tarballs.uncompress_run(run)
                else:
                    captured(run.slug)[run.name]()
            before = run.pruned.read_bytes() if run.pruned.is_file() else None
            note = self._prune(run)
            # A run that really is empty must not use up the depth every time.
            return note if run.pruned.read_bytes() != before else False

        self.withhold_anew()
        self._each("Rebuilt", wanted, rebuild_run)

    def purge(self, name: str | None, execute: bool) -> list[RunFiles]:
        """The runs that have neither raw pages nor an archive. `execute` forgets them."""
        database, purged, is_known = StatusDb(self.bundle.root), [], False
        chosen = name and name.removesuffix(RUN_SUFFIX) + RUN_SUFFIX
        for slug in self.bundle.slugs(self.race):
            rows = database.runs(slug)
            names = self.bundle.names(slug) | rows.keys()
            names = names & {chosen} if chosen else names
            is_known |= bool(names)
            names -= self.bundle.names(slug, RAW, COMPRESSED)
            for run in self.bundle.newest_first(slug, names):
                purged.append(run)
                if execute:
                    if run.name in rows:
                        database.forget_run(rows[run.name])
                    if run.name.endswith(RUN_SUFFIX):  # the database may hold any name
                        run.drop_derived()
        if chosen and not is_known:
            raise StookError(f"there is no run {chosen}")
        return purged

    def purge_withheld(self) -> None:
        """Leave nothing withheld in any pruned file, not even in one that was cut short."""
        (self.bundle.root / _APPLIED).unlink(missing_ok=True)
        self.withhold_anew()
        for slug in self.bundle.slugs():
            for run in self._runs(slug, PRUNED):
                if is_pruned(run):
                    continue
                if run.raw.exists() or run.compressed.exists():
                    run.drop_derived()
                elif run.pruned.stat().st_size:
                    self.report.fail(f"{run.pruned} is cut short, and its run has no other copy")

    def withhold_anew(self) -> None:
        """Go through every pruned file, but only when what is withheld has changed."""
        applied, fingerprint = self.bundle.root / _APPLIED, self.withholding.fingerprint
        if not fingerprint or (applied.is_file() and applied.read_bytes() == fingerprint):
            return
        failures = self.report.failures
        for slug in self.bundle.slugs():
            for run in filter(is_pruned, self._runs(slug, PRUNED)):
                with self.report.attempt(run):
                    was_analyzed = run.summary(SUMMARIES[0]).exists()
                    if rows := withhold_from(run, self.withholding):
                        self.report.say(f"Withheld {counted(rows, 'row')} of {run}")
                        if was_analyzed:
                            summaries.summarize_run(run, self.withholding)
        if self.report.failures == failures:
            with replacing(applied) as file:
                file.write(fingerprint)

    def _prune(self, run: RunFiles) -> str:
        former = partial(StatusDb(run.root).owners, run.slug)
        owners = Owners(self.bundle.races.get(run.slug), former)
        return counted(prune_run(run, owners, self.withholding, self.report.warn), "row")

    def _runs(self, slug: str, form: str) -> list[RunFiles]:
        return list(self.bundle.newest_first(slug, self.bundle.names(slug, form)))

    def _each(
        self,
        verb: str,
        wanted: Callable[[str], Iterable[RunFiles]],
        work: Callable[[RunFiles], str | bool | None],
    ) -> None:
        """`work` may give a note, or False if it changed nothing. Failures use up no depth."""
        total = 0
        for slug in self.bundle.slugs(self.race):
            done = 0
            for run in wanted(slug):
                with self.report.attempt(run):
                    if (note := work(run)) is not False:
                        self.report.say(f"{verb} {run}" + (f": {note}" if note else ""))
                        done += 1
                if 0 < self.depth <= done:
                    break
            total += done
        if not total:
            self.report.say(f"{verb} no runs")
