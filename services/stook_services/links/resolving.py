"""Where links lead and what their pages say, for any caller. It needs no particle config."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from msgspec.structs import replace

from stook_analysis.brands import Brands
from stook_analysis.links.stories import DEFAULT_COLLECTION, Stories
from stook_archive.links.pages import Article
from stook_archive.links.urls import Matcher, canonical_url
from stook_archive.settings import Settings
from stook_harvesters.control import Control
from stook_messages import routing
from stook_messages.errors import StookError
from stook_messages.harvest import HarvestStart, HarvestStatus, LinkRules, Options, Seed
from stook_messages.wire import Ref
from stook_services.pipeline import InProcess
from stook_services.seeding import run_here


class Resolved(NamedTuple):
    url: str | None  # canonical, as far as the link could be followed; None if it is no URL
    key: str | None  # the same for every URL of one story
    hops: tuple[str, ...]
    article: Article | None
    error: str | None


def resolve_links(
    settings: Settings,
    urls: Iterable[str],
    collection: str = DEFAULT_COLLECTION,
    *,
    text: bool = False,
    rules: LinkRules | None = None,
    on_status: Callable[[HarvestStatus], None] = lambda status: None,
) -> dict[str, Resolved]:
    """Follow, as a harvest, the links that the collection has not. `text` needs the links extra."""
    urls, rules = list(dict.fromkeys(urls)), replace(rules or LinkRules(), article_text=text)
    matcher = Matcher(rules)

    def read() -> dict[str, Resolved]:
        with Stories(settings, collection) as stories:
            return {url: _resolved(stories, matcher, url) for url in urls}

    found = read()
    if wanted := [url for url, known in found.items() if known.url and _is_owed(known, text)]:
        start = HarvestStart(
            type=routing.LINK_RESOLVE,
            seeds=tuple(Seed(id=str(number), token=url) for number, url in enumerate(wanted)),
            options=Options(links=rules),
            collection=Ref(id=collection),
        )
        with InProcess(settings, Brands(), ()) as pipeline:
            status = run_here(
                settings, start, Control(), downstream=pipeline.publish, on_status=on_status
            ).status
        if status.status != "completed success":
            raise StookError((status.errors or status.infos)[-1].message)
        found = read()
    return found


def _is_owed(known: Resolved, text: bool) -> bool:
    has_text = known.article is not None and known.article.text is not None
    return not known.hops or known.error is not None or (text and not has_text)


def _resolved(stories: Stories, matcher: Matcher, url: str) -> Resolved:
    visit, with_text = stories.visit(matcher.key(url) or url)
    if visit is None:
        error = "not followed" if canonical_url(url) else "not an http or https URL"
        return Resolved(matcher.canonical(url), matcher.key(url), (), None, error)
    end = matcher.story_among(visit.hops, visit.declared)
    end = end or matcher.canonical(visit.hops[-1]) or matcher.canonical(url)
    return Resolved(
        end, end and matcher.key(end), visit.hops, with_text or visit.article, visit.error
    )
