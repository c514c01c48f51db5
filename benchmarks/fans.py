"""Scoring and pooling from a collection against its CSV export, and a recommendation's time."""

import csv
import random
import shutil
from collections import Counter
from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path

import msgspec

from benchmarks import corpora
from benchmarks.make_corpus import Json
from benchmarks.measure import STOOK, Measure, Row, median, run
from stook_archive.collection import Collection
from stook_archive.formats.x import first_id_at
from stook_archive.importing import import_files
from stook_archive.reading import Tally
from stook_archive.settings import Settings

SIZES = ((20_000, 2_000), (1_000_000, 100_000))  # posts, and people
STORIES, HASHTAGS, REPOST_SHARE = 2000, 300, 0.2
_FIRST_MS = 1_700_000_000_000
_TEXT = "The evening was long, and the owls over the barn kept everyone in the valley awake. " * 2


def rows(scratch: Path) -> Iterator[Row]:
    for posts, people in SIZES:
        home, size = scratch / f"home-{posts}", f"{posts:,} posts of {people:,} people"
        source = corpora.cached(scratch, f"fans-{posts}.jsonl", lambda: pages(posts, people))  # noqa: B023
        collection = Collection.for_writing(Settings(home=home), "all")
        import_files(collection, [source], Tally(), ())
        (config := scratch / "fans.yml").write_text("account: owlnews\n")

        def stook(*words: str | Path, home: Path = home) -> Measure:
            environment = {"STOOK_HOME": str(home), "STOOK_MONGO_URL": ""}
            return run([*STOOK, *words], env=environment, stdout=scratch / "output")

        export = stook("export", "--collection", "all", "-o", scratch / "all.csv")
        score = stook("fans", "score", "-c", config, "--collection", "all")
        _check_scores(scratch / "output", posts, people)
        pool = stook("fans", "pool", "-c", config)
        both = Measure(score.seconds + pool.seconds, max(score.peak_mb, pool.peak_mb))
        ratio = both.seconds / export.seconds
        is_large = (posts, people) == SIZES[-1]
        yield Row(
            f"Score and pool {size}",
            str(both),
            f"CSV export: {export}",
            f"{ratio:.2f}x its time",
            "at most 2x, under 1 GB" if is_large else "",
            ratio <= 2 and both.peak_mb < 1000 if is_large else None,
        )
        idle = median(lambda: stook("--help"), 9)
        for options in ("--hashtag t20", "--hashtag t0", "--hashtag t0 --by loyalty --limit 100"):
            words = ["fans", "recommend", "-c", str(config), "--json", *options.split()]
            took = median(lambda: stook(*words), 9)  # noqa: B023
            fans = len((scratch / "output").read_bytes().splitlines())
            added = took.seconds / idle.seconds - 1
            yield Row(
                f"Recommend {fans:,} fans ({options}), {size}",
                str(took),
                f"stook --help: {idle}",
                f"adds {added:.2f}x",
                "at most 1x",
                added <= 1,
            )
        shutil.rmtree(home)


def _events(posts: int, people: int) -> Iterator[tuple[int, int | None]]:
    """Each post's author, and the story that it reposts. Everyone posts; few stories are hits."""
    chance = random.Random(0)
    weights = list(accumulate(1 / rank**0.5 for rank in range(1, STORIES + 1)))
    for number in range(posts):
        author = number if number < people else int(people * chance.random() ** 1.5)
        is_repost = chance.random() < REPOST_SHARE
        yield author, chance.choices(range(STORIES), cum_weights=weights)[0] if is_repost else None


def _followers(author: int) -> int:
    return int(10 ** random.Random(author).gauss(2.2, 0.7))


def _check_scores(path: Path, posts: int, people: int) -> None:
    events = list(_events(posts, people))
    seen, mentions = Counter[int](), Counter[int]()
    for author, story in reversed(events):
        seen[author] += 1
        mentions[author] += story is not None and seen[author] <= 400
    reposters = {author for author, story in events if story is not None}
    with path.open(newline="") as file:
        found = {row["influencer"]: int(row["score"]) for row in csv.DictReader(file)}
    if found != {f"reader{one}": _followers(one) * mentions[one] for one in reposters}:
        raise RuntimeError("the scores are not followers times mentions")


def pages(posts: int, people: int, seed: int = 1) -> Iterator[bytes]:
    """API v2's pages, in which posts are short, so that reading them hides little of the work."""
    chance = random.Random(seed)
    users = [_user(author + 2, f"reader{author}", _followers(author)) for author in range(people)]
    stories = [_post(number, 1, _TEXT) for number in range(STORIES)]
    for story in stories:
        tags = {f"t{int(HASHTAGS ** chance.random()) - 1}" for _ in range(2)}
        story["entities"] = {"hashtags": [{"tag": tag} for tag in sorted(tags)]}
    page: list[Json] = []
    authors, originals = {-1: _user(1, "OwlNews", 10**6)}, {}
    for number, (author, reposted) in enumerate(_events(posts, people), STORIES):
        page.append(post := _post(number, author + 2, _TEXT))
        authors[author] = users[author]
        if reposted is not None:
            originals[reposted] = stories[reposted]
            post["text"] = f"RT @OwlNews: {_TEXT[:126]}…"
            post["referenced_tweets"] = [{"type": "retweeted", "id": stories[reposted]["id"]}]
        if len(page) == corpora.PAGE_SIZE:
            includes = {"users": list(authors.values()), "tweets": list(originals.values())}
            yield msgspec.json.encode({"data": page, "includes": includes}) + b"\n"
            page, authors, originals = [], {-1: authors[-1]}, {}


def _user(user_id: int, name: str, followers: int) -> Json:
    metrics = {"followers_count": followers}
    return {"id": str(user_id), "username": name, "name": name, "public_metrics": metrics}


def _post(number: int, author_id: int, text: str) -> Json:
    post_id = str(first_id_at(_FIRST_MS + number * 20_000))
    return {"id": post_id, "author_id": str(author_id), "text": text, "lang": "en"}
