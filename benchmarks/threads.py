"""`stook threads` beside DuckDB, at several sizes and shapes, and on every kind of input.

STOOK_BENCH_QUICK=1 leaves out the largest corpus, which needs 6 GB of disk and of /dev/shm.
"""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping
from functools import partial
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
from benchmarks.measure import STOOK, Measure, Row, in_turns, median, run, warmed

FORMAT_POSTS = 60_000


def rows(scratch: Path) -> Iterator[Row]:
    kinds = {"plain": None, "enriched": brands_csv(scratch)}
    for name, brands in kinds.items():
        yield from _sizes(scratch, f"`stook threads`, {name}", brands)
    if not os.environ.get("STOOK_BENCH_QUICK"):
        yield from _growth(scratch, kinds)
    yield from format_rows(scratch)


def _sizes(scratch: Path, work: str, brands: Path | None) -> Iterator[Row]:
    for count in (SMALL, MEDIUM):
        yield _beside_duckdb(scratch, work, count, brands)
    others = {
        "a chain of 100,000": (corpus(scratch, ONE_THREAD, "chain"), ONE_THREAD),
        "a star of 100,000": (corpus(scratch, ONE_THREAD, "star"), ONE_THREAD),
        "200,000 in v2 pages": (v2_pages(scratch), MEDIUM),
    }
    sources = [corpus(scratch), *(source for source, _ in others.values())]
    mixed, *rest = in_turns(*(partial(_threads, scratch, source, brands) for source in sources))
    for (name, (_, count)), one in zip(others.items(), rest, strict=True):
        ratio = (one.seconds / count) / (mixed.seconds / MEDIUM)
        goal = ("at most 2x", ratio <= 2) if count == ONE_THREAD else ("", None)
        baseline = f"200,000 mixed: {mixed.seconds:.2f} s"
        yield Row(f"{work}, {name}", str(one), baseline, f"{ratio:.1f}x per post", *goal)


def _growth(scratch: Path, kinds: Mapping[str, Path | None]) -> Iterator[Row]:
    """From memory to /dev/null. A cache keeps 0.6 GB and may drop 6 GB, which times the disk."""
    with tempfile.TemporaryDirectory(dir="/dev/shm") as memory:
        small, large = (Path(shutil.copy(corpus(scratch, n), memory)) for n in (MEDIUM, LARGE))
        for name, brands in kinds.items():
            few, many = in_turns(
                lambda b=brands: median(partial(_threads, None, small, b)),
                partial(_threads, None, large, brands),
            )
            ratio = many.seconds / few.seconds
            yield Row(
                f"`stook threads`, {name}, 2,000,000, without the disk",
                str(many),
                f"200,000: {few.seconds:.2f} s",
                f"{ratio:.1f}x the time",
                "at most 12x, under 1.5 GB",
                ratio <= 12 and many.peak_mb < 1500,
            )


def _beside_duckdb(scratch: Path, work: str, count: int, brands: Path | None) -> Row:
    source, lines = corpus(scratch, count), set()

    def counted(attempt: Callable[[], Measure]) -> Measure:
        measure = attempt()
        lines.add(_count_lines(scratch / "out"))
        return measure

    ours, theirs = in_turns(
        partial(counted, partial(_threads, scratch, source, brands)),
        partial(counted, lambda: duckdb_threads(source, _fresh(scratch), brands)),
        times=5,
    )
    if len(lines) > 1:
        raise RuntimeError(f"Stook and DuckDB disagree on the conversations in {source}")
    ratio = theirs.seconds / ours.seconds
    goal, met = "", None
    if count == MEDIUM:
        goal, met = "2x faster, under 400 MB", ratio >= 2 and ours.peak_mb < 400
    result = f"{ratio:.1f}x faster"
    return Row(f"{work}, {count:,}", str(ours), f"DuckDB: {theirs}", result, goal, met)


def format_rows(scratch: Path) -> Iterator[Row]:
    """Time for each byte of JSON, beside a file of v1.1 lines."""
    lines = corpus(scratch, FORMAT_POSTS)
    pipe = ["sh", "-c", 'cat | "$@"', "sh", *STOOK, "threads"]
    inputs = {
        "a pipe": (lines.stat().st_size, lambda: run(pipe, stdin=lines, stdout=_fresh(scratch)))
    }
    for name, path, size in formats.inputs(scratch, FORMAT_POSTS):
        inputs[name] = size, partial(_threads, scratch, path)
    for name, (size, attempt) in inputs.items():
        first, other = in_turns(partial(_threads, scratch, lines), attempt)
        plain, speed = lines.stat().st_size / first.seconds, size / other.seconds
        yield Row(
            f"`stook threads`, {name}",
            f"{speed / 1e6:.0f} MB/s",
            f"v1.1 lines: {plain / 1e6:.0f} MB/s",
            f"{plain / speed:.1f}x per byte",
            "under 3x",
            plain / speed < 3,
        )


def _threads(scratch: Path | None, source: Path, brands: Path | None = None) -> Measure:
    options = ["--add-enrichments", "--brand-info", brands] if brands else []
    command = [*STOOK, "threads", warmed(source), *options]
    return run(command, stdout=_fresh(scratch) if scratch else None)


def _fresh(scratch: Path) -> Path:
    """The output's path. Removing the last one is no part of anyone's time."""
    (scratch / "out").unlink(missing_ok=True)
    return scratch / "out"


def _count_lines(path: Path) -> int:
    with path.open("rb") as file:
        return sum(1 for _ in file)
