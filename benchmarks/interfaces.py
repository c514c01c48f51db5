"""Each feature through each of its interfaces, at a usual size and at ten times that.

A command or a Python program is timed from start to exit; the queue and the web, whose servers
are running, from the request to the result. Each run draws a new corpus. STOOK_BENCH_SEED
repeats one, and STOOK_BENCH_FEATURES, such as `export,cases`, picks among the features.
Bundles and scoring fans are commands only, and have suites of their own.
"""

import os
import random
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from benchmarks.interfaces_features import FEATURES
from benchmarks.interfaces_site import Trial, site
from benchmarks.measure import Row
from tests.services import MongoDB, RabbitMQ

SIZES = (5_000, 50_000)
_MOST_RATIO = 2
_MOST_GROWTH = 12


def rows(scratch: Path) -> Iterator[Row]:
    seed = int(os.environ.get("STOOK_BENCH_SEED") or random.randrange(1, 10**6))
    names = os.environ.get("STOOK_BENCH_FEATURES", ",".join(FEATURES)).split(",")
    sizes = " and ".join(f"{size:,}" for size in SIZES)
    yield Row(f"**By interface**, with {sizes} posts from seed {seed}", "", "", "", "", None)
    with ExitStack() as stack:
        servers = stack.enter_context(RabbitMQ()), stack.enter_context(MongoDB())
        sites = [stack.enter_context(site(scratch / str(n), n, seed, *servers)) for n in SIZES]
        for name in names:
            firsts: dict[str, tuple[Trial, Trial]] = {}
            # The sizes go in turns, so that a change in the machine's speed meets both.
            for few, many in zip(*map(FEATURES[name], sites), strict=True):
                yield _row((few, many), firsts.setdefault(few.work, (few, many)))


def _row(trials: tuple[Trial, Trial], firsts: tuple[Trial, Trial]) -> Row:
    """The first interface to do a work is the baseline of the others."""
    few, many = trials
    work = f"{few.work}: {few.interface}"
    if any(trial.result != first.result for trial, first in zip(trials, firsts, strict=True)):
        raise RuntimeError(f"{work} gives another result than {firsts[0].interface}")
    if not (few.result and many.result):
        raise RuntimeError(f"{work} gives nothing")
    times = " and ".join(_time(trial.seconds) for trial in trials)
    growth = many.seconds / few.seconds
    grows, goal = f"grows {growth:.1f}x", f"{_MOST_GROWTH}x growth"
    if few is firsts[0]:
        return Row(work, times, "", grows, f"at most {goal}", growth <= _MOST_GROWTH)
    ratios = [trial.seconds / first.seconds for trial, first in zip(trials, firsts, strict=True)]
    return Row(
        work,
        times,
        firsts[0].interface,
        f"{' and '.join(f'{ratio:.2f}x' for ratio in ratios)} its time, {grows}",
        f"at most {_MOST_RATIO}x, {goal}",
        max(ratios) <= _MOST_RATIO and growth <= _MOST_GROWTH,
    )


def _time(seconds: float) -> str:
    return f"{seconds * 1000:.0f} ms" if seconds < 0.1 else f"{seconds:.2f} s"
