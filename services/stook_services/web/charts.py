"""The geometry of charts. Places are percentages, so a chart fits any width at one text size."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import pairwise
from typing import NamedTuple

from stook_services.web.index.brands import BrandTimes
from stook_services.web.views.collections import Listing
from stook_services.web.views.conversations import Turn
from stook_services.web.views.posts import Activity
from stook_services.web.views.stories import Position
from stook_services.web.wording import clock, duration, plural

MOST_LINES = 6
DEEPEST = 6  # the indents that the style sheet has
_WAITS = (10, 60, 600, 3600, 6 * 3600, 86400, 7 * 86400, 30 * 86400, 365 * 86400)


class Box(NamedTuple):
    x: float
    width: float
    height: float
    title: str
    since: datetime | None = None
    until: datetime | None = None


class Line(NamedTuple):
    name: str
    path: str
    dots: Sequence[tuple[float, float]] = ()


@dataclass
class Chart:
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]  # from the top
    bars: list[Box] = field(default_factory=list)
    shades: list[Box] = field(default_factory=list)
    lines: list[Line] = field(default_factory=list)

    @property
    def is_crowded(self) -> bool:
        """Whether a phone has room for only every other label."""
        return sum(len(text) for _, text in self.x_ticks) > 30


def activity_chart(activity: Activity) -> Chart:
    width = timedelta(seconds=activity.seconds_per_bar)
    begin, end = activity.bars[0].start, activity.bars[-1].start + width
    place = _scale(begin, end)
    top, y_ticks = _count_axis(max(bar.posts for bar in activity.bars))
    chart = Chart(_time_ticks(begin, end, width), y_ticks)
    each = 100 / len(activity.bars)
    for bar in (bar for bar in activity.bars if bar.posts):
        title = f"{plural(bar.posts, 'post')} from {clock(bar.start)} UTC"
        height, last = max(100 * bar.posts / top, 1), bar.start + width - timedelta(seconds=1)
        chart.bars.append(
            Box(place(bar.start) + each * 0.08, each * 0.84, height, title, bar.start, last)
        )
    spans = sorted((place(gap.start or begin), place(gap.end), gap.cause) for gap in activity.gaps)
    chart.shades = _shades(spans)
    return chart


def response_chart(brands: Sequence[BrandTimes]) -> Chart:
    """The share of requests answered, against the wait on a logarithmic scale."""
    waits = [seconds for brand in brands for seconds, _ in brand.curve]
    low = max((wait for wait in _WAITS[:2] if wait < min(waits, default=0)), default=_WAITS[0])
    high = next((wait for wait in _WAITS[3:] if wait > max(waits, default=0)), _WAITS[-1])

    def place(seconds: int) -> float:
        return 100 * math.log(min(max(seconds, low), high) / low) / math.log(high / low)

    x_ticks = [(place(wait), duration(wait)) for wait in _WAITS if low <= wait <= high]
    chart = Chart(x_ticks, [(100 - share, f"{share}%") for share in range(0, 101, 25)])
    for brand in brands[:MOST_LINES]:
        steps = (f"H{place(wait):.2f}V{100 - 100 * share:.1f}" for wait, share in brand.curve)
        chart.lines.append(Line(brand.brand, f"M0 100{''.join(steps)}H100"))
    return chart


def position_chart(positions: dict[str, list[Position]]) -> Chart:
    """The top of the page is at the top."""
    every = [each for places in positions.values() for each in places]
    first, last = min(each.time for each in every), max(each.time for each in every)
    margin = max((last - first) / 25, timedelta(seconds=2))
    place = _scale(first - margin, last + margin)
    bottom, ticks = _count_axis(max(max(each.pixels_down or 0 for each in every), 100))
    x_ticks = _time_ticks(first - margin, last + margin, timedelta(seconds=1))
    chart, spans = Chart(x_ticks, [(100 - y, f"{text} px") for y, text in ticks]), []
    for name, places in list(positions.items())[:MOST_LINES]:
        path, dots, is_drawing = "", list[tuple[float, float]](), False
        for each in places:
            x = place(each.time)
            path += f"H{x:.2f}" if is_drawing else ""
            if each.pixels_down is not None:
                y = 100 * max(each.pixels_down, 0) / bottom
                path += f"V{y:.1f}" if is_drawing else f"M{x:.2f} {y:.1f}"
                dots += [] if is_drawing and dots[-1][1] == y else [(x, y)]
            is_drawing = each.pixels_down is not None
        chart.lines.append(Line(name, path, dots))
        ends = [*places, Position(last + margin, None)]
        spans += [(place(a.time), place(b.time), name) for a, b in pairwise(ends) if a.is_gap]
    chart.shades = _shades(sorted(spans))
    return chart


def tree_rails(turns: Listing[Turn]) -> list[list[int]]:
    """For each post, the indents whose line passes it on the way to a later branch."""
    rails, later = [], set(range(1, DEEPEST + 1) if turns.has_more else ())
    for turn in reversed(turns.items):
        later = {indent for indent in later if indent <= turn.indent}
        rails.append(sorted(later))
        if turn.is_branch:
            later.add(min(turn.indent, DEEPEST))
    return rails[::-1]


def _scale(begin: datetime, end: datetime) -> Callable[[datetime], float]:
    return lambda time: min(max(100 * ((time - begin) / (end - begin)), 0), 100)


def _shades(spans: list[tuple[float, float, str]]) -> list[Box]:
    """Spans that touch become one, and the shortest is still wide enough to see."""
    boxes: list[Box] = []
    for left, right, cause in spans:
        left, title = min(left, 99.6), f"Gap: {cause}"
        if boxes and left <= (edge := boxes[-1].x + boxes[-1].width):
            left, right, title = boxes.pop().x, max(right, edge), "Several gaps"
        boxes.append(Box(left, max(right - left, 0.4), 100, title))
    return boxes


def _count_axis(most: int) -> tuple[int, list[tuple[float, str]]]:
    steps = (digit * 10**power for power in range(19) for digit in (1, 2, 5))
    step = next(step for step in steps if most <= 4 * step)
    top = step * max(math.ceil(most / step), 1)
    return top, [(100 - 100 * n / top, f"{n:,}") for n in range(0, top + 1, step)]


def _time_ticks(begin: datetime, end: datetime, step: timedelta) -> list[tuple[float, str]]:
    span = end - begin
    if span > timedelta(days=365):
        pattern = "%b %Y"
    elif step >= timedelta(days=1):
        pattern = "%d %b"
    else:
        pattern = "%H:%M:%S" if span < timedelta(minutes=5) else "%d %b %H:%M"
    count = round(span / step)
    marks = sorted({round(count * n / 4) for n in range(5)})
    return [(100 * mark / count, f"{begin + mark * step:{pattern}}") for mark in marks]
