"""Turns the URLs in a WARC's posts into `web` harvests."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from msgspec.json import encode

from stook_archive.redaction import redact_url
from stook_messages.harvest import HarvestStart, Options, Seed, WarcCreated
from stook_messages.routing import WEB
from stook_messages.wire import MAX_MESSAGE_BYTES

_URLS_PER_MESSAGE = 5000
_BYTES_PER_MESSAGE = MAX_MESSAGE_BYTES // 4  # a worker gives each seed its URL again, as its id
_LONGEST_URL = 2**17  # the proxy refuses a shorter one, so cutting it changes no outcome


def wants_web(options: Options) -> bool:
    return options.web_resources or options.media or options.user_images


def web_harvests(
    parent: HarvestStart, created: WarcCreated, folder: Path
) -> Iterator[HarvestStart]:
    """Their ids follow from the WARC's, so that announcing it twice fetches nothing twice."""
    options = parent.options
    if not wants_web(options):
        return
    from stook_archive.reading import Tally, read_contents

    found: dict[str, None] = {}
    for content in read_contents([Path(created.warc.path)], Tally()):
        found |= dict.fromkeys(content.urls if options.web_resources else ())
        found |= dict.fromkeys(content.media_urls if options.media else ())
        found |= dict.fromkeys(content.user_image_urls if options.user_images else ())
    for part, seeds in enumerate(seeds_by_message(redact_url(url) for url in found if url)):
        yield HarvestStart(
            id=f"{created.warc.id}-web{part or ''}",
            parent_id=created.harvest.id,
            type=WEB,
            path=str(folder),
            collection=created.collection,
            collection_set=created.collection_set,
            seeds=seeds,
        )


def seeds_by_message(urls: Iterable[str]) -> Iterator[tuple[Seed, ...]]:
    """A message that the broker refuses would keep its WARC from ever being announced."""
    seeds, size = list[Seed](), 0
    for url in urls:
        seeds.append(Seed(token=url[:_LONGEST_URL]))
        size += len(encode(seeds[-1]))
        if len(seeds) == _URLS_PER_MESSAGE or size > _BYTES_PER_MESSAGE:
            yield tuple(seeds)
            seeds, size = [], 0
    if seeds:
        yield tuple(seeds)
