"""The Python API. Import its names from `stook`."""

import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from datetime import timedelta
from functools import lru_cache
from pathlib import Path
from typing import Any

import msgspec

from stook_analysis import recovery
from stook_analysis.batch import thread_files
from stook_analysis.brands import Brands
from stook_analysis.cases import BrandSummary, Case, cases_in
from stook_analysis.cases import summarize as _summarize
from stook_analysis.export import export_posts as export
from stook_analysis.export.selection import When
from stook_analysis.id_lists import post_id
from stook_analysis.inputs import Inputs, Paths
from stook_analysis.lines import conversation_line
from stook_analysis.plugins import Enrichment, load_enrichments
from stook_analysis.rendering import Rendering
from stook_analysis.threads import Conversation, Placeholder
from stook_archive.post import Post, User
from stook_archive.reading import Content, Tally, parse_content, read_contents
from stook_archive.settings import Settings
from stook_messages.errors import StookError
from stook_messages.harvest import BrandSpec, HarvestStatus
from stook_messages.seed_file import read_start

__all__ = [
    "BrandSummary",
    "Case",
    "Content",
    "Conversation",
    "Placeholder",
    "Post",
    "StookError",
    "Tally",
    "User",
    "cases",
    "content",
    "enrich",
    "export",
    "harvest",
    "hydrate",
    "load_brands",
    "posts",
    "recover",
    "summarize",
    "threads",
    "to_json",
]

BrandList = Brands | Iterable[BrandSpec]
# `enrich` is given the same list for each conversation.
_remembered_brands: Callable[..., Brands] = lru_cache(maxsize=8)(Brands.from_specs)


def harvest(message: Mapping[str, Any], *, harvest_only: bool = False) -> HarvestStatus:
    """Run a start message as `stook seed` does. A failure raises StookError."""
    from stook_harvesters.control import Control
    from stook_services.pipeline import InProcess
    from stook_services.seeding import run_here

    key, start = read_start(msgspec.json.encode(message))
    settings = Settings.load()
    handlers = nullcontext() if harvest_only else InProcess(settings, Brands(), load_enrichments())
    with handlers as pipeline:
        downstream = pipeline.publish if pipeline else None
        outcome = run_here(settings, start, Control(), routing_key=key, downstream=downstream)
    if outcome.status.status != "completed success":
        notices = outcome.status.errors or outcome.status.infos
        raise StookError("; ".join(notice.message for notice in notices) or outcome.status.status)
    return outcome.status


def posts(
    inputs: Paths | None = None, *, collection: str | None = None, tally: Tally | None = None
) -> Iterator[Content]:
    """Each post of files, folders or a collection, once, in the order that it was read."""
    seen: set[str] = set()
    with _reading(inputs, collection, tally) as given:
        for found in read_contents(given.paths, given.tally):
            if found.post.id in seen:
                given.tally.duplicates += 1
            else:
                seen.add(found.post.id)
                yield found


def content(post: Post) -> Content:
    """The text, links and counts of a post in a conversation."""
    if isinstance(post, Placeholder):
        raise StookError(f"post {post.id} is a placeholder, which has no content")
    return parse_content(post.payload)


def threads(
    inputs: Paths | None = None,
    *,
    collection: str | None = None,
    fill_holes: bool = False,
    join: bool = False,
    tally: Tally | None = None,
) -> Iterator[Conversation]:
    """Conversations, oldest first, as `stook threads` finds them."""
    with _reading(inputs, collection, tally) as given:
        yield from thread_files(given.paths, given.tally, fill=fill_holes, join=join)


def load_brands(csv: str | os.PathLike[str]) -> Brands:
    return Brands.from_csv(Path(csv))


def enrich(
    conversation: Conversation, brands: BrandList = (), enrichments: Sequence[Enrichment] = ()
) -> dict[str, Any]:
    """A conversation's enrichments. Users are User, and the brand's response is a Post."""
    fields = Rendering(True, _brands(brands), enrichments).fields(conversation)
    if enrichments:
        raw = ((name, value) for name, value in fields.items() if isinstance(value, msgspec.Raw))
        fields |= {name: msgspec.json.decode(value) for name, value in raw}
    return fields


def to_json(conversation: Conversation, fields: Mapping[str, Any] | None = None) -> bytes:
    """The line that `stook threads` prints."""
    return conversation_line(conversation, fields)


def hydrate(
    ids: Iterable[str | int], *, collection: str | None = None, api: str = "2"
) -> Iterator[Post]:
    """Fetch posts by their ids or links. Those that are unavailable are left out."""
    from stook_services.lookups import Lookups

    wanted = dict.fromkeys(post_id(str(each)) for each in ([ids] if isinstance(ids, str) else ids))
    with Lookups(Settings.load(), collection, api=api) as lookups:
        yield from lookups.fetch(wanted)


def recover(
    conversations: Iterable[Conversation],
    *,
    levels: int | None = None,
    collection: str | None = None,
    api: str = "2",
) -> Iterator[tuple[Conversation, dict[str, Any]]]:
    """Fetch missing parents and thread again. The fields tell what was recovered."""
    from stook_services.lookups import Lookups

    lines: Iterable[recovery.Line] = ((conversation, {}) for conversation in conversations)
    with Lookups(Settings.load(), collection, api=api) as lookups:
        counts = recovery.RecoveryCounts()
        yield from recovery.recover(lines, lookups.fetch, counts, levels, lookups.withheld)


def cases(
    inputs: Paths | None = None,
    *,
    collection: str | None = None,
    brands: BrandList = (),
    within: timedelta = timedelta(hours=24),
    until: When = None,
    tally: Tally | None = None,
) -> list[Case]:
    """Each customer's request to a brand, as `stook cases` finds them."""
    with _reading(inputs, collection, tally) as given:
        if not (named := given.brands() | _brands(brands)):
            raise StookError("name the brands, as in brands=['AcmeAir']")
        return cases_in(given, named, _period(within), until)


def summarize(found: Iterable[Case], within: timedelta = timedelta(hours=24)) -> list[BrandSummary]:
    return _summarize(found, _period(within))


def _period(within: object) -> timedelta:
    if not isinstance(within, timedelta):
        raise StookError(f"within is {within!r}; give a timedelta, such as timedelta(hours=2)")
    return within


def _brands(brands: BrandList) -> Brands:
    if isinstance(brands, Brands):
        return brands
    specs = (brands,) if isinstance(brands, str) else tuple(brands)
    try:
        return _remembered_brands(specs)
    except TypeError:  # a list among them cannot be a key
        return Brands.from_specs(specs)


@contextmanager
def _reading(inputs: Paths | None, collection: str | None, tally: Tally | None) -> Iterator[Inputs]:
    """A caller who keeps no tally is warned of what could not be read."""
    given = Inputs.named(inputs, collection, tally or Tally())
    yield given
    if tally is None and given.tally.problems:
        warnings.warn(given.tally.summary(), stacklevel=4)
