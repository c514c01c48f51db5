"""How long Stook takes to start, beside a Python that does nothing."""

import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.measure import STOOK, Row, in_turns, run


def rows(scratch: Path) -> Iterator[Row]:
    commands = [*STOOK, "--help"], [sys.executable, "-c", ""]
    ours, empty = in_turns(*(partial(run, command) for command in commands), times=21)
    ratio = ours.seconds / empty.seconds
    yield Row(
        "`stook --help`",
        f"{ours.seconds * 1000:.0f} ms",
        f"an empty Python: {empty.seconds * 1000:.0f} ms",
        f"{ratio:.1f}x its time",
        "at most 6x",
        ratio <= 6,
    )
