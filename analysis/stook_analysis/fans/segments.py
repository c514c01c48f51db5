"""Superfans in clusters, and the people below the bar who resemble each."""

import warnings
from collections import Counter
from typing import Any

import msgspec

from stook_analysis.fans.pool import Pool, Reposter
from stook_analysis.fans.study import Fan, Feature, Match
from stook_archive.extras import needs_extra
from stook_messages.errors import StookError

MOST_SEGMENTS = 8
_SAMPLE = 1500  # of people, for choosing the number of segments
_NAMING_FEATURES = 3


class Segment(msgspec.Struct):
    name: str
    features: list[str]  # as kind:name, the most telling first
    fans: list[Fan]
    suggested: list[Match]


def find_segments(pool: Pool, count: int | None = None, suggestions: int = 10) -> list[Segment]:
    """k-means on TF-IDF rows of the matrix. The silhouette chooses k, unless `count` does."""
    try:
        from sklearn.feature_extraction import DictVectorizer
        from sklearn.feature_extraction.text import TfidfTransformer
    except ImportError:
        raise StookError(needs_extra("finding segments", "fans")) from None
    rows = {one.key: pool.cells(one) for one in pool.scored}
    fans = [one for one in pool.superfans if rows[one.key]]
    others = [one for one in pool.scored if one.score <= pool.bar and rows[one.key]]
    others.sort(key=lambda one: one.key)
    kinds = len({frozenset(rows[one.key]) for one in fans})
    if kinds < (count or 2):
        raise StookError(
            f"the superfans have {kinds} different sets of interests, too few for "
            f"{count or 2} segments; study more posts, or lower the threshold"
        )
    columns = DictVectorizer()
    counts = columns.fit_transform([_keyed(rows[one.key]) for one in (*fans, *others)])
    counts.indices, counts.indptr = counts.indices.astype("int32"), counts.indptr.astype("int32")
    vectors = TfidfTransformer(sublinear_tf=True).fit_transform(counts)
    inside, outside = vectors[: len(fans)], vectors[len(fans) :]
    model = _best_model(inside, [count] if count else range(2, min(MOST_SEGMENTS, kinds) + 1))
    centres = model.cluster_centers_
    directions = (centres / (centres**2).sum(axis=1, keepdims=True) ** 0.5).T
    own, theirs = inside @ directions, outside @ directions
    by_key = {feature.key: feature for feature in pool.columns}
    features = [by_key[key] for key in columns.feature_names_]
    segments = []
    for label in sorted(set(model.labels_.tolist())):
        is_member = model.labels_ == label
        members = [one for one, is_in in zip(fans, is_member, strict=True) if is_in]
        telling = _telling(features, centres[label].tolist(), inside.mean(axis=0).tolist()[0])
        closeness = sorted(own[is_member, label])
        # As close as three in four members are, and closer to this segment than to any other.
        alike = (theirs[:, label] >= closeness[len(closeness) // 4] - 1e-9) & (
            theirs.argmax(axis=1) == label
        )
        near = [(others[n], float(theirs[n, label])) for n in alike.nonzero()[0]]
        segments.append(
            Segment(
                ", ".join(f"#{one.name}" if one.kind == "hashtag" else one.name for one in telling),
                [f"{one.kind}:{one.name}" for one in telling],
                [pool.fan(one, _showing(pool, one, telling)) for one in members],
                _suggested(pool, near, telling, suggestions),
            )
        )
    return sorted(segments, key=lambda segment: (-len(segment.fans), segment.name))


def _keyed(row: Counter[Feature]) -> dict[str, int]:
    return {feature.key: count for feature, count in row.items()}


def _best_model(vectors: Any, counts: Any) -> Any:
    from sklearn.cluster import KMeans
    from sklearn.metrics import silhouette_score

    step = vectors.shape[0] // _SAMPLE + 1

    def quality(model: Any) -> float:
        labels = model.labels_[::step]
        is_defined = 1 < len(set(labels)) < len(labels)
        return float(silhouette_score(vectors[::step], labels)) if is_defined else 0.0

    with warnings.catch_warnings(action="ignore"):  # of fewer distinct points than clusters
        return max((KMeans(k, n_init=4, random_state=0).fit(vectors) for k in counts), key=quality)


def _telling(features: list[Feature], centre: list[float], usual: list[float]) -> list[Feature]:
    """Those that most set a segment apart."""
    lifts = sorted((u - c, one) for one, c, u in zip(features, centre, usual, strict=True) if c > 0)
    return [one for lift, one in lifts[:_NAMING_FEATURES] if lift <= lifts[0][0] / 3] or [
        lifts[0][1]
    ]


def _showing(pool: Pool, one: Reposter, features: list[Feature]) -> list[str]:
    return [key for key in one.studied if set(features).intersection(pool.features[key])]


def _suggested(
    pool: Pool, near: list[tuple[Reposter, float]], features: list[Feature], most: int
) -> list[Match]:
    """Having reposted more of the same is better evidence than a closer fit on one post."""
    near.sort(key=lambda pair: (-round(pair[1] * len(pair[0].studied), 4), -pair[0].score))
    return [Match.of(pool.fan(one, _showing(pool, one, features)), fit) for one, fit in near[:most]]
