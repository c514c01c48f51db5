"""How like each other stories are, by their features and words, and who reposted the like."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping

from stook_analysis.fans.facts import Page, Story
from stook_analysis.fans.pool import Pool, Reposter
from stook_analysis.fans.study import Feature, Match
from stook_archive.links.urls import Matcher

Terms = tuple[Counter[str], Counter[str]]  # features, and words
_Vector = dict[str, float]

_WORD = re.compile(r"[^\W\d_]{3,}")
_LINK = re.compile(r"https?://\S+")
_POSTS_CITED = 3


def story_terms(pool: Pool, story: Story) -> Terms:
    pages = pool.pages_of(story)
    features, words = _terms(pool.features_of(story), pages, story.text)
    features.update(f"mention:{name.casefold()}" for name in story.mentions)
    return features, words


def known_page(pool: Pool, url: str) -> Page | None:
    key, pages = Matcher().key, pool.facts.pages
    if url in pages or not (wanted := key(url)):
        return pages.get(url)
    return next((page for page in pages.values() if key(page.url) == wanted), None)


def page_terms(pool: Pool, page: Page) -> Terms:
    return _terms(pool.page_features(page), [page], "")


def _terms(features: Iterable[Feature], pages: list[Page], text: str) -> Terms:
    """The topic Owls and the hashtag #owls are one thing here."""
    names = {
        one.key if one.kind == "section" else "".join(_WORD.findall(one.name.casefold())) or one.key
        for one in features
    }
    whole = " ".join([text, *(f"{page.title} {page.text}" for page in pages)])
    return Counter(names), Counter(_WORD.findall(_LINK.sub("", whole).casefold()))


class Index:
    """Cosines of TF-IDF vectors, in which features and words each count for half."""

    def __init__(self, stories: Mapping[str, Terms]) -> None:
        self._size = len(stories)
        self._counts = [Counter(t for terms in stories.values() for t in terms[n]) for n in (0, 1)]
        self._postings: dict[str, list[tuple[str, float]]] = {}
        for key, terms in stories.items():
            for term, weight in self._vector(terms).items():
                self._postings.setdefault(term, []).append((key, weight))

    def similar(self, terms: Terms) -> dict[str, float]:
        found: dict[str, float] = {}
        for term, weight in sorted(self._vector(terms).items()):
            for key, other in self._postings.get(term, ()):
                found[key] = found.get(key, 0.0) + weight * other
        return found

    def _vector(self, terms: Terms) -> _Vector:
        vector: _Vector = {}
        for half, (counts, among) in enumerate(zip(terms, self._counts, strict=True)):
            weights = {
                f"{half}{term}": (1 + math.log(count))
                * math.log((self._size + 1) / (among[term] + 0.5))
                for term, count in counts.items()
            }
            length = math.hypot(*weights.values()) * math.sqrt(2)
            vector |= {term: weight / length for term, weight in weights.items()}
        return vector


def matches(pool: Pool, people: Iterable[Reposter], terms: Terms) -> list[Match]:
    """By the sum of the similarities of the posts that each has reposted."""
    index = Index({key: story_terms(pool, story) for key, story in pool.stories.items()})
    similar, found = index.similar(terms), []
    for one in people:
        if alike := sorted(((similar[k], k) for k in one.studied if k in similar), reverse=True):
            fan = pool.fan(one, (key for _, key in alike[:_POSTS_CITED]))
            found.append(Match.of(fan, sum(value for value, _ in alike)))
    return sorted(found, key=lambda fan: (-fan.similarity, -fan.score, fan.screen_name))
