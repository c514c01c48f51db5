"""The inputs of the benchmarks, and the DuckDB baseline.

Files go in the scratch folder, or in $STOOK_BENCH_CACHE, where later runs find them again.
"""

import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path

from benchmarks import make_corpus
from benchmarks.make_corpus import Json
from benchmarks.measure import Measure, run
from stook_archive.files import locked, replacing

SMALL, MEDIUM, LARGE = 20_000, 200_000, 2_000_000
ONE_THREAD = 100_000  # posts in the chain and the star
PAGE_SIZE = 100


def corpus(scratch: Path, count: int = MEDIUM, shape: str = "mixed") -> Path:
    """v1.1 JSON Lines. `shape` is `mixed`, `chain` or `star`."""
    name = f"{shape}-{count}.jsonl"
    return cached(scratch, name, lambda: json_lines(make_corpus.generate(count, 0, shape)))


def v2_pages(scratch: Path, count: int = MEDIUM) -> Path:
    """The mixed corpus as twarc2 saves it: one response with its `includes` on each line."""

    def pages() -> Iterator[Json]:
        tweets = make_corpus.generate(count)
        while batch := list(islice(tweets, PAGE_SIZE)):
            yield _page(batch)

    return cached(scratch, f"v2-{count}.jsonl", lambda: json_lines(pages()))


def brands_csv(scratch: Path) -> Path:
    brands = map(make_corpus.identity, range(len(make_corpus.BRANDS)))
    rows = [f"{brand['screen_name']},{brand['id']}\n".encode() for brand in brands]
    return cached(scratch, "brands.csv", lambda: rows)


def duckdb_threads(source: Path, target: Path, brands: Path | None = None) -> Measure:
    """Run the baseline once, enriched if there are brands."""
    script = Path(__file__).with_name("duckdb_threads.py")
    return run([sys.executable, script, source, target, *(["--brands", brands] if brands else [])])


def cached(scratch: Path, name: str, blocks: Callable[[], Iterable[bytes]]) -> Path:
    folder = Path(os.environ.get("STOOK_BENCH_CACHE") or scratch)
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / name
    with locked(folder / f".{name}.lock"):
        if not path.exists():
            with replacing(path) as file:
                file.writelines(blocks())
    return path


def json_lines(values: Iterable[Json]) -> Iterator[bytes]:
    return (json.dumps(value, separators=(",", ":")).encode() + b"\n" for value in values)


def _page(tweets: list[Json]) -> Json:
    inner = [t[key] for t in tweets for key in ("retweeted_status", "quoted_status") if key in t]
    users = {tweet["user"]["id"]: _user(tweet["user"]) for tweet in tweets + inner}
    ids = [tweet["id_str"] for tweet in tweets]
    return {
        "data": [_post(tweet) for tweet in tweets],
        "includes": {"users": list(users.values()), "tweets": [_post(tweet) for tweet in inner]},
        "meta": {"newest_id": max(ids), "oldest_id": min(ids), "result_count": len(ids)},
        "__twarc": {
            "url": "https://api.twitter.com/2/tweets/search/all?query=example",
            "version": "2.14.0",
            "retrieved_at": "2023-01-01T00:00:00+00:00",
        },
    }


def _post(tweet: Json) -> Json:
    links = {
        "replied_to": tweet["in_reply_to_status_id_str"],
        "quoted": tweet.get("quoted_status_id_str"),
        "retweeted": tweet.get("retweeted_status", {}).get("id_str"),
    }
    post = {
        "id": tweet["id_str"],
        "text": tweet["text"],
        "created_at": _iso(tweet["created_at"]),
        "author_id": tweet["user"]["id_str"],
        "conversation_id": links["replied_to"] or tweet["id_str"],
        "in_reply_to_user_id": tweet["in_reply_to_user_id_str"],
        "referenced_tweets": [{"type": kind, "id": to} for kind, to in links.items() if to],
        "edit_history_tweet_ids": [tweet["id_str"]],
        "entities": _entities(tweet["entities"]),
        "lang": tweet["lang"],
        "reply_settings": "everyone",
        "source": "Pocket Client",
        "public_metrics": {
            "retweet_count": tweet["retweet_count"],
            "reply_count": 0,
            "like_count": tweet["favorite_count"],
            "quote_count": tweet["quote_count"],
        },
    }
    return {key: value for key, value in post.items() if value} | {"possibly_sensitive": False}


def _entities(entities: Json) -> Json:
    names = {
        "mentions": ("user_mentions", {"username": "screen_name", "id": "id_str"}),
        "hashtags": ("hashtags", {"tag": "text"}),
        "urls": ("urls", {key: key for key in ("url", "expanded_url", "display_url")}),
    }
    return {
        kind: [
            {"start": one["indices"][0], "end": one["indices"][1]}
            | {new: one[old] for new, old in fields.items()}
            for one in entities[old_kind]
        ]
        for kind, (old_kind, fields) in names.items()
        if entities[old_kind]
    }


def _user(user: Json) -> Json:
    return {
        "id": user["id_str"],
        "username": user["screen_name"],
        "created_at": _iso(user["created_at"]),
        **{key: user[key] for key in ("name", "description", "verified", "protected")},
        "profile_image_url": user["profile_image_url_https"],
        "public_metrics": {
            "followers_count": user["followers_count"],
            "following_count": user["friends_count"],
            "tweet_count": user["statuses_count"],
            "listed_count": user["listed_count"],
        },
    }


def _iso(created_at: str) -> str:
    moment = datetime.strptime(created_at, "%a %b %d %H:%M:%S %z %Y").astimezone(UTC)
    return f"{moment:%Y-%m-%dT%H:%M:%S}.000Z"
