"""`stook threads` beside DuckDB, at several sizes and shapes, and on every kind of input.

STOOK_BENCH_QUICK=1 leaves out the largest corpus, which needs 6 GB of disk.
"""

import os
from collections.abc import Iterator
from pathlib import Path

from benchmarks import formats
from benchmarks.corpora import (
    LARGE,
    MEDIUM,
    ONE_THREAD,
    SMALL,
    brands_csv,
    corpus,
    duckdb_threads,
    v2_pages,
)
from benchmarks.measure import STOOK, Measure, Row, median, run

FORMAT_POSTS = 60_000


def rows(scratch: Path) -> Iterator[Row]:
    for name, brands in (("plain", None), ("enriched", brands_csv(scratch))):
        yield from _sizes(scratch, f"`stook threads`, {name}", brands)
    yield from format_rows(scratch)


def _sizes(scratch: Path, work: str, brands: Path | None) -> Iterator[Row]:
    yield _beside_duckdb(scratch, work, SMALL, brands)[0]
    row, medium = _beside_duckdb(scratch, work, MEDIUM, brands)
    yield row
    mixed = f"200,000 mixed: {medium.seconds:.2f} s"
    for shape in ("chain", "star"):
        one = _threads(scratch, corpus(scratch, ONE_THREAD, shape), brands)
        ratio = (one.seconds / ONE_THREAD) / (medium.seconds / MEDIUM)
        result = f"{ratio:.1f}x per post"
        yield Row(
            f"{work}, a {shape} of 100,000", str(one), mixed, result, "at most 2x", ratio <= 2
        )
    pages = _threads(scratch, v2_pages(scratch), brands)
    result = f"{pages.seconds / medium.seconds:.1f}x per post"
    yield Row(f"{work}, 200,000 in v2 pages", str(pages), mixed, result, "", None)
    if not os.environ.get("STOOK_BENCH_QUICK"):
        # Into /dev/null, or it is the disk that is timed: 6 GB does not wait in the cache.
        small, large = (_threads(None, corpus(scratch, size), brands) for size in (MEDIUM, LARGE))
        ratio = large.seconds / small.seconds
        met = ratio <= 12 and large.peak_mb < 1500
        goal = "at most 12x, under 1.5 GB"
        name, result = f"{work}, 2,000,000, output discarded", f"{ratio:.1f}x the time"
        yield Row(name, str(large), f"200,000: {small.seconds:.2f} s", result, goal, met)


def _beside_duckdb(
    scratch: Path, work: str, count: int, brands: Path | None
) -> tuple[Row, Measure]:
    source = corpus(scratch, count)
    ours = _threads(scratch, source, brands)
    lines = _count_lines(scratch / "out")
    theirs = median(lambda: duckdb_threads(source, _fresh(scratch), brands))
    if lines != _count_lines(scratch / "out"):
        raise RuntimeError(f"Stook and DuckDB disagree on the conversations in {source}")
    ratio = theirs.seconds / ours.seconds
    goal, met = "", None
    if count == MEDIUM:
        goal, met = "2x faster, under 400 MB", ratio >= 2 and ours.peak_mb < 400
    result = f"{ratio:.1f}x faster"
    return Row(f"{work}, {count:,}", str(ours), f"DuckDB: {theirs}", result, goal, met), ours


def format_rows(scratch: Path) -> Iterator[Row]:
    """Time for each byte of JSON, beside a file of v1.1 lines."""
    lines = corpus(scratch, FORMAT_POSTS)
    plain = lines.stat().st_size / _threads(scratch, lines).seconds

    def row(name: str, size: int, measure: Measure) -> Row:
        speed = size / measure.seconds
        return Row(
            f"`stook threads`, {name}",
            f"{speed / 1e6:.0f} MB/s",
            f"v1.1 lines: {plain / 1e6:.0f} MB/s",
            f"{plain / speed:.1f}x per byte",
            "under 3x",
            plain / speed < 3,
        )

    pipe = ["sh", "-c", 'cat | "$@"', "sh", *STOOK, "threads"]
    piped = median(lambda: run(pipe, stdin=lines, stdout=_fresh(scratch)))
    yield row("a pipe", lines.stat().st_size, piped)
    for name, path, size in formats.inputs(scratch, FORMAT_POSTS):
        yield row(name, size, _threads(scratch, path))


def _threads(scratch: Path | None, source: Path, brands: Path | None = None) -> Measure:
    with source.open("rb") as file:  # into the cache, where the baseline then finds it too
        while file.read(2**24):
            pass
    options = ["--add-enrichments", "--brand-info", brands] if brands else []
    command = [*STOOK, "threads", source, *options]
    return median(lambda: run(command, stdout=_fresh(scratch) if scratch else None))


def _fresh(scratch: Path) -> Path:
    """The output's path. Removing the last one is no part of anyone's time."""
    (scratch / "out").unlink(missing_ok=True)
    return scratch / "out"


def _count_lines(path: Path) -> int:
    with path.open("rb") as file:
        return sum(1 for _ in file)
