"""An export from start to end: workers turn posts into rows, which are sifted and written here."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, NamedTuple

from stook_analysis.export.choices import BadChoice, layout_of
from stook_analysis.export.columns import ColumnSet
from stook_analysis.export.layout import Table
from stook_analysis.export.output import NextFile, Segments, Staging
from stook_analysis.export.scratch import Seen, scratch_database
from stook_analysis.export.selection import Selection
from stook_archive.formats.x_v1_skimming import Skimmed
from stook_archive.reading import STDIN, Content, Tally, map_contents, read_contents
from stook_messages.errors import StookError

Progress = Callable[[int, int], None]  # told the posts read and the rows written so far


class Plan(NamedTuple):
    format: str
    columns: ColumnSet | None  # None: Social Feed Manager's, for the first post's API version
    selection: Selection = Selection()
    dedupe: bool = True
    guarded: bool = True
    byte_order_mark: bool = False
    segment_size: int | None = None
    numbered: bool = False  # NAME_001.csv even if there is only one file


@dataclass(frozen=True)
class Exported:
    rows: int
    filtered_out: int
    tally: Tally  # what became of each record that was read
    files: tuple[Path, ...] = ()
    leftovers: tuple[Path, ...] = ()  # further segments that were there before


class _Batch(NamedTuple):
    ids: list[str]
    rows: list[bytes]
    filtered_out: int


class _Encoder:
    """The workers' part."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan

    def settle_columns(self, first: Content | None) -> None:
        if self.plan.columns is None:
            from stook_analysis.export import sfm

            self.plan = self.plan._replace(columns=sfm.columns_for(first))

    def skim(self) -> type[Skimmed] | None:
        if layout_of(self.plan.format).needs_payloads:
            return None
        if self.plan.columns:
            return self.plan.columns.skim
        from stook_analysis.export import sfm_v1

        return sfm_v1.Tweet

    def table(self) -> Table:
        self.settle_columns(None)
        assert self.plan.columns
        return Table(self.plan.columns, self.plan.guarded, self.plan.byte_order_mark)

    def __call__(self, contents: list[Content]) -> _Batch:
        if contents:
            self.settle_columns(contents[0])
        chosen = self.plan.selection.of(contents)
        rows = layout_of(self.plan.format).rows(chosen, self.table()) if chosen else []
        return _Batch([each.post.id for each in chosen], rows, len(contents) - len(chosen))


def run_export(
    inputs: Sequence[Path],
    tally: Tally,
    plan: Plan,
    output: Path | BinaryIO,
    workers: int,
    progress: Progress | None = None,
) -> Exported:
    """`progress` may raise to call the export off."""

    def write(next_file: NextFile) -> tuple[int, int]:
        return _write(inputs, tally, plan, next_file, workers, progress)

    numbered = plan.numbered or plan.segment_size is not None
    if not isinstance(output, Path):
        if numbered:
            raise BadChoice("segments need a file name to be numbered after")
        return Exported(*write(lambda: nullcontext(output)), tally)
    staging = Staging(output, numbered=numbered)
    with staging.held():
        return Exported(*write(staging.next_file), tally, staging.publish(), staging.leftovers())


def _write(
    inputs: Sequence[Path],
    tally: Tally,
    plan: Plan,
    next_file: NextFile,
    workers: int,
    progress: Progress | None,
) -> tuple[int, int]:
    layout, encoder, filtered_out = layout_of(plan.format), _Encoder(plan), 0
    with scratch_database() as database, ExitStack() as files:
        seen = Seen(database)
        segments = Segments(
            files, next_file, lambda file: layout.open(file, encoder.table()), plan.segment_size
        )
        for batch in _batches(inputs, tally, encoder, workers):
            rows = seen.first_copies(batch.ids, batch.rows) if plan.dedupe else batch.rows
            tally.duplicates += len(batch.rows) - len(rows)
            filtered_out += batch.filtered_out
            segments.add(rows)
            if progress:
                progress(tally.posts, segments.rows)
        segments.finish()
    return segments.rows, filtered_out


def _batches(
    inputs: Sequence[Path], tally: Tally, encoder: _Encoder, workers: int
) -> Iterator[_Batch]:
    if encoder.plan.columns is None:
        # Workers must agree on the columns, and a pipe cannot be looked into beforehand.
        if all(path != STDIN and (path.is_file() or path.is_dir()) for path in inputs):
            with suppress(StookError):  # met again, and accounted for, in the reading proper
                encoder.settle_columns(next(read_contents(inputs, Tally()), None))
        else:
            workers = 1
    return map_contents(inputs, tally, encoder, workers, encoder.skim())
