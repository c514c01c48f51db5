"""`stook seed` of a stream that sends at full speed, beside plain twarc reading it."""

import json
import os
import signal
import statistics
import subprocess
import time
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path

from benchmarks.measure import STOOK, Measure, Row, median
from benchmarks.sandboxed import plain_twarc, sandbox, seed

_POSTS = 50_000
_STREAM = {"type": "twitter_filter_stream", "seeds": [{"token": {"rule": "owls"}}]}


def rows(scratch: Path) -> Iterator[Row]:
    with sandbox("--stream-burst", str(_POSTS)) as variables:
        twarc = median(partial(plain_twarc, "stream", _POSTS, variables))
        stook = median(partial(_archive, _POSTS, variables))
    ratio = stook.seconds / twarc.seconds
    yield Row(
        f"Stream of {_POSTS:,} posts, `--harvest-only`",
        str(stook),
        f"twarc: {twarc}",
        f"{ratio:.2f}x its time",
        "at most 1x, under 70 MB",
        ratio <= 1 and stook.peak_mb < 70,
    )
    with sandbox("--stream-burst", str(10 * _POSTS)) as variables:
        long = _archive(10 * _POSTS, variables)
    growth = long.peak_mb / stook.peak_mb
    yield Row(
        f"Stream of {10 * _POSTS:,} posts",
        str(long),
        f"{_POSTS:,}: {stook}",
        f"{growth:.2f}x the memory",
        "flat: at most 1.1x",
        growth <= 1.1,
    )
    with sandbox() as variables:
        seconds = statistics.median(_stop(scratch / str(n), variables) for n in range(3))
    yield Row("Stopping a quiet stream", f"{seconds:.2f} s", "", "", "under 2 s", seconds < 2)


def _archive(posts: int, variables: Mapping[str, str]) -> Measure:
    return seed(_STREAM | {"options": {"max_posts": posts}}, posts, variables, "--harvest-only")


def _stop(home: Path, variables: Mapping[str, str]) -> float:
    """Seconds from SIGTERM to exit."""
    home.mkdir()
    (home / "seed.json").write_text(json.dumps(_STREAM))
    with subprocess.Popen(
        [*STOOK, "seed", home / "seed.json"],
        env={**os.environ, **variables, "STOOK_HOME": str(home)},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    ) as process:
        time.sleep(3)
        began = time.perf_counter()
        process.send_signal(signal.SIGTERM)
        if process.wait():
            raise RuntimeError("the stream failed")
        return time.perf_counter() - began
