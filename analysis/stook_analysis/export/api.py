"""Exporting, with the options as people give them."""

import os
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO

from stook_analysis.export.choices import BadChoice, column_set, format_name
from stook_analysis.export.run import Exported, Plan, Progress, run_export
from stook_analysis.export.selection import (
    ALWAYS,
    Period,
    Selection,
    When,
    authors_named,
    harvested_warcs,
    seed_accounts,
)
from stook_analysis.inputs import Inputs, Paths
from stook_archive.reading import Tally, usable_cores
from stook_archive.reading.outputs import is_an_input
from stook_archive.reading.workers import can_fork
from stook_messages.errors import StookError

PathLike = str | os.PathLike[str]


def export_posts(
    inputs: Paths | Inputs | None,
    output: PathLike | BinaryIO,
    *,
    collection: str | None = None,
    format: str | None = None,
    columns: str | Sequence[str] = "default",
    since: When = None,
    until: When = None,
    authors: Iterable[str | int] = (),
    seeds: Iterable[str] = (),
    harvested_since: When = None,
    harvested_until: When = None,
    segment_size: int | None = None,
    keep_duplicates: bool = False,
    unguarded: bool = False,
    progress: Progress | None = None,
) -> Exported:
    """Write the posts of files and folders, or of a `collection`, to a file or a binary stream.

    The options are those of `stook export`. `progress` is told the posts read and the rows
    written so far. Raises StookError or OSError, and then leaves a named `output` as it was.
    """
    target = Path(output) if isinstance(output, str | os.PathLike) else output
    format = format_name(format, target if isinstance(target, Path) else None)
    columns = columns if isinstance(columns, str) else ",".join(columns)
    if segment_size is not None and segment_size < 1:
        raise BadChoice("a segment must have at least one row")
    given = inputs if isinstance(inputs, Inputs) else Inputs.named(inputs, collection, Tally())
    seed_ids = set(map(str, _several(seeds)))
    paths = _paths(given, Period.between(harvested_since, harvested_until), seed_ids)
    plan = Plan(
        format,
        column_set(columns),
        Selection(Period.between(since, until), _authors(given, _several(authors), seed_ids)),
        dedupe=not keep_duplicates,
        guarded=not unguarded,
        # Excel takes a file without one for a legacy encoding.
        byte_order_mark=isinstance(target, Path) and not unguarded and "sfm" not in columns.lower(),
        segment_size=segment_size,
    )
    # A process that is not forked would run the caller's script again.
    workers = usable_cores() if can_fork() else 1
    with ExitStack() as stack:
        if isinstance(target, Path):
            target = _checked(target, paths)
            if target.exists() and not target.is_file():  # a device or a pipe
                target = stack.enter_context(target.open("wb"))
        return run_export(paths, given.tally, plan, target, workers, progress)


def _several(names: Iterable[str | int]) -> list[str | int]:
    return [names] if isinstance(names, str | int) else list(names)


def _paths(given: Inputs, harvested: Period, seed_ids: set[str]) -> Sequence[Path]:
    if harvested == ALWAYS and not seed_ids:
        return given.paths
    if not given.collections:
        raise BadChoice("only a collection knows its seeds and harvest dates; use --collection")
    runs = [run for collection in given.collections for run in collection.runs.values()]
    known = {str(seed.id) for run in runs for seed in run.start.seeds}
    if unknown := sorted(seed_ids - known):
        some = ", ".join(map(repr, sorted(known)[:10])) or "none"
        raise StookError(f"the collection has no seed {unknown[0]!r}; it has {some}")
    chosen = set(harvested_warcs(given.collections, harvested, seed_ids))
    return [path for path in given.paths if path in chosen]


def _authors(given: Inputs, names: list[str | int], seed_ids: set[str]) -> frozenset[str]:
    accounts = seed_accounts(given.collections, seed_ids)
    if accounts and (names or len(accounts) < len(seed_ids)):
        raise BadChoice("a timeline's seed chooses an author; export it apart from other choices")
    return authors_named(names or accounts.values())


def _checked(output: Path, inputs: Sequence[Path]) -> Path:
    if output.is_dir():
        raise BadChoice(f"{output} is a folder; name a file in it")
    if not output.is_file():
        return output
    if is_an_input(output, inputs):
        raise BadChoice(f"{output} is also an input")
    return output.resolve() if output.is_symlink() else output
