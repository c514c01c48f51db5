"""Timing whole commands, and the rows of the table that `make bench` prints."""

import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

STOOK = [sys.executable, "-m", "stook"]
_LONG_SECONDS = 5


@dataclass(frozen=True)
class Measure:
    seconds: float
    peak_mb: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.peak_mb:.0f} MB"


@dataclass(frozen=True)
class Row:
    work: str
    stook: str
    baseline: str
    result: str
    goal: str
    met: bool | None  # None where there is only a figure to report


def run(
    command: Sequence[str | Path],
    *,
    env: Mapping[str, str] | None = None,
    stdin: Path | None = None,
    stdout: Path | None = None,
) -> Measure:
    """Time a command from start to exit. Memory is the peak of all its processes together."""
    with ExitStack() as files:
        errors = files.enter_context(tempfile.TemporaryFile())
        began = time.perf_counter()
        process = subprocess.Popen(
            command,
            env=os.environ | {"STOOK_OFFLINE": "1"} | dict(env or {}),
            stdin=files.enter_context(stdin.open("rb")) if stdin else subprocess.DEVNULL,
            stdout=files.enter_context(stdout.open("wb")) if stdout else subprocess.DEVNULL,
            stderr=errors,
        )
        watch = MemoryWatch(process.pid)
        process.wait()
        seconds = time.perf_counter() - began
        peak_mb = watch.finish()
        if process.returncode:
            errors.seek(0)
            raise RuntimeError(f"{command} failed:\n{errors.read().decode(errors='replace')}")
    return Measure(seconds, peak_mb)


def median(attempt: Callable[[], Measure], times: int = 3) -> Measure:
    """Work that takes long is run once, since its noise is small beside it."""
    results = [attempt()]
    if results[0].seconds < _LONG_SECONDS:
        results += [attempt() for _ in range(times - 1)]
    return _middle(results)


def in_turns(*attempts: Callable[[], Measure], times: int = 3) -> list[Measure]:
    """The median of each. Taking turns lets a change in the machine's speed meet them all."""
    rounds = [[attempt() for attempt in attempts] for _ in range(times)]
    return [_middle(results) for results in zip(*rounds, strict=True)]


def megabytes_a_second(arguments: Sequence[str], *sources: Path) -> list[float]:
    """How fast a Stook command reads each file."""
    times = in_turns(*(lambda p=path: run([*STOOK, *arguments, warmed(p)]) for path in sources))
    return [path.stat().st_size / 1e6 / t.seconds for path, t in zip(sources, times, strict=True)]


def warmed(path: Path) -> Path:
    """Read a file into the cache, so that nobody's time includes the disk."""
    with path.open("rb") as file:
        while file.read(2**24):
            pass
    return path


def _middle(results: Sequence[Measure]) -> Measure:
    return Measure(statistics.median(r.seconds for r in results), max(r.peak_mb for r in results))


class MemoryWatch:
    """Samples the resident memory of a process and its descendants, on Linux."""

    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._peak_kb = 0
        self._finished = threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)
        self._thread.start()

    def finish(self) -> float:
        self._finished.set()
        self._thread.join()
        return self._peak_kb / 1024

    def _watch(self) -> None:
        while not self._finished.wait(0.02):
            self._peak_kb = max(self._peak_kb, _resident_kb(self._pid))


def _resident_kb(pid: int) -> int:
    with suppress(OSError):
        pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
        lists = Path(f"/proc/{pid}/task").glob("*/children")
        children = [int(child) for path in lists for child in path.read_text().split()]
        return pages * os.sysconf("SC_PAGE_SIZE") // 1024 + sum(map(_resident_kb, children))
    return 0
