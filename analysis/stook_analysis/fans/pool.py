"""The pool: facts turned into scored people, and the features of what they reposted."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cached_property, lru_cache
from typing import NamedTuple

from msgspec.structs import replace

from stook_analysis.fans.facts import FETCHED, GONE, PROTECTED, Facts, Page, Person, Story
from stook_analysis.fans.study import KINDS, Cited, Fan, Feature, FeatureCount, Study, moment

_DAY_MS = 86_400_000
_HALF_LIFE_DAYS = 60
_TITLE_LENGTH = 200


class Reposter(NamedTuple):
    key: str
    person: Person
    times: dict[str, int]  # of every repost that is known, by post
    studied: list[str]  # those of the posts that are in a range, newest first
    state: str  # "scored", "unscored", PROTECTED or GONE
    mentions: int
    score: int


class Pool:
    def __init__(self, study: Study, facts: Facts) -> None:
        self.study, self.facts = study, facts
        self.stories = {key: facts.stories[key] for key in facts.chosen if key in facts.stories}
        self._ids = {one: story.id for story in facts.stories.values() for one in story.aliases}
        self._ids |= {key: key for key in facts.stories}

    @cached_property
    def reposters(self) -> list[Reposter]:
        """Everyone who reposted a post that is studied, or has a row in a matrix file."""
        found = (
            self._reposter(key, person)
            for key, person in self._people()
            if key != self.study.account_id and (person.handle or key).lower() != self.study.account
        )
        return [one for one in found if one.studied or one.person.cells is not None]

    @cached_property
    def scored(self) -> list[Reposter]:
        return [one for one in self.reposters if one.state == "scored"]

    @cached_property
    def bar(self) -> int:
        """A superfan has more than this."""
        if not self.study.threshold.startswith("p"):
            return int(self.study.threshold)
        scores = sorted(one.score for one in self.scored)
        rank = math.ceil(round(len(scores) * float(self.study.threshold[1:]) / 100, 6))
        return scores[rank - 1] if rank else -1

    @cached_property
    def superfans(self) -> list[Reposter]:
        above = (one for one in self.scored if one.score > self.bar)
        return sorted(above, key=lambda one: (-one.score, one.key))

    @cached_property
    def features(self) -> dict[str, list[Feature]]:
        """By post. All the spellings of a name have one letter case."""
        found = {key: self.features_of(story) for key, story in self.stories.items()}
        counts = Counter(feature for some in found.values() for feature in some)
        usual = {
            one.key: one for one in sorted(sorted(counts, reverse=True), key=counts.__getitem__)
        }
        return {
            key: list(dict.fromkeys(usual[one.key] for one in some)) for key, some in found.items()
        }

    @cached_property
    def columns(self) -> list[Feature]:
        """The features of the posts whose reposters are known."""
        posts = {key for one in self.reposters for key in one.studied}
        posts |= self.facts.listed.keys() & self.stories.keys()
        found = {feature for key in posts for feature in self.features[key]}
        found.update(self._labelled.values())
        return sorted(found, key=lambda feature: (KINDS.index(feature.kind), feature.name))

    @cached_property
    def regulars(self) -> list[Reposter]:
        """Those whom loyalty ranks: superfans, and anyone who reposted more than one post."""
        return [one for one in self.scored if one.score > self.bar or len(one.times) > 1]

    def census(self) -> dict[str, int]:
        return dict(Counter(one.state for one in self.reposters))

    def pages_of(self, story: Story) -> list[Page]:
        return [self.facts.pages[link] for link in story.links if link in self.facts.pages]

    def features_of(self, story: Story) -> list[Feature]:
        found = [one for page in self.pages_of(story) for one in self.page_features(page)]
        return found + [Feature("hashtag", tag) for tag in story.hashtags]

    def page_features(self, page: Page) -> list[Feature]:
        return [
            Feature(kind, name)
            for kind, taxonomies in (("section", self.study.sections), ("topic", self.study.topics))
            for taxonomy in taxonomies
            for name in page.terms.get(taxonomy, ())
        ]

    def cells(self, reposter: Reposter) -> Counter[Feature]:
        """A row of the matrix. A file may count the same reposts, so the larger count stands."""
        row = self.reposted(reposter)
        for feature, count in self.mapped(reposter):
            row[feature] = max(row[feature], count)
        return row

    def reposted(self, reposter: Reposter) -> Counter[Feature]:
        return Counter(feature for key in reposter.studied for feature in self.features[key])

    def mapped(self, reposter: Reposter) -> list[tuple[Feature, int]]:
        """What matrix files say of them."""
        return [(self._labelled[label], n) for label, n in (reposter.person.cells or {}).items()]

    @cached_property
    def awaiting(self) -> list[Reposter]:
        """Those whom a matrix file lists. They keep their rows, but nothing ranks them yet."""
        found = (one for one in self.reposters if one.person.cells is not None)
        return sorted((one for one in found if one.state == "unscored"), key=lambda one: one.key)

    def counted(self) -> list[FeatureCount]:
        posts = Counter(feature for some in self.features.values() for feature in some)
        fans = self.interested(self.superfans)
        return [FeatureCount(*one, posts[one], fans[one]) for one in self.columns]

    def interested(self, people: Iterable[Reposter]) -> Counter[Feature]:
        """How many of them have each feature."""
        return Counter(
            feature
            for one in people
            for feature in {feature for key in one.studied for feature in self.features[key]}
            | {feature for feature, _ in self.mapped(one)}
        )

    def fan(self, one: Reposter, posts: Iterable[str] = ()) -> Fan:
        person, last_ms = one.person, max(one.times.values(), default=0)
        stories, weeks = self.habits(one.times)
        return Fan(
            person.handle or one.key,
            None if one.key.startswith("@") else one.key,
            one.score,
            person.followers or 0,
            one.mentions,
            round(loyalty(stories, weeks, self._latest_ms - last_ms), 3),
            stories,
            weeks,
            _day(last_ms // _DAY_MS) if one.times else "",
            tuple([self.cited[key] for key in posts]),
        )

    def habits(self, times: dict[str, int]) -> tuple[int, int]:
        """Distinct stories, and weeks from Monday. Two posts of one article are one story."""
        weeks = {(time // _DAY_MS + 3) // 7 for time in times.values()}
        return len({self._articles[key] for key in times}), len(weeks)

    @cached_property
    def cited(self) -> dict[str, Cited]:
        def cite(story: Story) -> Cited:
            title = next((page.title for page in self.pages_of(story) if page.title), story.text)
            title = " ".join(title.split())[:_TITLE_LENGTH]
            return Cited(story.id, story.url, title, _day(story.time_ms // _DAY_MS))

        return {key: cite(story) for key, story in self.stories.items()}

    @cached_property
    def _labelled(self) -> dict[str, Feature]:
        """The old header does not tell sections from topics, so the study's posts do."""
        known = {one.key: one for some in self.features.values() for one in some}
        found = {}
        for label in sorted(self.facts.labels):
            kind, colon, name = label.partition(":")
            if colon and kind in KINDS:
                feature = Feature(kind, name)
            elif label.startswith("#"):
                feature = Feature("hashtag", label[1:])
            elif (feature := Feature("topic", label)).key not in known:
                kinds = (Feature(kind, label).key for kind in ("section", "hashtag"))
                feature = next((known[key] for key in kinds if key in known), feature)
            found[label] = known.setdefault(feature.key, feature)
        return found

    @cached_property
    def _articles(self) -> dict[str, str]:
        return {
            key: next((page.url for page in self.pages_of(story)), (*story.links, key)[0])
            for key, story in self.facts.stories.items()
        }

    @cached_property
    def _latest_ms(self) -> int:
        """Recency counts from here and not from today, so that a rebuild gives the same result."""
        return max(max(one.times.values(), default=0) for one in self.reposters)

    def _people(self) -> Iterator[tuple[str, Person]]:
        """Someone whom a CSV file names is the person who has that handle, if there is one."""
        people = self.facts.people
        named = {key: person for key, person in people.items() if key[0] == "@"}
        for key, person in people.items():
            if key[0] != "@":
                if named and (twin := named.pop(f"@{(person.handle or '').lower()}", None)):
                    person = replace(person, reposts=twin.reposts | person.reposts)
                    person.stated, person.cells = twin.stated, twin.cells
                    if person.followers is None:
                        person.followers = twin.followers
                if person.reposts or person.cells is not None:
                    yield key, person
        yield from named.items()

    def _reposter(self, key: str, person: Person) -> Reposter:
        stories, states = self.facts.stories, self.facts.states
        times: dict[str, int] = {}
        for named, time_ms in person.reposts.items():
            if post_id := self._ids.get(named):
                times[post_id] = max(time_ms, stories[post_id].time_ms, times.get(post_id, 0))
        studied = [post_id for post_id in times if post_id in self.stories]
        if len(studied) > 1:
            studied.sort(key=lambda post_id: (stories[post_id].time_ms, post_id), reverse=True)
        state = states.get(key) or states.get(f"@{(person.handle or '').lower()}")
        if person.protected or state in (PROTECTED, GONE):
            return Reposter(key, person, times, studied, GONE if state == GONE else PROTECTED, 0, 0)
        if person.stated and state != FETCHED:
            return Reposter(key, person, times, studied, "scored", *person.stated)
        if person.followers is None or not (person.marks or state):
            return Reposter(key, person, times, studied, "unscored", 0, 0)
        score = person.followers * person.mentions
        return Reposter(key, person, times, studied, "scored", person.mentions, score)


def loyalty(stories: int, weeks: int, idle_ms: int) -> float:
    return math.sqrt(stories * weeks) * math.pow(0.5, idle_ms / _DAY_MS / _HALF_LIFE_DAYS)


@lru_cache(maxsize=4096)
def _day(number: int) -> str:
    return moment(number * _DAY_MS).date().isoformat()
