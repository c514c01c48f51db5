"""`stook seed` of a search, beside plain twarc writing the same pages to a file."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.measure import Row, in_turns
from benchmarks.sandboxed import plain_twarc, sandbox, seed

_SEARCH = {"type": "twitter_search", "seeds": [{"token": "owls"}]}


def rows(scratch: Path) -> Iterator[Row]:
    for posts, most, times in ((100, 3, 7), (50_000, 2, 3)):
        with sandbox("--generate", str(posts)) as variables:
            # The sandbox renders each post once for each client's fields.
            plain_twarc("search", posts, variables)
            seed(_SEARCH, posts, variables, "--harvest-only")
            twarc, bare, whole = in_turns(
                partial(plain_twarc, "search", posts, variables),
                partial(seed, _SEARCH, posts, variables, "--harvest-only"),
                partial(seed, _SEARCH, posts, variables),
                times=times,
            )
        ratio = bare.seconds / twarc.seconds
        yield Row(
            f"Search of {posts:,} posts, `--harvest-only`",
            str(bare),
            f"twarc: {twarc}",
            f"{ratio:.2f}x its time",
            f"at most {most}x, under 150 MB",
            ratio <= most and bare.peak_mb < 150,
        )
        yield Row(
            "The same, stored, threaded and enriched",
            str(whole),
            f"twarc: {twarc}",
            f"{whole.seconds / twarc.seconds:.2f}x its time",
            "",
            None,
        )
