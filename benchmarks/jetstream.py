"""The Jetstream filter beside a plain loop, and Bluesky's threads and export beside Twitter's."""

import json
import random
import resource
import statistics
import sys
import tempfile
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path

from benchmarks import corpora
from benchmarks.measure import STOOK, Row, megabytes_a_second, run
from stook_sandbox import Sandbox
from stook_sandbox.bluesky import Bluesky
from stook_sandbox.bluesky.jetstream import V1_PATH, V2_PATH
from stook_sandbox.bluesky.websocket import frame

EVENTS, TERMS, POSTS = 300_000, 1000, 60_000
_MATCH_EVERY = 100
_BASELINE = Path(__file__).with_name("plain_jetstream.py")


def rows(scratch: Path) -> Iterator[Row]:
    chance = random.Random(0)
    words = _words(chance, 20_000)
    terms = [w if n % 5 else f"{w} {words[n + TERMS]}" for n, w in enumerate(words[:TERMS])]
    sandbox = Sandbox(scratch / "sandbox")
    _fill(sandbox.bluesky, chance, terms, words[TERMS:])
    with sandbox:
        for version, path in ((2, V2_PATH), (1, V1_PATH)):
            yield _filter_row(sandbox, version, path, ",".join(terms))
    views = scratch / "views.jsonl"
    with views.open("wb") as file:
        file.writelines(
            corpora.json_lines(p.view() for p in sandbox.bluesky.appview.posts.values())
        )
    tweets = corpora.corpus(scratch, corpora.SMALL)
    for work in ("threads --add_enrichments", "export --format csv"):
        sky, twitter = megabytes_a_second(work.split(), views, tweets)
        yield Row(
            f"`stook {work}` of {POSTS:,} Bluesky posts",
            f"{sky:.0f} MB/s",
            f"Twitter v1.1: {twitter:.0f} MB/s",
            f"{twitter / sky:.2f}x its time per byte",
            "at most 2x",
            twitter / sky <= 2,
        )


def _words(chance: random.Random, count: int) -> list[str]:
    letters = "eeettaaooiinnsshhrrdlcumwfgypbvk"
    made = ("".join(chance.choices(letters, k=chance.randint(4, 9))) for _ in range(2 * count))
    return list(dict.fromkeys(made))[:count]


def _fill(bluesky: Bluesky, chance: random.Random, terms: list[str], others: list[str]) -> None:
    """About half are replies, a third are not ASCII, and a fifth have a link or a tag."""
    uris: list[str] = []
    for index in range(1, POSTS + 1):
        text = chance.choices(others, k=chance.randint(3, 30))
        text += [chance.choice(["🦉", "déjà", "今夜は静か"])] * (chance.random() < 0.33)
        text += [chance.choice(["https://example.com/12345", "#2024"])] * (chance.random() < 0.2)
        text += [chance.choice(terms)] * (index % _MATCH_EVERY == 0)
        parent = chance.choice(uris[-500:]) if uris and chance.random() < 0.45 else None
        uris.append(bluesky.post(f"u{index % 5000}.test", " ".join(text), reply_to=parent))


def _filter_row(sandbox: Sandbox, version: int, path: str, track: str) -> Row:
    jetstream, variables = sandbox.bluesky.jetstream, sandbox.variables
    once = b"".join(frame(event.encoded(version)) for event in jetstream.log)
    # Other accounts in each round, so that nothing is a repeat.
    rounds = (once.replace(b"did:plc:", b"did:pl%c:" % letter) for letter in b"abcdefgh")
    jetstream.on_connect = {version: b"".join(islice(rounds, EVENTS // POSTS))}
    variables["STOOK_JETSTREAM_URL"] += path
    wanted = EVENTS // _MATCH_EVERY

    def stook(home: Path) -> None:
        start = {"type": "bluesky_filter", "seeds": [track], "options": {"max_posts": wanted}}
        (home / "seed.json").write_text(json.dumps(start))
        command = [*STOOK, "seed", home / "seed.json", "--harvest-only"]
        run(command, env=variables | {"STOOK_HOME": str(home)})

    def plain(home: Path) -> None:
        url = variables["STOOK_JETSTREAM_URL"]
        run([sys.executable, "-P", _BASELINE, url, track, str(wanted), home / "out"], env=variables)

    ours, theirs = (EVENTS / _cpu_seconds(work) for work in (stook, plain))
    return Row(
        f"Jetstream v{version}: {EVENTS:,} events, {TERMS:,} terms, by CPU time with start-up",
        f"{ours:,.0f} events/s",
        f"websockets + json: {theirs:,.0f} events/s",
        f"{ours / theirs:.2f}x its rate",
        "20,000 a second, and 2x",
        ours >= 20_000 and ours >= 2 * theirs,
    )


def _cpu_seconds(work: Callable[[Path], None]) -> float:
    def once() -> float:
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        with tempfile.TemporaryDirectory(prefix="stook-bench-") as home:
            work(Path(home))
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before

    return statistics.median(once() for _ in range(3))
