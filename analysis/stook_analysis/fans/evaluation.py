"""How well each ranking, made from earlier posts, foresees who reposts later ones."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean
from typing import Any

import msgspec

from stook_analysis.fans.pool import Pool, Reposter, loyalty
from stook_analysis.fans.similarity import Index, story_terms
from stook_analysis.fans.study import moment
from stook_messages.errors import StookError

MOST_POSTS_TESTED = 100


class Result(msgspec.Struct):
    ranking: str
    hits: float  # reposts by the first k; a tie at the edge counts in proportion
    precision: float
    recall: float
    auc: float  # the chance that one who reposts is ranked above one who does not


class Evaluation(msgspec.Struct):
    split: str
    earlier_posts: int
    later_posts: int
    tested_posts: int  # later ones that a candidate reposted
    candidates: int
    later_reposts: int
    foreseeable: int  # those of the tested posts, by candidates
    k: int
    stated_scores: bool  # from a CSV file, so that they include the later reposts
    results: list[Result]


def evaluate(pool: Pool, holdout: float = 0.3, k: int = 20) -> Evaluation:
    """The candidates are the people who had reposted before the first of the later posts."""
    reposted = {key for one in pool.scored for key in one.studied}
    posts = sorted(reposted, key=lambda key: (pool.stories[key].time_ms, key))
    if len(posts) < 2:
        raise StookError("an evaluation needs at least two posts with scored reposters")
    cut = min(max(round(len(posts) * (1 - holdout)), 1), len(posts) - 1)
    earlier, later, split_ms = set(posts[:cut]), posts[cut:], pool.stories[posts[cut]].time_ms
    past = (_as_of(one, earlier, split_ms) for one in pool.scored)
    people = [one for one in past if one.studied]
    places = {one.key: place for place, one in enumerate(people)}
    answers: dict[str, list[int]] = {key: [] for key in later}
    for one in pool.scored:
        for key in one.studied:
            if key in answers and one.key in places:
                answers[key].append(places[one.key])
    tested = [key for key in later if 0 < len(answers[key]) < len(people)]
    tested = tested[:: (len(tested) - 1) // MOST_POSTS_TESTED + 1 or 1]
    if not tested:
        raise StookError(
            "no later post was reposted by some, but not all, of the earlier reposters; "
            "study more posts"
        )
    rankings, k = _Rankings(pool, people, earlier, split_ms), min(k, len(people))
    trials: dict[str, list[tuple[float, float]]] = {}
    for key in tested:
        for name, values in rankings.for_post(key).items():
            trials.setdefault(name, []).append(trial(values, answers[key], k))
    foreseeable = sum(len(answers[key]) for key in tested)
    return Evaluation(
        split=f"{moment(split_ms):%Y-%m-%dT%H:%M:%SZ}",
        earlier_posts=cut,
        later_posts=len(later),
        tested_posts=len(tested),
        candidates=len(people),
        later_reposts=sum(key in answers for one in pool.scored for key in one.studied),
        foreseeable=foreseeable,
        k=k,
        stated_scores=any(one.person.stated for one in people),
        results=[_result(name, some, k, foreseeable) for name, some in trials.items()],
    )


def _as_of(one: Reposter, earlier: set[str], split_ms: int) -> Reposter:
    times = {key: time for key, time in one.times.items() if time < split_ms}
    studied = [key for key in one.studied if key in earlier and key in times]
    if one.person.stated:
        return one._replace(times=times, studied=studied)
    score = (one.person.followers or 0) * one.person.mentions_before(split_ms)
    return one._replace(times=times, studied=studied, score=score)


class _Rankings:
    """Each gives every candidate a value, and the highest comes first."""

    def __init__(self, pool: Pool, people: list[Reposter], earlier: set[str], now_ms: int) -> None:
        self._pool, self._people = pool, people
        self._index = Index({key: story_terms(pool, pool.stories[key]) for key in sorted(earlier)})
        self._interests = [set(pool.reposted(one)) for one in people]
        self._loyalty = [
            loyalty(*pool.habits(one.times), now_ms - max(one.times.values())) for one in people
        ]

    def for_post(self, key: str) -> dict[str, Sequence[Any]]:
        pool, people, features = self._pool, self._people, self._pool.features[key]
        similar = self._index.similar(story_terms(pool, pool.stories[key]))
        shares = [not interests.isdisjoint(features) for interests in self._interests]
        return {
            "score": [
                one.score if shared and one.score > pool.bar else -1
                for one, shared in zip(people, shares, strict=True)
            ],
            "loyalty": list(zip(shares, self._loyalty, strict=True)),
            "similarity": [sum(similar.get(post, 0.0) for post in one.studied) for one in people],
            "most active": [len(one.times) for one in people],
            "chance": [0] * len(people),
        }


def trial(values: Sequence[Any], reposters: list[int], k: int) -> tuple[float, float]:
    """Hits in the first k, and the AUC, as they would average over every order of the ties."""
    everyone, found = Counter(values), Counter(values[place] for place in reposters)
    hits = wins = 0.0
    room, below = k, len(values) - len(reposters)
    for value in sorted(everyone, reverse=True):
        size, right = everyone[value], found.get(value, 0)
        below -= size - right
        if right:
            hits += right * min(max(room, 0), size) / size
            wins += right * (below + (size - right) / 2)
        room -= size
    return hits, wins / (len(reposters) * (len(values) - len(reposters)))


def _result(name: str, trials: list[tuple[float, float]], k: int, foreseeable: int) -> Result:
    hits, auc = sum(hits for hits, _ in trials), fmean(auc for _, auc in trials)
    figures = hits, hits / (k * len(trials)), hits / foreseeable, auc
    return Result(name, *(round(figure, 4) for figure in figures))
