"""Turns the URLs in a WARC's posts into `web` harvests."""

from collections.abc import Iterator
from pathlib import Path

from stook_archive.redaction import redact_url
from stook_messages.harvest import HarvestStart, Options, Seed, WarcCreated
from stook_messages.routing import WEB

_URLS_PER_MESSAGE = 5000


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
    urls = [redact_url(url) for url in found if url]
    for part, first in enumerate(range(0, len(urls), _URLS_PER_MESSAGE)):
        yield HarvestStart(
            id=f"{created.warc.id}-web{part or ''}",
            parent_id=created.harvest.id,
            type=WEB,
            path=str(folder),
            collection=created.collection,
            collection_set=created.collection_set,
            seeds=tuple(Seed(token=url) for url in urls[first : first + _URLS_PER_MESSAGE]),
        )
