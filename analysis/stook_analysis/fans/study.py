"""What a study is about, and the rows that its lists are made of."""

import re
from collections.abc import Callable
from datetime import UTC, datetime
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import asdict

from stook_messages.errors import StookError

DEFAULT_NAME = "default"
KINDS = ("section", "topic", "hashtag")
MAX_WINDOW = 3200

_THRESHOLD = re.compile(r"p(\d{1,2}(?:\.\d+)?)|(\d{1,2}(?:\.\d+)?) ?%|(\d{1,3}(?:[, _]\d{3})+|\d+)")


class Study(Struct, frozen=True, omit_defaults=True):
    name: str = DEFAULT_NAME
    platform: str = "twitter"
    account: str = ""  # a handle in lower case; none where the study has only CSV files
    account_id: str = ""
    window: int = 400
    threshold: str = "2000"
    wordpress: str = "auto"  # or "off", or a URL
    sections: tuple[str, ...] = ("category", "section")
    topics: tuple[str, ...] = ("post_tag", "topic", "keywords")
    config: str = ""  # a digest of the file's values, so that flags last until those change
    config_file: str = ""  # and of its bytes, which saves parsing it

    @property
    def collection(self) -> str:
        return f"fans-{self.name}"

    @property
    def live_collection(self) -> str:
        return f"{self.collection}-live"


class Feature(NamedTuple):
    kind: str
    name: str

    @property
    def key(self) -> str:
        return f"{self.kind}:{self.name.casefold()}"


class FeatureCount(Struct, frozen=True):
    kind: str
    name: str
    posts: int
    fans: int


class Cited(Struct, frozen=True, gc=False):
    """A post that shows why someone is listed."""

    id: str
    url: str
    title: str
    date: str


class Fan(Struct, gc=False):
    screen_name: str
    user_id: str | None  # the old CSV files have none
    score: int
    followers: int
    mentions: int
    loyalty: float
    stories: int
    weeks: int
    last_repost: str
    posts: tuple[Cited, ...] = ()


class Match(Fan, gc=False):
    similarity: float = 0.0

    @classmethod
    def of(cls, fan: Fan, similarity: float) -> "Match":
        return cls(**asdict(fan), similarity=round(similarity, 4))


RANKINGS: dict[str, Callable[[Fan], tuple[float, float, str]]] = {
    "score": lambda fan: (-fan.score, -fan.loyalty, fan.screen_name),
    "loyalty": lambda fan: (-fan.loyalty, -fan.score, fan.screen_name),
}


def checked_name(name: str) -> str:
    if not re.fullmatch(r"[\w-]{1,80}", name):
        raise StookError("a study's name has only letters, digits, - and _")
    return name


def threshold_named(text: str) -> str:
    """A score such as `2000`, or a percentile, which is spelt `p90`."""
    if not (found := _THRESHOLD.fullmatch(text.strip().lower()[:30])):
        raise StookError("a threshold is a score such as 2000, or a percentile such as p90")
    return re.sub(r"\D", "", found[3]) if found[3] else f"p{found[1] or found[2]}"


def moment(unix_ms: int) -> datetime:
    return datetime.fromtimestamp(unix_ms // 1000, UTC)
