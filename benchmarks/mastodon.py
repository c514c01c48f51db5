"""Threads and export of Mastodon's posts against Twitter's, by the byte."""

import random
from collections.abc import Iterator
from datetime import timedelta
from itertools import islice
from pathlib import Path

from benchmarks import corpora
from benchmarks.measure import Row, megabytes_a_second
from stook_sandbox.clock import Clock
from stook_sandbox.mastodon import Fediverse, render
from stook_sandbox.web import Json

_WORDS = 'the owl\'s call carries "far" over river & field at dusk — café 🦉 tonight'.split()  # noqa: SIM905
_PAGE = 40
_WORK = {
    "Threads": ("threads",),
    "Enriched threads": ("threads", "--add-enrichments"),
    "CSV export": ("export", "--format", "csv"),
}


def rows(scratch: Path) -> Iterator[Row]:
    for count in (corpora.SMALL, corpora.MEDIUM):
        tweets = corpora.corpus(scratch, count)
        toots = {layout: corpus(scratch, count, layout) for layout in ("lines", "pages")}
        for name, command in _WORK.items():
            theirs, *speeds = megabytes_a_second(command, tweets, *toots.values())
            for layout, ours in zip(toots, speeds, strict=True):
                yield Row(
                    f"{name}, {count:,} Mastodon posts in {layout}",
                    f"{ours:.0f} MB/s",
                    f"Twitter: {theirs:.0f} MB/s",
                    f"{theirs / ours:.1f}x the time per byte",
                    "at most 2x",
                    theirs / ours <= 2,
                )


def corpus(scratch: Path, count: int, layout: str) -> Path:
    """A status on each line, or on each line a page as the server sends it."""

    def values() -> Iterator[Json | list[Json]]:
        statuses = _statuses(count)
        return statuses if layout == "lines" else iter(lambda: list(islice(statuses, _PAGE)), [])

    name = f"mastodon-{layout}-{count}.jsonl"
    return corpora.cached(scratch, name, lambda: corpora.json_lines(values()))


def _statuses(count: int) -> Iterator[Json]:
    """One server's view of twenty. Four posts in ten are replies, and one is a boost."""
    rng, hosts = random.Random(0), (f"https://social-{number}.example" for number in range(19))
    network = Fediverse(Clock(), lambda: "https://home.example", hosts.__next__)
    servers = [network.home, *(network.add_instance() for _ in range(19))]
    start, posts = network.now, []
    for number in range(count):
        words = rng.choices(_WORDS, k=rng.randint(5, 60))
        words += [f"#tag{rng.randrange(500)}" for _ in range(rng.choice((0, 0, 1, 3)))]
        words += [f"https://news.example/{number}/a-story-about-owls"] * (rng.random() < 0.3)
        earlier, draw = rng.choice(posts[-200:]) if posts else None, rng.random()
        post = rng.choice(servers).post(
            f"user_{int(rng.paretovariate(0.5)) % 5000}",
            "" if draw > 0.9 else " ".join(words),
            reply_to=earlier if draw < 0.4 else None,
            boost=earlier if draw > 0.9 else None,
            images=int(rng.random() < 0.2),
            at=start + timedelta(seconds=number),
            to=[network.home],
        )
        if not post.boosted:
            posts.append(post)
        yield render.status_json(network.home, post)
