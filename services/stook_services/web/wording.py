"""Numbers and times as the pages write them."""

from datetime import UTC, datetime
from itertools import pairwise

_UNITS = (("d", 86400), ("h", 3600), ("min", 60), ("s", 1))


def number(value: int | None) -> str:
    return "–" if value is None else f"{value:,}"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def size(count: float) -> str:
    for unit in ("bytes", "kB", "MB", "GB"):
        if count < 999.5:
            return f"{count:.{int(count < 10 and unit != 'bytes')}f} {unit}"
        count /= 1000
    return f"{count:,.1f} TB"


def duration(seconds: int) -> str:
    """Its largest unit, and the next if that adds anything."""
    for (unit, length), (smaller, part) in pairwise(_UNITS):
        if seconds >= length:
            rest = seconds % length // part
            return f"{seconds // length:,} {unit}" + (f" {rest} {smaller}" if rest else "")
    return f"{seconds} s"


def clock(time: datetime) -> str:
    return f"{time.astimezone(UTC):%Y-%m-%d %H:%M}"


def stamp(time: datetime) -> str:
    return f"{time.astimezone(UTC):%Y-%m-%dT%H:%M:%S}Z"


def ago(time: datetime) -> str:
    seconds = round((datetime.now(UTC) - time).total_seconds())
    rough = " ".join(duration(abs(seconds)).split()[:2])
    return f"{rough} ago" if seconds >= 0 else f"in {rough}"
