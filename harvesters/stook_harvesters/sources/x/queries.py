"""Translates v1.1's search queries and filter tokens into v2's language, keeping their meaning."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from stook_messages.errors import BadMessage

MAX_RULE_LENGTH = 512  # recent search's limit, so that a rule can also refill a gap
MAX_TILES = 2000
_TILE_MILES = 24.5  # X allows boxes of under 25 miles a side
_MILES_PER_DEGREE = 69.4

_OPERATORS = {
    "filter:retweets": "is:retweet",
    "filter:nativeretweets": "is:retweet",
    "exclude:retweets": "-is:retweet",
    "exclude:nativeretweets": "-is:retweet",
    "filter:replies": "is:reply",
    "exclude:replies": "-is:reply",
    "filter:quote": "is:quote",
    "filter:verified": "is:verified",
    "filter:links": "has:links",
    "filter:media": "has:media",
    "filter:images": "has:images",
    "filter:twimg": "has:images",
    "filter:videos": "has:videos",
    "filter:native_video": "has:videos",
}
_TERM = re.compile(r'[()]|(?:[^\s()"\[]|"[^"]*"?|\[[^\]]*\]?)+')
_DAY = re.compile(r"(since|until):(\d{4}-\d\d-\d\d)")
_GEOCODE = re.compile(r"(-?[\d.]+)[,\s]+(-?[\d.]+)[,\s]+([\d.]+)\s*(mi|km)", re.IGNORECASE)


@dataclass(frozen=True)
class Search:
    query: str
    since: str | None = None
    until: str | None = None


def search_from_v1(query: str) -> Search:
    days: dict[str, str] = {}
    terms = []
    for term in _TERM.findall(query):
        if day := _DAY.fullmatch(term):
            days[day[1]] = day[2]
        elif term not in ("AND", "include:retweets"):
            minus = "-" if term.startswith("-") else ""
            known = _OPERATORS.get(term.removeprefix("-").lower())
            terms.append((minus + known).removeprefix("--") if known else term)
    return Search(_bind_or_first(terms), days.get("since"), days.get("until"))


def _bind_or_first(terms: list[str]) -> str:
    """v1.1 reads `a b OR c` as `a (b OR c)`, and v2 as `(a b) OR c`."""
    levels: list[list[str]] = [[]]
    for term in terms:
        if term == "(":
            levels.append([])
        elif term == ")" and len(levels) > 1:
            inner = _join_level(levels.pop())
            minus = levels[-1].pop() if levels[-1][-1:] == ["-"] else ""
            levels[-1].append(f"{minus}({inner})")
        else:
            levels[-1].append(term)
    return " (".join(map(_join_level, levels))  # an open bracket is left for X to report


def _join_level(terms: list[str]) -> str:
    groups: list[list[str]] = []
    for before, term in pairwise(["", *terms]):
        if groups and "OR" in (before, term):
            groups[-1].append(term)
        else:
            groups.append([term])
    joined = [" ".join(group) for group in groups]
    if len(groups) == 1:
        return joined[0]
    return " ".join(
        f"({text})" if len(g) > 1 else text for g, text in zip(groups, joined, strict=True)
    )


def with_geocode(query: str, geocode: str, *, latitude_first: bool) -> str:
    """v1.1 writes `lat,lon,5mi`, and v2 `lon lat 5mi`."""
    found = _GEOCODE.fullmatch(geocode.strip())
    if not found:
        form = "latitude,longitude,5mi" if latitude_first else "longitude latitude 5mi"
        raise BadMessage(f"`geocode` must look like {form}")
    first, second, radius, unit = found.groups()
    longitude, latitude = (second, first) if latitude_first else (first, second)
    circle = f"point_radius:[{longitude} {latitude} {radius}{unit.lower()}]"
    return f"({query}) {circle}" if query else circle


def rules_from_filter(track: str, follow: str, locations: str, language: str) -> list[str]:
    """As few rules as will hold the terms. A post needs any one term, and any one language."""
    terms = [_phrase(phrase) for phrase in _listed(track)]
    for user_id in _listed(follow):
        if not re.fullmatch("[0-9]{1,19}", user_id):
            raise BadMessage(f"`follow` takes numeric account ids, and {user_id!r} is not one")
        terms += [f"from:{user_id}", f"to:{user_id}", f"retweets_of:{user_id}"]
    terms += _boxes(_listed(locations))
    if not terms:
        raise BadMessage("a filter needs `track`, `follow` or `locations`")
    languages = " OR ".join(f"lang:{code.lower()}" for code in _listed(language))

    def rule(group: list[str]) -> str:
        return f"({' OR '.join(group)}) ({languages})" if languages else " OR ".join(group)

    groups: list[list[str]] = []
    for term in dict.fromkeys(terms):
        if groups and len(rule([*groups[-1], term])) <= MAX_RULE_LENGTH:
            groups[-1].append(term)
        else:
            groups.append([term])
    return [rule(group) for group in groups]


def _listed(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]


def _phrase(phrase: str) -> str:
    """In `track`, a phrase needs all its words in any order, and nothing is an operator."""
    words = [
        word
        if re.fullmatch(r"[#@$]?\w+", word) and word.upper() not in ("OR", "AND")
        else '"' + word.replace("\\", "\\\\").replace('"', '\\"') + '"'
        for word in phrase.split()
    ]
    return words[0] if len(words) == 1 else f"({' '.join(words)})"


def _boxes(numbers: list[str]) -> list[str]:
    try:
        values = [float(number) for number in numbers]
    except ValueError:
        raise BadMessage("`locations` must be numbers: west,south,east,north") from None
    if len(values) % 4:
        raise BadMessage("`locations` needs four numbers for each box: west,south,east,north")
    boxes: list[str] = []
    for first in range(0, len(values), 4):
        for box in _tiles(*values[first : first + 4]):
            boxes.append(box)
            if len(boxes) > MAX_TILES:
                raise BadMessage(
                    f"`locations` needs over {MAX_TILES} of v2's 25-mile boxes; "
                    "use twitter_filter_stream with a rule such as place_country:US"
                )
    return boxes


def _tiles(west: float, south: float, east: float, north: float) -> Iterator[str]:
    if not (-180 <= west < east <= 180 and -90 <= south < north <= 90):
        raise BadMessage("each box in `locations` must be west,south,east,north, in degrees")
    for low, high in _steps(south, north, _TILE_MILES / _MILES_PER_DEGREE):
        widest = 0 if low < 0 < high else min(abs(low), abs(high))
        miles_per_degree = _MILES_PER_DEGREE * math.cos(math.radians(widest))
        for left, right in _steps(west, east, _TILE_MILES / miles_per_degree):
            edges = (f"{edge:.6f}".rstrip("0").rstrip(".") for edge in (left, low, right, high))
            yield f"bounding_box:[{' '.join(edges)}]"


def _steps(low: float, high: float, longest: float) -> Iterator[tuple[float, float]]:
    count = math.ceil((high - low) / longest)
    return pairwise(low + (high - low) * step / count for step in range(count + 1))
